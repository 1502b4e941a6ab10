/* Run by the supervisor: the build stage. The compiler reads hostile code, so it is a job like any other, and
 * what it leaves is untrusted: one regular file of bounded size is copied, and only ever used in a sandbox.
 */
#include "run/build.h"

#include "util/fd.h"
#include "util/units.h"

#include <sys/mman.h>
#include <sys/sendfile.h>

/* The build has the job's files, and leaves its standard input alone. */
static struct request *request_for_build(const struct request *job)
{
    struct request *request = arena_alloc(sizeof *request);
    *request = *job;
    request->caller.stdin_fd = -1;
    request->caller.stdin_bytes = (struct bytes){0};
    request_change_for_build(request);
    return request;
}

/* Every process of the build is dead, so the file cannot change. The copy lets its scratch space go. */
static int copy_product(int scratch, int *copy, struct error *error)
{
    struct stat status;
    scoped_fd product = open_beneath(scratch, SCRATCH_OUT "/" PRODUCT_NAME, O_RDONLY | O_NONBLOCK, 0);
    bool is_open = product >= 0 && fstat(product, &status) == 0;
    if (!is_open && errno != EACCES && !means_no_regular_file(errno))
        return fail_errno(error, "cannot read the program that was built");
    if (!is_open || !S_ISREG(status.st_mode))
        return fail(error, "the build left no regular file at {program} (run.build)");
    if ((uint64_t)status.st_size > MAX_PRODUCT_BYTES)
        return fail(error, "the build made a program larger than %s", format_size(MAX_PRODUCT_BYTES).text);
    *copy = memfd_create(PRODUCT_NAME, MFD_CLOEXEC);
    ssize_t moved = *copy < 0 ? -1 : 1;
    while (moved > 0)
        moved = sendfile(*copy, product, NULL, MAX_PRODUCT_BYTES);
    return moved < 0 ? fail_errno(error, "cannot keep the program that was built") : 0;
}

static int keep_files(struct run *run, struct build *build)
{
    const struct sandbox *sandbox = &run->backend.sandbox;
    if (profile_runs_product(&run->request->profile) &&
        copy_product(sandbox->storage[STORAGE_SCRATCH], &build->program, &run->error) < 0)
        return -1;
    /* A session keeps its inputs itself. */
    if (run->request->session)
        return 0;
    run->backend.keeps_inputs = true;
    build->inputs = run->policy.spec.inputs;
    build->input_copies = workspace_open_inputs(sandbox);
    return build->input_copies < 0 ? fail_errno(&run->error, "cannot keep the inputs of the build") : 0;
}

static void report_failure(struct run *run)
{
    struct result *result = run->result;
    if (result->status != STATUS_CANCELLED)
        result->message = arena_format("the build failed: %s", result->message);
    result->limits = &run->policy.spec.limits;
}

/* Sets `*made` if the build succeeds. Its sandbox is still there. */
static int run_compiler(struct run *run, struct build **made)
{
    struct request *job = run->request;
    struct result *result = run->result;
    struct build *build = arena_alloc(sizeof *build);
    struct limits *job_limits = arena_alloc(sizeof *job_limits);
    *build = (struct build){.program = -1, .input_copies = -1};
    *job_limits = run->policy.spec.limits;
    result->limits = job_limits; /* for the start record */
    result->in_build = true;
    if (run_open_destination(run) < 0)
        return -1;

    run->request = request_for_build(job);
    if (run_start(run) < 0)
        return -1;
    run_supervise(run);
    if (result->status == STATUS_OK && keep_files(run, build) < 0) {
        if (run->error.number)
            return -1;
        result_set(result, STATUS_FAILED, arena_string(run->error.text));
        result->exit_status = 1;
    }
    if (result->status != STATUS_OK) {
        report_failure(run);
        return 0;
    }

    job->lacks_overlay = run->request->lacks_overlay;
    *made = build;
    return 0;
}

int build_run(struct run *run)
{
    struct request *job = run->request;
    struct build *build = NULL;
    int outcome = run_compiler(run, &build);
    if (!build)
        return outcome;
    build->out = run->result->out;
    build->err = run->result->err;
    job->build = build;
    run->request = job;
    return run_renew(run);
}

const struct build *build_alone(const struct request *request, struct result *result)
{
    struct build *build = NULL;
    struct request *own = arena_alloc(sizeof *own);
    *own = *request;
    own->profile.output.dir.value = NULL; /* the build delivers nothing */
    struct run *run = run_new(&single_run, own, result);
    run_close(run, run_open_log(run) < 0 ? -1 : run_compiler(run, &build));
    return build;
}

void build_add_output(const struct build *build, struct result *result)
{
    capture_prepend(&result->out, &build->out);
    capture_prepend(&result->err, &build->err);
}
