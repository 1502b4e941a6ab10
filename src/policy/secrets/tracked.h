/* What git tracks in the repositories around the caller's files. git is asked once for each, when needed. */
#pragma once

#include "policy/policy.h"
#include "workspace/git.h"

#define LIST_TRACKED GIT_WORDS("ls-files", "-z", "--stage")

struct tracked_files {
    struct repository git;
    git_index entries; /* sorted, from the top of the repository */
    string_list
        encrypted; /* sorted; the paths that have a secret in the tree which a filter keeps out of git */
    string_list plain_filters; /* those that were examined, and do no such thing */
    struct tracked_files *next;
};

/* git runs outside the sandbox, so it must not be that folder's own, as from node_modules/.bin on PATH. */
const char *git_find(const char *untrusted_folder);

/* Asks git, and remembers the answer. `git->folder` must be a real path. */
const struct tracked_files *tracked_files_read(struct policy *policy, const struct repository *git,
                                               struct error *error);
/* Those of the repository around this real path, and the path from its top. NULL if there is none, or if git
 * refuses it. */
const struct tracked_files *tracked_files_around(struct policy *policy, const char *path, const char **own);
/* The first entry that is `path`, or lies within it; or NULL. */
const struct index_entry *tracked_entry_within(const struct tracked_files *files, const char *path);
/* Whether the file is a plain checkout of the entry; with no entry, those of any tracked file. */
bool file_is_as_staged(const struct tracked_files *files, const struct index_entry *entry, const char *path);
/* Whether git's objects hold what the file does. */
bool file_is_in_objects(const struct tracked_files *files, const char *path);
/* As git names a blob. */
const char *blob_id(const struct buffer *content, size_t digits);
int staged_content(const struct tracked_files *files, const struct index_entry *entry, uint64_t limit,
                   struct bytes *content, struct error *error);
