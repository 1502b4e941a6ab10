/* What a caller asks for. Every mode builds one of these. */
#pragma once

#include "image/image.h"
#include "policy/profile/profile.h"
#include "util/caller.h"
#include "util/capture.h"
#include "util/random_id.h"

enum job_kind {
    JOB_FILE,
    JOB_CODE,
    JOB_COMMAND,
    JOB_STEPS /* a live session's interpreter */,
    JOB_PARALLEL /* the sandbox of a session's parallel steps */,
    JOB_NONE /* only a session's files are wanted */
};
/* Within a session's folder for inputs: a step's copies are made in the first, and join the second once they
 * are all there. */
#define INPUTS_NEW "new"
#define INPUTS_KEPT "kept"

/* A step's hold on its session. No other step starts until `server` is closed. */
struct session {
    char id[2 * ID_BYTES + 1];
    uint64_t step;
    int server;
    pid_t interpreter;       /* the supervisor that it has reached */
    int scratch, copies;     /* detached mounts */
    int image_root;          /* another, if there is an image */
    struct image image;      /* as it was at the opening */
    const char *image_start; /* its working folder, if steps start there; or NULL */
    struct identity identity;
    const char *work_tree;  /* or NULL */
    const char *job_folder; /* at the opening */
    uint64_t work_tree_bytes;
    bool is_staged, is_in_place;
    struct bytes tree_files; /* the tree's paths at the opening, each between two NULs; read only if needed */
    const char *job_file;    /* within `scratch`, with links followed, if it is the session's own */
    input_list inputs;       /* of earlier steps */
    struct profile opened;   /* as it was before this step's options */
    string_list git_objects; /* the host folders that the tree's repositories use */
    string_list exempt, found; /* of the work tree; see struct hiding */
    string_list warnings;      /* from the opening, for the first step to give */
    uint64_t network_bytes, network_requests;
};

/* Where a live session's interpreter finds each step's standard input, and the folder of the scratch behind
 * it. */
#define STEP_FOLDER "/run/sbxrun"
#define SCRATCH_STEP "step"

/* What a build that succeeded leaves for the sandboxes that run the job. */
struct build {
    int program;       /* the product, or -1 if the build only checks */
    input_list inputs; /* every sandbox gets those that were built and logged, whatever the host has now */
    int input_copies;  /* their folder; -1 in a session, whose earlier inputs they now are */
    struct capture out, err;
};

/* One of several runs of the same job. */
struct job_case {
    struct bytes stdin_bytes; /* in place of the request's, unless its data is NULL */
    string_list args;         /* after the request's */
    struct number_setting timeout_ms, cpu_time_ms;
};

struct request {
    struct profile profile;
    enum job_kind kind;
    const char *name; /* the file or the command */
    struct bytes code;
    string_list args;
    const char *search_path; /* for a parallel step: folders before those of the sandbox's PATH; or NULL */
    string_list input_paths;
    input_list inline_files;
    bool has_typed_args; /* they are the end of sbxrun's own command line */
    bool input_args;
    const char *workdir;
    bool staged, in_place;
    bool overwrite, applies;
    const char *patch_path;    /* leads to the caller's `patch_fd`; or NULL */
    const char *result_path;   /* which the output must not replace */
    struct session *session;   /* or NULL */
    const struct build *build; /* once it has succeeded; or NULL */
    bool is_build;             /* this is the request for that stage */
    bool keeps_files;          /* it opens a session */
    const char *first_folder;  /* then the opener's current folder, which the session's server leaves */
    bool lacks_overlay;        /* a first try has shown that this host cannot mount one */
    bool has_busy_neighbours;  /* other runs keep the other cores in use */
    bool is_from_model;        /* an MCP client, which must not learn what the host has */
    bool is_only_explained;    /* nothing will run */
    bool may_retry;            /* after a shortage, the request is made again */
    bool is_template;          /* the sandboxes of its forks will lie within its own */
    const struct text_setting *loader; /* holds the interpreter back until there is a job; or NULL */
    const cpu_set_t *cores;            /* of a sandbox that is started already; or NULL */
    size_t own_input_count;            /* how many of `input_paths`, at the end, are not the command line's */
    string_list others_data;           /* paths that hold other runs' data, and are left out of every copy */

    ARRAY(struct job_case) cases;
    const char *case_of; /* for the run of a case, the id of the whole request; else NULL */
    size_t case_index;
    bool stops_at_failure;

    bool wants_result;  /* someone will read the result's fields */
    bool wants_content; /* of the images and small texts in /out */
    struct caller caller;
};

static inline bool wants_changes(const struct request *request)
{
    return request->applies || request->patch_path;
}

static inline bool has_work_tree(const struct request *request)
{
    return request->workdir || request->staged;
}

static inline bool works_in_place(const struct request *request)
{
    return request->session ? request->session->is_in_place : request->in_place;
}
