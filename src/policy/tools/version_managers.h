/* Version managers choose for themselves: their shims run in the job, or they are asked in a sandbox of their
 * own. They never run outside, since they obey files in the current folder, which may be the job's. */
#pragma once

#include "policy/tools/tools.h"

/* Where a manager keeps things. The lists are of globs, with spaces between them. */
struct manager_kind {
    const char *name, *prefix, *root_variable;
    const char *installs;      /* under its root: the folders that hold versions */
    const char *parts;         /* the rest of its root that it needs */
    const char *project_files; /* that it looks for in a folder, and in those above */
    const char *question;      /* shell code in which $0 is the manager; prints the path of the program $1 */
    /* If files in several folders add up: prints the folders or variables that they come to, each before a |.
     */
    const char *summary;
    bool summary_replaces_shims;
};

/* An item of a summary: a version is selected and not installed. */
#define SOME_MISSING "missing"

struct manager {
    const struct manager_kind *kind;
    const char *shims, *root, *program;
};

/* Returns false if the folder holds no manager's shims. */
bool manager_find(struct manager *manager, const char *shims);
/* Whether this very file is a shim, and not a link to one. */
bool is_shim(const char *path);
/* NAME=VALUE for each variable that it gets. */
string_list manager_variables(const struct manager *manager);
/* Its settings that apply in every folder. */
string_list manager_settings(const struct manager *manager);
/* The names of the files that it reads in each folder. */
const char *manager_project_files(const struct manager *manager);
/* The files of those names in one folder. */
string_list version_files_in(const char *folder, const char *names);

/* choices.c */
void pack_files(struct buffer *out, string_list paths);
/* Adds what its choice in that folder depends on. Returns the nearest folder that has a version file: all
 * those below it have the same answer. */
const char *manager_pack(struct buffer *out, const struct manager *manager, const char *start);

/* shims.c */
/* Brings all that the shims need to run in the job. Returns false, with a warning, if it cannot. */
bool manager_bring(struct tools *tools, const struct manager *manager);
/* Gives the job those version files of the project's folder, and of the folders above, that it lacks. */
void version_files_bring(struct tools *tools, const char *names);
/* The shim of that name or path, if the job can run it in the project's folder; else NULL. */
const char *shim_to_run(const struct policy *policy, const char *name);

/* ask_manager.c */
/* If `path` leads to a shim, replaces it with the program that the shim would start in that folder, or with
 * NULL if the shim defers to the rest of PATH. */
int shim_resolve(const char **path, const char *start, struct error *error);
/* The installed folders, and its own variables as NAME=VALUE, in the summary of a manager that has one. */
int manager_summary(const struct manager *manager, const char *start, string_list *items,
                    struct error *error);
