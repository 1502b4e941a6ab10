/* The supervisor's one loop. Nothing in it waits for the job or for the caller's reader, so nothing that
 * either does can delay the deadline. */
#include "watch/loop.h"

#include "base/signals.h"
#include "base/units.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>

enum slot {
    SIGNALS,
    HANGUP,
    KEEPER,
    AWAITED,
    GUEST,
    CONTROL,
    CALLS,
    LOOKUPS,
    INPUT,
    FIRST_RELAY,
    SLOTS = FIRST_RELAY + 2
};

static void on_relay(struct watch *watch, struct relay *relay)
{
    if (!relay_move(relay, &watch->stream_allowance, watch->phase == DEAD) && !watch->stopped)
        stop_job(watch, STATUS_STREAM,
                 keep_format("stopped after printing more than %s (limits.stream)",
                             format_size(watch->meter.limits->stream.value).text));
    if (relay->failure && !watch->stopped)
        stop_job(watch, STATUS_ERROR,
                 keep_format("cannot write the job's output: %s", strerror(relay->failure)));
    /* A complaint may be of a fork that was refused, and the proof is about to exit. */
    if (relay == &watch->relays[1] && !watch->looked_on_complaint) {
        watch->looked_on_complaint = true;
        watch->meter.next_sample = MIN(watch->meter.next_sample, clock_now());
    }
    if (watch->phase == DEAD && watch->stopped)
        enter_phase(watch, DEAD, READER_PATIENCE);
    else if (watch->guest.is_done && watch->stream_allowance)
        await_delivery(watch);
}

static void on_input(struct watch *watch)
{
    feed_move(&watch->feed);
    if (watch->feed.read_error)
        stop_job(watch, STATUS_ERROR,
                 keep_format("cannot read standard input: %s", strerror(watch->feed.read_error)));
}

/* Returns when to wake if nothing happens. */
static nanoseconds prepare(struct watch *watch, struct pollfd *slots)
{
    const int *windows = watch->sandbox->windows;
    const struct session *session = watch->request->session;
    bool alive = watch->phase != DEAD;
    nanoseconds wake = watch->phase_ends;
    slots[SIGNALS] = (struct pollfd){watch->request->signal_fd, POLLIN, 0};
    slots[HANGUP] = (struct pollfd){watch->hung_up ? -1 : watch->request->hangup_fd, 0, 0};
    slots[KEEPER] =
        (struct pollfd){session && alive && !watch->lost_session ? session->keeper : -1, POLLIN, 0};
    slots[GUEST] = (struct pollfd){
        alive && has_engine(watch->sandbox->plan) && !watch->guest_is_silent ? watch->sandbox->channel : -1,
        POLLIN, 0};
    slots[CONTROL] = (struct pollfd){alive ? watch->sandbox->control : -1, POLLIN, 0};
    slots[CALLS] =
        (struct pollfd){alive && !watch->listener_closed ? windows[WINDOW_LISTENER] : -1, POLLIN, 0};
    slots[LOOKUPS] = (struct pollfd){alive ? windows[WINDOW_RESOLVER] : -1, POLLIN, 0};
    slots[INPUT] = feed_wants(&watch->feed);
    for (size_t i = 0; i < LENGTH(watch->relays); i++) {
        slots[FIRST_RELAY + i] = relay_wants(&watch->relays[i]);
        if (!alive && watch->relays[i].from >= 0 && !watch->relays[i].pending.length)
            wake = 0;
    }
    return watch->phase < KILLED ? MIN(wake, MIN(watch->meter.next_sample, watch->feed.retry_at)) : wake;
}

static void dispatch(struct watch *watch, const struct pollfd *slots)
{
    if (slots[SIGNALS].revents)
        on_signal(watch, signals_next(slots[SIGNALS].fd));
    if (slots[HANGUP].revents) {
        watch->hung_up = true;
        cancel_job(watch, SIGHUP);
    }
    if (slots[KEEPER].revents) {
        watch->lost_session = true;
        stop_job(watch, STATUS_CANCELLED,
                 "the session ended: it was closed, reached session.lifetime, or lost its keeper");
    }
    if (slots[CALLS].revents & POLLIN) {
        attempts_hear_call(&watch->attempts);
        if (watch->meter.breach != STATUS_OK)
            heed_meter(watch);
    } else if (slots[CALLS].revents) {
        watch->listener_closed = true;
    }
    if (slots[LOOKUPS].revents)
        attempts_hear_lookup(&watch->attempts);
    if (slots[INPUT].revents || clock_now() >= watch->feed.retry_at)
        on_input(watch);
    if (slots[GUEST].revents)
        hear_guest(watch);
    if (slots[CONTROL].revents)
        on_report(watch);
    for (size_t i = 0; i < LENGTH(watch->relays); i++) {
        struct relay *relay = &watch->relays[i];
        if (slots[FIRST_RELAY + i].revents ||
            (watch->phase == DEAD && relay->from >= 0 && !relay->pending.length))
            on_relay(watch, relay);
    }
    nanoseconds now = clock_now();
    if (watch->phase < KILLED && now >= watch->meter.next_sample) {
        meter_sample(&watch->meter);
        heed_meter(watch);
    }
    if (now >= watch->phase_ends)
        on_phase_end(watch);
}

