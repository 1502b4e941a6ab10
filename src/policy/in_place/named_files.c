/* Checks the files that a request names. sbxrun reads and writes them with the caller's rights, and in a
 * project an earlier job may have put a link in their place. */
#include "policy/internal.h"

#include "util/path.h"

#include <string.h>

int project_check_links(const char *top, const char *path, const char *option, struct error *error)
{
    struct stat status;
    for (size_t end = 0; top && path && path[end];) {
        end += 1 + strcspn(path + end + 1, "/");
        const char *part = arena_bytes(path, end), *folder = path_real(path_parent(part));
        if (folder && path_within(folder, top) && lstat(part, &status) == 0 && S_ISLNK(status.st_mode))
            return fail(error,
                        "%s: %s is a link in the project, which a job may have made; give the real path",
                        option, part);
    }
    return 0;
}

int project_check_named_files(const struct policy *policy, struct error *error)
{
    const struct request *request = policy->request;
    const struct output_settings *output = &request->profile.output;
    const char *top = policy->spec.workspace.top;
    if (output->collect.count)
        return fail(error, "%s: --collect cannot go with --in-place, where the files stay in the project",
                    output->collect.items[0].origin.place);
    FOR_EACH (input, request->input_paths)
        if (!below(path_real(*input), top) && project_check_links(top, *input, "--input", error) < 0)
            return -1;
    return project_check_links(top, output->dir.value, output->dir.origin.place, error);
}
