/* Counts the CPU time of processes that nobody waits for. If a parent ignores SIGCHLD, or sets SA_NOCLDWAIT,
 * the kernel discards its ended children and adds their CPU time to nobody's. But it shows a traced child to
 * the tracer first. */
#include "supervise/unwaited.h"

#include "util/process_tree.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>

static bool is_counting;
/* The processes with SA_NOCLDWAIT, which /proc does not show. */
static pid_list not_waiting;

static int *find_not_waiting(pid_t process)
{
    FOR_EACH (known, not_waiting)
        if (*known == process)
            return known;
    return NULL;
}

static void forget(pid_t process)
{
    int *known = find_not_waiting(process);
    if (known)
        *known = not_waiting.items[--not_waiting.count];
}

static bool discards_children(pid_t process)
{
    return find_not_waiting(process) || process_status_field(process, "\nSigIgn:", 16) >> (SIGCHLD - 1) & 1;
}

void unwaited_set_handling(pid_t thread, enum child_handling children)
{
    if (children == CHILDREN_AS_BEFORE)
        return;
    pid_t process = process_of(thread);
    is_counting = true;
    forget(process);
    if (children == CHILDREN_NOT_WAITED_FOR)
        PUSH(not_waiting, process);
}

void unwaited_on_fork(pid_t thread)
{
    unsigned long child = 0;
    if (not_waiting.count && find_not_waiting(process_of(thread)) &&
        ptrace(PTRACE_GETEVENTMSG, thread, 0L, &child) == 0 && process_of((pid_t)child) &&
        !find_not_waiting((pid_t)child))
        PUSH(not_waiting, (int)child);
}

/* SIG_IGN lasts through an exec, and SA_NOCLDWAIT does not. */
bool unwaited_on_exec(pid_t process)
{
    forget(process);
    return is_counting && (discards_children(process) || discards_children(process_parent(process)));
}

pid_t unwaited_wait(int *status, _Atomic uint64_t *total_us)
{
    siginfo_t next = {0};
    struct rusage usage;
    if (!is_counting || !total_us)
        return waitpid(-1, status, WNOHANG | __WALL);
    if (waitid(P_ALL, 0, &next, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 || !next.si_pid)
        return 0;
    pid_t thread = next.si_pid;
    pid_t parent = next.si_code != CLD_TRAPPED && process_of(thread) == thread ? process_parent(thread) : 0;
    bool is_discarded = parent && discards_children(parent);
    if (wait4(thread, status, WNOHANG | __WALL, &usage) != thread)
        return 0;
    if (WIFSTOPPED(*status))
        return thread;
    forget(thread);
    /* A parent that is exiting (it has no VmSize) may have left the child to PID 1, which then counts it. */
    if (is_discarded && process_status_field(parent, "\nVmSize:", 10))
        *total_us += (uint64_t)((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 +
                                usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
    return thread;
}
