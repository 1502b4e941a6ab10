/* The stages of a run. Private to run/. */
#pragma once

#include "backend/backend.h"
#include "run/audit_file.h"
#include "run/run.h"
#include "supervise/supervisor.h"

struct run {
    const struct request *request;
    struct result *result;
    struct audit_file audit_file;
    struct cgroup cgroup;
    struct spec spec;
    struct spec outer; /* round the engine, if there is one */
    struct proxy_process egress;
    struct sandbox sandbox;
    int destination;
    struct error error;
    bool has_start_record, has_counted_step;
};

struct run *run_new(struct request *request, struct result *result);
int run_open_log(struct run *run);
/* Up to the point where the inputs are in and nothing has run. */
int run_build(struct run *run);
/* Opens the output folder, and logs the start. */
int run_record_start(struct run *run);
/* Watches the job to its end, and collects its output. */
void run_see_through(struct run *run, struct supervisor *supervisor);
/* Leaves nothing of the sandbox. With an `outcome` of -1, the error becomes the result. */
void run_close(struct run *run, int outcome);
