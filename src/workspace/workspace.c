/* Run by the supervisor while PID 1 builds the root: fills the store before any code of the job's exists. */
#include "workspace/workspace.h"

#include "util/fd.h"

static int copy_input(struct copier *copier, const struct input *input, struct error *error)
{
    if (!input->source)
        return copy_bytes(copier, input->target, input->bytes, error);
    int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    scoped_fd source =
        input->through_no_link ? open_beneath(AT_FDCWD, input->source, flags, 0) : open(input->source, flags);
    if (source < 0 && errno == ENOENT && input->was_listed)
        errno = ESTALE; /* the next try lists the folder again */
    if (source < 0)
        return fail_errno(error, "cannot read %s", input->source);
    int outcome = input->is_folder ? copy_folder(copier, input->target, source, NULL, error)
                                   : copy_file(copier, input->target, source, error);
    return outcome < 0 ? fail_within(error, "%s", input->source) : 0;
}

int workspace_open_inputs(const struct sandbox *sandbox)
{
    const struct spec *spec = sandbox->spec;
    create_as_job(&spec->identity);
    int copies = open_parent_beneath(sandbox->storage[STORAGE_STORE],
                                     arena_format("%s/", spec->workspace.new_inputs), 0755);
    create_as_caller(&spec->identity);
    return copies;
}

static int fill(struct workspace *workspace, const struct sandbox *sandbox, struct error *error)
{
    static const struct workspace_ops empty_workspace, *const all[] = {[WORKSPACE_EMPTY] = &empty_workspace,
                                                                       [WORKSPACE_FOLDER] = &folder_workspace,
                                                                       [WORKSPACE_GIT_INDEX] =
                                                                           &git_index_workspace};
    const struct spec *spec = sandbox->spec;
    const struct workspace_ops *ops = all[spec->workspace.kind];
    scoped_fd job = ops->fill ? open_beneath(sandbox->storage[STORAGE_SCRATCH], SCRATCH_JOB, O_PATH, 0) : -1;
    struct copier copier = {.spec = spec, .top = job, .bytes = spec->workspace.earlier_bytes};
    if (ops->fill && ops->fill(&copier, error) < 0)
        return -1;
    *workspace =
        (struct workspace){copier.bytes, copier.bytes, arena_alloc(spec->inputs.count * sizeof(uint64_t))};
    if (!spec->inputs.count)
        return 0;
    scoped_fd copies = copier.top = workspace_open_inputs(sandbox);
    if (copies < 0)
        return fail_errno(error, "cannot open the sandbox's folder for inputs");
    FOR_EACH (input, spec->inputs) {
        scoped_fd own = -1;
        bool may_have_it =
            ops->open_job_file && spec->job_file_is_in_tree && same(input->target, spec->job_file);
        if ((may_have_it && ops->open_job_file(job, input->target, &own, error) < 0) ||
            (own >= 0 ? copy_file(&copier, input->target, own, error) : copy_input(&copier, input, error)) <
                0)
            return -1;
        workspace->input_bytes[input - spec->inputs.items] = copier.bytes - workspace->bytes;
        workspace->bytes = copier.bytes;
    }
    return 0;
}

int workspace_fill(struct workspace *workspace, const struct sandbox *sandbox, struct error *error)
{
    mode_t callers_mask = umask(022);
    int outcome = fill(workspace, sandbox, error);
    umask(callers_mask);
    return outcome;
}
