/* Makes a program of the caller's visible at its own path, with what it needs and nothing that lies beside
 * it. Nothing is executed to find that out. */
#pragma once

#include "policy/internal.h"
#include "policy/tools/host_files.h"
#include "util/string_set.h"
#include "workspace/git.h"

struct exposure {
    struct policy *policy;
    const char *reason;
    struct error *error;

    /* Nobody named these programs: they are merely on PATH. So less is trusted, and nothing that was in the
     * view before is replaced. */
    bool found_on_path;
    size_t earlier_entries;

    struct string_set programs, prefixes; /* those that have been seen */
    struct string_set mounted;            /* if found_on_path */
    git_index index;                      /* read once a path in a --staged tree is met */
};

/* How far an exposure has got. */
struct exposure_mark {
    size_t entries, programs, prefixes, mounted;
};

void exposure_free(struct exposure *exposure);
struct exposure_mark exposure_mark(const struct exposure *exposure);
/* Takes back what was added since the mark. */
void exposure_undo(struct exposure *exposure, struct exposure_mark mark);

/* A program, its links, its installation and its interpreter. */
int expose_program(struct exposure *exposure, const char *path);
/* The base interpreter of a venv. */
int expose_venv_base(struct exposure *exposure, const char *prefix);
/* Repeats the links on the way to a path, and gives the real one. */
int expose_links(struct exposure *exposure, const char *path, const char **real);
/* Mounts a file or a folder, whose path has no link in it. */
int expose_real_path(struct exposure *exposure, const char *path, enum search_scope search);
int expose_link(struct exposure *exposure, const char *path, const char *target);
/* Fails if root's private file cannot be shown to the job's uid here. Found out later, that would stop the
 * run. */
int check_remapping(struct exposure *exposure, struct view_entry *entry);

/* The path from the top of the work tree, or NULL if it is not in one. Its folder part has no link. */
const char *in_tree(const struct policy *policy, const char *path);
/* Fails if the path is in the work tree and is left out of the copy. Call it before is_in_copy. */
int admit_from_tree(struct exposure *exposure, const char *path);
/* Whether the sandbox's copy of the tree answers for this path, so that the live one must not be mounted. */
bool is_in_copy(const struct exposure *exposure, const char *path);
/* Whether the path is there with no step of its own. */
bool is_provided(const struct exposure *exposure, const char *path);
/* The folder whose version files count: the work tree, else the current one. NULL if that is gone. */
const char *project_folder(const struct policy *policy);

/* parent_files.c. For a subfolder whose job gets the files above it; `own` is its path from the top. */
const struct tracked_files *repository_above_tree(struct policy *policy, const char **own);

/* installation.c */
/* Whether it is a home folder, or holds one. */
bool is_home_folder(const char *folder);
/* Whether many programs share this prefix, with the user's own files among them. */
bool is_shared_prefix(const char *prefix);
/* A venv, a conda environment or the like: what a package manager filled. */
bool is_environment(const char *prefix);
/* That, or a language's own distribution. */
bool is_known_installation(const char *prefix);
/* The installation that a folder of programs belongs to, or NULL. */
const char *installation_of(const struct exposure *exposure, const char *folder);
int expose_installation(struct exposure *exposure, const char *prefix);
/* For a program outside any installation. */
int expose_own_libraries(struct exposure *exposure, const char *program);
