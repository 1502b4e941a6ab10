/* sbxrun-sh: a shell whose every call is a parallel step, in place, in the project's session. */
#pragma once

#include "policy/request.h"
#include "result/result.h"

struct shell_call {
    string_list args;          /* for the shell in the sandbox */
    const char *string;        /* the only argument, if that is no option; or NULL */
    const char *start;         /* where the search for the project starts, if not in the current folder */
    const char *project;       /* its real path */
    string_list passed;        /* names of the caller's variables that go with the step */
    const char *needed_folder; /* of the host's, which only this kind of call may read; or NULL */
    /* Where the caller expects the command's last folder, and the file in the sandbox's /tmp that has it. */
    const char *cwd_file, *own_cwd_file;
    bool is_string; /* even if it names a file */
    bool is_guard;  /* a hook that decides whether something else may happen */
};

/* project.c */
int shell_find_project(struct shell_call *call, struct error *error);
/* Whether a job could have chosen what the absolute path leads to. */
bool passes_through(const char *path, const char *project);

/* callers.c */
void callers_recognise(struct shell_call *call);
int callers_check(const struct shell_call *call, struct error *error);
/* Whether a package manager put this folder on PATH for one script. */
bool callers_added_folder(const char *folder);
/* Returns the exit status for the caller. `session` may be NULL. */
int callers_finish(const struct shell_call *call, const struct session *session, int status);

/* report.c */
void shell_report(const char *project, const struct session *session, struct result *result);
