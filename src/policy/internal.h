/* The steps of policy_make. Each adds its part to the policy's spec. */
#pragma once

#include "policy/policy.h"

/* Sets all that follows from the isolation and the limiter. */
int isolation_choose(struct policy *policy, bool has_cgroup, struct error *error);

int identity_choose(struct identity *identity, bool is_template, struct error *error);
int cpus_choose(struct policy *policy, struct error *error);
/* The path relative to /job, if this host path names a file of the session's work tree; else NULL. */
const char *session_tree_path(const struct policy *policy, const char *path);
/* What /job starts with: the work tree, its hidden names, its layers and its repository. */
int work_tree_choose(struct policy *policy, struct error *error);
struct changes_spec changes_spec_of(const struct request *request);

/* For work in place. The second follows place_work_tree. */
int project_choose(struct policy *policy, struct error *error);
int project_add_to_view(struct policy *policy, struct error *error);
int project_check_named_files(const struct policy *policy, struct error *error);
/* The second changes an interpreter's words, before the job file is added to them. */
void code_loaders_add(struct policy *policy);
void code_loader_insert(const struct policy *policy, string_list *words);

void command_insert_word(string_list *words, size_t at, const char *word);
/* For workdir.home. The first follows the variable PATH. The second finds what a job installed. */
void home_choose(struct policy *policy, const char *home);
const char *home_installed_program(const struct policy *policy, const char *name);
/* Whether its name, or a file in it, says that it holds dependencies or what a build made. */
bool is_rebuilt_folder(const char *folder);

/* For a subfolder of a repository, adds the tracked files above it. It needs the view's mounts. */
int parent_files_add(struct policy *policy, struct error *error);

/* What git says of the work tree. The paths are sorted, and start at its top. */
struct tree_facts {
    bool is_known;
    string_list tracked, ignored;
    string_list untracked; /* for workdir.with; unsorted */
    string_list encrypted; /* tracked files that a filter decrypts */
};

/* Finds the facts and the submodules, and with workdir.git makes the job's own repository. */
int repository_read(struct policy *policy, struct tree_facts *facts, struct error *error);
int repository_mount_objects(struct policy *policy, const char *objects, struct error *error);

/* For a cache: a writable layer over the folder, less the paths in `masked`. The folder is not searched.
 * Where there can be no overlay, it is mounted read-only. */
int view_add_layer(struct policy *policy, const char *source, const char *target, const char *reason,
                   string_list masked, struct error *error);
/* For mounts.layer: an overlay if that gives the same results as a copy, and else a copy. */
int view_add_layer_or_copy(struct policy *policy, const char *source, const char *target, const char *reason,
                           struct error *error);
/* Makes a layer of a folder that the view shows, if there can be one. The job can add to its top, whoever
 * owns it. */
int view_offer_layer(struct policy *policy, const char *source, const char *target, const char *reason,
                     struct error *error);
/* The folder of the scratch that takes the writes to a layer. */
const char *layer_writes_path(const char *target);
/* Adds a writable folder. A step gets it only if the session was opened with it. */
void view_add_empty_scratch(struct policy *policy, const char *target, const char *reason);
/* Makes a layer of this folder of the work tree, if it is a large dependency or build folder and can be one.
 * `secrets` are the sorted paths that a layer must not hold. */
int view_offer_tree_layer(struct policy *policy, const char *path, const string_list *secrets,
                          struct error *error);

/* What to install for a program, by Debian's name for it where there is one; else "it". */
const char *package_of(const char *program);
/* Replaces {memory_mib} and the like. */
const char *placeholders_expand(const struct policy *policy, const char *text);
/* The words of the profile's compiler if it has one, and else of its interpreter. */
int command_find_language(struct policy *policy, string_list *words, struct error *error);
/* The command that builds or runs the job, without the arguments. `loader` goes before the job file, or is
 * NULL. */
