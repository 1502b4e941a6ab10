/* The supervisor's event loop. It distrusts the job, and never blocks on it or on the caller's reader, so
 * neither can delay the deadline. */
#include "supervise/internal.h"

#include "util/signals.h"
#include "util/units.h"

#include <signal.h>
#include <string.h>

enum { KEPT_FOR_HINTS = 16384 };

enum slot {
    SIGNALS,
    HANGUP,
    SESSION,
    PROXY,
    GUARD,
    MOUNT_WATCHER,
    AWAITED,
    BACKEND,
    CONTROL,
    CALLS,
    LOOKUPS,
    INPUT,
    BACKGROUND,
    FIRST_INTERACTIVE,
    FIRST_RELAY = FIRST_INTERACTIVE + INTERACTIVE_SLOTS,
    SLOTS = FIRST_RELAY + RELAYS
};

/* A live step's stream is not closed when its reader goes, so an interrupt stands in for SIGPIPE. */
static void on_marked_relay(struct supervisor *supervisor, const struct relay *relay, bool had_reader)
{
    if (had_reader && relay->to < 0)
        signal_job(supervisor, COMMAND_INTERRUPT);
    if (relay->marker->is_found)
        supervisor->backend->wake_at = 0;
    if (supervisor->phase == KILLED)
        set_phase(supervisor, KILLED, MARKER_TIMEOUT);
}

void on_relay(struct supervisor *supervisor, struct relay *relay)
{
    bool had_reader = relay->to >= 0;
    if (!output_relay_move(relay, &supervisor->stream_allowance, supervisor->phase == DEAD) &&
        !supervisor->has_verdict)
        stop_job(supervisor, STATUS_STREAM,
                 arena_format("stopped after printing more than %s (limits.stream)",
                              format_size(supervisor->limits->stream).text));
    if (relay->failure && !supervisor->has_verdict)
        stop_job(supervisor, STATUS_ERROR,
                 arena_format("cannot write the job's output: %s", strerror(relay->failure)));
    if (relay->marker && supervisor->phase != DEAD)
        on_marked_relay(supervisor, relay, had_reader);
    /* The first output on stderr may report a failed fork. Sample before the processes are gone. */
    if (relay == &supervisor->relays[1] && !supervisor->sampled_at_stderr) {
        supervisor->sampled_at_stderr = true;
        supervisor->limiter->next_sample = MIN(supervisor->limiter->next_sample, clock_now());
    }
    if (supervisor->phase == DEAD && supervisor->has_verdict)
        set_phase(supervisor, DEAD, READER_TIMEOUT);
    else if (supervisor->output_is_ready && supervisor->stream_allowance)
        await_delivery(supervisor);
}

static void on_input(struct supervisor *supervisor)
{
    stdin_relay_move(&supervisor->stdin_relay);
    int failure = supervisor->stdin_relay.read_error;
    if (failure)
        stop_job(supervisor, STATUS_ERROR, arena_format("cannot read standard input: %s", strerror(failure)));
}

