/* The one rule for secrets. Every folder that a job gets from the caller passes through here: a work tree, an
 * input, and a mount that no profile of the user's names.
 *
 * A file is left out if it has a hidden name, or if git does not track it and it holds a secret. What an
 * installed package ships is public, and so is a certificate. */
#pragma once

#include "policy/internal.h"
#include "policy/secrets/clean_files.h"
#include "util/units.h"
#include "util/walk.h"

enum { LEVELS_ALWAYS_READ = 2 };

struct secret_search {
    struct policy *policy;
    const char *folder; /* its real path on the host */
    const char *prefix; /* what the paths below start with; the built-in names do not apply to it */
    bool is_mount;      /* so a link shows only what is in the view anyway, and a socket would connect */
    bool skips_content; /* but for the first levels */
    bool ignores_git;   /* a repository of dotfiles may track a private script */
    /* During a run: packages are left alone, and a folder that cannot be listed is left out. */
    bool is_repeat;
    const struct tree_facts *facts; /* so that tracked files need not be read; or NULL */
    string_list unread;             /* sorted paths that the job does not get anyway */

    /* The outcome, unsorted. */
    string_list left_out;
    string_list secrets;          /* those of them that are neither .git nor harmless files of a package */
    string_list by_content;       /* those of them that have no hidden name */
    string_list exempt;           /* hidden names that are given after all */
    input_list replacements;      /* what the job gets in place of some that are left out */
    string_list staged, redacted; /* the replacements: git's version, or the file less some lines */

    /* The state of the walk. */
    struct hiding names;
    struct clean_files clean;
    bool asks_about_filters; /* with no facts, in a repository that has one */
    unsigned hidden_depth, dependency_depth;
    size_t dependency_path_length, entries;
    string_list hidden_links;
    string_list remembered; /* see remembered.h */
    bool has_remembered;
};

/* `start` is a path within the folder, or "" for all of it. It may be called for several. */
int secret_search_run(struct secret_search *search, const char *start, struct error *error);
/* Names the replacements. */
void secret_search_warn(struct secret_search *search, string_list *warnings);
/* Adds the outcome to the names that a copy goes by, and frees the search. */
void secret_search_end(struct secret_search *search, struct hiding *hiding);

/* Whether a folder of this name holds installed packages. */
bool is_dependency_name(const char *name);
/* The same for this folder, which may also be the "lib" of an environment. */
bool holds_dependencies(const struct walk_entry *entry);
/* Whether a folder of this name holds installed packages or a build's output. */
bool is_rebuilt_name(const char *name);
/* Whether mounts.show lets the job have this file, although it holds a secret. */
bool is_shown_anyway(const struct hiding *hiding, const char *path);

/* view.c: covers the secrets in each mount, unless its entry says that it needs no search. */
int secrets_apply_to_view(struct policy *policy, struct error *error);
/* False too once the host has another folder at the mount's path, since the job still has the old one. */
bool is_watched(const struct policy *policy, const struct view_entry *mount);

struct late_secrets {
    view covers;         /* those that the finished view would need now, and does not have */
    string_list targets; /* of those that are no mere precaution */
    nanoseconds changed; /* when the newest of the files last changed */
};

int secrets_search_view_again(struct policy *policy, struct late_secrets *found, struct error *error);
/* Adds the stored requests with a credential in them, from these folders of a download cache. */
int secrets_find_in_cache(const char *cache, const string_list *folders, const char *names,
                          string_list *found, struct error *error);

/* changes.c: whether one of the system's mounts, or else one of the caller's, has to be searched again. */
bool secrets_view_has_changed(const struct policy *policy, bool is_system, nanoseconds since);
/* Whether any mount of the caller's was searched. */
bool secrets_view_has_tools(const struct policy *policy);
