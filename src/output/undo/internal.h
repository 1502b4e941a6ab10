/* Shared by the parts of the undo store. Its folder has:
 *
 *   history   the format's version, the entries, the open runs, and an undo that is under way
 *   objects/  contents and folder listings, each named by its SHA-256
 *   stamps    the digest of each file of the last snapshot, by its inode, size and times
 *   reserve   room for recording a job that fills the disk
 *   running   a locked byte for each run whose supervisor lives */
#pragma once

#include "output/undo/undo.h"
#include "util/clock.h"
#include "util/fd.h"
#include "util/pack.h"
#include "util/path.h"
#include "util/walk.h"

#include <stdlib.h>
#include <string.h>

/* Only the first has its content in the store. */
enum saving { SAVED, NOT_SAVED_HIDDEN, NOT_SAVED_REBUILT, NOT_SAVED_LARGE, SAVINGS };

struct node {
    const char *name; /* in a snapshot's top listing, an absolute path */
    uint32_t mode;    /* 0 if there is no such file */
    uint32_t saving, uid, gid;
    uint64_t size;
    struct digest
        digest; /* of the content, the link's target or the listing; if not saved, see stamp_digest */
};

struct listing {
    struct buffer bytes;
    ARRAY(struct node) nodes; /* in the order of strcmp */
};

#define scoped_listing __attribute__((cleanup(listing_free))) struct listing

struct open_run {
    const char *id, *command;
    struct digest start;
    uint64_t is_outlived; /* a later run has ended, so the person may be editing between commands */
};

enum undo_phase { UNDO_NONE, UNDO_PREPARING, UNDO_MOVING };

struct history {
    entry_list entries; /* the oldest first */
    ARRAY(struct open_run) open;
    struct digest last;            /* "" before the first snapshot */
    struct undo_settings settings; /* at that one */
    string_list hidden;
    ARRAY(pid_t) sessions; /* the supervisors of those whose steps may have left a process */
    uint64_t bytes_since_sweep, sweep_time;
    uint64_t phase;
    const char *undo_id, *undo_target;
};

struct lift {
    int file;
    dev_t device;
    ino_t inode;
    mode_t mode;
};

struct undo_store {
    struct undo_project *project;
    struct error *error;
    int folder, objects; /* the first is locked */
    struct history history;
    const string_list *only; /* for --apply */
    struct digest before_apply;
    bool must_sweep, follows_last_run;
    ARRAY(struct lift) lifts;
};

/* objects.c */
struct digest digest_of(const void *bytes, size_t length);
int digest_of_file(int file, struct digest *digest);
/* Stands for the content of a file that is not saved. */
struct digest stamp_digest(const struct stat *status);
bool is_digest(const char *text);
/* These three set errno. The first replaces the file at once. */
int store_write(struct undo_store *store, const char *name, struct bytes content, int folder);
int object_put(struct undo_store *store, struct bytes content, struct digest *digest);
int object_put_file(struct undo_store *store, int file, uint64_t size, struct digest *digest);
/* For a job that fills the disk, some room is kept for its listings and the history. After a write has
 * failed, the second says whether another try can succeed. */
void reserve_make(const struct undo_store *store);
bool reserve_spend(const struct undo_store *store);
/* Both check the digest. */
int object_read(struct undo_store *store, const struct digest *digest, struct buffer *content);
int object_copy(struct undo_store *store, const struct node *node, int file);
void listing_add(struct buffer *out, const struct node *node);
bool listing_parse(struct listing *listing, bool is_top);
/* Empty unless the node is a saved folder. */
int listing_read(struct undo_store *store, const struct node *node, bool is_top, struct listing *listing);
const struct node *listing_find(const struct listing *listing, const char *name);
void listing_free(struct listing *listing);

static inline struct node snapshot_top(struct digest digest)
{
    return (struct node){.mode = *digest.hex ? S_IFDIR : 0, .digest = digest};
}

static inline bool is_saved_folder(const struct node *node)
{
    return S_ISDIR(node->mode) && node->saving == SAVED;
}

