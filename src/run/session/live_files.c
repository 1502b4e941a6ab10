/* Run by a step of a live session: puts its inputs and its streams where the job finds them. The job's
 * processes are running, and may change any name in the scratch meanwhile, so no link is followed there. */
#include "run/session/live.h"

#include "run/session/files.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/signals.h"
#include "util/walk.h"

#include <stdlib.h>

/* Removing the empty file or folder under an earlier input's mount takes that mount away. */
static int remove_namesake(const struct walk_entry *entry, void *job, struct error *error)
{
    (void)error;
    scoped_buffer parent = {0};
    buffer_format(&parent, "./%.*s", (int)(path_name(entry->path) - entry->path), entry->path);
    scoped_fd folder = open_beneath(*(int *)job, parent.data, O_PATH | O_DIRECTORY, 0);
    if (folder >= 0 && unlinkat(folder, entry->name, 0) < 0 && errno == EISDIR &&
        unlinkat(folder, entry->name, AT_REMOVEDIR) < 0 && entry->type != DT_DIR)
        return fail(error,
                    "the session has a folder " JOB_FOLDER "/%s; remove it before giving a file of that name",
                    entry->path);
    return WALK_ENTER;
}

struct stamping {
    int job;
    stamp_list stamps;
};

static int stamp_input(const struct walk_entry *entry, void *context, struct error *error)
{
    struct stamping *stamping = context;
    struct stat status;
    (void)error;
    scoped_fd copy = open_beneath(stamping->job, entry->path, O_PATH | O_NOFOLLOW, 0);
    if (entry->type != DT_DIR && fstat(copy, &status) == 0)
        PUSH(stamping->stamps, stamp_of(arena_string(entry->path), &status));
    return WALK_ENTER;
}

/* An input is not the session's work until a step changes it. */
static int stamp_inputs(const struct session *session, int copies, int job, struct error *error)
{
    struct stamping stamping = {.job = job};
    stamp_list earlier = stamps_read(session, STEP_INPUTS_RECORD);
    int outcome = walk_folder(copies, &(struct walk){.visit = stamp_input, .context = &stamping}, error);
    stamps_sort(&stamping.stamps);
    size_t added = stamping.stamps.count;
    FOR_EACH (old, earlier)
        if (!stamps_find(&(stamp_list){.items = stamping.stamps.items, .count = added}, old->path))
            PUSH(stamping.stamps, *old);
    stamps_sort(&stamping.stamps);
    if (outcome == 0 && stamps_write(session, STEP_INPUTS_RECORD, &stamping.stamps) < 0)
        outcome = fail_errno(error, "cannot keep the session's records");
    free(earlier.items);
    free(stamping.stamps.items);
    stamps_await_tick();
    return outcome;
}

int live_add_inputs(struct run *run, int copies)
{
    const struct sandbox_spec *spec = &run->policy.spec;
    const struct session *session = run->request->session;
    /* Code that was given as text has no name that a job could want. */
    if (run->request->kind == JOB_CODE && unlinkat(copies, spec->job_file, 0) < 0)
        return fail_errno(&run->error, "cannot remove the copy of the code");
    if (spec->inputs.count == (run->request->kind == JOB_CODE))
        return 0;
    FOR_EACH (input, spec->inputs)
        if (is_within_input(&spec->earlier_inputs, input->target))
            return fail(
                &run->error,
                "%s lies within an input that the session was opened with; give that whole folder again",
                input->target);
    scoped_fd job = open_beneath(session->scratch, SCRATCH_JOB, O_PATH | O_DIRECTORY, 0);
    struct copier copier = {.spec = spec, .top = job};
    mode_t callers_mask = umask(022);
    bool is_done =
        records_forget_replaced_inputs(run) == 0 && records_extend_baseline(run) == 0 &&
        walk_folder(copies, &(struct walk){.visit = remove_namesake, .context = &job}, &run->error) == 0 &&
        copy_folder(&copier, "", copies, false, &run->error) == 0 &&
        (session->is_in_place || stamp_inputs(session, copies, job, &run->error) == 0);
    umask(callers_mask);
    return is_done ? 0 : -1;
}

/* Returns -1 past limits.input, at the deadline, or on a cancel. */
static int read_whole_input(const struct run *run, struct buffer *input)
{
    static char chunk[65536];
    int fd = run->request->caller.stdin_fd;
    nanoseconds deadline = clock_now() + (nanoseconds)run->policy.job.timeout_ms * MILLISECOND;
    ssize_t got = isatty(fd) ? 0 : 1;
    while (got > 0 && !input->overflowed && readable_unless_cancelled(fd, deadline) &&
           (got = read(fd, chunk, sizeof chunk)) > 0)
        buffer_add(input, chunk, (size_t)got);
    return got == 0 ? 0 : -1;
}

