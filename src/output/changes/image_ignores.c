/* Run by the supervisor: asks the caller's git which new files an image's .gitignore files ignore. git gets
 * an empty repository of our own, with only copies of those files. Each of the image's repositories has a
 * numbered folder there, so that the rules of one do not reach into another. */
#include "output/changes/internal.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/temporary_folder.h"
#include "util/units.h"
#include "workspace/hiding.h"

#include <stdlib.h>
#include <string.h>

/* The item that names the nearest folder above the absolute path; or NULL. */
static const char **nearest_above(const string_list *sorted, const char *path)
{
    scoped_buffer above = {0};
    const char **found = NULL;
    buffer_add_string(&above, path);
    while (!found && sorted->count && above.length > 1) {
        buffer_truncate(&above, MAX((size_t)(strrchr(above.data, '/') - above.data), 1));
        found = bsearch(&above.data, sorted->items, sorted->count, sizeof *sorted->items, compare_strings);
    }
    return found;
}

static const char *path_of_copy(const struct image_git *git, const char *path)
{
    const char **top = nearest_above(&git->tops, path);
    return arena_format("%td/%s", top - git->tops.items, below(path, *top));
}

static int copy_ignore_files(const struct image_git *git, int folder)
{
    FOR_EACH (file, git->ignore_files) {
        scoped_fd parent = open_parent_beneath(folder, path_of_copy(git, file->path), 0700);
        scoped_fd copy =
            parent < 0 ? -1 : open_beneath(parent, ".gitignore", O_WRONLY | O_CREAT | O_EXCL, 0600);
        if (copy < 0 || write_all(copy, file->content.data, file->content.length) < 0)
            return -1;
    }
    return 0;
}

/* The path to ask about; or NULL. */
static const char *question_for(const struct changes *changes, const struct change *change, int folder)
{
    const struct image_git *git = &changes->snapshot->git;
    if (change->before || change->omission || is_named(changes, change) ||
        first_path_within(&git->tracked, change->path))
        return NULL;
    const char *path = path_join(changes->snapshot->image_folder, change->path),
               *copy = path_of_copy(git, path);
    /* git would take a file that has replaced a folder for that folder. */
    scoped_fd replaced = open_beneath(folder, copy, O_PATH | O_DIRECTORY, 0);
    return replaced >= 0 || nearest_above(&git->unknown, path) ? NULL : copy;
}

static int mark_ignored(struct changes *changes, const char *path)
{
    static const char *const environment[] = {"GIT_CONFIG_NOSYSTEM=1", "PATH=/usr/bin:/bin", NULL};
    static const char *const init[] = {"init", "--quiet", "--template=", NULL};
    struct repository repository = {.program = changes->spec->workspace.git, .folder = path};
    scoped_fd folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped_fd nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    scoped_buffer questions = {0};
    scoped_buffer answers = {.limit = GIB};
    scoped struct change **asked = resize(NULL, changes->list.count * sizeof(struct change *));
    size_t count = 0;
    if (folder < 0 || nothing < 0 || copy_ignore_files(&changes->snapshot->git, folder) < 0)
        return fail_errno(&changes->error, "cannot write to a temporary folder (TMPDIR)");
    FOR_EACH (change, changes->list) {
        const char *question = question_for(changes, change, folder);
        if (question) {
            buffer_add(&questions, question, strlen(question) + 1);
            asked[count++] = change;
        }
    }
    if (count && (git_run(&repository, &(struct git_command){init, environment, nothing, nothing, 0},
                          &changes->error) < 0 ||
                  check_ignore(changes, &repository, environment, &questions, &answers) < 0))
        return -1;
    for (size_t i = 0, at = 0; i < count; i++)
        if (next_is_ignored(&answers, &at))
            asked[i]->omission = OMITTED_IGNORED;
    return 0;
}

int changes_mark_ignored_in_image(struct changes *changes)
{
    const struct image_git *git = &changes->snapshot->git;
    struct temporary_folder folder;
    if (!git->ignore_files.count || !changes->list.count)
        return 0;
    if (git->unread)
        PUSH(changes->result->warnings, arena_format("no .gitignore applies in the image's %.200s, since "
                                                     "git's index there is damaged or too large",
                                                     git->unread));
    int outcome = temporary_folder_make(&folder, "ignores", &changes->error) < 0
                      ? -1
                      : mark_ignored(changes, folder.path);
    temporary_folder_remove(&folder);
    return outcome;
}
