/* What the supervisor and the sandbox's PID 1 say to each other, over a socket that the job never holds. */
#pragma once

#include "core/spec.h"

#include <sys/resource.h>

/* One byte each. */
enum init_command {
    COMMAND_IDS_MAPPED = 1, /* the uid and gid maps are written */
    COMMAND_FILES_READY,    /* the inputs are in place: start the job */
    COMMAND_INTERRUPT,
    COMMAND_PAUSE,
    COMMAND_RESUME,
    COMMAND_KILL,
    COMMAND_BEGIN,          /* a job that starts later has started */
    COMMAND_INTERRUPT_STEP, /* to a tracer */
    COMMAND_MEASURE_STEP,   /* to a tracer */
    COMMAND_CLONE_MOUNTS,   /* to the process that holds a session's mounts: send the next step's */
};

enum init_event {
    INIT_FAILED,       /* a wall could not be put up; nothing ran */
    INIT_WANTS_MAPS,   /* only from the proxy */
    INIT_HAS_STORAGE,  /* with enum storage_fd */
    INIT_HAS_PROJECT,  /* with enum cover_fd, for work in place */
    INIT_LISTENS,      /* with the socket for the proxy, if there is one */
    INIT_HAS_TERMINAL, /* with its other end; once if it is interactive, or else for each stream */
    INIT_WANTS_FORK,   /* with the namespaces and the streams that it sent to the template */
    INIT_READY,        /* with enum monitor_fd; the job starts now */
    INIT_EXEC_FAILED,
    INIT_MAIN_ENDED,  /* other processes are left; they run until they end, or until COMMAND_KILL */
    INIT_JOB_STOPPED, /* an interactive job's main process, by SIGTSTP */
    INIT_JOB_ENDED,   /* every process of the job is dead and reaped */
};

/* The last is of use only with an image. */
enum storage_fd { STORAGE_STORE, STORAGE_SCRATCH, STORAGE_ROOT, STORAGE_FDS };

enum cover_fd { COVER_USERS, COVER_MOUNTS /* the two namespaces */, COVER_ROOT, COVER_FDS };

/* What the supervisor watches the sandbox through. The last is missing where the kernel has no System V
 * memory. */
enum monitor_fd {
    MONITOR_LISTENER,
    MONITOR_PROC,
    MONITOR_RESOLVER,
    MONITOR_SOCKETS,
    MONITOR_SEGMENTS,
    MONITOR_FDS
};

enum { PORT_PREFIX_BYTES = 20 };

/* With no cgroup, the most that one socket can hold. */
enum { SOCKET_BUFFER_BOUND = 512 * 1024 };

/* Where set-up failed. Hosts refuse each of these for different reasons. */
enum setup_stage {
    STAGE_UNKNOWN,
    STAGE_CLONE,
    STAGE_UNSHARE,
    STAGE_PROC,
    STAGE_LAYER,
    STAGE_INSIDE,
    STAGE_NEST
};

struct init_report {
    enum init_event event;
    enum setup_stage stage;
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

/* The template that a sandbox's job is forked from. */
struct template_link {
    int user_namespace, pid_namespace;
    int requests; /* see core/fork_request.h */
    uid_t uid;    /* on the host */
};

struct setup;

/* Where a sandbox's first process comes from, and how it gets its job. A lifetime picks one. */
struct init_ops {
    /* In place of a plain clone; it also maps the ids. May be NULL. */
    pid_t (*clone)(struct setup *setup, int *pidfd);
    /* In place of init_main, for one that runs no job. May be NULL. */
    void (*main)(struct setup *setup);
    int filter; /* the first process's, if it is not the job's */
    /* In place of `start`, for a job with a filter of its own, whose listener this gives. May be NULL. */
    pid_t (*request)(const struct setup *setup, int *listener);
    pid_t (*start)(const struct setup *setup);
    void (*wait)(const struct setup *setup, pid_t job);
    bool has_reapers; /* it starts each job that it is sent, below a reaper */
};

extern const struct init_ops init_for_exec, init_for_template, init_for_fork, init_for_orders,
    init_for_session;

/* What a sandbox is built with besides its spec. Each is 0 if there is none. */
struct resources {
    int cgroup;                    /* the folder of the cgroup that it starts in */
    int root, scratch, copies;     /* detached mounts that are given in place of the sandbox's own */
    const char *authority;         /* the proxy's certificate, for the top of CA_BUNDLE */
    int stdin_file;                /* for STDIN_FILE */
    struct bytes java_trust_store; /* for the view's entries that hold it */
    int channel_type;              /* of the socket that is the job's CHANNEL_FD */
    int files[MAX_JOB_FDS - CHANNEL_FD - 1]; /* the descriptors after that one */
    const struct template_link *template;
    struct tracer_counts *counts;
    bool has_common_root;        /* `root` has only the entries that are common */
    const struct init_ops *init; /* NULL for init_for_exec */
    int (*main)(const struct sandbox_spec *spec, void *context); /* runs as the job, in place of argv */
    void *context;
};

struct setup {
    const struct sandbox_spec *spec;
    const struct job_spec *job; /* NULL if it runs none */
    const struct init_ops *ops;
    const struct resources *resources;
    int control;
    int supervisor; /* a pidfd */
    int streams[MAX_JOB_FDS];
    int terminal; /* an interactive job's; else -1 */
    int *trees;   /* for each entry of the view, a detached mount that the supervisor made, or -1 */
};

/* For an entry with a host source. */
unsigned mount_flags_of(const struct view_entry *entry);

/* Runs as PID 1, straight after the clone. */
_Noreturn void init_main(struct setup *setup);

/* Runs in the proxy: confines it to the spec's view, and returns the socket on which its listeners come. */
int confine_proxy(struct setup *setup);

/* For a job that starts now. The supervisor enforces the deadline. The sandbox's first process kills the job
 * at this later moment, in case the supervisor is stopped. */
nanoseconds backup_deadline(const struct limits *limits);

/* Whether the process has no higher resource limits than a job gets. */
bool job_has_limits(const struct sandbox_spec *spec, pid_t job);

/* Also for confining the job within gVisor. These return -1 with errno set. */
int capabilities_drop(void);
/* Loads that filter, and returns its listener or a stand-in. */
int privileges_load_variant(int variant);
int resource_cap(int resource, rlim_t most);
/* Gives the process, or this one for 0, the soft limits that it would otherwise inherit from the caller. */
int resources_reset_soft(const struct limits *limits, pid_t job);
/* Returns the end that a job writes to, and sets `*reader`, which does not block. */
int terminal_open(const struct terminal_spec *terminal, int *reader);
int proxy_ports_listen(const struct network_spec *network, bool beyond_link,
                       int (*deliver)(int listener, int to), int to);
int proxy_port_connect(const struct tcp_address *at);

/* Tells PID 1 which bytes to wipe, because /proc/1/cmdline would show them to the job. */
void remember_command_line(int argc, char **argv);
