/* The lifetime seam: how a run relates to what came before it. A lifetime is made of the stages below. */
#pragma once

#include "output/snapshot.h"
#include "policy/policy.h"
#include "proxy/process.h"
#include "run/audit_file.h"
#include "run/in_place/in_place.h"
#include "run/mount_watcher.h"
#include "run/ports.h"
#include "supervise/supervisor.h"
#include "workspace/workspace.h"

struct run {
    const struct lifetime *lifetime;
    struct request *request;
    struct result *result;
    struct error error;

    struct policy policy;
    struct cgroup cgroup;
    struct proxy_process proxy;
    struct ports *ports;
    struct backend backend;
    struct limiter limiter;
    struct workspace workspace;
    struct in_place in_place;
    struct mount_watcher mount_watcher;
    struct job_snapshot snapshot;
    struct supervisor *supervisor;

    struct audit_file audit_file;
    int destination; /* the output folder, or -1 */
    int session;     /* the job is stopped if this socket closes; or -1 */
    bool has_start_record, is_counted;
};

struct lifetime {
    /* Before all else, and once there is an outcome. Both or neither may be NULL. */
    void (*enter)(struct run *run);
    void (*leave)(struct run *run);
    /* Once the spec is made, before the sandbox is. May be NULL. */
    int (*prepare)(struct run *run);
    /* Takes a sandbox that has its files to the point where the job can begin. It calls run_spawn. */
    int (*start)(struct run *run);
    /* In place of `start` and run_job, for a run that has no sandbox of its own. May be NULL. */
    int (*execute)(struct run *run);
    /* Once the job has ended: whether it will be run again, so that nothing is collected. May be NULL. */
    bool (*is_repeated)(struct run *run);
    /* Once no process of the sandbox is left. May be NULL. */
    void (*finish)(struct run *run);
    /* Between two sandboxes of one run, in place of `finish`. May be NULL. */
    int (*renew)(struct run *run);
};

extern const struct lifetime single_run, session_step, live_step, parallel_step;
/* The one for a request that has joined a session. */
const struct lifetime *step_lifetime(const struct request *request);
void step_enter(struct run *run);
void step_leave(struct run *run);

struct run *run_new(const struct lifetime *lifetime, struct request *request, struct result *result);
int run_open_log(struct run *run);

/* Makes the spec and the sandbox, copies the files in, and calls the lifetime's `start`. */
int run_start(struct run *run);

/* Adds to the result what the policy and the workspace could not make the same as outside. */
void run_add_warnings(struct run *run);

void run_name_image(struct run *run, const struct image *image);

/* Destroys the sandbox and clears the result, so that run_start can be called again for the same run. */
int run_renew(struct run *run);

int run_open_destination(struct run *run);
/* Opens the output folder, records what /job starts with, and logs the start if it has not been. */
int run_record_start(struct run *run);

/* Starts the sandbox's main process, and its supervisor. */
int run_spawn(struct run *run);

/* Returns false if the sandbox has an engine that did not start. The result then says why. */
bool run_await_engine(struct run *run);

/* Collects the output from the scratch, or from a copy of its folder for that. */
void run_collect(struct run *run, int scratch);

/* Watches the job to its end. Returns false if it never began, or was cancelled. */
bool run_supervise(struct run *run);
/* The same, and collects its output. */
void run_job(struct run *run);

/* Leaves nothing of the sandbox. With an `outcome` of -1, the error becomes the result. */
void run_close(struct run *run, int outcome);
