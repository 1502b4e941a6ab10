/* Sets a result's status, with its message and exit status. */
#include "result/result.h"

#include <string.h>

static const struct {
    const char *name;
    int exit_status;
    bool is_jobs_own; /* and so is the exit status */
} statuses[] = {
    [STATUS_OK] = {"ok", 0, true},
    [STATUS_FAILED] = {"failed", 0, true},
    [STATUS_SIGNALED] = {"signaled", 0, true},
    [STATUS_TIMEOUT] = {"timeout", EXIT_TIMEOUT},
    [STATUS_MEMORY] = {"memory", EXIT_CEILING},
    [STATUS_PROCESSES] = {"processes", EXIT_CEILING},
    [STATUS_CPUS] = {"cpus", EXIT_CEILING},
    [STATUS_CPU_TIME] = {"cpu_time", EXIT_CEILING},
    [STATUS_DISK] = {"disk", EXIT_CEILING},
    [STATUS_STREAM] = {"stream", EXIT_CEILING},
    [STATUS_OUTPUT_REJECTED] = {"output_rejected", EXIT_OUTPUT_REJECTED},
    [STATUS_SKIPPED] = {"skipped", EXIT_OWN_FAILURE},
    [STATUS_CANCELLED] = {"cancelled", EXIT_OWN_FAILURE},
    [STATUS_ERROR] = {"error", EXIT_OWN_FAILURE},
};

void result_init(struct result *result)
{
    *result = (struct result){.exit_code = -1};
    random_id(result->id);
}

void result_set(struct result *result, enum run_status status, const char *message)
{
    result->status = status;
    result->message = message;
    result->exit_status = statuses[status].exit_status;
}

void result_set_error(struct result *result, const struct error *error)
{
    result_set(result, STATUS_ERROR, arena_string(error->text));
    result->exit_status = error->exit_status;
}

void result_set_cancelled(struct result *result, int signal)
{
    result_set(result, STATUS_CANCELLED, arena_format("cancelled by %s", signal_name(signal)));
    result->cancel_signal = signal;
    result->exit_status = EXIT_SIGNAL_BASE + signal;
}

void result_take_walls(struct result *result, const struct result *other)
{
    result->isolation = other->isolation;
    result->memory_by = other->memory_by;
    result->processes_by = other->processes_by;
    result->cpus_by = other->cpus_by;
    result->disk_by = other->disk_by;
}

bool result_add_killed(struct result *result, const char *name, const char *command)
{
    if (result->killed.count < MAX_KILLED)
        PUSH(result->killed, (struct killed_process){arena_string(name), arena_string(command)});
    return result->killed.count < MAX_KILLED;
}

void result_add_unfinished(struct result *result, const char *path)
{
    if (result->unfinished.count < MAX_UNFINISHED)
        PUSH(result->unfinished, arena_format("%.2100s", path));
}

bool status_is_jobs_own(enum run_status status)
{
    return statuses[status].is_jobs_own;
}

const char *status_name(enum run_status status)
{
    return statuses[status].name;
}

const char *signal_name(int signal)
{
    const char *name = sigabbrev_np(signal);
    return name ? arena_format("SIG%s", name) : arena_format("signal %d", signal);
}
