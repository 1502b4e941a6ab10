/* The spec: all that is decided about a run before its sandbox exists.
 *
 * The policy makes it, and nothing changes it afterwards. What belongs to one job is in a job_spec. Each
 * holds only numbers, texts and lists of them, so it can be sent to another process (backend/spec_codec.c).
 */
#pragma once

#include "core/identity.h"
#include "util/buffer.h"
#include "util/clock.h"
#include "util/endpoint.h"
#include "util/memory.h"
#include "util/path.h"

#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <termios.h>

#define JOB_FOLDER "/job"
#define IN_PLACE_INPUTS "/in" /* since an input must leave no mount point in a real project */
#define OUT_FOLDER "/out"
#define HOME_FOLDER "/home/sandbox"
/* A VIEW_SHARED with this target is mounted only in the store, for the layers that last. */
#define LASTING_UPPERS "/.u"
#define SANDBOX_NAME "sandbox" /* of the user, the group and the host */
#define CA_BUNDLE "/etc/sbxrun/ca.pem"
#define PROGRAM_PATH "/run/sbxrun/program"
#define COVERS_FOLDER "/run/sbxrun-covers"
#define RESOLVER_ADDRESS "127.0.0.53"

/* A sandbox has two file systems in memory. The scratch holds every writable folder, so that they share one
 * budget. The store holds the root folder and the inputs, and the job sees it only read-only. */
#define SCRATCH_JOB "job"
#define SCRATCH_OUT "out"
#define SCRATCH_TMP "tmp"
#define STORE_INPUTS "in"
#define STORE_PROGRAM "program"

/* Within /out: a guest's copies of the files that output.collect names. One that the job did not write has a
 * time of 0. */
#define EXPORTED_JOB ".job"

/* With run.display, the job leaves the value of its last expression in this file of /out. */
#define VALUE_FILE "sbxrun-value.txt"

enum { SANDBOX_ID = 1000, MAX_MOUNTS = 900, MAX_INPUTS = 50000, MAX_STAGED_ENTRIES = 2000000 };

/* Below 1024, so the job could not have bound it anyway. */
enum { PROXY_PORT = 888 };

/* Which implementation of each seam the run uses. */
enum isolation { ISOLATION_NAMESPACE, ISOLATION_GVISOR, ISOLATION_MICROVM, ISOLATION_LANDLOCK, ISOLATIONS };
_Static_assert(ISOLATION_LANDLOCK + 1 == ISOLATIONS,
               "each isolation before landlock is taken to be stronger");
enum workspace_kind { WORKSPACE_EMPTY, WORKSPACE_FOLDER, WORKSPACE_GIT_INDEX, WORKSPACE_IN_PLACE };
enum limiter_kind {
    LIMITER_WATCHDOG,
    LIMITER_CGROUP,
    LIMITER_ENGINE_WATCHDOG,
    LIMITER_ENGINE_CGROUP,
    LIMITER_TRACER
};

/* A job's standard input is of the same kind as the caller's, where that can be had safely. */
enum stdin_kind { STDIN_PIPE, STDIN_NULL, STDIN_FILE /* a sealed copy */ };

/* What Linux gives a process by default. */
enum { USUAL_STACK = 8 << 20 };

/* The limits that are off. A century still fits in a sum of nanoseconds. */
#define NO_TIMEOUT (UINT64_C(36500) * 86400000)
#define NO_STREAM_LIMIT UINT64_MAX

/* A job's own times are in its job_spec. A sandbox's timeout ends it even if the supervisor has gone. */
struct limits {
    uint64_t timeout_ms, memory, processes, millicpus, disk, input, stream, open_files;
    uint64_t kept_stdout, kept_stderr;
    uint64_t cpu_time_ms; /* 0 for no limit */
    uint64_t stack;
    uint64_t grace_ms;  /* between the interrupt and the kill */
    bool are_for_build; /* so a verdict names the build's keys */
    bool has_publisher; /* which the kernel counts among the job's processes */
};

