/* What the parts that guard git's folders share. */
#pragma once

#include "policy/in_place/git_config.h"
#include "policy/in_place/notes.h"
#include "workspace/git.h"

/* Who a file of a repository is taken to be from. */
enum author {
    BY_JOB,  /* or it may be; so it can stay only if it runs nothing */
    BY_HOST, /* it is covered only if it runs something, so that its repository can still be removed */
    BY_HOST_FOR_PROJECT, /* of the project's own repository or a submodule, and always covered */
};

/* git_settings.c. `folder` is the git folder that the config is for, or "" if it is for all. */
int git_guard_config(struct project_scan *scan, const char *folder, const char *path, enum author author,
                     struct error *error);
int git_guard_includes(struct project_scan *scan, struct error *error);
/* Puts a new file in place of one that is moved aside. */
int scan_replace(struct project_scan *scan, const char *path, const struct buffer *text, struct error *error);

/* git_state.c: the files that git leaves between commands. */
int git_guard_index(struct project_scan *scan, const char *folder, struct error *error);
int git_guard_rebase(struct project_scan *scan, const char *folder, struct error *error);
void git_guard_log(struct project_scan *scan, const char *path);
size_t git_id_size(const struct project_scan *scan, const char *folder);

/* git_objects.c: only for commands that run nothing that the repository names. */
struct repository git_in_tree(const struct project_scan *scan, const char *tree);

/* git_folder.c: the real path of the git folder of a .git, and of the one with its config; or NULL. */
const char *git_folder_of(const char *marker);
const char *git_common_folder(const char *folder);
/* Guards the links on a path that a covered file gives git. An earlier job may have written that file, when
 * the path was still plain. */
int git_guard_way(struct project_scan *scan, const char *path, struct error *error);
bool is_git_folder(const char *folder);
bool is_projects_repository(const struct project_scan *scan, const char *folder);
