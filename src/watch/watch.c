/* The supervisor's one loop. Nothing in it waits for the job or for the caller's reader, so nothing that
 * either does can delay the deadline. */
#include "watch/watch.h"

#include "base/signals.h"
#include "base/units.h"
#include "watch/attempts.h"
#include "watch/feed.h"
#include "watch/relay.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define INTERRUPT_GRACE (100 * MILLISECOND)
/* PID 1 is asked first because it can report what the job used. It is not relied on. */
#define INIT_PATIENCE (500 * MILLISECOND)
/* How long a stopped job's last output waits for a reader that takes nothing. */
#define READER_PATIENCE SECOND

enum phase { RUNNING, INTERRUPTED, KILLED, DEAD };
enum slot {
    SIGNALS,
    HANGUP,
    KEEPER,
    AWAITED,
    CONTROL,
    CALLS,
    LOOKUPS,
    INPUT,
    FIRST_RELAY,
    SLOTS = FIRST_RELAY + 2
};

struct watch {
    struct sandbox *sandbox;
    const struct request *request;
    struct result *result;
    enum phase phase;
    nanoseconds started, phase_ends;
    bool has_begun;
    uint64_t prelude_cpu_ms;
    bool stopped; /* by us, and the result already says why */
    bool paused, hung_up, lost_session, listener_closed, looked_on_complaint;
    struct jail_report last;
    uint64_t stream_allowance;
    struct relay relays[2];
    struct feed feed;
    struct meter meter;
    struct attempts attempts;
};

