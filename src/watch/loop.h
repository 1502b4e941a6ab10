/* The state of the supervisor's loop. Private to watch.c, stop.c and news.c. */
#pragma once

#include "watch/attempts.h"
#include "watch/feed.h"
#include "watch/guest.h"
#include "watch/relay.h"
#include "watch/watch.h"

/* How long a stopped job's last output waits for a reader that takes nothing. */
#define READER_PATIENCE SECOND

enum phase { RUNNING, INTERRUPTED, KILLED, DEAD };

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
    struct guest_news guest;
    bool guest_is_silent;
    uint64_t stream_allowance;
    struct relay relays[2];
    struct feed feed;
    struct meter meter;
    struct attempts attempts;
};

/* stop.c */
void tell_init(const struct watch *watch, enum jail_command what);
void enter_phase(struct watch *watch, enum phase phase, nanoseconds duration);
/* Once a guest has said that its job has ended. */
void await_delivery(struct watch *watch);
void give_verdict(struct watch *watch, enum run_status status, const char *message);
void stop_job(struct watch *watch, enum run_status status, const char *message);
void time_out(struct watch *watch);
void cancel_job(struct watch *watch, int signal);
void on_signal(struct watch *watch, int signal);
void on_phase_end(struct watch *watch);
void heed_meter(struct watch *watch);

/* news.c */
bool hear_guest(struct watch *watch);
void on_death(struct watch *watch, bool reported);
void on_report(struct watch *watch);
void conclude_job(struct watch *watch);
