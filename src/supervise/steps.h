/* The supervisor of a live session's interpreter. The ceilings hold all the time; each step has its own
 * figures. */
#pragma once

#include "supervise/end_marker.h"
#include "supervise/supervisor.h"

void supervisor_begin_steps(struct supervisor *supervisor);

/* Returns true once `fd` can be read or the moment has come, and false once the sandbox has ended. */
bool supervisor_watch(struct supervisor *supervisor, int fd, nanoseconds until);

/* Until the step ends, someone else reads the job's stdout and stderr, from these descriptors. */
void supervisor_detach_streams(struct supervisor *supervisor, int streams[2]);
/* The other side of that, in the step's own supervisor. It reads each stream up to its marker. */
void supervisor_attach_streams(struct supervisor *supervisor, const int streams[2],
                               struct end_marker markers[2]);
/* As if the job had printed them; 0 is stdout, and 1 is stderr. */
void supervisor_add_output(struct supervisor *supervisor, size_t stream, struct bytes bytes);

void supervisor_start_step(struct supervisor *supervisor, uint64_t cpu_time_ms);
/* For one that starts while another is running. */
void supervisor_add_step(struct supervisor *supervisor);
/* Waits, at most until `fd` can be read, while a background process works with a file of /out open.
 * Returns false if the sandbox has ended. */
bool supervisor_await_writers(struct supervisor *supervisor, int fd, nanoseconds deadline);

/* Puts the step's figures in the result. Returns false if the job has passed a ceiling. */
bool supervisor_measure_step(struct supervisor *supervisor);
/* Takes the streams back, and starts the figures again. */
void supervisor_end_step(struct supervisor *supervisor);

/* For an interpreter that has been told to exit: waits as long as any process works, up to the deadline, and
 * returns once all are dead. */
void supervisor_wind_up(struct supervisor *supervisor, nanoseconds deadline);

/* Kills the job, and returns once it is dead. */
void supervisor_kill(struct supervisor *supervisor, enum run_status status, const char *message);
/* Returns true once the watcher has looked at the mounts, and false once the sandbox has ended. */
bool supervisor_ask_mount_watcher(struct supervisor *supervisor);
/* Before supervisor_measure_step. Returns false if the sandbox has ended. */
bool supervisor_await_counts(struct supervisor *supervisor);
