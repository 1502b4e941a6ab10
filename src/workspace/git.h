/* Asks the caller's git about a repository. It is the only program that sbxrun runs outside a sandbox. */
#pragma once

#include "util/buffer.h"
#include "util/memory.h"

#include <stdio.h>
#include <sys/types.h>

enum { GIT_SUBMODULE_MODE = 0160000 };

/* In a .git of our making, the copy of the caller's core.attributesFile. */
#define USER_ATTRIBUTES_FILE "info/user-attributes"

#define GIT_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct index_entry {
    const char *path; /* from the top of the repository */
    const char *id;
    mode_t mode;
};

typedef ARRAY(struct index_entry) git_index;

struct repository {
    const char *program;  /* NULL if git was not found */
    const char *folder;   /* where git is run; NULL for the current folder */
    bool is_callers;      /* GIT_DIR and its like, as a hook has them, are about this one */
    const char *variable; /* one more NAME=VALUE for git; or NULL */
};

/* Each git that this process starts from now on is killed after that long; never, with 0. Returns the earlier
 * limit. */
unsigned git_limit_seconds(unsigned seconds);

/* Starts a command whose answer will soon be wanted, so that several run at once. git_capture or git_list
 * with the same words then takes that answer. */
void git_ask_ahead(const struct repository *repository, const char *const *words);
/* Ends those whose answers were not wanted after all. */
void git_drop_unwanted(void);

/* `words` end with NULL. */
int git_capture(const struct repository *repository, const char *const *words, struct buffer *output,
                struct error *error);
/* The same, for a command that reads `input`. */
int git_exchange(const struct repository *repository, const char *const *words, const struct buffer *input,
                 struct buffer *output, struct error *error);
/* For a command that ends each path with a NUL. Each is added after `prefix`, without a final slash. */
int git_list(const struct repository *repository, const char *const *words, const char *prefix,
             string_list *paths, struct error *error);
int git_read_index(const struct repository *repository, git_index *entries, struct error *error);
int git_read_commit(const struct repository *repository, const char *id, git_index *entries,
                    struct error *error);
/* Reads what a diff prints with --raw -z. */
int git_parse_entries(const struct buffer *listing, git_index *entries, struct error *error);

/* A command between two files, which are both rewound: the input before, and the output after. */
struct git_command {
    const char *const *words;
    const char *const *environment; /* in place of the caller's; or NULL */
    int input, output;
    int worst_status; /* any exit status up to this is a success */
};

int git_run(const struct repository *repository, const struct git_command *command, struct error *error);

struct git {
    pid_t pid;
    FILE *output;
    int errors;
};

int git_start(struct git *git, const struct repository *repository, const char *const *words,
              const struct buffer *input, struct error *error);
/* `outcome` is how reading went. git's own message explains a failure better than ours. */
int git_finish(struct git *git, int outcome, struct error *error);