enum view_kind {
    VIEW_LINK,    /* source: what it points to */
    VIEW_FILE,    /* source: its text; or an empty folder */
    VIEW_COVER,   /* source: the text of a file mounted over an existing one; or an empty folder */
    VIEW_BIND,    /* source: a host path, read-only */
    VIEW_DEVICE,  /* source: a host device */
    VIEW_SCRATCH, /* source: a name in the scratch */
    VIEW_LAYER,   /* source: a host folder, under an overlay that takes the writes */
    VIEW_SHARED,  /* source: a host folder, writable */
    VIEW_PROGRAM, /* what the build made, read-only; the supervisor puts it in the store */
    VIEW_PROC,
    VIEW_TERMINALS,
    VIEW_ENGINE_STATE,     /* a small writable folder that the job never sees */
    VIEW_GENERATED_FOLDER, /* within an image: read-only once the entries in it are made */
};

/* How a mount is searched for secrets. */
enum search_scope {
    SEARCH_WHOLE,
    SEARCH_PROJECT, /* less what git tracks */
    SEARCH_NAMES,   /* the content only in the first levels */
    SEARCH_NOTHING, /* installed packages, or searched already */
};

struct view_entry {
    enum view_kind kind;
    const char *target, *source;
    const char *reason; /* for messages */
    bool is_folder;
    bool is_in_given_root; /* resources.root has it already */
    const char *original;  /* for VIEW_SCRATCH: the host path that it starts as a copy of, or NULL */
    const char *upper;     /* for VIEW_LAYER: the folder of the scratch that takes the writes */
    string_list masked;    /* for VIEW_LAYER: the paths within it that are left out */
    /* For VIEW_LAYER: folders in LASTING_UPPERS. The first takes the writes, and the others are only read. */
    string_list lasting_uppers;
    bool is_cache; /* it holds the caller's downloads or packages */
    bool lasts;    /* what the job writes there is kept for the project's next job (workdir.home) */

    /* For VIEW_BIND and VIEW_LAYER: the source as it was when the policy checked it. */
    dev_t device;
    ino_t inode;
    uid_t owner;
    gid_t group;
    bool is_system;    /* readable by all, at a path that all can reach */
    bool is_private;   /* only its owner can use it, so root's job is made its owner */
    bool is_asked_for; /* a profile of the user's names it */
    enum search_scope search;
    bool is_guarded; /* for VIEW_SHARED at its own path: it gets covers (core/covers.h) */

    bool is_java_trust_store;   /* for VIEW_COVER: it holds CA_BUNDLE's certificates, in Java's form */
    string_list opened_folders; /* for an image: those that the job can write in, whatever their owner */
    bool is_common; /* it is read-only, and not within what a job has for itself (core/common_root.h) */
};

static inline bool has_host_source(const struct view_entry *entry)
{
    return entry->kind == VIEW_BIND || entry->kind == VIEW_LAYER || entry->kind == VIEW_SHARED;
}

/* The job's file system. A folder comes before what it holds. */
typedef ARRAY(struct view_entry) view;

/* The innermost writable folder that holds this entry of a finished view; or NULL. */
static inline const struct view_entry *scratch_around(const view *entries, const struct view_entry *inner)
{
    for (size_t i = (size_t)(inner - entries->items); i-- > 0;)
        if (entries->items[i].kind == VIEW_SCRATCH && path_within(inner->target, entries->items[i].target))
            return &entries->items[i];
    return NULL;
}

/* A file or folder of which the job gets a read-only copy. */
struct input {
    const char *target; /* relative to /job */
    const char *source; /* on the host, or NULL if the content is in `bytes` */
    struct bytes bytes;
    uint64_t size; /* only for an input of a session's earlier step */
    bool is_folder;
    bool is_code;         /* the job file, whose content is in the job_spec */
    bool was_listed;      /* found in a folder, and not named by the caller */
    bool is_uncounted;    /* by limits.input, since it could have been a mount */
    bool through_no_link; /* the source was chosen from what may be the job's own tree */
};

typedef ARRAY(struct input) input_list;

/* A file or folder of the caller's that no job gets, whatever its name. */
struct exclusion {
    const char *path;       /* the real one; NULL if it has been deleted */
    const char *credential; /* the name of the one whose secret it holds, or NULL */
    dev_t device;
    ino_t inode;
    bool is_folder;
};

/* Which names of a folder the job does not get. workspace/hiding.h says how the lists combine. */
struct hiding {
    string_list hide, show; /* the user's mounts.hide and mounts.show */
    string_list built_in_hide;
    string_list exempt; /* sorted paths that built_in_hide leaves alone, such as those that git tracks */
    string_list named;  /* sorted paths that no list hides, since the caller named them */
    string_list found;  /* sorted paths that the search for secrets has added to built_in_hide */
};

