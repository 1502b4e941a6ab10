/* Git's settings: which run nothing, and which hold no credential. The caller's git does the parsing. */
#pragma once

#include "policy/policy.h"

/* The job's core.excludesFile. The guard keeps it up to date. */
#define GIT_EXCLUDES_PATH "/etc/gitignore"

/* A FIFO that a job has left would hold git up for ever. */
enum { GIT_SECONDS = 10 };

struct git_entry {
    const char *key, *value; /* a key that stands alone has the value "true" */
};

typedef ARRAY(struct git_entry) git_config;

/* What applies in this folder, from every file and include. Empty if git cannot tell. */
git_config git_config_in(const struct policy *policy, const char *folder);
/* One file's own entries. Returns 0 if the text is no config, 1 if it is, and -1 if git could not be run. */
int git_config_parse(const struct policy *policy, const struct buffer *text, git_config *config,
                     struct error *error);
void git_config_write(struct buffer *out, struct git_entry entry);
/* Where the value leads, if it is a path that starts at `folder`. */
const char *git_config_path(const char *folder, const char *value);

/* Whether it names no program, and no file that git would obey or write. */
bool git_entry_is_harmless(struct git_entry entry);
bool git_entry_has_credential(struct git_entry entry);
/* Takes the credentials out of it. Returns false if the job does not get it at all. */
bool git_entry_for_job(struct git_entry *entry);
/* The next user and password in a URL, without the @; or nothing. */
struct bytes url_credential_in(struct bytes text);

/* git_view.c: gives the job the caller's settings, and the repository if that lies outside the project. */
int git_add_to_view(struct policy *policy, struct error *error);
/* The path in a file such as .git or commondir, after `prefix`; or NULL. It may go through links. */
const char *git_path_in_file(const char *file, const char *prefix);
