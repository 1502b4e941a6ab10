/* The workspace of --workdir: /job is a copy of a folder of the caller's. */
#include "workspace/workspace.h"

#include "util/fd.h"

static int fill(struct copier *copier, struct error *error)
{
    const struct workspace_spec *workspace = &copier->spec->workspace;
    scoped_fd source = open(workspace->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (source < 0)
        return fail_errno(error, "--workdir: cannot read %s", workspace->folder);
    if (copy_folder(copier, "", source, FOLDER_OF_TREE, error) < 0)
        return fail_within(error, "--workdir %s (mounts.hide leaves names out)", workspace->folder);
    return 0;
}

const struct workspace_ops folder_workspace = {.fill = fill};
