/* How files pass between the host and a session that is open. The session's processes may be running, and may
 * change any name in the scratch meanwhile, so no link is followed there. */
#pragma once

#include "run/session/internal.h"
#include "run/session/session.h"
#include "supervise/job_processes.h"

#define HOW_TO_FINISH "in a step, write it again, remove it, or touch it to take it as it is"

/* The stamps of what live and parallel steps have copied into /job, as inputs or job files. */
#define STEP_INPUTS_RECORD "step-inputs"

/* records.c. A record that is missing reads as empty. */
int record_write(const struct session *session, const char *name, const struct buffer *content);
struct unpacker record_read(const struct session *session, const char *name);
/* Keeps other steps from the records until the descriptor is closed. */
int records_lock(const struct session *session);
/* Makes an empty folder beside the records, where no job can reach it. */
int records_make_folder(const struct session *session, const char *name);
/* Tells the baseline of the work tree's files that have arrived from the host, whose copies are in `folder`.
 */
int records_rebase(const struct session *session, const struct job_snapshot *updates, int folder);

/* stamps.c: what tells one version of a file from the next. */
struct file_stamp {
    const char *path;
    uint64_t inode, size, changed;
    uint64_t mark; /* the list's own */
};

typedef ARRAY(struct file_stamp) stamp_list;

struct file_stamp stamp_of(const char *path, const struct stat *status);
bool stamps_match(const struct file_stamp *a, const struct file_stamp *b);
/* With an empty name, `folder` is the file itself. */
bool stamp_is_current_at(int folder, const char *name, const struct file_stamp *stamp);
/* Whether that file of /job has not changed since. */
bool stamp_is_current(const struct session *session, const struct file_stamp *stamp);
/* From then on, a write gives a file a later time than any that it has now. */
void stamps_await_tick(void);
void stamps_sort(stamp_list *stamps);
struct file_stamp *stamps_find(const stamp_list *sorted, const char *path);
stamp_list stamps_read(const struct session *session, const char *record);
int stamps_write(const struct session *session, const char *record, const stamp_list *stamps);

/* originals.c: the work tree as the host last gave it, against which the session's changes are found. */
int originals_create(const struct session *session, const struct sandbox_spec *spec, struct error *error);
int originals_read(const struct session *session, struct job_snapshot *originals, struct error *error);
/* Keeps the content of `entry`, and sets its offset. */
int originals_add(const struct session *session, struct snapshot_entry *entry, struct bytes content);
/* `updates` take the place of their namesakes. One with no mode only removes it. */
int originals_update(const struct session *session, const struct job_snapshot *originals,
                     struct job_snapshot *updates);

/* host_edits.c: notes what the run's work tree and inputs are like on the host. */
int host_edits_watch(const struct session *session, const struct run *run, struct error *error);

/* arrivals.c: takes in the paths that have changed on the host. A stamp with no inode is of a file that has
 * gone. Each that should be tried again gets a `mark`. */
int arrivals_merge_tree(const struct request *request, stamp_list *changed, struct result *result,
                        struct error *error);
int arrivals_replace_input(const struct request *request, const struct input *input, stamp_list *changed,
                           struct result *result, struct error *error);

/* unfinished_files.c: the files of /job whose writer was killed. A step that is cut short, or never gets to
 * its end, leaves all that it has changed unfinished. */
struct step_mark {
    nanoseconds start; /* by the clock of files' times */
    const char *path;
    int lock;
};

struct step_mark unfinished_begin_step(const struct session *session);
void unfinished_end_step(const struct session *session, struct step_mark mark, const struct result *result);
/* Records the result's `unfinished`. */
void unfinished_record(const struct session *session, const struct result *result);
/* What stopped parallel steps, and live ones whose sbxrun was killed, have left in /out. The caller has the
 * lock of the records. */
void unfinished_record_in_out(const struct session *session, const file_id_list *open);
stamp_list unfinished_in_out(const struct session *session);
/* Adds those that have not changed since to the result's `unfinished`. No step may go on after this, and the
 * caller has the lock of the records. */
void unfinished_recall(const struct session *session, struct result *result);

/* collect.c: what was closed in a lasting /out after the last step. */
void deliver_rest_of_out(const struct request *request, int destination, struct result *result);

/* bring_back.c: for a session that ends unasked. Does nothing unless it has an output folder. */
void session_save(const struct request *opening, const struct server_answer *state,
                  const int mounts[STORAGE_FDS]);