/* history.c */
#define scoped_store __attribute__((cleanup(store_close))) struct undo_store
int store_open(struct undo_store *store, struct undo_project *project, struct error *error);
void store_close(struct undo_store *store);
void settings_copy(struct undo_settings *to, const struct undo_settings *from);
bool history_parse(struct history *history, struct bytes bytes);
int history_save(struct undo_store *store);
/* Empties the store of each project that has had no run for its workdir.undo_retain. */
void stores_expire(void);
bool run_is_alive(const struct undo_store *store, const char *id);

/* sweep.c: saves the history, less what is too old or too much, and deletes what only that needed. */
int history_trim_and_save(struct undo_store *store);

/* snapshot.c. Without `not_saved`, a file for which the disk has no room counts as too large. */
int snapshot_take(struct undo_store *store, struct digest *top, string_list *not_saved);

/* modes.c. The first leaves the true mode in `status`. The second is NULL unless the file's mode is lifted.
 */
void mode_lift(struct undo_store *store, int folder, const char *name, struct stat *status);
mode_t *mode_before_lift(const struct undo_store *store, const struct stat *status);
void modes_put_back(struct undo_store *store);

/* stamps.c */
struct stamp {
    uint64_t inode, device, size;
    nanoseconds modified, changed;
    struct digest digest;
};

typedef ARRAY(struct stamp) stamp_list;

struct stamp file_stamp(const struct stat *status);
/* Whether any change after `moment` would give the file another stamp. */
bool stamp_is_reliable(const struct stamp *stamp, nanoseconds moment);
/* Empty unless they are those of the history's last snapshot. Follow it with stamps_unmap. */
stamp_list stamps_map(const struct undo_store *store);
void stamps_unmap(stamp_list *stamps);
const struct stamp *stamps_look_up(const stamp_list *stamps, const struct stamp *wanted);
void stamps_save(struct undo_store *store, stamp_list *stamps, const struct digest *snapshot);

/* git_index.c */
int read_regular(const char *path, struct buffer *content);
/* The digest leaves out what git status refreshes. `paths` may be NULL. False if the index is not understood.
 */
bool git_index_parse(struct bytes index, struct digest *meaning, string_list *paths);
bool git_indexes_agree(struct undo_store *store, const struct digest *saved, struct bytes other);

/* Those of the repository that was last asked about. */
struct tracked_paths {
    const char *top;
    string_list paths;
    bool is_known;
};

/* Also true if that is not known. */
bool git_tracks_within(struct tracked_paths *tracked, const char *folder);

/* difference.c */
struct difference {
    const char *path; /* absolute */
    size_t root_length, order;
    struct node before, after;
    bool is_git, is_git_object;
    bool is_refresh; /* of git's index: it is restored with the rest, and is no change by itself */
};

typedef ARRAY(struct difference) difference_list;

bool nodes_agree(const struct node *a, const struct node *b);
bool may_be_git_index(const struct difference *difference);
int differences_add(struct undo_store *store, struct digest before, struct digest after,
                    difference_list *list);
/* Those of every entry with this id, joined, with each folder before its contents. If something else changed
 * a path between two of the entries, `*interleaved` is that path. */
int differences_of(struct undo_store *store, const char *id, difference_list *list, const char **interleaved);
bool can_be_taken_back(const struct difference *difference);
struct undo_changes differences_summary(const struct undo_store *store, const difference_list *list);

/* worktrees.c: drops from `due` what was done in the repository's other work trees. */
int leave_other_worktrees(struct undo_store *store, const difference_list *all, difference_list *due,
                          string_list *notes);

/* record.c: takes a snapshot, and gives what has changed since the last one to the runs that were open. */
int record_changes(struct undo_store *store, const char *ending_id, string_list *not_saved);

/* restore.c. The first finds a path that has changed since, and may drop all such from the list instead. */
int restore_check(struct undo_store *store, difference_list *list, bool drops, const char **conflict,
                  string_list *notes);
void restore_lift_modes(struct undo_store *store, const difference_list *list);
int restore_prepare(struct undo_store *store, const difference_list *list);
/* After a failure, `*is_mixed` says whether some of it could not be put back. */
int restore_move(struct undo_store *store, const difference_list *list, string_list *notes, bool *is_mixed);
int restore_clean(struct undo_store *store, const difference_list *list);

/* take_back.c: completes an undo that was killed, or drops it if it had changed nothing. */
int finish_killed_undo(struct undo_store *store, struct undo_report *report);