/* The work tree's repository, or a submodule's, and how git checks its files out. */
struct checkout_spec {
    const char *path;          /* from the top of the work tree, with a final slash; or "" */
    const char *common_folder; /* which holds its objects */
    const char *config;        /* the settings that convert files. They name no program */
    const char *own_attributes, *user_attributes; /* the text of those that are not in the tree */
    string_list filters;                          /* those whose output the job may have */
    bool is_sha256, is_sparse, has_links, adds_cr;
    bool is_given; /* the job has a .git for it */
};

/* What /job starts with. */
struct workspace_spec {
    enum workspace_kind kind;
    const char *folder; /* as the caller named it */
    const char *top;    /* the real path of the work tree, a session's too; or NULL */
    const char *git;    /* the caller's git, if it is needed */
    struct hiding hidden, hidden_in_inputs;
    input_list replacements; /* what the job gets in place of some hidden files of the tree */
    string_list with;        /* untracked paths that are copied beside the git index */
    string_list submodules;  /* those that are checked out */
    input_list repository;   /* the files and folders of the .git that the job gets */
    bool is_shared;          /* the job has the real tree, so the sandbox has a guard */
    bool is_read_back;       /* files of /job are wanted once the job has ended */
    ARRAY(struct exclusion) exclusions;
    ARRAY(struct checkout_spec) checkouts;
    uint64_t earlier_bytes; /* what a session has already used of limits.input */

    /* Folders of the store. They differ in a session, where new inputs join the earlier ones. */
    const char *new_inputs, *mounted_inputs;

    const char *image_folder; /* it is read back in place of /job; or NULL */
};

struct network_rule {
    struct endpoint endpoint;
    bool is_internal;
    struct in6_addr inside; /* the host's address in the sandbox; "::" if it has none, or is a wildcard */
};

/* What the job has in place of a secret. */
#define CREDENTIAL_PLACEHOLDER "sbxrun-placeholder-for-a-credential"

struct credential {
    const char *name, *header;
    const char *prefix;          /* with its space, or "" */
    const char *variable, *file; /* one of them holds the secret */
    struct endpoint host;
    bool uses_tls;
    string_list allow; /* rules in normal form; with none, each request gets the secret */
};

struct network_spec {
    bool has_proxy;
    ARRAY(struct network_rule) rules;
    ARRAY(struct credential) credentials;
    struct endpoint upstream; /* its port is 0 if there is none */
    const char *authorities;  /* PEM; NULL if the system's need no addition */
    bool opens_tls;
    uint64_t max_bytes, max_requests;
    uint64_t used_bytes, used_requests; /* by a session's earlier steps */
    view proxy_view;
    /* Where the proxy accepts. The first is for HTTP. One at "::" takes any address, beyond the link. */
    ARRAY(struct tcp_address) listeners;
    bool has_link; /* see proxy_link.c */
};

/* The output contract, and what the caller wants of the files. */
struct output_spec {
    const char *folder, *folder_origin; /* NULL if the files are not kept */
    uint64_t max_size, max_files;
    string_list allow, require;
    string_list collect; /* globs of what is also delivered from /job */
    bool overwrite;
    bool wants_result;  /* someone will read the result's fields */
    bool wants_content; /* of the images and small texts */
    bool has_value;     /* VALUE_FILE is the result's, and no file to deliver */
    bool expects_link;  /* the job was told that ./out leads to /out */

    /* sbxrun's own files, which the output must not replace. Each is NULL if there is none. */
    const char *result_path, *patch_path, *log_folder;
};

/* What the caller wants of the job's changes to its work tree. */
struct changes_spec {
    bool is_wanted, applies;
    string_list apply; /* workdir.apply */
    bool has_repository;
    string_list tracked, ignored; /* sorted; as git had them before the run */
    uint64_t undo_size, undo_retain_ms;
};

/* For a backend that runs the job within runsc or QEMU. */
struct engine_spec {
    const char *program;
    view view;                          /* the job's, and what the program needs */
    const char *kernel, *kernel_origin; /* run.kernel, or NULL */
};

