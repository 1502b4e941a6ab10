/* The supervisor's one loop. Nothing in it waits for the job or for the caller's reader, so nothing that
 * either does can delay the deadline. */
#include "supervise/internal.h"

#include "util/signals.h"
#include "util/units.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>

enum slot {
    SIGNALS,
    HANGUP,
    SERVER,
    AWAITED,
    GUEST,
    CONTROL,
    CALLS,
    LOOKUPS,
    INPUT,
    FIRST_RELAY,
    SLOTS = FIRST_RELAY + 2
};

static void on_relay(struct supervisor *supervisor, struct relay *relay)
{
    if (!output_relay_move(relay, &supervisor->stream_allowance, supervisor->phase == DEAD) &&
        !supervisor->stopped)
        stop_job(supervisor, STATUS_STREAM,
                 arena_format("stopped after printing more than %s (limits.stream)",
                              format_size(supervisor->meter.limits->stream.value).text));
    if (relay->failure && !supervisor->stopped)
        stop_job(supervisor, STATUS_ERROR,
                 arena_format("cannot write the job's output: %s", strerror(relay->failure)));
    /* A complaint may be of a fork that was refused, and the proof is about to exit. */
    if (relay == &supervisor->relays[1] && !supervisor->looked_on_complaint) {
        supervisor->looked_on_complaint = true;
        supervisor->meter.next_sample = MIN(supervisor->meter.next_sample, clock_now());
    }
    if (supervisor->phase == DEAD && supervisor->stopped)
        set_phase(supervisor, DEAD, READER_TIMEOUT);
    else if (supervisor->guest.is_done && supervisor->stream_allowance)
        await_delivery(supervisor);
}

static void on_input(struct supervisor *supervisor)
{
    stdin_relay_move(&supervisor->stdin_relay);
    if (supervisor->stdin_relay.read_error)
        stop_job(
            supervisor, STATUS_ERROR,
            arena_format("cannot read standard input: %s", strerror(supervisor->stdin_relay.read_error)));
}

/* Returns when to wake if nothing happens. */
static nanoseconds prepare(struct supervisor *supervisor, struct pollfd *slots)
{
    const int *monitors = supervisor->sandbox->monitors;
    const struct session *session = supervisor->request->session;
    bool alive = supervisor->phase != DEAD;
    nanoseconds wake = supervisor->phase_ends;
    slots[SIGNALS] = (struct pollfd){supervisor->request->signal_fd, POLLIN, 0};
    slots[HANGUP] = (struct pollfd){supervisor->hung_up ? -1 : supervisor->request->hangup_fd, 0, 0};
    slots[SERVER] =
        (struct pollfd){session && alive && !supervisor->lost_session ? session->server : -1, POLLIN, 0};
    slots[GUEST] =
        (struct pollfd){alive && has_engine(supervisor->sandbox->spec) && !supervisor->guest_is_silent
                            ? supervisor->sandbox->channel
                            : -1,
                        POLLIN, 0};
    slots[CONTROL] = (struct pollfd){alive ? supervisor->sandbox->control : -1, POLLIN, 0};
    slots[CALLS] =
        (struct pollfd){alive && !supervisor->listener_closed ? monitors[MONITOR_LISTENER] : -1, POLLIN, 0};
    slots[LOOKUPS] = (struct pollfd){alive ? monitors[MONITOR_RESOLVER] : -1, POLLIN, 0};
    slots[INPUT] = stdin_relay_wants(&supervisor->stdin_relay);
    for (size_t i = 0; i < LENGTH(supervisor->relays); i++) {
        slots[FIRST_RELAY + i] = output_relay_wants(&supervisor->relays[i]);
        if (!alive && supervisor->relays[i].from >= 0 && !supervisor->relays[i].pending.length)
            wake = 0;
    }
    return supervisor->phase < KILLED
               ? MIN(wake, MIN(supervisor->meter.next_sample, supervisor->stdin_relay.retry_at))
               : wake;
}

static void dispatch(struct supervisor *supervisor, const struct pollfd *slots)
{
    if (slots[SIGNALS].revents)
        on_signal(supervisor, signals_next(slots[SIGNALS].fd));
    if (slots[HANGUP].revents) {
        supervisor->hung_up = true;
        cancel_job(supervisor, SIGHUP);
    }
    if (slots[SERVER].revents) {
        supervisor->lost_session = true;
        stop_job(supervisor, STATUS_CANCELLED,
                 "the session ended: it was closed, reached session.lifetime, or lost its keeper");
    }
    if (slots[CALLS].revents & POLLIN) {
        notify_handle_call(&supervisor->attempts);
        if (supervisor->meter.breach != STATUS_OK)
            apply_meter(supervisor);
    } else if (slots[CALLS].revents) {
        supervisor->listener_closed = true;
    }
    if (slots[LOOKUPS].revents)
        notify_handle_dns_query(&supervisor->attempts);
    if (slots[INPUT].revents || clock_now() >= supervisor->stdin_relay.retry_at)
        on_input(supervisor);
    if (slots[GUEST].revents)
        hear_guest(supervisor);
    if (slots[CONTROL].revents)
        on_report(supervisor);
    for (size_t i = 0; i < LENGTH(supervisor->relays); i++) {
        struct relay *relay = &supervisor->relays[i];
        if (slots[FIRST_RELAY + i].revents ||
            (supervisor->phase == DEAD && relay->from >= 0 && !relay->pending.length))
            on_relay(supervisor, relay);
    }
    nanoseconds now = clock_now();
    if (supervisor->phase < KILLED && now >= supervisor->meter.next_sample) {
        meter_sample(&supervisor->meter);
        apply_meter(supervisor);
    }
    if (now >= supervisor->phase_ends)
        on_phase_end(supervisor);
}

