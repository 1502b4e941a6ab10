/* Run by a template, which loads this as a shared object: forks the interpreter into each sandbox that asks,
 * where the fork takes the steps that PID 1 has taken. Only sandboxes' PID 1 can ask, and none says what its
 * job is. Nothing relies on this code: the supervisor checks each fork from outside. */
#include "core/fork_request.h"

#include "core/init.h"
#include "util/fd.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Returns only in a fork, whose walls are then up. */
__attribute__((visibility("default"))) void serve_forks(int requests);

static void or_exit(long outcome)
{
    if (outcome < 0)
        _exit(EXIT_OWN_FAILURE);
}

static void reply(int socket, pid_t number, const int *fds, size_t count)
{
    or_exit(send_with_fds(socket, &number, sizeof number, fds, count));
}

/* The calls that set ids are raw, so that libc does not look for the template's other threads. */
static void join_sandbox(const int *fds)
{
    for (size_t i = 0; i < FORK_NAMESPACES; i++)
        or_exit(setns(fds[i], 0));
    or_exit(syscall(SYS_setresgid, SANDBOX_ID, SANDBOX_ID, SANDBOX_ID));
    or_exit(syscall(SYS_setresuid, SANDBOX_ID, SANDBOX_ID, SANDBOX_ID));
}

static void confine(const struct fork_request *request, const int *fds)
{
    or_exit(chdir(request->folder));
    or_exit(setpgid(0, 0));
    or_exit(sched_setaffinity(0, sizeof request->cpus, &request->cpus));
    or_exit(prctl(PR_SET_THP_DISABLE, (long)request->refuses_huge_pages, 0L, 0L, 0L));
    or_exit(capabilities_drop());
    or_exit(prctl(PR_SET_DUMPABLE, 1L)); /* as after an exec */
    for (int fd = 0; fd < FORK_STREAMS; fd++)
        or_exit(dup2(fds[FORK_NAMESPACES + fd], fd));
    int listener = privileges_load_variant(request->filter);
    or_exit(listener);
    reply(fds[FORK_REPLY], 0, &listener, 1);
    or_exit(syscall(SYS_close_range, FORK_STREAMS, ~0U, 0));
}

/* An orphan goes to the PID 1 of its parent's namespace. So a first child joins the sandbox, a second is born
 * in it, and that one forks the job and exits. Only the job copies the interpreter's memory.
 * NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): neither child returns. */
static bool fork_into_sandbox(const int *fds)
{
    volatile pid_t job = -1;
    pid_t outer = vfork();
    if (outer != 0) {
        if (outer > 0)
            TEMP_FAILURE_RETRY(waitpid(outer, NULL, 0));
        return false;
    }
    join_sandbox(fds);
    pid_t inner = vfork();
    if (inner == 0) {
        or_exit(setsid());
        pid_t forked = fork();
        if (forked == 0)
            return true;
        job = forked;
        _exit(0);
    }
    or_exit(inner);
    TEMP_FAILURE_RETRY(waitpid(inner, NULL, 0));
    or_exit(job);
    reply(fds[FORK_REPLY], job, NULL, 0);
    _exit(0);
}
/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */

void serve_forks(int requests)
{
    for (;;) {
        struct fork_request request;
        int fds[FORK_FDS];
        if (receive_with_fds(requests, &request, sizeof request, fds, FORK_FDS) != sizeof request)
            _exit(0);
        if (fork_into_sandbox(fds)) {
            confine(&request, fds);
            return;
        }
        for (size_t i = 0; i < FORK_FDS; i++)
            close(fds[i]);
    }
}
