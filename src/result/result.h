/* The result of a run: its status, usage, output and blocked attempts. */
#pragma once

#include "core/spec.h"
#include "result/blocked.h"
#include "util/capture.h"
#include "util/random_id.h"
#include "util/sha256.h"

enum run_status {
    STATUS_OK,
    STATUS_FAILED,
    STATUS_SIGNALED,
    STATUS_TIMEOUT,
    STATUS_MEMORY,
    STATUS_PROCESSES,
    STATUS_CPUS,
    STATUS_CPU_TIME,
    STATUS_DISK,
    STATUS_STREAM,
    STATUS_OUTPUT_REJECTED,
    STATUS_SKIPPED, /* only a case */
    STATUS_CANCELLED,
    STATUS_ERROR,
};

_Static_assert(STATUS_OK == 0, "a zeroed result is ok");

struct output_file {
    const char *path; /* within /out, or within /job */
    bool is_from_job;
    uint64_t size;
    const char *type;
    char sha256[SHA256_HEX + 1];
    const char *base64, *text; /* one of them, if the request wants content and this is small enough */
};

enum change_kind { CHANGE_ADDED, CHANGE_MODIFIED, CHANGE_DELETED };

struct changed_file {
    const char *path; /* within the work tree; any bytes */
    enum change_kind kind;
    bool is_applied;
};

struct host_use {
    const char *host;
    uint64_t requests, sent, received;
};

enum { MAX_KILLED = 32, KILLED_COMMAND_BYTES = 256, MAX_UNFINISHED = 64 };

/* Both are any bytes. */
struct killed_process {
    const char *name, *command;
};

struct result {
    char id[2 * ID_BYTES + 1];
    enum run_status status;
    const char *message;  /* NULL when all is well */
    string_list warnings; /* for the caller, whatever the status */
    string_list hints;    /* what to change so that the job works */
    const char *value;    /* of the last expression, with run.display; or NULL */
    bool state_lost;      /* a live session's interpreter has ended */
    int exit_code;        /* -1 unless the job exited by itself */
    int signal;           /* that ended the job, or 0 */
    int exit_status;      /* our own */
    int cancel_signal;
    bool in_build; /* the run ended in its build stage */
    bool reader_stalled, preload_failed;
    bool lost_files;   /* some that the caller asked for were not delivered */
    bool lost_data;    /* a warning says what else was cut short */
    bool met_shortage; /* the job never started, for want of something that other jobs may hold */
    struct capture out, err;
    uint64_t wall_ms, cpu_ms, peak_memory;
    ARRAY(struct output_file) files;
    ARRAY(struct changed_file) changes;
    uint64_t unlisted_changes;
    bool lists_changes; /* they were asked for */
    ARRAY(struct host_use) network;
    struct blocked blocked;
    ARRAY(struct killed_process) killed;
    string_list unfinished; /* the paths, in /out or /job, of the wanted files that those were writing */
    const char *log_failure;

    const char *image, *image_digest; /* run.root, or NULL. A folder has no digest */
    const struct limits *limits;      /* NULL if no profile was loaded */
    /* NULL until the walls are up. */
    const char *isolation, *accelerator, *memory_by, *processes_by, *cpus_by, *disk_by;
};

void result_init(struct result *result);
void result_set(struct result *result, enum run_status status, const char *message);
void result_set_error(struct result *result, const struct error *error);
void result_set_cancelled(struct result *result, int signal);
/* Copies the isolation, and what keeps each limit. */
void result_take_walls(struct result *result, const struct result *other);
/* These two copy their texts. The first returns false once the list is full. */
bool result_add_killed(struct result *result, const char *name, const char *command);
void result_add_unfinished(struct result *result, const char *path);
/* Whether the job ended with no act of sbxrun's. */
bool status_is_jobs_own(enum run_status status);
const char *status_name(enum run_status status);
const char *signal_name(int signal);