int command_find_for_job(struct policy *policy, const char *loader, string_list *words, struct error *error);

int inputs_choose(struct policy *policy, struct error *error);
int network_choose(struct policy *policy, struct error *error);
void terminal_choose_colour(struct policy *policy);
/* After the standard input is chosen. */
int terminal_choose_interactive(struct policy *policy, struct error *error);
/* After the profile's variables. */
void terminal_set_type(struct policy *policy);
/* With a network rule, these add what Java, Node and pip need. The second takes a finished view, and leaves
 * one. */
void clients_extend_variables(struct policy *policy);
int clients_extend_view(struct policy *policy, struct error *error);
/* The job's path of a command that the host lacks, and that an earlier step of the session installed; or
 * NULL. */
const char *pip_installed_script(const struct policy *policy, const char *name);
void variable_set(struct policy *policy, const char *name, const char *value, const char *place);
void environment_choose(struct policy *policy, const char *home);

/* Whether every sandbox has this entry of the policy's view. */
static inline bool view_entry_is_fixed(const struct policy *policy, const struct view_entry *entry)
{
    return entry < policy->spec.view.items + policy->fixed_entries;
}

/* The entry that these return is valid until the next one is added. view_mount returns NULL if it fails. */
struct view_entry *view_add(struct policy *policy, enum view_kind kind, const char *target,
                            const char *source, const char *reason);
struct view_entry *view_mount(struct policy *policy, const char *source, const char *target,
                              enum search_scope search, const char *reason, struct error *error);
/* Puts an empty file or folder over one that a mount would show. */
struct view_entry *view_cover(struct policy *policy, const char *target, bool is_folder, const char *reason);
/* The innermost entry of a finished view that holds this path of the job's, or NULL. */
const struct view_entry *view_entry_around(const view *finished, const char *path);
/* Covers what the view's mounts would show of the exclusions. A credential's file within reach is an error.
 */
int exclusions_apply_to_view(struct policy *policy, struct error *error);
int proxy_view_make(view *entries, struct error *error);
string_list values_of(const list_setting *settings);
/* Whether the work tree's copy takes the place of this path of the mount. */
bool view_shows_copy_at(const struct policy *policy, const struct view_entry *mount, const char *path);
/* Until places_apply_to_view, targets in the tree and the home folder start with JOB_FOLDER and HOME_FOLDER.
 * place_home needs the view's mounts, and gives the value of $HOME. */
void place_work_tree(struct policy *policy);
const char *place_home(struct policy *policy);
void places_apply_to_view(struct policy *policy);
bool view_is_system_path(const char *path);
int view_add_system_folders(struct policy *policy, struct error *error);
/* /proc, /dev and the writable folders. */
void view_add_sandbox_own(struct policy *policy);
int view_add_host_system(struct policy *policy, struct error *error);
int view_add_profile_mounts(struct policy *policy, struct error *error);
/* Orders the entries, and drops those that another already covers. */
int view_finish(struct policy *policy, struct error *error);
/* Adds the settings that installed programs keep under /etc and /var. */
int settings_add(struct policy *policy, struct error *error);

void generated_files_add(struct policy *policy);
void generated_files_add_host(struct policy *policy, const struct in6_addr *address, const char *name);
void generated_files_set_home(struct policy *policy, const char *home);
void generated_files_add_hardware(struct policy *policy);

/* Like program_find, with the versions that are selected in that folder. */
int program_find_from(const char *project, const char *name, const char **found, struct error *error);

/* Finds a program as the caller's shell would, adds what it needs to the view, and gives its path inside. */
int program_expose(struct policy *policy, const char *name, const char **path, struct error *error);

/* Brings the caller's toolchains (run.tools), and starts the job's PATH. */
int tools_bring(struct policy *policy, struct error *error);
bool tools_are_auto(const struct profile *profile);
/* Adds the system's folders that the job's PATH lacks. */
void search_path_add_system(struct policy *policy);
