/* The state of the supervisor's loop, shared by supervisor.c, stop.c and events.c. */
#pragma once

#include "supervise/caller_terminal.h"
#include "supervise/leftovers.h"
#include "supervise/output_relay.h"
#include "supervise/seccomp_notify.h"
#include "supervise/stdin_relay.h"
#include "supervise/supervisor.h"

/* How long a stopped job's last output waits for a reader that takes nothing. */
#define READER_TIMEOUT SECOND
/* The same for a live step, whose end marker is behind that output. */
#define MARKER_TIMEOUT (500 * MILLISECOND)

enum phase { RUNNING, INTERRUPTED, KILLED, DEAD };

/* The relays of stdout and stderr come first. */
enum { STREAM_RELAYS = 2, TERMINAL_RELAY = STREAM_RELAYS, RELAYS };

enum interactive_slot { KEYS, TYPED, TERMINAL_SIGNALS, INTERACTIVE_SLOTS };

struct interactive {
    struct caller_terminal *caller; /* NULL unless the job is interactive */
    int master;                     /* our end of the job's terminal */
    int signals;                    /* SIGWINCH and SIGCONT */
    nanoseconds suspend_at;         /* or NEVER */
    struct buffer typed;            /* what the job's terminal has yet to take */
    bool has_hung_up;
};

struct supervisor {
    struct backend *backend;
    struct limiter *limiter;
    const struct limits *limits;
    const struct caller *caller;
    struct result *result;

    enum phase phase;
    nanoseconds started, phase_ends;
    const char *start_timeout_message; /* NULL once the job has begun */
    bool has_verdict;                  /* the job was stopped, and the result says why */
    bool is_ready, job_has_ended, output_is_ready;
    bool paused, hung_up, listener_closed, sampled_at_stderr;
    bool main_has_ended, gave_up_on_leftovers, killed_between_steps, awaits_mount_watcher;
    int session;
    pid_t proxy; /* 0 if there is none */
    int proxy_control, guard, mount_watcher;
    nanoseconds wake_at; /* when supervisor_loop returns by itself */
    int step_streams[2];
    int background; /* an epoll set of the pipes of ended steps, or -1 */
    struct init_report last;

    uint64_t stream_allowance;
    struct relay relays[RELAYS];
    struct interactive interactive;
    struct stdin_relay stdin_relay;
    struct seccomp_notify notify;
    struct leftovers leftovers;
    ARRAY(struct observer) observers;
};

/* supervisor.c. The loop returns true once `awaited` can be read, and false at the sandbox's end. */
bool supervisor_loop(struct supervisor *supervisor, int awaited);
void begin_job(struct supervisor *supervisor);
void on_relay(struct supervisor *supervisor, struct relay *relay);

/* background.c */
void on_background(struct supervisor *supervisor);

/* interactive.c */
void interactive_start(struct supervisor *supervisor);
/* Returns when to wake. */
nanoseconds interactive_prepare(const struct supervisor *supervisor, struct pollfd slots[INTERACTIVE_SLOTS]);
void interactive_dispatch(struct supervisor *supervisor, const struct pollfd slots[INTERACTIVE_SLOTS]);
/* Returns once sbxrun is continued. */
void interactive_suspend(struct supervisor *supervisor, bool is_by_key);
void interactive_on_stop(struct supervisor *supervisor);
void interactive_finish(struct supervisor *supervisor);

/* stop.c */
void signal_job(const struct supervisor *supervisor, enum init_command command);
void set_phase(struct supervisor *supervisor, enum phase phase, nanoseconds duration);
void await_delivery(struct supervisor *supervisor);
void set_verdict(struct supervisor *supervisor, enum run_status status, const char *message);
void stop_job(struct supervisor *supervisor, enum run_status status, const char *message);
void time_out(struct supervisor *supervisor);
void cancel_job(struct supervisor *supervisor, int signal);
void on_signal(struct supervisor *supervisor, int signal);
void on_phase_end(struct supervisor *supervisor);
void apply_limiter(struct supervisor *supervisor);
void on_main_ended(struct supervisor *supervisor);
void look_at_leftovers(struct supervisor *supervisor);
void on_proxy_death(struct supervisor *supervisor);
void on_guard_failure(struct supervisor *supervisor);
void on_mount_watcher(struct supervisor *supervisor);
void check_proxy(struct supervisor *supervisor);

/* events.c */
void on_event(struct supervisor *supervisor, struct event event);
void conclude_job(struct supervisor *supervisor);
