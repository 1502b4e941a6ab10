/* The policy: makes the spec from a request, its profile and the facts of this host. */
#pragma once

#include "limits/cgroup.h"
#include "policy/request.h"

/* The spec, and what is known about it only here and above. */
struct policy {
    struct sandbox_spec spec;
    struct job_spec job;
    const struct request *request;
    struct image image;            /* its folder is NULL for the host's system */
    list_setting variables;        /* the environment, with the origin of each */
    bool runs_session_file;        /* the job file is in the session already, and is no input */
    bool shares_fifos;             /* the job can open a FIFO that is made outside */
    string_list withheld;          /* what is left out of the mounts, as it may hold a secret */
    string_list searched;          /* the sources of the mounts that were searched for secrets */
    nanoseconds searched_at;       /* when that began, by the clock of file times */
    string_list git_objects;       /* the host folders that the job's repositories use */
    struct hiding protected_names; /* workdir.protect, less workdir.unprotect */
    string_list warnings;          /* for the result: what could not be made the same as outside */

    /* Used while the spec is made. */
    size_t fixed_entries; /* how many of the view's first entries every sandbox has */
    const char *command;  /* of -x, as the job finds it */
    const char *home;     /* the real path of the job's home folder */
    string_list args;
    string_list named_programs;         /* real paths; the job gets them even if they hold a secret */
    struct tracked_files *repositories; /* those that git has been asked about */
    string_list search_path;            /* the job's PATH */
    struct {
        const char *path;
        int error;
    } unexamined; /* a path of which it is not known whether it must be kept from the job */
};

/* Only the limits and the job, which a result needs even if the rest cannot be made. */
void policy_start(struct policy *policy, const struct request *request);
int policy_make(struct policy *policy, const struct request *request, bool has_cgroup, struct error *error);

/* For a step of a live session, which has no sandbox of its own: only the limits, the output and the inputs.
 */
int policy_make_for_live_step(struct policy *policy, const struct request *request, struct error *error);

/* The same, and the job. Code that was given as text is to be in the job's folder, as `code_name`. */
int policy_make_for_parallel_step(struct policy *policy, const struct request *request, const char *code_name,
                                  struct error *error);

/* Whether two live profiles may share a session's files. If not, `difference` names a key that rules it out.
 */
bool profiles_grant_same(const struct profile *a, const struct profile *b, const char **difference);

/* The last part of the spec. It is apart because --explain works on a host that lacks the engine. */
int policy_add_engine(struct policy *policy, struct error *error);

/* Fails if no job may work in place in the folder at this real path. */
int project_check(const char *folder, struct error *error);

/* Fails if the path, which may be NULL, passes through a link in the project at `top`. */
int project_check_links(const char *top, const char *path, const char *option, struct error *error);

/* The lasting home folder, within the project's state folder. */
#define STATE_HOME "home"
/* Adds a VIEW_SHARED. */
int view_share(struct policy *policy, const char *source, const char *target, const char *reason,
               struct error *error);

/* Parts of the spec that are also needed by themselves. */
struct limits limits_of(const struct profile *profile);
struct job_spec job_spec_of(const struct request *request);
struct output_spec output_spec_of(const struct request *request);
void exclusions_find(struct policy *policy);

/* Lets other runs have the cores that this process's specs were given. Its exit does the same. */
void cpus_release(void);

/* Lowers the limits to what the caller could give a job. */
void limits_fit_to_caller(struct limit_settings *limits);

/* What a build leaves in /out. */
#define PRODUCT_NAME "program"
enum { MAX_PRODUCT_BYTES = 256 << 20 };

bool request_needs_build(const struct request *request);
/* Whether the interpreter runs what the build made, and not the job file. */
bool profile_runs_product(const struct profile *profile);
/* Turns the request into the one for its build. */
void request_change_for_build(struct request *request);

/* Finds the delegated cgroup that the profile asks for. Follow it with cgroup_close. */
int cgroup_open_for(struct cgroup *cgroup, const struct limit_settings *limits, struct error *error);

/* For a profile that will serve many runs: replaces the built-in patterns with the paths that they find now.
 */
void mounts_expand_patterns(struct profile *profile);

/* Whether the profile's isolation can do all that the request asks. */
int isolation_check(const struct request *request, struct error *error);

/* Why the profile's jobs can never be forked, or NULL. */
const char *isolation_fork_obstacle(const struct profile *profile);

/* What rules out ptrace whatever run.debug says, worded to follow a verb; or NULL. */
const char *isolation_tracing_obstacle(const struct sandbox_spec *spec);

bool isolation_has_engine(enum isolation isolation);

/* Says which engine the isolation would run on, or NULL if it has none; or fails with what the host lacks. */
int isolation_describe(const struct profile *profile, enum isolation isolation, const char **engine,
                       struct error *error);

/* The program of that name on the caller's PATH. */
int program_find(const char *name, const char **found, struct error *error);

/* `path` is relative to /job. */
bool is_within_input(const input_list *inputs, const char *path);

/* Decides what "auto" means. `named` is the profile's own setting, from before variables and options. */
int isolation_resolve_auto(struct profile *profile, const struct number_setting *named, struct error *error);
