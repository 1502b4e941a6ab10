/* The supervisor's handles on a namespace sandbox, and the calls that build and destroy one. */
#pragma once

#include "core/fork_request.h"
#include "core/init.h"

/* PID 1 adds the network namespace itself. */
enum {
    SANDBOX_NAMESPACES =
        CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP
};

struct sandbox {
    const struct sandbox_spec *spec;
    const struct job_spec *job;
    const struct init_ops *ops;
    pid_t pid; /* of PID 1; 0 once it is reaped */
    int pidfd;
    int control;
    int storage[STORAGE_FDS];
    int monitors[MONITOR_FDS];
    int stdin_pipe[2];
    int stdout_pipe, stderr_pipe; /* stderr_pipe is -1 when the two streams share one */
    int terminal;                 /* the other end of an interactive job's */
    bool has_link;                /* to the proxy: the spec asks for it, and the kernel made it */
    int channel;                  /* to the job's CHANNEL_FD, if it has one */
    int fork_fds[FORK_REPLY];     /* what a forked job should have, to check it against */
};

/* The steps of sandbox_create that a sandbox with no namespaces shares. */
void sandbox_clear(struct sandbox *sandbox, const struct sandbox_spec *spec, const struct job_spec *job,
                   const struct resources *resources, struct setup *setup);
int sandbox_open_channels(struct sandbox *sandbox, struct setup *setup);
void setup_close_channels(struct setup *setup);
int sandbox_receive_terminals(struct sandbox *sandbox, struct error *error);

/* Returns once `storage` can be filled. Always follow it with sandbox_destroy. */
int sandbox_create(struct sandbox *sandbox, const struct sandbox_spec *spec, const struct job_spec *job,
                   const struct resources *resources, struct error *error);

/* Puts up the last walls and starts the job. `proxy` is sent the sockets that it is to listen on. */
int sandbox_launch(struct sandbox *sandbox, int proxy, struct error *error);

/* On return no process of the sandbox is left. */
void sandbox_destroy(struct sandbox *sandbox);
