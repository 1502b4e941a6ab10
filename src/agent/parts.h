/* Private to agent/. The first process runs the job; a second, the relay, does all the talking. */
#pragma once

#include "agent/agent.h"
#include "wire/note.h"
#include "wire/order.h"

/* The first process's ends. The job's streams are its own 0, 1 and 2. */
struct agent {
    struct order order;
    int notes;
    int listeners; /* for the socket that the job takes for the proxy's */
    int interrupt; /* the relay closes the other end */
};

/* `become_relay` runs in the relay, and may be NULL. */
int relay_fork(struct agent *agent, int wire, int (*become_relay)(void));

void agent_tell(const struct agent *agent, const struct note *note);
/* Says that the job can start, and returns the answer. */
struct note agent_await_go(const struct agent *agent);

int gvisor_run(struct agent *agent, struct error *error);
int gvisor_become_relay(void);

bool mend_is_needed(void);
/* In the job's process. */
int mend_announce_calls(void);
int mend_attach(pid_t job);
void mend_resume(pid_t thread, int wait_status);

/* Returns the port to the driver, at the point where the guest is saved. */
int machine_boot(struct error *error);
int machine_mount_share(const char *tag, const char *path, struct error *error);
int machine_renew(const struct note *go, struct error *error);
int microvm_run(struct agent *agent, struct error *error);
/* Copies the job's /out to the outer sandbox's, where it is checked as any job's is. */
int export_output(const struct agent *agent, int scratch, struct error *error);
