/* The stages that work in place adds to a run. For any other workspace, each does nothing. */
#pragma once

#include "core/covers.h"

struct run;

/* A descriptor is 0 if there is none. */
struct in_place {
    int guard;
    pid_t guard_pid;           /* if this run started it */
    struct job_writes *writes; /* the same, or NULL */
    int connection;            /* from in_place_begin to in_place_end */
    bool has_all_covers, has_had_job;
    void *home_lock;
    cover_list covers; /* as last reported */
};

/* Once for a sandbox, before it is launched. */
int in_place_guard(struct run *run);
/* Before each job: brings the covers up to date. */
int in_place_begin(struct run *run);
/* Between those two. See guard_update. */
int in_place_update(struct run *run, const string_list *too_large, struct error *error);
/* Once the job has ended, however it did: adds what it changed to the result. */
void in_place_end(struct run *run);
/* Once the sandbox is gone. */
void in_place_close(struct run *run);

/* Around a sandbox's life, for workdir.home: puts the project's home folder in the view. */
int home_prepare(struct run *run);
void home_release(struct run *run);
