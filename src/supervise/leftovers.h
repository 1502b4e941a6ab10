/* Decides how long to wait for the processes that outlive the job's main one, and finds the files that they
 * leave unfinished. */
#pragma once

#include "supervise/job_processes.h"

struct leftovers {
    const struct sandbox_spec *spec;
    const struct job_spec *job;
    struct job_processes processes;
    int scratch;                /* holds SCRATCH_OUT and SCRATCH_JOB */
    int root;                   /* holds the spec's image_folder */
    bool keeps_job;             /* a session's later steps will see /job */
    nanoseconds winds_up_until; /* for a live session that is being closed; or 0 */

    nanoseconds next_look, round_ends, worked_at, deadline;
    unsigned looks, busy_looks;
    bool has_worked;
    nanoseconds last_write; /* the time of day, as files have it */
    file_id_list open_files;
};

/* When the main process ends. The first five fields must be set. */
void leftovers_start(struct leftovers *leftovers, nanoseconds deadline);
/* Due at `next_look`. `are_held_up` says that they are paused, or that nobody takes their output. */
bool leftovers_may_go_on(struct leftovers *leftovers, bool are_held_up);
void leftovers_list_open_files(struct leftovers *leftovers);
bool leftovers_have_file_open(struct leftovers *leftovers);
/* After any of the last three: adds the wanted files that were open, or have changed since, to `unfinished`.
 */
void leftovers_find_unfinished(struct leftovers *leftovers, struct result *result);
