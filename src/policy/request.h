/* What a caller asks for. Every mode builds one of these. */
#pragma once

#include "core/identity.h"
#include "policy/profile/profile.h"

enum job_kind { JOB_FILE, JOB_CODE, JOB_COMMAND, JOB_NONE /* only a session's files are wanted */ };
enum { ID_BYTES = 16 };

struct bytes {
    const char *data;
    size_t length;
};

/* A file or folder that the job gets, read-only. */
struct input {
    const char *target; /* relative to /job */
    const char *source; /* on the host, or NULL if the content is in `bytes` */
    struct bytes bytes;
    uint64_t size; /* once it is copied */
    bool is_folder;
    bool was_listed;      /* found in a folder, and not named by the caller */
    bool through_no_link; /* the source was chosen from what may be the job's own tree */
};

typedef ARRAY(struct input) input_list;

/* A step's hold on its session. No other step starts until `keeper` is closed. */
struct session {
    char id[2 * ID_BYTES + 1];
    uint64_t step;
    int server;
    int scratch, copies; /* detached mounts */
    struct identity identity;
    const char *work_tree; /* or NULL */
    uint64_t work_tree_bytes;
    bool is_staged, is_full;
    struct bytes tree_files; /* the tree's paths at the opening, each between two NULs; read only if needed */
    const char *job_file;    /* within `scratch`, with links followed, if it is the session's own */
    input_list inputs;       /* of earlier steps */
    uint64_t network_bytes, network_requests;
};

struct request {
    struct profile profile;
    enum job_kind kind;
    const char *name; /* the file or the command */
    struct bytes code;
    string_list args;
    string_list input_paths;
    input_list inline_files;
    bool input_args;
    const char *workdir;
    bool staged;
    bool overwrite;
    const char *result_path;  /* which the output must not replace */
    struct session *session;  /* or NULL */
    bool keeps_files;         /* it opens a session */
    bool has_busy_neighbours; /* other runs keep the other cores in use */
    bool may_retry;           /* after a shortage, the request is made again */
    bool stands_by;           /* the interpreter starts now, and the code comes later */
    string_list others_data;  /* paths that hold other runs' data, and are left out of every copy */

    bool capture;       /* keep the streams for the result, and relay nothing */
    bool wants_result;  /* someone will read the result's fields */
    bool wants_content; /* of the images and small texts in /out */
    int stdin_fd;       /* -1: the job's input is `stdin_bytes` */
    struct bytes stdin_bytes;
    void (*tell)(const char *format, ...) PRINTF_LIKE(1, 2); /* for progress; or NULL */
    int signal_fd;
    int hangup_fd; /* the run is cancelled when this pipe's other end closes; or -1 */
};

static inline bool has_work_tree(const struct request *request)
{
    return request->workdir || request->staged;
}