static int make_entry(const struct run *run, int folder, const char *name, mode_t type)
{
    create_as_job(&run->policy.spec.identity);
    int outcome = mknodat(folder, name, type | 0600, 0);
    create_as_caller(&run->policy.spec.identity);
    return outcome;
}

static int open_entry(int folder, const char *name, int access, mode_t type)
{
    struct stat status;
    scoped_fd entry = open_beneath(folder, name, access | O_NONBLOCK, 0);
    return entry >= 0 && fstat(entry, &status) == 0 && (status.st_mode & S_IFMT) == type ? take_fd(&entry)
                                                                                         : -1;
}

static bool make_fifo(const struct run *run, int folder, const char *name, int *reader, int *writer)
{
    return make_entry(run, folder, name, S_IFIFO) == 0 &&
           (*reader = open_entry(folder, name, O_RDONLY, S_IFIFO)) >= 0 &&
           (*writer = open_entry(folder, name, O_WRONLY, S_IFIFO)) >= 0;
}

static int open_step_folder(const struct run *run)
{
    return open_beneath(run->request->session->scratch, SCRATCH_STEP, O_PATH | O_DIRECTORY, 0);
}

void live_remove_pipes(const struct run *run, struct step_pipes *pipes)
{
    scoped_fd folder = open_step_folder(run);
    for (size_t i = 0; i < LENGTH(pipes->names); i++) {
        unlinkat(folder, pipes->names[i], 0);
        close_fd(&pipes->writers[i]);
    }
}

/* In the other loaders' languages a background task shares the interpreter's descriptors, whatever they are.
 */
bool live_make_pipes(const struct run *run, const char *marker, struct step_pipes *pipes)
{
    if (!run->policy.shares_fifos ||
        !same(run->request->session->opened.step_loader.value, "/etc/sbxrun/steps.bash"))
        return false;
    *pipes = (struct step_pipes){
        {-1, -1}, {-1, -1}, {arena_format("%s.1", marker + 1), arena_format("%s.2", marker + 1)}};
    scoped_fd folder = open_step_folder(run);
    if (make_fifo(run, folder, pipes->names[0], &pipes->readers[0], &pipes->writers[0]) &&
        make_fifo(run, folder, pipes->names[1], &pipes->readers[1], &pipes->writers[1]))
        return true;
    /* A step must be able to run on a full disk, since only a step can make room. */
    live_remove_pipes(run, pipes);
    PUSH(run->result->warnings, "cannot make pipes in " STEP_FOLDER ", so what this step leaves in the "
                                "background may print into a later step's output");
    return false;
}

const char *live_make_stdin(struct run *run, int fifo[2])
{
    const struct caller *caller = &run->request->caller;
    struct stat status, null;
    fifo[0] = fifo[1] = -1;
    if (caller->stdin_fd < 0 ? !caller->stdin_bytes.length
                             : fstat(caller->stdin_fd, &status) == 0 && S_ISCHR(status.st_mode) &&
                                   stat("/dev/null", &null) == 0 && status.st_rdev == null.st_rdev)
        return "/dev/null";
    scoped_fd folder = open_step_folder(run);
    unlinkat(folder, "stdin", 0);
    if (run->policy.shares_fifos) {
        if (make_fifo(run, folder, "stdin", &fifo[0], &fifo[1]))
            return STEP_FOLDER "/stdin";
    } else {
        scoped_buffer input = {.limit = run->policy.spec.limits.input};
        if (caller->stdin_fd >= 0 && read_whole_input(run, &input) < 0) {
            (void)fail(&run->error, "with this isolation, a live step's standard input has to end within "
                                    "limits.timeout and limits.input; give it a file, or </dev/null");
            return NULL;
        }
        struct bytes bytes =
            caller->stdin_fd < 0 ? caller->stdin_bytes : (struct bytes){input.data, input.length};
        scoped_fd file = make_entry(run, folder, "stdin", S_IFREG) < 0
                             ? -1
                             : open_entry(folder, "stdin", O_WRONLY, S_IFREG);
        if (file >= 0 && write_all(file, bytes.data, bytes.length) == 0)
            return STEP_FOLDER "/stdin";
    }
    (void)fail_errno(&run->error, "cannot give the step its standard input (</dev/null does without)");
    return NULL;
}
