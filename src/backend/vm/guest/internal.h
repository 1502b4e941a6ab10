/* What runs inside a guest. Its first process runs the job; a second, the relay, talks to the host. */
#pragma once

#include "backend/vm/guest/guest.h"
#include "backend/vm/protocol/guest_message.h"
#include "core/spec.h"
#include "output/snapshot.h"
#include "result/result.h"

/* The first process's state. Its descriptors 0, 1 and 2 are the job's streams. */
struct guest {
    struct sandbox_spec spec;
    struct job_spec job;
    int messages;
    int listeners; /* sends the relay the sockets that listen on the proxy's ports */
    int interrupt; /* the relay closes the other end */
};

/* `become_relay` runs in the relay, and may be NULL. */
int relay_fork(struct guest *guest, int mux, int (*become_relay)(void));

void guest_report(const struct guest *guest, const struct guest_message *message);
/* Sends the result's `killed` and `unfinished`. */
void guest_report_killed(const struct guest *guest, const struct result *result);
/* Sends GUEST_READY, and returns the GUEST_GO that answers it. */
struct guest_message guest_wait_for_go(const struct guest *guest);

int gvisor_run(struct guest *guest, struct error *error);
int gvisor_become_relay(void);
int step_relay_main(void);

bool stat_fixup_is_needed(void);
/* In the job's process. */
int stat_fixup_load_filter(void);
int stat_fixup_attach(pid_t job);
void stat_fixup_resume(pid_t thread, int wait_status);

/* Returns the serial port to the shim. The snapshot is taken at this point. */
int machine_boot(struct error *error);
int machine_mount_share(const char *tag, const char *path, struct error *error);
int machine_renew(const struct guest_message *go, struct error *error);
int microvm_run(struct guest *guest, struct error *error);
/* Copies the job's /out, and what output.collect names, to the outer sandbox's, where it is checked as any
 * job's is. */
int export_output(const struct guest *guest, const struct job_snapshot *snapshot, int scratch,
                  struct error *error);