/* Returns when to wake if nothing happens. */
static nanoseconds prepare(struct supervisor *supervisor, struct pollfd *slots)
{
    const int *monitors = supervisor->backend->sandbox.monitors;
    bool alive = supervisor->phase != DEAD;
    nanoseconds wake = MIN(supervisor->phase_ends, alive ? supervisor->backend->wake_at : NEVER);
    slots[SIGNALS] = (struct pollfd){supervisor->caller->signal_fd, POLLIN, 0};
    slots[HANGUP] = (struct pollfd){supervisor->hung_up ? -1 : supervisor->caller->hangup_fd, 0, 0};
    slots[SESSION] = (struct pollfd){alive ? supervisor->session : -1, POLLIN, 0};
    slots[PROXY] = (struct pollfd){alive && supervisor->proxy ? supervisor->proxy_control : -1, 0, 0};
    slots[GUARD] = (struct pollfd){alive && supervisor->guard ? supervisor->guard : -1, POLLIN, 0};
    slots[MOUNT_WATCHER] =
        (struct pollfd){alive && supervisor->mount_watcher ? supervisor->mount_watcher : -1, POLLIN, 0};
    slots[BACKEND] = (struct pollfd){alive ? supervisor->backend->event_fd : -1, POLLIN, 0};
    slots[CONTROL] = (struct pollfd){alive ? supervisor->backend->sandbox.control : -1, POLLIN, 0};
    slots[CALLS] =
        (struct pollfd){alive && !supervisor->listener_closed ? monitors[MONITOR_LISTENER] : -1, POLLIN, 0};
    slots[LOOKUPS] = (struct pollfd){alive ? monitors[MONITOR_RESOLVER] : -1, POLLIN, 0};
    slots[BACKGROUND] = (struct pollfd){alive ? supervisor->background : -1, POLLIN, 0};
    nanoseconds for_terminal = interactive_prepare(supervisor, &slots[FIRST_INTERACTIVE]);
    wake = MIN(wake, for_terminal);
    slots[INPUT] = stdin_relay_pollfd(&supervisor->stdin_relay);
    for (size_t i = 0; i < LENGTH(supervisor->relays); i++) {
        slots[FIRST_RELAY + i] = output_relay_pollfd(&supervisor->relays[i]);
        if (!alive && supervisor->relays[i].from >= 0 && !supervisor->relays[i].pending.length)
            wake = 0;
    }
    if (supervisor->phase >= KILLED)
        return wake;
    wake = MIN(wake, supervisor->leftovers.next_look);
    FOR_EACH (observer, supervisor->observers)
        wake = MIN(wake, observer->look ? observer->due : NEVER);
    return MIN(wake, MIN(supervisor->limiter->next_sample, supervisor->stdin_relay.retry_at));
}

static void dispatch(struct supervisor *supervisor, const struct pollfd *slots)
{
    if (slots[SIGNALS].revents)
        on_signal(supervisor, signals_next(slots[SIGNALS].fd));
    if (slots[HANGUP].revents) {
        supervisor->hung_up = true;
        cancel_job(supervisor, SIGHUP);
    }
    if (slots[SESSION].revents) {
        supervisor->session = -1;
        stop_job(supervisor, STATUS_CANCELLED, SESSION_ENDED);
    }
    if (slots[PROXY].revents)
        on_proxy_death(supervisor);
    if (slots[GUARD].revents)
        on_guard_failure(supervisor);
    if (slots[MOUNT_WATCHER].revents)
        on_mount_watcher(supervisor);
    if (slots[CALLS].revents & POLLIN) {
        notify_handle_call(&supervisor->notify);
        if (supervisor->limiter->breach != STATUS_OK)
            apply_limiter(supervisor);
    } else if (slots[CALLS].revents) {
        supervisor->listener_closed = true;
    }
    if (slots[LOOKUPS].revents)
        notify_handle_dns_query(&supervisor->notify);
    if (slots[INPUT].revents || clock_now() >= supervisor->stdin_relay.retry_at)
        on_input(supervisor);
    interactive_dispatch(supervisor, &slots[FIRST_INTERACTIVE]);
    if (slots[BACKGROUND].revents)
        on_background(supervisor);
    struct backend *backend = supervisor->backend;
    if (supervisor->phase != DEAD &&
        (slots[BACKEND].revents || slots[CONTROL].revents || clock_now() >= backend->wake_at))
        on_event(supervisor, backend->ops->next_event(backend));
    for (size_t i = 0; i < LENGTH(supervisor->relays); i++) {
        struct relay *relay = &supervisor->relays[i];
        if ((slots[FIRST_RELAY + i].revents && output_relay_pollfd(relay).fd >= 0) ||
            (supervisor->phase == DEAD && relay->from >= 0 && !relay->pending.length))
            on_relay(supervisor, relay);
    }
    nanoseconds now = clock_now();
    if (supervisor->phase < KILLED && now >= supervisor->limiter->next_sample) {
        limiter_sample(supervisor->limiter);
        apply_limiter(supervisor);
    }
    if (supervisor->phase < KILLED && now >= supervisor->leftovers.next_look)
        look_at_leftovers(supervisor);
    const char *failure = NULL;
    FOR_EACH (observer, supervisor->observers)
        if (supervisor->phase < KILLED && observer->look && now >= observer->due)
            observer->due = observer->look(observer->context, &failure);
    if (failure)
        stop_job(supervisor, STATUS_ERROR, failure);
    if (now >= supervisor->phase_ends)
        on_phase_end(supervisor);
}

