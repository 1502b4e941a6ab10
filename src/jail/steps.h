/* The steps of a process that confines itself. Private to jail/. None returns an error: a step that fails
 * ends the sandbox. */
#pragma once

#include "jail/jail.h"

#include <pthread.h>

_Noreturn void jail_abort(enum jail_news news, const char *step, const char *subject);
void jail_tell(const struct jail_report *report, const int *fds, size_t count);
void jail_await(enum jail_command command);

static inline int must_for(long outcome, const char *step, const char *subject)
{
    if (outcome < 0)
        jail_abort(JAIL_FAILED, step, subject);
    return (int)outcome;
}

static inline int must(long outcome, const char *step)
{
    return must_for(outcome, step, "");
}

struct root {
    int store;   /* holds the root folder and the inputs */
    int scratch; /* all that the job can write */
    int folder;
};

void leave_caller(const struct jail *jail);
void move_control(struct jail *jail, int lowest);
void begin_root(struct jail *jail, struct root *root);
void forget_caller(const char *name);

void root_open_sources(struct jail *jail);
void root_create(const struct jail *jail, struct root *root);
void root_fill(const struct jail *jail, const struct root *root);
void root_add_inputs(const struct jail *jail, const struct root *root);
void root_seal_proc(const struct root *root);
void root_enter(const struct root *root);
void root_hold(const struct jail *jail, const struct root *root);
void root_lend(const struct root *root);

struct network {
    bool has_helper;
    _Atomic bool is_made;
    pthread_t helper;
    pid_t helper_id;
    int resolver;
};

void network_begin(struct network *network, bool wants_helper);
/* Returns the socket that name look-ups arrive on. */
int network_enter(struct network *network);
void network_bound_buffers(int root);

void privileges_become_job_user(const struct identity *identity);
void privileges_drop(void);
/* Returns the listener that hears of attempts. */
int privileges_load_filter(const struct plan *plan);

void jail_note_job_start(void);
pid_t job_start(const struct jail *jail);
_Noreturn void job_wait(const struct jail *jail, pid_t job);
