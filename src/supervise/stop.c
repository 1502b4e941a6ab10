/* Stopping a job: why, and in what steps. */
#include "supervise/internal.h"

#include "util/units.h"

#include <signal.h>
#include <sys/socket.h>

/* PID 1 is asked first because it can report what the job used. It is not relied on. */
#define INIT_TIMEOUT (500 * MILLISECOND)

void send_to_init(const struct supervisor *supervisor, enum init_command what)
{
    send(supervisor->sandbox->control, &(unsigned char){(unsigned char)what}, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void set_phase(struct supervisor *supervisor, enum phase phase, nanoseconds duration)
{
    supervisor->phase = phase;
    supervisor->phase_ends = duration == NEVER ? NEVER : clock_now() + duration;
}

static void kill_job(struct supervisor *supervisor)
{
    if (supervisor->phase >= KILLED)
        return;
    tasks_kill(&supervisor->meter.tasks);
    send_to_init(supervisor, COMMAND_KILL);
    set_phase(supervisor, KILLED, INIT_TIMEOUT);
}

/* What is left is to stop, and to hand over the output, which a pause would only delay. */
static void wind_down(struct supervisor *supervisor, nanoseconds duration)
{
    if (supervisor->paused)
        send_to_init(supervisor, COMMAND_RESUME);
    supervisor->paused = supervisor->meter.throttles = supervisor->meter.wants_pause = false;
    set_phase(supervisor, INTERRUPTED, duration);
}

void await_delivery(struct supervisor *supervisor)
{
    bool is_wanted = supervisor->guest.is_done || supervisor->result->status != STATUS_CANCELLED;
    if (!is_wanted)
        kill_job(supervisor);
    else if (supervisor->phase < KILLED)
        wind_down(supervisor, supervisor->guest.is_done ? READER_TIMEOUT
                                                        : supervisor->sandbox->spec->guest.delivery_time);
}

static void interrupt_job(struct supervisor *supervisor)
{
    if (supervisor->phase != RUNNING)
        return;
    const struct spec *spec = supervisor->sandbox->spec;
    if (has_engine(spec) && !supervisor->has_begun) {
        kill_job(supervisor);
        return;
    }
    if (has_engine(spec))
        send_to_guest(supervisor->sandbox->channel, GUEST_INTERRUPT);
    else
        send_to_init(supervisor, COMMAND_INTERRUPT);
    wind_down(supervisor, spec->grace);
}

/* The first reason stands. */
void set_verdict(struct supervisor *supervisor, enum run_status status, const char *message)
{
    if (!supervisor->stopped)
        result_set(supervisor->result, status, message);
    supervisor->stopped = true;
}

void stop_job(struct supervisor *supervisor, enum run_status status, const char *message)
{
    set_verdict(supervisor, status, message);
    /* A microVM's files would die with it. */
    if (status == STATUS_STREAM && supervisor->sandbox->spec->guest.isolation == ISOLATION_MICROVM)
        interrupt_job(supervisor);
    else
        kill_job(supervisor);
}

void time_out(struct supervisor *supervisor)
{
    const char *timeout =
        arena_string(format_duration(supervisor->request->profile.limits.timeout_ms.value).text);
    if (!supervisor->has_begun) {
        stop_job(supervisor, STATUS_ERROR,
                 has_engine(supervisor->sandbox->spec) ? "the engine did not start in time"
                                                       : "it took too long");
        return;
    }
    set_verdict(supervisor, STATUS_TIMEOUT, arena_format("stopped after %s (limits.timeout)", timeout));
    interrupt_job(supervisor);
}

static void abandon_readers(struct supervisor *supervisor)
{
    for (size_t i = 0; i < LENGTH(supervisor->relays); i++) {
        if (supervisor->relays[i].pending.length && !supervisor->result->reader_stalled) {
            supervisor->result->reader_stalled = true;
            PUSH(supervisor->result->warnings,
                 "the reader took no more, so the last of the output is dropped");
        }
        output_relay_abandon_reader(&supervisor->relays[i]);
    }
    supervisor->phase_ends = NEVER;
}

void cancel_job(struct supervisor *supervisor, int signal)
{
    if (!supervisor->stopped)
        result_set_cancelled(supervisor->result, signal);
    supervisor->result->cancel_signal = signal;
    supervisor->stopped = true;
    if (supervisor->phase == DEAD)
        abandon_readers(supervisor);
    if (supervisor->guest.has_ended)
        kill_job(supervisor);
    interrupt_job(supervisor);
}

void on_signal(struct supervisor *supervisor, int signal)
{
    if (signal == SIGTSTP) {
        /* Ctrl-Z: the job must not run on with nobody watching. */
        send_to_init(supervisor, COMMAND_PAUSE);
        raise(SIGSTOP);
        send_to_init(supervisor, COMMAND_RESUME);
    } else if (signal) {
        cancel_job(supervisor, signal);
    }
}

void on_phase_end(struct supervisor *supervisor)
{
    if (supervisor->phase == RUNNING) {
        time_out(supervisor);
    } else if (supervisor->phase == INTERRUPTED) {
        if (supervisor->guest.is_done)
            abandon_readers(supervisor);
        kill_job(supervisor);
    } else if (supervisor->phase == KILLED) {
        kill_pidfd(supervisor->sandbox->pidfd);
        cgroup_kill(supervisor->sandbox->cgroup);
        supervisor->phase_ends = NEVER;
    } else {
        abandon_readers(supervisor);
    }
}

void apply_meter(struct supervisor *supervisor)
{
    if (supervisor->meter.breach != STATUS_OK && supervisor->phase != KILLED) {
        kill_job(supervisor);
        set_verdict(supervisor, supervisor->meter.breach, meter_explain_breach(&supervisor->meter));
    }
    /* A pause is repeated, because the job can wake itself with a timer. */
    if (supervisor->phase == RUNNING && (supervisor->meter.wants_pause || supervisor->paused)) {
        supervisor->paused = supervisor->meter.wants_pause;
        send_to_init(supervisor, supervisor->paused ? COMMAND_PAUSE : COMMAND_RESUME);
    }
}
