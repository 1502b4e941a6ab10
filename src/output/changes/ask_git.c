/* Run by the supervisor: asks the caller's git where the repository is, and which new files it would ignore.
 * git reads the host's tree, so the job's own .gitignore has no say. The paths are the job's choice. */
#include "output/changes/internal.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/units.h"

#include <string.h>
#include <sys/mman.h>

enum { FIELDS_PER_ANSWER = 4, PATTERN_FIELD = 2 };

/* `submodule` is "" for the work tree itself. */
static struct repository repository_at(const struct sandbox_spec *spec, const char *submodule)
{
    const struct workspace_spec *workspace = &spec->workspace;
    const char *here = path_real(".");
    return (struct repository){.program = workspace->git,
                               .folder = *submodule ? path_join(workspace->top, submodule) : workspace->top,
                               .is_callers = !*submodule &&
                                             (!workspace->folder || (here && same(here, workspace->top)))};
}

/* The answer may hold newlines, so each question is asked by itself. */
static const char *ask(struct changes *changes, const char *question)
{
    struct repository repository = repository_at(changes->spec, "");
    scoped_buffer answer = {.limit = MIB};
    if (git_capture(&repository, (const char *const[]){"rev-parse", question, NULL}, &answer,
                    &changes->error) < 0)
        return NULL;
    return arena_bytes(buffer_text(&answer), answer.length - ends_with(buffer_text(&answer), "\n"));
}

/* With GIT_DIR or --separate-git-dir, the repository may be in the tree under any name. */
static int mark_repository(struct changes *changes)
{
    const char *top = changes->spec->workspace.top, *folder = ask(changes, "--git-common-dir");
    if (!folder)
        return -1;
    const char *real = path_real(path_join(top, folder));
    if (real && path_within(real, top) && !same(real, top))
        FOR_EACH (change, changes->list)
            if (path_within(change->path, real + strlen(top) + !same(top, "/")) &&
                change->omission != OMITTED_GIT) {
                change->omission = OMITTED_GIT;
                change->is_needed = true;
            }
    return 0;
}

static const char *submodule_of(const struct workspace_spec *workspace, const char *path)
{
    const char *nearest = "";
    FOR_EACH (submodule, workspace->submodules)
        if (path_within(path, *submodule) && !same(path, *submodule) && strlen(*submodule) > strlen(nearest))
            nearest = *submodule;
    return nearest;
}

/* The path to ask about, from the top of the submodule; or NULL. A secret or a repository is needed although
 * git ignores it, but not if git ignores its whole folder, as with a dependency's. */
static const char *question_for(const struct changes *changes, const struct change *change,
                                const char *submodule)
{
    if (!same(submodule_of(&changes->spec->workspace, change->path), submodule))
        return NULL;
    const char *path = change->path + strlen(submodule) + (*submodule != '\0');
    if (change->is_needed) {
        const char *rest = within_git_folder(path), *end = rest ? rest - strlen(".git/") : path_name(path);
        return end > path ? arena_bytes(path, (size_t)(end - path)) : NULL;
    }
    return change->before || change->omission || is_named(changes, change) ||
                   is_tracked(&changes->spec->changes, change->path)
               ? NULL
               : path;
}

/* git refuses a path that leads through a link, so the link stands for it. With "./" before it, no name is
 * taken for pathspec magic. */
static void add_question(struct buffer *questions, int checkout, const char *path)
{
    size_t start = questions->length;
    buffer_format(questions, "./%s", path);
    for (char *slash; (slash = strrchr(questions->data + start + 2, '/'));) {
        scoped_fd found = open_beneath(checkout, questions->data + start, O_PATH | O_NOFOLLOW, 0);
        if (found >= 0 || errno != ELOOP)
            break;
        buffer_truncate(questions, (size_t)(slash - questions->data));
    }
    buffer_add(questions, "", 1);
}

/* An answer is the file and line of the pattern that matched, the pattern, and the path. */
bool next_is_ignored(const struct buffer *answers, size_t *at)
{
    bool is_ignored = false;
    for (int field = 0; field < FIELDS_PER_ANSWER && *at < answers->length; field++) {
        const char *text = answers->data + *at;
        is_ignored |= field == PATTERN_FIELD && *text && *text != '!';
        *at += strlen(text) + 1;
    }
    return is_ignored;
}

int check_ignore(struct changes *changes, const struct repository *repository, const char *const *environment,
                 const struct buffer *questions, struct buffer *answers)
{
    static const char *const words[] = {"check-ignore", "--no-index", "--verbose", "--non-matching",
                                        "--stdin",      "-z",         NULL};
    scoped_fd input = memfd_create("questions", MFD_CLOEXEC);
    scoped_fd output = memfd_create("answers", MFD_CLOEXEC);
    if (input < 0 || output < 0 || write_all(input, questions->data, questions->length) < 0)
        return fail_errno(&changes->error, "cannot ask git what it ignores");
    /* 1 says that it ignores none of them. */
    if (git_run(repository, &(struct git_command){words, environment, input, output, 1}, &changes->error) < 0)
        return fail_within(&changes->error, "cannot tell what git ignores");
    return buffer_read(answers, output) < 0 ? fail_errno(&changes->error, "cannot read git's answer") : 0;
}

static int mark_ignored(struct changes *changes, const char *submodule)
{
    struct repository repository = repository_at(changes->spec, submodule);
    scoped_fd checkout = open(repository.folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped_buffer questions = {0};
    scoped_buffer answers = {.limit = GIB};
    /* An outer repository that ignores the whole tree says nothing of its parts. */
    bool may_be_all_ignored = !*submodule && *changes->prefix;
    if (may_be_all_ignored)
        add_question(&questions, checkout, ".");
    FOR_EACH (change, changes->list) {
        const char *path = question_for(changes, change, submodule);
        if (path)
            add_question(&questions, checkout, path);
    }
    size_t at = 0;
    if (questions.length && check_ignore(changes, &repository, NULL, &questions, &answers) < 0)
        return -1;
    if (may_be_all_ignored && next_is_ignored(&answers, &at))
        return 0;
    FOR_EACH (change, changes->list)
        if (question_for(changes, change, submodule) && next_is_ignored(&answers, &at)) {
            change->omission = change->omission ? change->omission : OMITTED_IGNORED;
            change->is_needed = false;
        }
    return 0;
}

int changes_ask_git(struct changes *changes)
{
    if (changes->snapshot->image_folder)
        return changes_mark_ignored_in_image(changes);
    if (!changes->spec->changes.has_repository || !changes->list.count)
        return 0;
    if (!(changes->prefix = ask(changes, "--show-prefix")) ||
        !(changes->object_format = ask(changes, "--show-object-format")) || mark_repository(changes) < 0 ||
        mark_ignored(changes, "") < 0)
        return -1;
    FOR_EACH (submodule, changes->spec->workspace.submodules)
        if (mark_ignored(changes, *submodule) < 0)
            return -1;
    return 0;
}
