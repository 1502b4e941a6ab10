/* Run by the tracer: hands the threads that it traces over to the job's own debuggers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A ptrace call that waits for its answer, and would make the process `debugger` the tracer of `thread`. */
struct attach_call {
    uint64_t id;
    pid_t thread, debugger;
    bool is_threads_own; /* PTRACE_TRACEME */
};

void handover_begin(int listener, struct attach_call call);
/* Whether the tracer must not attach to the thread. */
bool handover_has(pid_t thread);
/* Whether a debugger is waiting for the tracer to detach from the thread. */
bool handover_awaits(pid_t thread);
/* Lets each call proceed whose thread is free, and calls `retrace` for a thread whose debugger has exited.
 * Returns whether any thread is still handed over. */
bool handover_update(int listener, bool (*retrace)(pid_t thread));