struct watch *watch_begin(struct sandbox *sandbox, struct result *result)
{
    struct watch *watch = keep_zeroed(sizeof *watch);
    const struct request *request = sandbox->plan->request;
    *watch = (struct watch){.sandbox = sandbox,
                            .request = request,
                            .result = result,
                            .started = clock_now(),
                            .stream_allowance = request->profile.limits.stream.value,
                            .feed = {.pipe = {-1, -1}, .retry_at = NEVER}};
    if (request->wants_result) {
        result->out.keep = request->profile.limits.kept_stdout.value;
        result->err.keep = request->profile.limits.kept_stderr.value;
    }
    relay_start(&watch->relays[0], take_fd(&sandbox->stdout_pipe), request->capture ? -1 : STDOUT_FILENO,
                &result->out);
    relay_start(&watch->relays[1], take_fd(&sandbox->stderr_pipe), request->capture ? -1 : STDERR_FILENO,
                &result->err);
    meter_start(&watch->meter, sandbox, result);
    watch->attempts = (struct attempts){.sandbox = sandbox,
                                        .meter = &watch->meter,
                                        .blocked = &result->blocked,
                                        .restarter = {.filter = jail_filter_variant(sandbox->plan),
                                                      .listener = sandbox->windows[WINDOW_LISTENER]}};
    return watch;
}

/* Returns true once `awaited` can be read, and false at the end. */
static bool loop(struct watch *watch, int awaited)
{
    while (watch->phase != DEAD || relay_wants(&watch->relays[0]).fd >= 0 ||
           relay_wants(&watch->relays[1]).fd >= 0) {
        struct pollfd slots[SLOTS] = {[AWAITED] = {watch->phase == RUNNING ? awaited : -1, POLLIN, 0}};
        nanoseconds wake = prepare(watch, slots);
        struct timespec left = time_until(wake);
        if (ppoll(slots, SLOTS, wake == NEVER ? NULL : &left, NULL) < 0 && errno != EINTR) {
            give_verdict(watch, STATUS_ERROR, keep_format("cannot watch the job: %s", strerror(errno)));
            if (watch->phase != DEAD)
                on_death(watch, false);
            break;
        }
        dispatch(watch, slots);
        if ((slots[AWAITED].revents || (watch->guest.is_ready && !watch->has_begun)) &&
            watch->phase == RUNNING)
            return true;
    }
    conclude_job(watch);
    return false;
}

bool watch_prelude(struct watch *watch, int fd, nanoseconds patience)
{
    enter_phase(watch, RUNNING, patience);
    return loop(watch, fd);
}

bool watch_rest(struct watch *watch, int fd)
{
    tell_init(watch, JAIL_PAUSE);
    watch->meter.wants_pause = watch->paused = true;
    watch->meter.next_sample = NEVER;
    return watch_prelude(watch, fd, NEVER);
}

/* What was printed and used so far was not the job's doing. */
static void end_prelude(struct watch *watch)
{
    capture_restart(&watch->result->out);
    capture_restart(&watch->result->err);
    watch->result->blocked = (struct blocked){0};
    watch->attempts.unanswered_count = 0;
    watch->stream_allowance = watch->request->profile.limits.stream.value;
    watch->prelude_cpu_ms = meter_restart(&watch->meter);
    tell_init(watch, JAIL_BEGIN);
    if (watch->paused)
        tell_init(watch, JAIL_RESUME);
    watch->paused = false;
    if (has_engine(watch->sandbox->plan) && watch->meter.breach == STATUS_OK)
        guest_send(watch->sandbox->channel, NOTE_GO);
}

void watch_job(struct watch *watch)
{
    struct sandbox *sandbox = watch->sandbox;
    if (sandbox->plan->starts_later)
        end_prelude(watch);
    watch->has_begun = true;
    watch->started = clock_now();
    enter_phase(watch, RUNNING, (nanoseconds)watch->request->profile.limits.timeout_ms.value * MILLISECOND);
    feed_start(&watch->feed, watch->request,
               (int[]){take_fd(&sandbox->stdin_pipe[0]), take_fd(&sandbox->stdin_pipe[1])});
    loop(watch, -1);
}
