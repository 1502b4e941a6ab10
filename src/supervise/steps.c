/* Runs the supervisor's loop in stretches, one for each step of a live session and one between two steps. */
#include "supervise/steps.h"

#include "supervise/internal.h"
#include "util/fd.h"
#include "util/units.h"

#define FIRST_STEP_SAMPLE (50 * MILLISECOND)
#define COUNT_INTERVAL (200 * MICROSECOND)

void supervisor_begin_steps(struct supervisor *supervisor)
{
    struct backend *backend = supervisor->backend;
    if (supervisor->start_timeout_message)
        begin_job(supervisor);
    supervisor->start_timeout_message = NULL;
    supervisor->leftovers.last_write = read_clock(CLOCK_REALTIME);
    set_phase(supervisor, RUNNING, NEVER);
    /* For what keeps each limit, which every step reports. */
    if (backend->ops->finish)
        backend->ops->finish(backend);
}

bool supervisor_watch(struct supervisor *supervisor, int fd, nanoseconds until)
{
    supervisor->wake_at = until;
    return supervisor_loop(supervisor, fd);
}

void supervisor_detach_streams(struct supervisor *supervisor, int streams[2])
{
    for (size_t i = 0; i < STREAM_RELAYS; i++)
        streams[i] = supervisor->step_streams[i] = take_fd(&supervisor->relays[i].from);
}

void supervisor_attach_streams(struct supervisor *supervisor, const int streams[2],
                               struct end_marker markers[2])
{
    for (size_t i = 0; i < STREAM_RELAYS; i++) {
        supervisor->relays[i].from = streams[i];
        supervisor->relays[i].marker = &markers[i];
    }
}

void supervisor_add_output(struct supervisor *supervisor, size_t stream, struct bytes bytes)
{
    output_relay_add(&supervisor->relays[stream], bytes.data, bytes.length);
}

bool supervisor_ask_mount_watcher(struct supervisor *supervisor)
{
    send_or_hang_up(supervisor->mount_watcher, "", 1, NULL, 0);
    for (supervisor->awaits_mount_watcher = true; supervisor->awaits_mount_watcher;)
        if (!supervisor_watch(supervisor, supervisor->mount_watcher, NEVER))
            return false;
    return true;
}

void supervisor_add_step(struct supervisor *supervisor)
{
    shared_disk_start_step(&supervisor->limiter->shared_disk);
}

void supervisor_start_step(struct supervisor *supervisor, uint64_t cpu_time_ms)
{
    struct limiter *limiter = supervisor->limiter;
    supervisor_add_step(supervisor);
    limiter->is_between_steps = false;
    limiter->cpu_time.limit = cpu_time_ms;
    limiter->next_sample = MIN(limiter->next_sample, clock_now() + MIN(limiter->interval, FIRST_STEP_SAMPLE));
    supervisor->started = clock_now();
}

bool supervisor_await_counts(struct supervisor *supervisor)
{
    struct backend *backend = supervisor->backend;
    for (bool is_first = true;
         backend->ops->has_measured_step && !backend->ops->has_measured_step(backend, is_first);
         is_first = false)
        if (!supervisor_watch(supervisor, -1, clock_now() + COUNT_INTERVAL))
            return false;
    return true;
}

bool supervisor_measure_step(struct supervisor *supervisor)
{
    struct limiter *limiter = supervisor->limiter;
    struct result *result = supervisor->result;
    limiter_sample(limiter);
    /* The sample of an idle job checks neither. */
    limiter_check_cpu_time(limiter);
    limiter_check_disk(limiter);
    limiter_check_shared_disk(limiter, true);
    shared_disk_end_step(&limiter->shared_disk);
    apply_limiter(supervisor);
    check_proxy(supervisor);
    if (supervisor->phase != RUNNING)
        return false;
    result->cpu_ms = limiter_cpu_ms(limiter);
    result->wall_ms = (uint64_t)((clock_now() - supervisor->started) / MILLISECOND);
    result->peak_memory = limiter->peak_memory;
    if (supervisor->backend->ops->end_step)
        supervisor->backend->ops->end_step(supervisor->backend);
    notify_report_ports(&supervisor->notify);
    return true;
}

void supervisor_end_step(struct supervisor *supervisor)
{
    struct limiter *limiter = supervisor->limiter;
    limiter_restart_cpu_time(limiter);
    supervisor->stream_allowance = supervisor->limits->stream;
    limiter->peak_memory = excess(limiter->last_memory, limiter->engine_memory);
    limiter->is_between_steps = true;
    for (size_t i = 0; i < STREAM_RELAYS; i++)
        supervisor->relays[i].from = supervisor->step_streams[i];
}

void supervisor_wind_up(struct supervisor *supervisor, nanoseconds deadline)
{
    /* Around an engine the processes are the engine's, so only the interpreter's exit can be seen. */
    bool sees_processes = supervisor->backend->host == supervisor->backend->spec;
    supervisor->leftovers.winds_up_until = deadline;
    if (sees_processes)
        leftovers_start(&supervisor->leftovers, NEVER);
    if (supervisor_watch(supervisor, -1, sees_processes ? NEVER : deadline))
        supervisor_kill(supervisor, STATUS_TIMEOUT, "stopped at limits.timeout");
}

void supervisor_kill(struct supervisor *supervisor, enum run_status status, const char *message)
{
    stop_job(supervisor, status, message);
    supervisor_watch(supervisor, -1, NEVER);
}
