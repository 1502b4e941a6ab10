/* The state of one delivery, shared by the files of output/. */
#pragma once

#include "output/output.h"

struct candidate {
    struct output_file file;
    char problem[128]; /* why its content is refused, or "" */
    /* Each is set before the change that it names, so that another process can undo a move at any point. */
    size_t first_new_folder; /* the length of its path, or 0 */
    bool replaces;
    bool is_left; /* the undo failed, so it is in the output folder */
};

/* In memory that the writer shares with the supervisor. */
struct delivery {
    const struct output_spec *contract;
    const struct caller *caller;
    const char *staging_name;
    int out, destination;
    bool is_partial; /* the job failed, so a bad file is left behind and spoils nothing */
    size_t moved;    /* how many candidates the moves are past */
    bool is_moving;  /* the moves have begun */
    bool finished;   /* and have all been made; from here nothing is undone */
    bool is_settled; /* the output folder is as it will stay */
    bool rejected, staging_holds_originals, staging_is_left;
    struct error error;
    size_t count;
    struct candidate candidates[];
};

/* Whether the run is cancelled. Waits for that or for `awaited`, unless that is -1. */
bool await_cancel(const struct caller *caller, int awaited, struct result *result);
/* Checks the candidates' content and delivers all that pass, or none. A cancellation stops it. */
int writer_run(struct delivery *delivery, struct result *result);

/* Moves the staged files, which are named by their index, to their places. */
int commit_all(struct delivery *delivery, int staging);
/* Puts back what commit_all did, wherever that stopped. It can be repeated. */
void commit_undo(struct delivery *delivery, int staging);

/* sbxrun's own files, which may be in the output folder too. */
bool is_log_file(const struct output_spec *contract, int destination, const char *path);
bool takes_our_report(const struct output_spec *contract, const struct stat *file);
/* By path, which is the order of a result's files. */
int compare_files(const void *a, const void *b);

/* Reads the images and small texts among the result's files into it. */
void attach_content(int out, struct result *result);
