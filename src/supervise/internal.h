/* The state of the supervisor's loop. Private to watch.c, stop.c and news.c. */
#pragma once

#include "backend/vm/host/guest_state.h"
#include "supervise/output_relay.h"
#include "supervise/seccomp_notify.h"
#include "supervise/stdin_relay.h"
#include "supervise/supervisor.h"

/* How long a stopped job's last output waits for a reader that takes nothing. */
#define READER_TIMEOUT SECOND

enum phase { RUNNING, INTERRUPTED, KILLED, DEAD };

struct supervisor {
    struct sandbox *sandbox;
    const struct request *request;
    struct result *result;
    enum phase phase;
    nanoseconds started, phase_ends;
    bool has_begun;
    uint64_t prelude_cpu_ms;
    bool stopped; /* by us, and the result already says why */
    bool paused, hung_up, lost_session, listener_closed, looked_on_complaint;
    struct init_report last;
    struct guest_state guest;
    bool guest_is_silent;
    uint64_t stream_allowance;
    struct relay relays[2];
    struct stdin_relay stdin_relay;
    struct meter meter;
    struct seccomp_notify attempts;
};

/* stop.c */
void send_to_init(const struct supervisor *supervisor, enum init_command what);
void set_phase(struct supervisor *supervisor, enum phase phase, nanoseconds duration);
/* Once a guest has said that its job has ended. */
void await_delivery(struct supervisor *supervisor);
void set_verdict(struct supervisor *supervisor, enum run_status status, const char *message);
void stop_job(struct supervisor *supervisor, enum run_status status, const char *message);
void time_out(struct supervisor *supervisor);
void cancel_job(struct supervisor *supervisor, int signal);
void on_signal(struct supervisor *supervisor, int signal);
void on_phase_end(struct supervisor *supervisor);
void apply_meter(struct supervisor *supervisor);

/* news.c */
bool hear_guest(struct supervisor *supervisor);
void on_death(struct supervisor *supervisor, bool reported);
void on_report(struct supervisor *supervisor);
void conclude_job(struct supervisor *supervisor);