struct supervisor *supervisor_begin(struct sandbox *sandbox, struct result *result)
{
    struct supervisor *supervisor = arena_alloc(sizeof *supervisor);
    const struct request *request = sandbox->spec->request;
    *supervisor = (struct supervisor){.sandbox = sandbox,
                                      .request = request,
                                      .result = result,
                                      .started = clock_now(),
                                      .stream_allowance = request->profile.limits.stream.value,
                                      .stdin_relay = {.pipe = {-1, -1}, .retry_at = NEVER}};
    if (request->wants_result) {
        result->out.keep = request->profile.limits.kept_stdout.value;
        result->err.keep = request->profile.limits.kept_stderr.value;
    }
    output_relay_start(&supervisor->relays[0], take_fd(&sandbox->stdout_pipe),
                       request->capture ? -1 : STDOUT_FILENO, &result->out);
    output_relay_start(&supervisor->relays[1], take_fd(&sandbox->stderr_pipe),
                       request->capture ? -1 : STDERR_FILENO, &result->err);
    meter_start(&supervisor->meter, sandbox, result);
    supervisor->attempts =
        (struct seccomp_notify){.sandbox = sandbox,
                                .meter = &supervisor->meter,
                                .blocked = &result->blocked,
                                .restarter = {.filter = jail_filter_variant(sandbox->spec),
                                              .listener = sandbox->monitors[MONITOR_LISTENER]}};
    return supervisor;
}

/* Returns true once `awaited` can be read, and false at the end. */
static bool loop(struct supervisor *supervisor, int awaited)
{
    while (supervisor->phase != DEAD || output_relay_wants(&supervisor->relays[0]).fd >= 0 ||
           output_relay_wants(&supervisor->relays[1]).fd >= 0) {
        struct pollfd slots[SLOTS] = {[AWAITED] = {supervisor->phase == RUNNING ? awaited : -1, POLLIN, 0}};
        nanoseconds wake = prepare(supervisor, slots);
        struct timespec left = time_until(wake);
        if (ppoll(slots, SLOTS, wake == NEVER ? NULL : &left, NULL) < 0 && errno != EINTR) {
            set_verdict(supervisor, STATUS_ERROR, arena_format("cannot watch the job: %s", strerror(errno)));
            if (supervisor->phase != DEAD)
                on_death(supervisor, false);
            break;
        }
        dispatch(supervisor, slots);
        if ((slots[AWAITED].revents || (supervisor->guest.is_ready && !supervisor->has_begun)) &&
            supervisor->phase == RUNNING)
            return true;
    }
    conclude_job(supervisor);
    return false;
}

bool supervisor_prelude(struct supervisor *supervisor, int fd, nanoseconds timeout)
{
    set_phase(supervisor, RUNNING, timeout);
    return loop(supervisor, fd);
}

bool supervisor_rest(struct supervisor *supervisor, int fd)
{
    send_to_init(supervisor, COMMAND_PAUSE);
    supervisor->meter.wants_pause = supervisor->paused = true;
    supervisor->meter.next_sample = NEVER;
    return supervisor_prelude(supervisor, fd, NEVER);
}

/* What was printed and used so far was not the job's doing. */
static void end_prelude(struct supervisor *supervisor)
{
    capture_restart(&supervisor->result->out);
    capture_restart(&supervisor->result->err);
    supervisor->result->blocked = (struct blocked){0};
    supervisor->attempts.unanswered_count = 0;
    supervisor->stream_allowance = supervisor->request->profile.limits.stream.value;
    supervisor->prelude_cpu_ms = meter_restart(&supervisor->meter);
    send_to_init(supervisor, COMMAND_BEGIN);
    if (supervisor->paused)
        send_to_init(supervisor, COMMAND_RESUME);
    supervisor->paused = false;
    if (has_engine(supervisor->sandbox->spec) && supervisor->meter.breach == STATUS_OK)
        send_to_guest(supervisor->sandbox->channel, GUEST_GO);
}

void supervisor_job(struct supervisor *supervisor)
{
    struct sandbox *sandbox = supervisor->sandbox;
    if (sandbox->spec->starts_later)
        end_prelude(supervisor);
    supervisor->has_begun = true;
    supervisor->started = clock_now();
    set_phase(supervisor, RUNNING,
              (nanoseconds)supervisor->request->profile.limits.timeout_ms.value * MILLISECOND);
    stdin_relay_start(&supervisor->stdin_relay, supervisor->request,
                      (int[]){take_fd(&sandbox->stdin_pipe[0]), take_fd(&sandbox->stdin_pipe[1])});
    loop(supervisor, -1);
}
