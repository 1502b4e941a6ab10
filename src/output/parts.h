/* Private to output/. */
#pragma once

#include "output/output.h"

struct candidate {
    struct output_file file;
    char problem[128]; /* why its content is refused, or "" */
};

/* In memory that the courier shares with the supervisor. */
struct delivery {
    const struct request *request;
    const char *id;
    int out, destination;
    bool is_partial; /* the job failed, so a bad file is left behind and spoils nothing */
    bool finished, rejected, staging_holds_originals;
    struct error error;
    size_t count;
    struct candidate candidates[];
};

/* Checks the candidates' content and delivers all that pass, or none. */
int courier_run(struct delivery *delivery);

/* Moves the staged files, which are named by their index, to their places; or puts everything back. */
int commit_all(struct delivery *delivery, int staging);

/* Reads the images and small texts among the result's files into it. */
void attach_content(int out, struct result *result);
