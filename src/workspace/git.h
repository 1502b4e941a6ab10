/* Asks the caller's git what the index holds. It is the only program that sbxrun runs outside a sandbox. */
#pragma once

#include "util/buffer.h"
#include "util/memory.h"

#include <stdio.h>
#include <sys/types.h>

enum { GIT_SUBMODULE_MODE = 0160000 };

struct index_entry {
    const char *path; /* from the top of the repository */
    const char *id;
    mode_t mode;
};

typedef ARRAY(struct index_entry) git_index;

int git_read_index(const char *program, git_index *entries, struct error *error);

struct git {
    pid_t pid;
    FILE *output;
    int errors;
};

int git_start(struct git *git, const char *program, const char *const *words, const struct buffer *input,
              struct error *error);
/* `outcome` is how reading went. git's own message explains a failure better than ours. */
int git_finish(struct git *git, int outcome, struct error *error);
