/* What the supervisor and the sandbox's PID 1 say to each other, over a socket that the job never holds. */
#pragma once

#include "plan/plan.h"

#include <sys/resource.h>

/* The folder of the store that holds the copies of the job file and the inputs. */
#define STORE_INPUTS "in"
/* Within a session's: a step's copies are made in the first, and join the second once they are all there. */
#define INPUTS_NEW "new"
#define INPUTS_KEPT "kept"

/* One byte each. */
enum jail_command {
    JAIL_MAPPED = 1, /* the uid and gid maps are written */
    JAIL_STAGED,     /* the inputs are in place: start the job */
    JAIL_INTERRUPT,
    JAIL_PAUSE,
    JAIL_RESUME,
    JAIL_KILL,
    JAIL_BEGIN, /* a job that starts later has started */
    JAIL_LEND,  /* to a session's holder: get the next step's mounts ready */
};

enum jail_news {
    JAIL_FAILED,      /* a wall could not be put up; nothing ran */
    JAIL_WANTS_MAPS,  /* only from the proxy */
    JAIL_HAS_STORAGE, /* with enum storage_fd */
    JAIL_LISTENS,     /* with the socket for the proxy, if there is one */
    JAIL_READY,       /* with enum window_fd; the job starts now */
    JAIL_EXEC_FAILED,
    JAIL_ENDED, /* every process of the job is dead and reaped */
};

enum storage_fd { STORAGE_STORE, STORAGE_SCRATCH, STORAGE_FDS };

/* The supervisor's windows on the sandbox. The last is missing where the kernel has no System V memory. */
enum window_fd { WINDOW_LISTENER, WINDOW_PROC, WINDOW_RESOLVER, WINDOW_SOCKETS, WINDOW_SEGMENTS, WINDOW_FDS };

/* With no cgroup, the most that one socket can hold. */
enum { SOCKET_BUFFER_BOUND = 512 * 1024 };

/* The tee in `exec > >(tee log)` outlives the script by a moment. */
#define STRAGGLER_GRACE (100 * MILLISECOND)

struct jail_report {
    enum jail_news news;
    bool job_has_started; /* with a failure: so the run must not be made again */
    int error_number;
    char step[512];
    int wait_status;
    unsigned last_processes; /* how many there were when the main one ended */
    bool outlived_deadline;  /* PID 1 had to keep the deadline itself */
    struct rusage usage;
    uint64_t inherited_peak; /* what `ru_maxrss` holds of PID 1's memory, which the job had until its exec */
};

/* The descriptors that the job's process starts with. Only one that starts later has a channel. */
enum { CHANNEL_FD = 3, MAX_JOB_FDS = 6 };

struct jail {
    const struct plan *plan;
    int control;
    int supervisor; /* a pidfd */
    int streams[MAX_JOB_FDS];
    int *trees; /* for each step of the view, a detached mount that the supervisor made, or -1 */
};

/* Runs as PID 1, straight after the clone. */
_Noreturn void jail_main(struct jail *jail);

/* The same for a session: it makes the file systems, lends them to each step, and never runs a job. */
_Noreturn void jail_hold(struct jail *jail);

/* Runs in the proxy: confines it to the plan's view, and returns the socket that it is to listen on. */
int jail_confine_proxy(struct jail *jail);

int jail_filter_variant(const struct plan *plan);

/* Also for the jail within gVisor. These return -1 with errno set. */
int capabilities_drop(void);
int resource_cap(int resource, rlim_t most);
int proxy_port_listen(void);
int proxy_port_connect(void);

/* Tells PID 1 which bytes to wipe, because /proc/1/cmdline would show them to the job. */
void jail_note_command_line(int argc, char **argv);
