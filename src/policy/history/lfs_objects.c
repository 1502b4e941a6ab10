/* Chooses the Git LFS objects that let the job restore a file: those of the index and of HEAD. The store also
 * keeps what was once staged, and what is hidden, so it is never given whole. */
#include "policy/history/history.h"

#include "util/path.h"
#include "workspace/hiding.h"
#include "workspace/lfs.h"

#include <stdlib.h>
#include <string.h>

static int name_pointers(const struct history *history, struct buffer *names, struct error *error)
{
    string_list paths = {0};
    int outcome = git_list(&history->repository->git, GIT_WORDS("ls-files", "-z", "--", ":(attr:filter=lfs)"),
                           "", &paths, error);
    FOR_EACH (path, paths)
        if (!strchr(*path, '\n') &&
            !(history->hidden && is_within_hidden(history->hidden, path_join(history->prefix, *path))))
            buffer_format(names, ":0:%s\nHEAD:%s\n", *path, *path);
    free(paths.items);
    return outcome;
}

/* Each answer is a line with a size, and then the content; or a line that ends with "missing". */
static void read_pointers(FILE *answers, string_list *paths)
{
    scoped char *line = NULL;
    char content[MAX_LFS_POINTER_BYTES];
    struct lfs_object object;
    for (size_t capacity = 0; getline(&line, &capacity, answers) > 0;) {
        if (ends_with(line, " missing\n"))
            continue;
        size_t size = strtoull(line, NULL, 10);
        for (size_t left = size + 1, got = 1; left && got; left -= got)
            got = fread(content, 1, MIN(left, sizeof content), answers);
        if (lfs_pointer_read((struct bytes){content, size}, &object))
            PUSH(*paths, object.path);
    }
}

int history_list_lfs_objects(const struct history *history, string_list *paths, struct error *error)
{
    scoped_buffer names = {0};
    struct git git;
    if (name_pointers(history, &names, error) < 0 ||
        git_start(&git, &history->repository->git, GIT_WORDS("cat-file", "--batch=%(objectsize)", "--buffer"),
                  &names, error) < 0)
        return -1;
    read_pointers(git.output, paths);
    SORT(*paths, compare_strings);
    return git_finish(&git, 0, error);
}
