/* Sessions: several steps that share their files. A session server holds the files between steps. Each step
 * is an ordinary run, in the caller's own process, that borrows them. */
#pragma once

#include "policy/request.h"
#include "result/result.h"

struct session_facts {
    char id[2 * ID_BYTES + 1];
    char profile[256];
    uint64_t steps, max_steps, age_ms, expires_in_ms;
    bool is_busy;
};

typedef ARRAY(struct session_facts) session_list;

/* Returns once the request's files are in. The session ends with the process `tied_to`, unless that is 0. */
int session_open(const struct request *request, pid_t tied_to, char id[2 * ID_BYTES + 1],
                 struct error *error);
/* Returns once the session is gone. */
int session_close(const char *id, struct error *error);
/* The same, but as if it had expired: with an output folder, its changes are saved there first. */
int session_expire(const char *id, struct error *error);
/* `problems` gets a message for each session that exists and cannot be described. */
int sessions_list(session_list *sessions, string_list *problems, struct error *error);
bool session_is_gone(const char *id);

/* Waits for the session's turn, and gives the request its session and its profile. JOB_NONE does not count as
 * a step, so it also works after the last one. */
int session_join(const char *id, struct request *request, struct error *error);

/* Brings in what has changed on the host. What cannot be brought in is a warning. */
void host_edits_bring_in(const struct request *request, struct result *result);

/* In place of a step: delivers the session's /job to the request's output folder. */
void session_collect(const struct request *request, struct result *result);
/* In place of a step: does the request's --diff and --apply. `is_closing` ends a live interpreter first. */
void session_bring_back(const struct request *request, bool is_closing, struct result *result);
/* Closes the session without giving up the turn, so that no step comes between. */
int session_close_joined(const struct session *session, struct error *error);

/* Joins the session that `opening` would open in place, and opens it if there is none. */
int project_session_join(const struct request *opening, struct request *request, struct error *error);
/* A file, empty at first, that the session's steps share and no job sees. */
int project_session_open_notes(const char *project, const struct session *session);
/* Ends every session that sbxrun-sh has opened for the project at this real path. */
int project_sessions_close(const char *project, struct error *error);
