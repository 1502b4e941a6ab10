/* The steps by which a process confines itself. None returns an error: a step that fails ends the sandbox. */
#pragma once

#include "core/init.h"

#include <pthread.h>

_Noreturn void setup_abort(enum init_event event, const char *step, const char *subject);
void setup_report(const struct init_report *report, const int *fds, size_t count);
void setup_wait(enum init_command command);

static inline int must_for(long outcome, const char *step, const char *subject)
{
    if (outcome < 0)
        setup_abort(INIT_FAILED, step, subject);
    return (int)outcome;
}

static inline int must(long outcome, const char *step)
{
    return must_for(outcome, step, "");
}

/* The same, for a step that a host may refuse for a reason of its own. */
int must_at(enum setup_stage stage, long outcome, const char *step);

struct root {
    int store;   /* holds the root folder and the inputs */
    int scratch; /* all that the job can write */
    int folder;
    bool is_writable; /* it is an image's overlay */
};

void leave_caller(const struct setup *setup);
void move_control(struct setup *setup, int lowest);
void take_job_identity(const struct sandbox_spec *spec);
void begin_root(struct setup *setup, struct root *root);
void forget_caller(const char *name);

struct bytes generated_content(const struct resources *resources, const struct view_entry *entry);
bool source_is_as_checked(const struct sandbox_spec *spec, const struct view_entry *entry,
                          const struct stat *mounted);
void root_open_sources(struct setup *setup);
void root_create(const struct setup *setup, struct root *root);
/* Replaces the entry's tree with an overlay on it. */
void layer_create(const struct root *root, const struct view_entry *entry, int *tree);
int layer_mount_overlay(const char *lowers, const char *upper, const char *work);
void layer_add_whiteouts(int folder, const string_list *paths);
/* Returns a detached mount. */
int image_root_create(const struct setup *setup, const struct root *root);
void image_root_seal(const struct setup *setup, const struct root *root);
/* Whether its place is in an image, and not in another mount. */
bool lies_on_image(const struct sandbox_spec *spec, const struct view_entry *entry);
/* For a file or a link. */
void write_entry(const struct setup *setup, int folder, const char *name, const struct view_entry *entry);
/* Before anything is mounted in the root folder. */
void root_report_storage(const struct setup *setup, const struct root *root);
void root_fill(const struct setup *setup, const struct root *root);
/* Makes what covers_apply needs, and sends it to the supervisor. */
void covers_prepare(const struct setup *setup, const struct root *root);
void root_add_inputs(const struct setup *setup, const struct root *root);
void root_seal_proc(const struct root *root);
void root_enter(const struct root *root);
void root_hold(const struct setup *setup, const struct root *root);
void root_lend(const struct root *root);

/* Moves this thread to a new network namespace. Returns the socket that name look-ups arrive on. */
int network_create(void);
/* Moves this thread to that socket's namespace. */
void network_enter(int resolver);
void network_bound_buffers(int root);
/* Reports each listener with INIT_LISTENS, and then that event with none. */
void network_listen_for_proxy(const struct sandbox_spec *spec, int resolver, int root);
/* Leaves this thread at the proxy's end of the link. After a failure too, it has to go back. */
bool proxy_link_enter(const struct network_spec *network);

void privileges_become_job_user(const struct identity *identity);
void privileges_drop(void);
/* After the last change of uid in any thread, which would undo it. */
void privileges_protect_process(void);
/* Returns the descriptor on which the filter notifies the supervisor, or a stand-in if it never does. */
int privileges_load_filter(int variant);

/* Replaces those of the job's pipes that the spec wants as terminals. */
void terminal_replace_streams(struct setup *setup);
/* Gives an interactive terminal's keys to this process's group. It does nothing for -1. */
int terminal_take_foreground(int terminal);

/* Loads the filter, and returns the socket to listen on. */
int proxy_finish_confinement(const struct setup *setup);

void mark_job_started(void);
void job_set_limits(const struct sandbox_spec *spec, pid_t job);
_Noreturn void job_wait(const struct setup *setup, pid_t job);
/* The same for one job of several. What it leaves running goes on, unless it was stopped. */
_Noreturn void job_wait_as_reaper(const struct setup *setup, pid_t job, uint64_t timeout_ms);

/* Returns a descriptor that can be read when job_server_handle_event is due. */
int job_server_open(void);
void job_server_handle_event(const struct sandbox_spec *spec, int events);
void job_server_reap(void);