struct supervisor *supervisor_new(struct backend *backend, struct limiter *limiter, int session)
{
    struct supervisor *supervisor = arena_alloc(sizeof *supervisor);
    struct sandbox *sandbox = &backend->sandbox;
    struct result *result = backend->result;
    const struct limits *limits = &backend->spec->limits;
    *supervisor = (struct supervisor){.backend = backend,
                                      .limiter = limiter,
                                      .limits = limits,
                                      .caller = backend->caller,
                                      .result = result,
                                      .session = session,
                                      .background = -1,
                                      .wake_at = NEVER,
                                      .started = clock_now(),
                                      .stream_allowance = limits->stream,
                                      .stdin_relay = {.pipe = {-1, -1}, .retry_at = NEVER}};
    result->out.keep = backend->job->output.wants_result ? limits->kept_stdout : KEPT_FOR_HINTS;
    result->err.keep = backend->job->output.wants_result ? limits->kept_stderr : KEPT_FOR_HINTS;
    result->out.folds_redraws = result->err.folds_redraws = backend->job->output.wants_content;
    output_relay_start(&supervisor->relays[0], take_fd(&sandbox->stdout_pipe),
                       backend->caller->captures ? -1 : STDOUT_FILENO, &result->out);
    output_relay_start(&supervisor->relays[1], take_fd(&sandbox->stderr_pipe),
                       backend->caller->captures ? -1 : STDERR_FILENO, &result->err);
    output_relay_start(&supervisor->relays[TERMINAL_RELAY], -1, -1, &result->out);
    for (size_t i = 0; i < LENGTH(supervisor->relays); i++)
        supervisor->relays[i].filter.drops_redrawing = has_terminal(&backend->spec->terminal);
    static const struct job_spec unlimited;
    limiter_start(limiter, sandbox, limits, backend->keeps_cpu_time ? &unlimited : backend->job, result);
    supervisor->notify = (struct seccomp_notify){
        .sandbox = sandbox,
        .limiter = supervisor->limiter,
        .blocked = &result->blocked,
        .restarter = {.filter = sandbox->spec->filter, .listener = sandbox->monitors[MONITOR_LISTENER]}};
    supervisor->leftovers = (struct leftovers){.spec = backend->spec,
                                               .job = backend->job,
                                               .processes = {sandbox->monitors[MONITOR_PROC], .last_own = 1},
                                               .scratch = sandbox->storage[STORAGE_SCRATCH],
                                               .root = sandbox->storage[STORAGE_ROOT],
                                               .keeps_job = backend->resources.scratch != 0,
                                               .next_look = NEVER};
    return supervisor;
}

void supervisor_watch_proxy(struct supervisor *supervisor, pid_t proxy, int control,
                            struct wildcard_names *names)
{
    supervisor->notify.names = names;
    supervisor->proxy = proxy;
    supervisor->proxy_control = control;
}

void supervisor_add_observer(struct supervisor *supervisor, struct observer observer)
{
    PUSH(supervisor->observers, observer);
}

void supervisor_watch_mounts(struct supervisor *supervisor, int watcher)
{
    supervisor->mount_watcher = watcher;
}

