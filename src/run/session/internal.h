/* What the files of a session share: the server's protocol, the records, and the stages of a step. */
#pragma once

#include "output/baseline.h"
#include "run/lifetime.h"
#include "run/session/session.h"

#include <sys/socket.h>
#include <sys/un.h>

/* Raise it when a message, a record, or the packed form of a profile, changes. */
enum { SESSION_PROTOCOL = 8 };

#define HOW_TO_COLLECT "sbxrun --close %s -o DIR"

enum call_kind {
    CALL_DESCRIBE,
    CALL_JOIN,
    CALL_BEGIN /* with PID 1's pidfd */,
    CALL_END, /* every process is dead; with the whole session's network use */
    CALL_CLOSE,
    CALL_COLLECT,     /* join without counting a step */
    CALL_UNCOUNT,     /* the job did not start, and will be tried again */
    CALL_INTERPRETER, /* with the step's two mounts and its profile, for a new one; the answer has the socket
                         to its supervisor */
    CALL_FIND_INTERPRETER, /* the same answer, for any that there is */
    CALL_DROP_INTERPRETER,
    CALL_RELEASE, /* a parallel step gives up its turn while its job runs */
    CALL_RETURN,  /* and waits for another, with no mounts */
    CALL_RENEW,   /* the step's sandbox is gone, and it needs the mounts for another */
    CALL_CONTINUE /* as CALL_BEGIN, for that other sandbox */
};

enum { INTERPRETER_PROFILE = STORAGE_FDS, INTERPRETER_FDS };

struct server_call {
    uint32_t protocol, kind;
    pid_t interpreter; /* the one to drop; it may have been replaced already */
    char profile[256]; /* whose interpreter is wanted */
    uint64_t network_bytes, network_requests;
};

/* A step that may go ahead also gets the two mounts. */
struct server_answer {
    uint32_t protocol;
    struct session_facts facts;
    struct identity identity;
    pid_t interpreter;
    bool is_new; /* the interpreter has been started for this call */
    uint64_t network_bytes, network_requests;
};

/* An abstract socket, so nothing stale can remain. Anyone can see its name, which is therefore a hash. The
 * text lasts until the next call. */
const char *server_name(const char *id);
const char *server_name_prefix(void);
socklen_t server_address(const char *name, struct sockaddr_un *address);
struct ucred peer_of(int socket);
bool peer_is_caller(int socket);

/* Answers until the session ends, and then destroys it. `owner` is a pidfd, or -1. */
void server_serve(struct backend *holder, const struct request *opening, const char *id, int listener,
                  int owner, int signal_fd);

/* `init` is a pidfd of the step's PID 1. */
int session_begin_sandbox(const struct session *session, bool is_first, int init, struct error *error);
/* A mount can be used in one sandbox only. This gets new ones, and reads the records again. */
int session_renew(struct session *session, struct error *error);
/* `fd` is passed with the call, unless it is NULL. */
int server_send(int server, struct server_call call, const int *fd);

/* Before a step's sandbox is made: empties /out, and removes whatever stands where a mount must go. */
int session_clean_up(const struct policy *policy, struct error *error);

/* The records are stored beside the inputs, where no job can see them. */
int records_create(struct run *run);
int records_add_inputs(struct run *run);
/* For a live step, whose inputs are copied into /job and not kept. */
int records_forget_replaced_inputs(struct run *run);
int records_extend_baseline(struct run *run);
int records_read_baseline(const struct session *session, struct baseline *baseline, struct error *error);
int records_read_inputs(struct session *session, struct error *error);
int records_read(struct request *request, struct error *error);
/* The paths within /job at which a step sees an input, or something of the profile's. */
int records_list_mount_points(const struct session *session, string_list *paths, struct error *error);
void manifest_unpack(struct session *session, struct unpacker *in);

/* Checks a job file that is the session's own, and sets the session's `job_file`. */
int job_file_find(const struct policy *policy, struct error *error);

enum wanted_entry { WANTS_NOTHING, WANTS_FILE, WANTS_FOLDER };

/* Reserves inodes for mount points, in case the job uses up its own. Call before the budget is set. */
int reserve_inodes(int scratch);
/* Once the step's inputs are copied: removes the session's files that have the same names. */
int clear_for_new_inputs(const struct policy *policy, struct error *error);
/* Makes each parent of the path an accessible folder, and removes what is at it unless it is wanted. */
int clear_path(int top, const char *path, enum wanted_entry wanted);

/* Stages of a step that a live session has too. */
int step_borrow_files(struct run *run);
void warn_of_last_steps(const struct request *request, struct result *result);

/* Returns a socket to the supervisor of the session's interpreter, which is started if there is none. */
int session_reach_interpreter(struct session *session, bool *is_new, struct error *error);
/* `*channel` is -1 if there is none. */
int session_find_interpreter(struct session *session, int *channel, struct error *error);
void session_drop_interpreter(const struct session *session);
/* Waits for the turn after CALL_RELEASE. */
int session_return(const struct session *session, struct error *error);
