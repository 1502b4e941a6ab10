/* The workspace seam: what /job starts with. Each kind is one `struct workspace_ops`. */
#pragma once

#include "core/sandbox.h"
#include "workspace/copy.h"

struct workspace_ops {
    /* Fills /job, which is the copier's `top`. May be NULL. */
    int (*fill)(struct copier *copier, struct error *error);
    /* Sets `*file` if the job file at this path is to come from the filled /job. May be NULL. */
    int (*open_job_file)(int job, const char *path, int *file, struct error *error);
};

extern const struct workspace_ops folder_workspace, git_index_workspace;

/* What was copied into a sandbox. */
struct workspace {
    nanoseconds start; /* of the copying, by the clock of files' times */
    uint64_t bytes, tree_bytes;
    uint64_t *input_bytes; /* for each of the spec's inputs */
    string_list warnings;  /* what is not the same as in the caller's work tree */
};

/* Fills /job, and copies the job file and the inputs into the store. */
int workspace_fill(struct workspace *workspace, const struct sandbox *sandbox, struct error *error);

/* The same for a job that has been built. Its inputs come from the folder `input_copies`, and `program` is
 * put in the store. Each may be -1. */
int workspace_fill_built(struct workspace *workspace, const struct sandbox *sandbox, int input_copies,
                         int program, struct error *error);

/* The folder that holds this run's copies of the job file and the inputs. */
int workspace_open_inputs(const struct sandbox *sandbox);