/* Which of the job's streams are pseudo-terminals of the sandbox's own, in place of pipes. */
struct terminal_spec {
    bool is_stdin, is_stdout, is_stderr;
    bool is_interactive; /* they are one terminal, which is also /dev/tty */
    bool has_modes;
    unsigned short rows, columns;
    struct termios modes;
};

static inline bool has_terminal(const struct terminal_spec *terminal)
{
    return terminal->is_stdout || terminal->is_stderr;
}

/* What belongs to one job. No wall is made of it, so a sandbox can be started before it is known. */
struct job_spec {
    uint64_t timeout_ms, cpu_time_ms; /* the second is 0 for no limit */
    string_list argv, environment;    /* each ends with NULL */
    struct bytes code;                /* the content of the input that `is_code` */
    struct output_spec output;
    bool ends_with_main; /* what outlives the main process is not waited for */

    /* Only for a job that joins a running sandbox. Its environment is added to that of the sandbox's own job.
     */
    const char *folder;      /* its current one */
    const char *search_path; /* folders before those of the sandbox's PATH; or NULL */
};

struct sandbox_spec {
    enum isolation isolation;
    enum limiter_kind limiter;
    struct identity identity;
    struct limits limits;
    cpu_set_t cpus;
    unsigned cpu_count;
    int filter; /* see core/filter.h */

    const char *job_folder;   /* where the job starts; a work tree's own path, to which /job is then a link */
    const char *start_folder; /* a subfolder of it, an image's working folder, or NULL */
    view view;
    input_list inputs;
    input_list earlier_inputs; /* a session's, less those that `inputs` replace */
    const char *job_file;      /* from input_folder, or absolute if it is used in place; NULL for a command */
    bool job_file_is_in_tree;  /* a work tree's own version of it comes first */
    bool links_out;            /* /job/out leads to /out, unless the name is taken */

    bool shares_files; /* they are read and changed from outside while it runs */
    bool starts_later; /* the deadline waits for COMMAND_BEGIN */
    enum stdin_kind stdin_kind;
    bool shares_streams;       /* stdout and stderr are one pipe */
    bool reports_paths;        /* log.paths */
    bool allows_tracing;       /* run.debug */
    bool bounds_kernel_memory; /* no cgroup counts socket buffers and huge pages */
    bool has_writable_root;    /* only with an image */
    bool has_writable_proc;    /* only for runsc, which writes its own uid maps */
    bool has_foreign_listener; /* a filter around sbxrun holds the only seccomp listener */
    bool has_busy_neighbours;  /* other runs keep the other cores in use */

    struct terminal_spec terminal;
    struct workspace_spec workspace;
    struct network_spec network;
    struct changes_spec changes;
    struct engine_spec engine;
};

/* The layer that is the job's root folder (run.root), or NULL. */
static inline const struct view_entry *image_of(const struct sandbox_spec *spec)
{
    return spec->view.count && same(spec->view.items[0].target, "/") ? &spec->view.items[0] : NULL;
}

/* Where SCRATCH_JOB and the inputs are. */
static inline const char *input_folder(const struct sandbox_spec *spec)
{
    return spec->workspace.is_shared ? IN_PLACE_INPUTS : spec->job_folder;
}

static inline const char *start_folder(const struct sandbox_spec *spec)
{
    return spec->start_folder ? spec->start_folder : spec->job_folder;
}

/* The rest of a path that lies below the job's folder; else NULL. */
static inline const char *below_job_folder(const struct sandbox_spec *spec, const char *path)
{
    if (!spec->job_folder || !path_within(path, spec->job_folder))
        return NULL;
    const char *rest = path + strlen(spec->job_folder);
    return *rest ? rest + 1 : NULL;
}

/* An inode costs the kernel about 1K, so this keeps their memory to a sixteenth of `disk`. */
static inline uint64_t disk_inode_budget(const struct limits *limits)
{
    return limits->disk / 16384 > 256 ? limits->disk / 16384 : 256;
}

static inline const struct network_rule *network_rule_for(const struct network_spec *network,
                                                          const struct endpoint *target)
{
    FOR_EACH (rule, network->rules)
        if (endpoint_matches(&rule->endpoint, target))
            return rule;
    return NULL;
}

/* Returns only if it fails. */
void job_exec(const struct job_spec *job);

/* Adds a VIEW_BIND, with what identifies its source now. */
int view_bind(view *entries, const char *source, const char *target, const char *reason, struct error *error);