static void command(const struct watch *watch, enum jail_command what)
{
    send(watch->sandbox->control, &(unsigned char){(unsigned char)what}, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void enter(struct watch *watch, enum phase phase, nanoseconds duration)
{
    watch->phase = phase;
    watch->phase_ends = duration == NEVER ? NEVER : clock_now() + duration;
}

static void kill_job(struct watch *watch)
{
    if (watch->phase >= KILLED)
        return;
    tasks_kill(&watch->meter.tasks);
    command(watch, JAIL_KILL);
    enter(watch, KILLED, INIT_PATIENCE);
}

static void interrupt_job(struct watch *watch)
{
    if (watch->phase != RUNNING)
        return;
    command(watch, JAIL_INTERRUPT);
    if (watch->paused)
        command(watch, JAIL_RESUME);
    enter(watch, INTERRUPTED, INTERRUPT_GRACE);
}

/* The first reason stands. */
static void give_verdict(struct watch *watch, enum run_status status, const char *message)
{
    if (!watch->stopped)
        result_set(watch->result, status, message);
    watch->stopped = true;
}

static void stop_job(struct watch *watch, enum run_status status, const char *message)
{
    give_verdict(watch, status, message);
    kill_job(watch);
}

static void time_out(struct watch *watch)
{
    const char *timeout = keep_string(format_duration(watch->request->profile.limits.timeout_ms.value).text);
    if (!watch->has_begun) {
        stop_job(watch, STATUS_ERROR, "it did not get ready in time");
        return;
    }
    give_verdict(watch, STATUS_TIMEOUT, keep_format("stopped after %s (limits.timeout)", timeout));
    interrupt_job(watch);
}

static void abandon_readers(struct watch *watch)
{
    for (size_t i = 0; i < LENGTH(watch->relays); i++) {
        if (watch->relays[i].pending.length && !watch->result->reader_stalled) {
            watch->result->reader_stalled = true;
            PUSH(watch->result->warnings, "the reader took no more, so the last of the output is dropped");
        }
        relay_abandon_reader(&watch->relays[i]);
    }
    watch->phase_ends = NEVER;
}

static void cancel(struct watch *watch, int signal)
{
    if (!watch->stopped)
        result_set_cancelled(watch->result, signal);
    watch->result->cancel_signal = signal;
    watch->stopped = true;
    if (watch->phase == DEAD)
        abandon_readers(watch);
    interrupt_job(watch);
}

static void on_signal(struct watch *watch, int signal)
{
    if (signal == SIGTSTP) {
        /* Ctrl-Z: the job must not run on with nobody watching. */
        command(watch, JAIL_PAUSE);
        raise(SIGSTOP);
        command(watch, JAIL_RESUME);
    } else if (signal) {
        cancel(watch, signal);
    }
}

static void on_phase_end(struct watch *watch)
{
    if (watch->phase == RUNNING) {
        time_out(watch);
    } else if (watch->phase == INTERRUPTED) {
        kill_job(watch);
    } else if (watch->phase == KILLED) {
        kill_pidfd(watch->sandbox->pidfd);
        cgroup_kill(watch->sandbox->cgroup);
        watch->phase_ends = NEVER;
    } else {
        abandon_readers(watch);
    }
}

static void heed_meter(struct watch *watch)
{
    if (watch->meter.breach != STATUS_OK && watch->phase != KILLED) {
        kill_job(watch);
        give_verdict(watch, watch->meter.breach, meter_explain_breach(&watch->meter));
    }
    /* A pause is repeated, because the job can wake itself with a timer. */
    if (watch->phase == RUNNING && (watch->meter.wants_pause || watch->paused)) {
        watch->paused = watch->meter.wants_pause;
        command(watch, watch->paused ? JAIL_PAUSE : JAIL_RESUME);
    }
}

static void on_exec_failure(struct watch *watch, const struct jail_report *report)
{
    struct error error;
    bool is_exec = report->news == JAIL_EXEC_FAILED;
    int status = !is_exec                         ? EXIT_OWN_FAILURE
                 : report->error_number == ENOENT ? EXIT_NOT_FOUND
                                                  : EXIT_CANNOT_RUN;
    error_set(&error, status, report->error_number, "cannot %s%s", report->step,
              is_exec ? " in the sandbox" : "");
    if (status == EXIT_NOT_FOUND)
        error_set(&error, status, 0,
                  "cannot %s in the sandbox: %s; give it, or its #! interpreter, to the job with -i or "
                  "mounts.read_only",
                  report->step, strerror(ENOENT));
    if (!watch->stopped)
        result_set_error(watch->result, &error);
    watch->stopped = true;
}

static void on_death(struct watch *watch, bool reported)
{
    /* Without a report, only the end of PID 1 shows that the rest have ended. */
    if (!reported) {
        kill_pidfd(watch->sandbox->pidfd);
        TEMP_FAILURE_RETRY(wait4(watch->sandbox->pid, NULL, 0, &watch->last.usage));
        watch->sandbox->pid = 0;
        watch->last.wait_status = SIGKILL;
    }
    watch->result->wall_ms = (uint64_t)((clock_now() - watch->started) / MILLISECOND);
    watch->phase = DEAD;
    if (watch->last.outlived_deadline)
        time_out(watch);
    meter_finish(&watch->meter, &watch->last);
    heed_meter(watch);
    if (!reported)
        give_verdict(watch, STATUS_ERROR, "the sandbox's first process was killed from outside");
    enter(watch, DEAD, watch->stopped ? READER_PATIENCE : NEVER);
    feed_finish(&watch->feed);
}

static void on_report(struct watch *watch)
{
    struct jail_report report;
    ssize_t got = receive_with_fds(watch->sandbox->control, &report, sizeof report, NULL, 0);
    if (got < 0 && errno == ECONNRESET)
        return; /* it left a command of ours unread; its reports are still to come */
    if (got == sizeof report && report.news != JAIL_ENDED) {
        on_exec_failure(watch, &report);
        return;
    }
    if (got == sizeof report)
        watch->last = report;
    on_death(watch, got == sizeof report);
}

static void on_relay(struct watch *watch, struct relay *relay)
{
    if (!relay_move(relay, &watch->stream_allowance, watch->phase == DEAD) && !watch->stopped)
        stop_job(watch, STATUS_STREAM,
                 keep_format("stopped after printing more than %s (limits.stream)",
                             format_size(watch->meter.limits->stream.value).text));
    if (relay->write_error && !watch->stopped)
        stop_job(watch, STATUS_ERROR,
                 keep_format("cannot write the job's output: %s", strerror(relay->write_error)));
    /* A complaint may be of a fork that was refused, and the proof is about to exit. */
    if (relay == &watch->relays[1] && !watch->looked_on_complaint) {
        watch->looked_on_complaint = true;
        watch->meter.next_sample = 0;
    }
    if (watch->phase == DEAD && watch->stopped)
        enter(watch, DEAD, READER_PATIENCE);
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
    slots[CONTROL] = (struct pollfd){alive ? watch->sandbox->control : -1, POLLIN, 0};
    slots[CALLS] =
        (struct pollfd){alive && !watch->listener_closed ? windows[WINDOW_LISTENER] : -1, POLLIN, 0};
    slots[LOOKUPS] = (struct pollfd){alive ? windows[WINDOW_RESOLVER] : -1, POLLIN, 0};
    slots[INPUT] = feed_wants(&watch->feed, clock_now());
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
        cancel(watch, SIGHUP);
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
    if (slots[INPUT].revents)
        on_input(watch);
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

static void conclude(struct watch *watch)
{
    struct result *result = watch->result;
    const struct rusage *usage = &watch->last.usage;
    int status = watch->last.wait_status;
    result->cpu_ms = (uint64_t)((usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000 +
                                (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) / 1000);
    result->cpu_ms = excess(result->cpu_ms, watch->prelude_cpu_ms);
    result->peak_memory = watch->meter.peak_memory;
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    attempts_finish(&watch->attempts);
    /* A job that was stopped has no exit code, even if it answered the interrupt with exit(0). */
    if (watch->stopped)
        return;
    if (result->signal) {
        result_set(result, STATUS_SIGNALED, keep_format("killed by %s", signal_name(result->signal)));
        result->exit_status = EXIT_SIGNAL_BASE + result->signal;
        return;
    }
    result->exit_code = WEXITSTATUS(status);
    if (result->exit_code)
        result_set(result, STATUS_FAILED, keep_format("exited with status %d", result->exit_code));
    result->exit_status = result->exit_code;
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
    watch->attempts =
        (struct attempts){.sandbox = sandbox, .meter = &watch->meter, .blocked = &result->blocked};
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
        if (slots[AWAITED].revents && watch->phase == RUNNING)
            return true;
    }
    conclude(watch);
    return false;
}

bool watch_prelude(struct watch *watch, int fd, nanoseconds patience)
{
    enter(watch, RUNNING, patience);
    return loop(watch, fd);
}

bool watch_rest(struct watch *watch, int fd)
{
    command(watch, JAIL_PAUSE);
    watch->meter.wants_pause = watch->paused = true;
    watch->meter.next_sample = NEVER;
    return watch_prelude(watch, fd, NEVER);
}

/* What was printed and used so far was not the job's doing. */
static void end_prelude(struct watch *watch)
{
    capture_restart(&watch->result->out);
    capture_restart(&watch->result->err);
    watch->stream_allowance = watch->request->profile.limits.stream.value;
    watch->prelude_cpu_ms = meter_restart(&watch->meter);
    command(watch, JAIL_BEGIN);
    if (watch->paused)
        command(watch, JAIL_RESUME);
    watch->paused = false;
}

void watch_job(struct watch *watch)
{
    struct sandbox *sandbox = watch->sandbox;
    if (sandbox->plan->starts_later)
        end_prelude(watch);
    watch->has_begun = true;
    watch->started = clock_now();
    enter(watch, RUNNING, (nanoseconds)watch->request->profile.limits.timeout_ms.value * MILLISECOND);
    feed_start(&watch->feed, watch->request,
               (int[]){take_fd(&sandbox->stdin_pipe[0]), take_fd(&sandbox->stdin_pipe[1])});
    loop(watch, -1);
}
