/* Everything about a run, decided before the clone. */
#pragma once

#include "core/identity.h"
#include "policy/request.h"
#include "util/clock.h"
#include "util/endpoint.h"

#include <sched.h>
#include <sys/stat.h>
#include <sys/types.h>

#define JOB_FOLDER "/job"
#define OUT_FOLDER "/out"
#define HOME_FOLDER "/home/sandbox"
#define SANDBOX_NAME "sandbox" /* of the user, the group and the host */
#define CA_BUNDLE "/etc/sbxrun/ca.pem"
#define RESOLVER_ADDRESS "127.0.0.53"

/* Folders of the scratch file system that the supervisor uses. */
#define SCRATCH_JOB "job"
#define SCRATCH_OUT "out"
#define SCRATCH_TMP "tmp"

enum { SANDBOX_ID = 1000, MAX_MOUNTS = 900, MAX_INPUTS = 50000, MAX_STAGED_ENTRIES = 2000000 };

enum view_kind {
    VIEW_LINK,    /* source: what it points to */
    VIEW_FILE,    /* source: its text */
    VIEW_COVER,   /* source: the text of a file mounted over an existing one; or an empty folder */
    VIEW_BIND,    /* source: a host path, read-only */
    VIEW_DEVICE,  /* source: a host device */
    VIEW_SCRATCH, /* source: a folder of the writable file system */
    VIEW_PROC,
    VIEW_TERMINALS,
    VIEW_ENGINE_STATE, /* a small writable folder that the job never sees */
};

struct view_entry {
    enum view_kind kind;
    const char *target, *source;
    const char *reason;
    bool is_folder;
    bool is_lent; /* the lent root has it already */
    /* For STEP_BIND: the source as it was checked. */
    dev_t device;
    ino_t inode;
    uid_t owner;
    gid_t group;
    bool is_system;    /* readable by all, at a path that all can reach */
    bool is_private;   /* only its owner can read it */
    bool is_asked_for; /* a profile of the user's names it */
};

typedef ARRAY(struct view_entry) view;

/* A port that the job could not have bound anyway. */
enum { PROXY_PORT = 888 };

struct network_rule {
    struct endpoint endpoint;
    bool is_internal;
};

struct credential {
    const char *name, *header;
    const char *prefix;          /* with its space, or "" */
    const char *variable, *file; /* one of them holds the secret */
    struct endpoint host;
    bool uses_tls;
};

struct network_spec {
    ARRAY(struct network_rule) rules; /* with none, there is no proxy */
    ARRAY(struct credential) credentials;
    struct endpoint upstream; /* its port is 0 if there is none */
    const char *authorities;  /* PEM; NULL if the system's need no addition */
    bool opens_tls;
};

/* Detached mounts that take the place of the sandbox's own; each is 0 if there is none. */
struct lent_mounts {
    int root, scratch, copies;
};

/* A file or folder of the caller's that no job gets, whatever its name. */
struct exclusion {
    const char *path;       /* the real one; NULL if it has been deleted */
    const char *credential; /* the name of the one whose secret it holds, or NULL */
    dev_t device;
    ino_t inode;
    bool is_folder;
};

struct spec;

/* For a sandbox that holds an engine, within which the job runs. */
struct guest_spec {
    enum isolation isolation; /* ISOLATION_NAMESPACE if there is no engine */
    /* The sandbox's main process, in place of argv. It starts argv, and speaks for the job. */
    int (*drive)(const struct spec *spec);
    struct buffer
        order;    /* the job, packed for the agent; empty if the guest is only to be booted and saved */
    int files[2]; /* a microVM's memory and device state, or 0 */
    nanoseconds delivery_time; /* from the job's end until its files are out of the guest */
    const char *accelerator;
};

struct spec {
    struct guest_spec guest;
    struct network_spec network;
    const struct request *request;
    const struct limit_settings *limits;
    struct identity identity;
    view view;
    struct lent_mounts lent;
    input_list inputs;
    input_list earlier_inputs; /* a session's, less those that `inputs` replace */
    ARRAY(struct exclusion) exclusions;
    bool runs_from_tree;   /* a program is the work tree's own copy */
    const char *job_file;  /* relative to /job; NULL for a command */
    const char *work_tree; /* the real path that /job is a copy of, or NULL */
    string_list args;
    string_list argv; /* ends with NULL */
    list_setting variables;
    string_list environment; /* ends with NULL */
    cpu_set_t cpus;
    unsigned cpu_count;
    nanoseconds grace; /* between the interrupt and the kill */
    bool has_cgroup;
    bool runs_session_file; /* `job_file` is in the session already, and is no input */
    bool starts_later;      /* the deadline waits for JAIL_BEGIN */
    const char *command;    /* of -x, as the job finds it */
    bool links_out;         /* /job/out leads to /out, unless the name is taken */
};

/* An inode costs the kernel about 1K, so this keeps their memory to a sixteenth of `disk`. */
static inline uint64_t disk_inode_budget(const struct limit_settings *limits)
{
    return limits->disk.value / 16384 > 256 ? limits->disk.value / 16384 : 256;
}

static inline bool has_engine(const struct spec *spec)
{
    return spec->guest.isolation != ISOLATION_NAMESPACE;
}

/* For a profile that will serve many runs: the shipped patterns become the paths that they find now. */
void mounts_settle(struct profile *profile);
void limits_fit_to_caller(struct limit_settings *limits);
/* `path` is relative to /job. */
bool is_within_input(const input_list *inputs, const char *path);
int identity_choose(struct identity *identity, struct error *error);
/* The program of that name on the caller's PATH. */
int program_find(const char *name, const char **found, struct error *error);
int spec_make(struct spec *spec, const struct request *request, bool has_cgroup, struct error *error);
/* A plan for the sandbox round an engine: the job's view, and the engine's program and `extras`. */
int spec_make_for_engine(struct spec *outer, const struct spec *job, const char *program, const view *extras,
                         struct error *error);
/* Whether the profile's isolation can do all that the request asks. */
int isolation_check(const struct request *request, struct error *error);
/* The view that the proxy is confined to. */
int spec_make_for_proxy(struct spec *proxy, const struct spec *job, struct error *error);
const struct network_rule *network_rule_for(const struct network_spec *network,
                                            const struct endpoint *target);
