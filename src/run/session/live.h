/* A live session. Its interpreter is one long run, with a supervisor that the session's server forks. A step
 * attaches to that supervisor, borrows the job's three streams, sends the loader its code, and reads the
 * output up to the loader's marker. The supervisor keeps the deadline and the ceilings, and never reads what
 * the loader says. */
#pragma once

#include "proxy/stats.h"
#include "run/session/internal.h"

/* How long a step has to stop after an interrupt. */
#define INTERRUPT_TIMEOUT (1500 * MILLISECOND)

/* The server's hold on the supervisor. */
struct interpreter {
    char profile[256];
    pid_t pid;   /* or 0 */
    int channel; /* a step sends one end of its own socket over this */
};

void interpreter_start(struct interpreter *interpreter, const struct request *opening,
                       const struct server_answer *state, const int fds[INTERPRETER_FDS]);
/* Returns once its processes are dead. */
void interpreter_stop(struct interpreter *interpreter);

/* The byte that comes with a step's socket. */
enum { ATTACH_TO_RUN, ATTACH_TO_FINISH };

/* From a step to the supervisor. STEP_START comes with the read ends of the step's own pipes, if it has any.
 */
struct step_command {
    enum { STEP_START, STEP_INTERRUPT, STEP_PRINTED_TOO_MUCH, STEP_END } kind;
    uint64_t timeout_ms, cpu_time_ms;
};

enum report_kind {
    REPORT_ATTACHED,    /* with the job's three streams; or, for parallel steps, the socket for orders */
    REPORT_INTERRUPTED, /* the deadline has passed */
    REPORT_STEP_ENDED,
    REPORT_INTERPRETER_ENDED
};

/* Sends what the result has gathered since the last report, and takes that out of it. `stats` may be NULL. */
int report_send(int socket, enum report_kind kind, struct result *result, struct proxy_stats *stats,
                const int *fds, size_t count);

struct refusal {
    uint64_t kind, count;
    const char *detail;
};

/* For work in place, the guard's socket goes after the others. */
void report_attached(struct run *run, int socket, const int *fds, size_t count);

struct report {
    ARRAY(struct refusal) refusals;
    enum report_kind kind;
    struct result result;
    struct bytes printed[2]; /* since the last step */
    uint64_t network_bytes, network_requests;
    struct job_loopback loopback;
    bool has_notices; /* their socket is the last of the streams */
    int streams[5];
};

/* Blocked attempts, hosts and warnings are added to `gathered`. */
int report_receive(int socket, struct report *report, struct result *gathered);

/* Lets the session's interpreter, if it has one, exit and close its files. Returns once it is dead. If a file
 * may be unfinished, the result says so. */
void live_finish(const struct request *request, struct result *result);

/* Gives the job a step's inputs and standard input. */
int live_add_inputs(struct run *run, int copies);
/* Returns the path for the loader. `fifo` gets the two ends if there is input to relay, and else -1. */
const char *live_make_stdin(struct run *run, int fifo[2]);

/* A step's own stdout and stderr. We hold a write end too, since the loader opens them late, and again after
 * a restart. */
struct step_pipes {
    int readers[2], writers[2];
    const char *names[2];
};

/* Returns false if the step has to use the interpreter's streams. */
bool live_make_pipes(const struct run *run, const char *marker, struct step_pipes *pipes);
void live_remove_pipes(const struct run *run, struct step_pipes *pipes);

/* attach.c. A step's connection to the supervisor of a sandbox that outlasts it. */
struct attachment {
    int socket;
    struct report report; /* the last one */
    bool has_asked_end;
    int notices; /* of published ports, or -1 */
    struct job_loopback loopback;
    /* Gets what was printed between steps. May be NULL. */
    void (*on_report)(struct attachment *attachment);
};

/* The supervisor answers sooner than this, unless someone has stopped it. */
#define SUPERVISOR_TIMEOUT (5 * SECOND)

/* Refuses the options that were fixed when the sandbox started. */
int step_check_options(const struct request *request, struct error *error);
/* A sandbox that has ended since the last step is reported, and replaced. */
int step_attach(struct run *run, struct attachment *attachment);
void step_send(struct attachment *attachment, struct step_command command);
void step_receive(struct run *run, struct attachment *attachment, nanoseconds until);
/* Gives up the step's hold on the session. */
void step_detach(struct run *run);

/* step_files.c. Each needs the session's turn. The first copies in the step's inputs, and reads its code. */
int step_take_files(struct run *run, struct buffer *code);
/* Logs the start, puts the inputs in place, and counts the step. */
int step_begin(struct run *run);
void step_collect(struct run *run);

/* parallel_sandbox.c. Returns once the sandbox has ended, with the sockets of the steps that were running. If
 * it was asked to finish, `last` gets that caller's socket. */
typedef ARRAY(int) socket_list;
socket_list parallel_serve(struct run *run, int channel, int *last);
