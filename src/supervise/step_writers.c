/* A live step's files are taken while its background processes run on. This waits for those that are writing
 * one. The interpreter is left out: its loader flushes what it has open. */
#include "supervise/steps.h"

#include "supervise/internal.h"
#include "util/fd.h"

/* For a process that the step has just started to open its file. */
#define STARTING_TIME (50 * MILLISECOND)
#define RELEASE_TIMEOUT (2 * SECOND)

/* A file that an engine has not released in time looks open, and so waits for a later step. */
static bool await_release(struct supervisor *supervisor)
{
    struct backend *backend = supervisor->backend;
    nanoseconds deadline = clock_now() + RELEASE_TIMEOUT;
    if (backend->ops->release_files)
        backend->ops->release_files(backend);
    while (backend->is_releasing_files && clock_now() < deadline)
        if (!supervisor_watch(supervisor, -1, clock_now() + MILLISECOND))
            return false;
    return true;
}

bool supervisor_await_writers(struct supervisor *supervisor, int fd, nanoseconds deadline)
{
    static const struct sandbox_spec wants_no_changes;
    static const struct job_spec wants_only_out = {.output.folder = OUT_FOLDER};
    struct leftovers writers = {.spec = &wants_no_changes,
                                .job = &wants_only_out,
                                .processes = supervisor->leftovers.processes,
                                .scratch = supervisor->leftovers.scratch};
    if (supervisor->backend->host != supervisor->backend->spec)
        return await_release(supervisor);
    if (!processes_are_several(&writers.processes))
        return true;
    writers.processes.left_out = processes_find_oldest(&writers.processes);
    leftovers_start(&writers, deadline);
    nanoseconds have_started = clock_now() + STARTING_TIME;
    bool is_alive = true;
    while (is_alive && ((clock_now() < have_started && processes_are_running(&writers.processes)) ||
                        leftovers_have_file_open(&writers))) {
        if (clock_now() >= deadline || becomes_readable(fd, 0) ||
            !leftovers_may_go_on(&writers, supervisor->paused))
            break;
        is_alive = supervisor_watch(supervisor, fd, writers.next_look);
    }
    free_pointer(&writers.open_files.items);
    return is_alive;
}
