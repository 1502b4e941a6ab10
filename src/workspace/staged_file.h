/* The ways in which one file of the git index gets into /job.
 *
 * Those named staged_try_* return 1 if the file is there now, 0 if another way is needed, or -1. */
#pragma once

#include "workspace/converter.h"
#include "workspace/copy.h"

struct staged_file {
    struct copier *copier;
    const struct checkout_spec *checkout;
    struct index_record *record;
    struct conversion conversion;
    int tree;         /* the top of the work tree */
    const char *path; /* from there */
    bool is_copied;
};

/* Takes the work tree's file, if its bytes are the blob's. Any thread may do so for a regular file. */
int staged_try_tree(const struct staged_file *file, struct error *error);
/* Takes the next answer of git cat-file --batch. */
int staged_copy_blob(const struct staged_file *file, FILE *blobs, struct error *error);

/* Whether a filter would change the blob. */
bool staged_has_filter(const struct staged_file *file);
/* These replace the blob: with what its filter would make of it, or with the converter's file. */
int staged_try_filtered(const struct staged_file *file, struct error *error);
int staged_copy_converted(const struct staged_file *file, int converted, struct error *error);

/* For a copy that has not come straight from the work tree. */
void staged_set_time(const struct staged_file *file);
