/* Run by the supervisor while PID 1 builds the root: fills the store before any code of the job's exists. */
#include "core/control.h"

#include "util/fd.h"

static int stage_input(struct copier *copier, const struct input *input, struct error *error)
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

static int stage_work_tree(const struct sandbox *sandbox, struct copier *copier, struct error *error)
{
    const struct request *request = sandbox->spec->request;
    scoped_fd job = copier->top = open_beneath(sandbox->storage[STORAGE_SCRATCH], SCRATCH_JOB, O_PATH, 0);
    if (request->staged)
        return stage_git_index(copier, error) < 0 ? fail_within(error, "--staged") : 0;
    scoped_fd source = open(request->workdir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (source < 0)
        return fail_errno(error, "--workdir: cannot read %s", request->workdir);
    if (copy_folder(copier, "", source, &request->profile.hide, error) < 0)
        return fail_within(error, "--workdir %s (mounts.hide leaves names out)", request->workdir);
    return 0;
}

/* With --staged, what runs is what will be committed. `*file` stays -1 if that is not in the index. */
static int open_staged_job_file(const struct sandbox *sandbox, const struct input *input, int *file,
                                struct error *error)
{
    const struct spec *spec = sandbox->spec;
    if (!spec->request->staged || spec->request->kind != JOB_FILE || !same(input->target, spec->job_file))
        return 0;
    scoped_fd tree = open_beneath(sandbox->storage[STORAGE_SCRATCH], SCRATCH_JOB, O_PATH, 0);
    scoped_fd entry = open_beneath(tree, input->target, O_PATH | O_NOFOLLOW, 0);
    if (entry >= 0 && (*file = open_within(tree, input->target, O_RDONLY)) < 0)
        return fail(error, "--staged: %s leads to no file in the index; git add what it links to",
                    input->target);
    return 0;
}

int sandbox_open_copies(const struct sandbox *sandbox)
{
    const struct request *request = sandbox->spec->request;
    bool is_sessions = request->session || request->kind == JOB_NONE;
    create_as_job(&sandbox->spec->identity);
    int copies = open_parent_beneath(sandbox->storage[STORAGE_STORE],
                                     is_sessions ? STORE_INPUTS "/" INPUTS_NEW "/" : STORE_INPUTS "/", 0755);
    create_as_caller(&sandbox->spec->identity);
    return copies;
}

static uint64_t bytes_of_earlier_steps(const struct spec *spec)
{
    uint64_t bytes = spec->request->session ? spec->request->session->work_tree_bytes : 0;
    FOR_EACH (input, spec->earlier_inputs)
        bytes += input->size;
    return bytes;
}

static int stage_all(struct sandbox *sandbox, struct error *error)
{
    struct copier copier = {.spec = sandbox->spec, .bytes = bytes_of_earlier_steps(sandbox->spec)};
    if (has_work_tree(sandbox->spec->request) && stage_work_tree(sandbox, &copier, error) < 0)
        return -1;
    sandbox->work_tree_bytes = copier.bytes;
    sandbox->staged_bytes = copier.bytes;
    if (!sandbox->spec->inputs.count)
        return 0;
    scoped_fd copies = copier.top = sandbox_open_copies(sandbox);
    if (copies < 0)
        return fail_errno(error, "cannot open the sandbox's folder for inputs");
    FOR_EACH (input, sandbox->spec->inputs) {
        uint64_t before = copier.bytes;
        scoped_fd staged = -1;
        if (open_staged_job_file(sandbox, input, &staged, error) < 0 ||
            (staged >= 0 ? copy_file(&copier, input->target, staged, error)
                         : stage_input(&copier, input, error)) < 0)
            return -1;
        input->size = copier.bytes - before;
    }
    sandbox->staged_bytes = copier.bytes;
    return 0;
}

int stage_inputs(struct sandbox *sandbox, struct error *error)
{
    mode_t callers_mask = umask(022);
    int outcome = stage_all(sandbox, error);
    umask(callers_mask);
    return outcome;
}
