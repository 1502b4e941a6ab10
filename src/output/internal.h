/* The state of one delivery, shared by the files of output/. */
#pragma once

#include "output/output.h"

#define CHANGED_MEANWHILE "has changed on the host since the job got its copy"

/* What tells a staged file from any later version of it. */
struct stamp {
    ino_t inode;
    mode_t mode;
    struct timespec modified;
};

struct candidate {
    struct output_file file;
    struct bytes original; /* if set, the file takes the place of one that must hold just this */
    bool deletes;          /* that one is only removed */
    bool keeps_attributes; /* of the file that it replaces, as it always does with `original` */
    struct stamp stamp;
    char problem[128]; /* why its content is refused, or "" */
    /* Each is set before the change that it names, so that another process can undo a move at any point. */
    size_t first_new_folder; /* the length of its path, or 0 */
    bool replaces;
    bool is_left;      /* the undo failed, so it is in the output folder */
    bool keeps_backup; /* and what it replaced stays in the hidden folder */
};

/* In memory that the writer shares with the supervisor. */
struct delivery {
    const struct output_spec *contract;
    const struct caller *caller;
    const char *staging_name;
    const char *place; /* the destination, for messages */
    int out, job, destination;
    bool is_partial;    /* the job failed, so a bad file is left behind and spoils nothing */
    size_t moved;       /* how many candidates the moves are past */
    bool is_moving;     /* the moves have begun */
    bool finished;      /* and have all been made; from here nothing is undone */
    bool is_cleaned_up; /* the output folder is as it will stay */
    bool rejected, staging_holds_originals, staging_is_left;
    struct error error;
    size_t count, capacity;
    struct candidate candidates[];
};

/* Whether the run is cancelled. Waits for that or for `awaited`, unless that is -1. */
bool await_cancel(const struct caller *caller, int awaited, struct result *result);
/* With room for that many candidates; or NULL. */
struct delivery *delivery_new(size_t capacity, const struct result *result);
void delivery_free(struct delivery *delivery);
/* Makes the failure the result, or a warning if the job has failed already. */
void report_delivery_failure(struct result *result, bool is_rejected, const char *consequence,
                             const char *message);
/* Checks the candidates' content and delivers all that pass, or none. A cancellation stops it. */
int writer_run(struct delivery *delivery, struct result *result);

/* Moves the staged files, which are named by their index, to their places. */
int commit_all(struct delivery *delivery, int staging);
/* Puts back what commit_all did, wherever that stopped. It can be repeated. */
void commit_undo(struct delivery *delivery, int staging);
/* The end of a sentence about the hidden folder: which of the caller's files the undo left there. */
const char *describe_backups(const struct delivery *delivery);

/* sbxrun's own files, which may be in the output folder too. */
bool is_log_file(const struct output_spec *contract, int destination, const char *path);
bool takes_our_report(const struct output_spec *contract, const struct stat *file);
/* By path, which is the order of a result's files. */
int compare_files(const void *a, const void *b);

/* Reads the images and small texts among the result's files into it. */
void attach_content(int out, int job, struct result *result);

/* For the job's own files, from which it may have taken its permissions. `status` is from before. */
int examine_as_owner(int folder, const char *name, struct stat *status);
/* /out or /job. */
int open_top(int scratch, const char *name);
/* In a list that compare_strings has sorted. */
bool is_listed(const string_list *sorted, const char *path);

/* tree_file.c. No link is followed. */
int open_regular(int folder, const char *path, struct stat *status);
/* 0 if the file has that content, 1 if not, and -1 if it cannot be read. */
int file_compare(int folder, const char *path, struct bytes content);
/* Gives a new file the owner, mode and access list of the one that it is to replace. */
int copy_attributes(int folder, const char *path, int to);

/* baseline.c. `top` may be NULL. */
bool is_work_tree(const char *top, int destination);
/* Whether the file would go back to where it came from with nothing new. */
bool baseline_says_skip(const struct baseline *baseline, int job, int destination, const char *path);
/* Refuses to replace a file there that is not the one that the session got. */
int baseline_check_place(const struct baseline *baseline, struct delivery *delivery,
                         struct candidate *candidate);
/* Lets the file replace the one that an earlier step delivered, unless the caller has changed that. */
void baseline_allow_replacing(const struct baseline *delivered, int destination, struct candidate *candidate);

/* git_paths.c. The first two know each spelling that some file system takes for the name. */
bool is_git_path(const char *path);
bool is_gitmodules_path(const char *path);
/* What follows ".git/", or NULL. */
const char *within_git_folder(const char *path);
/* Whether it holds a ref, or the state of a merge or a rebase. */
bool is_git_ref(const char *path);
bool is_tracked(const struct changes_spec *changes, const char *path);
/* For a path that the host's tree had before the run. */
bool was_ignored(const struct changes_spec *changes, const char *path);