void supervisor_watch_guard(struct supervisor *supervisor, int guard, struct job_writes *writes)
{
    supervisor->guard = guard;
    notify_watch_writes(&supervisor->notify, guard, writes);
}

static bool is_relaying(const struct supervisor *supervisor)
{
    for (size_t i = 0; i < LENGTH(supervisor->relays); i++)
        if (output_relay_pollfd(&supervisor->relays[i]).fd >= 0)
            return true;
    return false;
}

bool supervisor_loop(struct supervisor *supervisor, int awaited)
{
    while (supervisor->phase != DEAD || is_relaying(supervisor)) {
        struct pollfd slots[SLOTS] = {[AWAITED] = {supervisor->phase == RUNNING ? awaited : -1, POLLIN, 0}};
        nanoseconds wake = prepare(supervisor, slots);
        wake = MIN(wake, supervisor->phase == RUNNING ? supervisor->wake_at : NEVER);
        struct timespec left = time_until(wake);
        if (ppoll(slots, SLOTS, wake == NEVER ? NULL : &left, NULL) < 0 && errno != EINTR) {
            set_verdict(supervisor, STATUS_ERROR, arena_format("cannot watch the job: %s", strerror(errno)));
            if (supervisor->phase != DEAD)
                on_event(supervisor, backend_abandon(supervisor->backend));
            break;
        }
        dispatch(supervisor, slots);
        if ((slots[AWAITED].revents || clock_now() >= supervisor->wake_at ||
             (supervisor->is_ready && supervisor->start_timeout_message)) &&
            supervisor->phase == RUNNING)
            return true;
    }
    conclude_job(supervisor);
    return false;
}

bool supervisor_wait(struct supervisor *supervisor, int fd, nanoseconds timeout,
                     const char *start_timeout_message)
{
    supervisor->start_timeout_message = start_timeout_message;
    set_phase(supervisor, RUNNING, timeout);
    return supervisor_loop(supervisor, fd);
}

bool supervisor_wait_paused(struct supervisor *supervisor, int fd)
{
    signal_job(supervisor, COMMAND_PAUSE);
    supervisor->limiter->wants_pause = supervisor->paused = true;
    supervisor->limiter->next_sample = NEVER;
    return supervisor_wait(supervisor, fd, NEVER, supervisor->start_timeout_message);
}

/* Output and usage from before the job began do not count against it. */
void begin_job(struct supervisor *supervisor)
{
    capture_restart(&supervisor->result->out);
    capture_restart(&supervisor->result->err);
    supervisor->result->blocked = (struct blocked){0};
    supervisor->notify.unanswered_count = 0;
    supervisor->stream_allowance = supervisor->limits->stream;
    limiter_restart(supervisor->limiter);
    supervisor->backend->ops->begin(supervisor->backend, supervisor->limiter);
    if (supervisor->paused)
        signal_job(supervisor, COMMAND_RESUME);
    supervisor->paused = false;
}

void supervisor_run_job(struct supervisor *supervisor)
{
    struct sandbox *sandbox = &supervisor->backend->sandbox;
    /* What has been waited for is held back until now. */
    if (supervisor->start_timeout_message)
        begin_job(supervisor);
    supervisor->start_timeout_message = NULL;
    supervisor->started = clock_now();
    set_phase(supervisor, RUNNING,
              supervisor->backend->keeps_deadline
                  ? NEVER
                  : (nanoseconds)supervisor->backend->job->timeout_ms * MILLISECOND);
    if (supervisor->backend->spec->stdin_kind == STDIN_PIPE && sandbox->stdin_pipe[1] >= 0)
        stdin_relay_start(&supervisor->stdin_relay, supervisor->caller,
                          (int[]){take_fd(&sandbox->stdin_pipe[0]), take_fd(&sandbox->stdin_pipe[1])});
    if (supervisor->backend->spec->terminal.is_interactive)
        interactive_start(supervisor);
    supervisor_loop(supervisor, -1);
}
