/* What the supervisor tells the guard of a job's calls that make, rename or open a file for writing. inotify
 * does not say who made a file, and this does in part. It is in memory that only those two share. */
#pragma once

#include "util/clock.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

enum { WRITER_SLOTS = 1024, NEW_NAME_SLOTS = 4096, FIFO_SLOTS = 1024 };

struct job_writes {
    _Atomic uint64_t calls;                 /* each counts twice, so it is odd while one is being answered */
    _Atomic uint64_t writers[WRITER_SLOTS]; /* the number and thread of a call that may not have ended */
    _Atomic uint64_t unlisted_call;         /* the last that found its slot taken */
    /* The job could change a path after it was read, so these two never make a file count as the host's. */
    struct {
        uint64_t hash;
        nanoseconds time;
    } new_names[NEW_NAME_SLOTS];
    struct {
        nanoseconds time;
        char path[504];
    } fifos[FIFO_SLOTS];
    uint64_t fifo_count;
};

/* A job's git is about to rename config.lock to this path. It comes with the listener, for the guard to
 * answer. */
struct config_call {
    uint64_t id;
    char path[4096];
};

/* For the supervisor: before it answers such a call, and after. */
void job_writes_begin(struct job_writes *writes, pid_t thread);
void job_writes_end(struct job_writes *writes);
void job_writes_note_new_name(struct job_writes *writes, const char *name);
void job_writes_note_fifo(struct job_writes *writes, const char *path);

/* The guard's own record. */
struct write_pause {
    uint64_t calls, cleared_call;
    bool needs_sleep;  /* a call has proceeded whose thread is not listed */
    nanoseconds since; /* by the clock of files' times, or NEVER */
    struct {
        uint64_t writer, ticks;
    } seen[WRITER_SLOTS];
};

/* Finds out whether all of the job's calls so far have ended. */
void job_writes_look(struct job_writes *writes, struct write_pause *pause, pid_t init);
/* If so, a file that was born then is not the job's, and the job has not written to it. */
bool job_writes_paused_since(const struct job_writes *writes, const struct write_pause *pause,
                             nanoseconds time);
/* Whether the job has just made a file of this name with O_EXCL, as for a temporary one. */
bool job_writes_has_new_name(const struct job_writes *writes, const char *name);
bool job_writes_made_fifo(const struct job_writes *writes, const char *top, const char *path,
                          nanoseconds birth);
