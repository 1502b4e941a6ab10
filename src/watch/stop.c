/* Stopping a job: why, and in what steps. */
#include "watch/loop.h"

#include "base/units.h"

#include <signal.h>
#include <sys/socket.h>

/* PID 1 is asked first because it can report what the job used. It is not relied on. */
#define INIT_PATIENCE (500 * MILLISECOND)

void tell_init(const struct watch *watch, enum jail_command what)
{
    send(watch->sandbox->control, &(unsigned char){(unsigned char)what}, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void enter_phase(struct watch *watch, enum phase phase, nanoseconds duration)
{
    watch->phase = phase;
    watch->phase_ends = duration == NEVER ? NEVER : clock_now() + duration;
}

static void kill_job(struct watch *watch)
{
    if (watch->phase >= KILLED)
        return;
    tasks_kill(&watch->meter.tasks);
    tell_init(watch, JAIL_KILL);
    enter_phase(watch, KILLED, INIT_PATIENCE);
}

/* What is left is to stop, and to hand over the output, which a pause would only delay. */
static void wind_down(struct watch *watch, nanoseconds duration)
{
    if (watch->paused)
        tell_init(watch, JAIL_RESUME);
    watch->paused = watch->meter.throttles = watch->meter.wants_pause = false;
    enter_phase(watch, INTERRUPTED, duration);
}

void await_delivery(struct watch *watch)
{
    bool is_wanted = watch->guest.is_done || watch->result->status != STATUS_CANCELLED;
    if (!is_wanted)
        kill_job(watch);
    else if (watch->phase < KILLED)
        wind_down(watch, watch->guest.is_done ? READER_PATIENCE : watch->sandbox->plan->guest.delivery_time);
}

static void interrupt_job(struct watch *watch)
{
    if (watch->phase != RUNNING)
        return;
    const struct plan *plan = watch->sandbox->plan;
    if (has_engine(plan) && !watch->has_begun) {
        kill_job(watch);
        return;
    }
    if (has_engine(plan))
        guest_send(watch->sandbox->channel, NOTE_INTERRUPT);
    else
        tell_init(watch, JAIL_INTERRUPT);
    wind_down(watch, plan->grace);
}

/* The first reason stands. */
void give_verdict(struct watch *watch, enum run_status status, const char *message)
{
    if (!watch->stopped)
        result_set(watch->result, status, message);
    watch->stopped = true;
}

void stop_job(struct watch *watch, enum run_status status, const char *message)
{
    give_verdict(watch, status, message);
    /* A microVM's files would die with it. */
    if (status == STATUS_STREAM && watch->sandbox->plan->guest.isolation == ISOLATION_MICROVM)
        interrupt_job(watch);
    else
        kill_job(watch);
}

void time_out(struct watch *watch)
{
    const char *timeout = keep_string(format_duration(watch->request->profile.limits.timeout_ms.value).text);
    if (!watch->has_begun) {
        stop_job(watch, STATUS_ERROR,
                 has_engine(watch->sandbox->plan) ? "the engine did not start in time" : "it took too long");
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

void cancel_job(struct watch *watch, int signal)
{
    if (!watch->stopped)
        result_set_cancelled(watch->result, signal);
    watch->result->cancel_signal = signal;
    watch->stopped = true;
    if (watch->phase == DEAD)
        abandon_readers(watch);
    if (watch->guest.has_ended)
        kill_job(watch);
    interrupt_job(watch);
}

void on_signal(struct watch *watch, int signal)
{
    if (signal == SIGTSTP) {
        /* Ctrl-Z: the job must not run on with nobody watching. */
        tell_init(watch, JAIL_PAUSE);
        raise(SIGSTOP);
        tell_init(watch, JAIL_RESUME);
    } else if (signal) {
        cancel_job(watch, signal);
    }
}

void on_phase_end(struct watch *watch)
{
    if (watch->phase == RUNNING) {
        time_out(watch);
    } else if (watch->phase == INTERRUPTED) {
        if (watch->guest.is_done)
            abandon_readers(watch);
        kill_job(watch);
    } else if (watch->phase == KILLED) {
        kill_pidfd(watch->sandbox->pidfd);
        cgroup_kill(watch->sandbox->cgroup);
        watch->phase_ends = NEVER;
    } else {
        abandon_readers(watch);
    }
}

void heed_meter(struct watch *watch)
{
    if (watch->meter.breach != STATUS_OK && watch->phase != KILLED) {
        kill_job(watch);
        give_verdict(watch, watch->meter.breach, meter_explain_breach(&watch->meter));
    }
    /* A pause is repeated, because the job can wake itself with a timer. */
    if (watch->phase == RUNNING && (watch->meter.wants_pause || watch->paused)) {
        watch->paused = watch->meter.wants_pause;
        tell_init(watch, watch->paused ? JAIL_PAUSE : JAIL_RESUME);
    }
}
