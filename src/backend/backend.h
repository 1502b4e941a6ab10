/* The backend seam: what a job runs in. Each backend is one `struct backend_ops`. */
#pragma once

#include "core/sandbox.h"
#include "limits/limiter.h"
#include "util/caller.h"

enum event_kind {
    EVENT_NONE,
    EVENT_READY,        /* an engine has started, and the job can begin */
    EVENT_START_FAILED, /* the job's program never ran; EVENT_GONE follows */
    EVENT_BROKEN,       /* the sandbox cannot go on, and has to be killed */
    EVENT_TIMED_OUT,    /* with `keeps_deadline` */
    EVENT_STOPPED,      /* an interactive job has been suspended */
    EVENT_MAIN_ENDED,   /* the job's main process has ended, and others have not */
    EVENT_JOB_ENDED,    /* the job is dead, but its output has yet to leave the engine */
    EVENT_OUTPUT_READY, /* now it has */
    EVENT_GONE,         /* no process of the sandbox is left */
};

struct event {
    enum event_kind kind;
    enum run_status status; /* STATUS_OK unless the event is also a verdict */
    const char *message;
    int exit_status; /* sbxrun's exit status, or 0 for the status's usual one */
    bool met_shortage;
    struct init_report last; /* with EVENT_GONE */
};

/* Where the host finds the job's TCP ports. */
struct job_loopback {
    pid_t pid; /* of a process in the job's network namespace; 0 if the ports are within an engine */
    char prefix[PORT_PREFIX_BYTES + 1]; /* of the abstract names that stand for ports; or "" */
};

/* One run's use of a backend. */
struct backend {
    const struct backend_ops *ops;
    const struct sandbox_spec *spec; /* of the job's sandbox */
    const struct job_spec *job;
    const struct caller *caller;
    struct result *result;
    struct resources resources;

    bool keeps_inputs; /* they are read after `destroy`, through a descriptor */

    /* Set by `prepare`. */
    const struct sandbox_spec *host; /* of the sandbox on this host: the job's own, or one around an engine */
    nanoseconds start_timeout;       /* for EVENT_READY; 0 if the job starts with `spawn` */
    nanoseconds delivery_time;       /* from EVENT_JOB_ENDED to EVENT_OUTPUT_READY */
    bool kill_loses_output, keeps_deadline, keeps_cpu_time;
    bool exports_job; /* the job's own /job is out of reach, and EXPORTED_JOB stands for it */
    void *state;      /* the backend's own */

    struct sandbox sandbox;
    struct job_loopback loopback; /* set by `spawn` */

    /* `next_event` is due when `sandbox.control` or `event_fd` can be read, and at `wake_at`. */
    int event_fd;
    nanoseconds wake_at;
    bool lost_output; /* /out did not come out whole */
    bool is_releasing_files;
};

struct backend_ops {
    const char *walls;      /* for --doctor; NULL if they are a namespace sandbox's, which can use a cgroup */
    bool takes_late_covers; /* the job sees a mount that is made while it runs (core/late_covers.h) */
    /* Says what the engine would be, or fails with what the host lacks. It starts nothing. May be NULL. */
    int (*probe)(const struct engine_spec *engine, const char **description, struct error *error);
    int (*prepare)(struct backend *backend, struct error *error);
    /* Returns once the workspace can be filled. Always follow it with `destroy`. */
    int (*create)(struct backend *backend, struct error *error);
    /* Puts up the last walls and starts the main process. `proxy` is the proxy's control socket. */
    int (*spawn)(struct backend *backend, int proxy, struct error *error);
    /* Lets a job that starts later begin. */
    void (*begin)(struct backend *backend, struct limiter *limiter);
    /* Never waits. */
    struct event (*next_event)(struct backend *backend);
    /* Interrupts, pauses, resumes or kills the job. */
    void (*signal)(struct backend *backend, enum init_command command);
    /* For a live session; NULL if the backend offers none. Sends SIGINT to the main process and to those that
     * are newer than `mark`, which is what `mark_step` returned. That one may be NULL. */
    void (*interrupt_step)(struct backend *backend, long mark);
    long (*mark_step)(struct backend *backend);
    /* Has an engine close, on the host, the files that its job has closed. Sets `is_releasing_files` until it
     * has. May be NULL. */
    void (*release_files)(struct backend *backend);
    /* Where the sandbox counts its own use: asked at a step's end until the counts are current. May be NULL.
     */
    bool (*has_measured_step)(struct backend *backend, bool is_first_call);
    /* Before a step's result is sent. May be NULL. */
    void (*end_step)(struct backend *backend);
    /* With EVENT_GONE, for each output pipe that still has a reader. May be NULL. */
    void (*keep_pipe)(struct backend *backend, int pipe);
    /* Adds warnings, if the job's main process did not exit with 0. May be NULL. */
    void (*explain_failure)(struct backend *backend);
    /* Corrects the result with what only the backend knows. May be NULL. */
    void (*finish)(struct backend *backend);
    void (*destroy)(struct backend *backend);
    /* Runs in the proxy, in place of confine_proxy. May be NULL. */
    int (*confine_proxy)(struct setup *setup);
};

const struct backend_ops *backend_ops_of(enum isolation isolation);

/* Calls `prepare`. The backend's `resources` are kept. */
int backend_prepare(struct backend *backend, const struct sandbox_spec *spec, const struct job_spec *job,
                    const struct caller *caller, struct result *result, struct error *error);

/* Kills a sandbox that has not reported its end, and waits for it. */
struct event backend_abandon(struct backend *backend);
