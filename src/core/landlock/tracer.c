/* The tracer's loop: it follows each thread of the job, and does what PID 1 does in a namespace. If it dies,
 * the kernel kills every thread that it traces. */
#include "core/landlock/internal.h"

#include "util/process_tree.h"
#include "util/signals.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { SYSCALL_STOP = SIGTRAP | 0x80, STOPS_BETWEEN_COMMANDS = 1024 };

static struct init_report report = {.event = INIT_JOB_ENDED};
static pid_t main_process;
static nanoseconds kill_at;
static bool is_killing;
/* A listener in a filter around sbxrun takes a call before the tracer would, so then no filter is relied on.
 */
static bool stops_every_call;

static void kill_job(void)
{
    is_killing = true;
    tasks_signal(0, 0, SIGKILL);
}

static void on_exec(struct task *task)
{
    unsigned long former = 0;
    char descriptors[32];
    pid_t pid = task->tid;
    *task = (struct task){.tid = pid, .pid = pid, .slot = task->slot};
    if (ptrace(PTRACE_GETEVENTMSG, pid, 0L, &former) == 0 && (pid_t)former != pid)
        task_remove((pid_t)former);
    /* A program that its user cannot read hides its descriptors and memory from the watchdog. */
    snprintf(descriptors, sizeof descriptors, "/proc/%d/fd", pid);
    if (access(descriptors, R_OK) < 0)
        kill(pid, SIGKILL);
}

static bool is_call_entry(pid_t tid)
{
    struct __ptrace_syscall_info info = {0};
    ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof info, &info);
    return info.op == PTRACE_SYSCALL_INFO_ENTRY;
}

static void on_stop(pid_t tid, int status)
{
    int signal = WSTOPSIG(status), event = status >> 16;
    struct task *task = task_find(tid);
    if (!task || task->is_zombie)
        task = task_add(tid);
    /* The supervisor reads the count, and gives the verdict. */
    if (!task || is_killing) {
        kill_job();
        kill(tid, SIGKILL);
        return;
    }
    if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
        ptrace(PTRACE_LISTEN, tid, 0L, 0L);
        return;
    }
    unsigned long child = 0;
    if (event == PTRACE_EVENT_EXEC)
        on_exec(task);
    else if (event == PTRACE_EVENT_SECCOMP ? !stops_every_call
                                           : signal == SYSCALL_STOP && stops_every_call && is_call_entry(tid))
        call_on_entry(task);
    else if (signal == SYSCALL_STOP)
        call_on_exit(task);
    else if (event >= PTRACE_EVENT_FORK && event <= PTRACE_EVENT_CLONE)
        ptrace(PTRACE_GETEVENTMSG, tid, 0L, &child);
    /* The parent may signal its child at once. Only a child that has not been waited for is still ours. */
    const struct task *known = task_find((pid_t)child);
    if (child && (!known || known->is_zombie) &&
        process_status_field((pid_t)child, "\nTracerPid:", 10) == (uint64_t)getpid() &&
        !task_add((pid_t)child))
        kill_job();
    task = task_find(tid);
    bool wants_exit = stops_every_call || (task && task->at_exit != AT_EXIT_NOTHING);
    ptrace(wants_exit ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0L,
           event || signal == SYSCALL_STOP ? 0L : (long)signal);
}

/* Returns false once no process is left. `*is_busy` says that more stops may be waiting. The stops are
 * collected before any is served, or a thread that stops again at once would keep the others waiting. */
static bool serve_stops(bool *is_busy)
{
    struct {
        pid_t tid;
        int status;
    } stops[STOPS_BETWEEN_COMMANDS];
    size_t count = 0;
    pid_t tid = 0;
    for (int status; count < LENGTH(stops) && (tid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        if (WIFSTOPPED(status)) {
            stops[count].tid = tid;
            stops[count++].status = status;
            continue;
        }
        /* Its id is free now, so it must leave the list before a call can name it. */
        task_on_exit(tid);
        for (size_t i = 0; i < count; i++)
            stops[i].tid = stops[i].tid == tid ? 0 : stops[i].tid;
        if (tid == main_process) {
            report.wait_status = status;
            main_process = 0;
            kill_at = MIN(clock_now() + STRAGGLER_GRACE, kill_at - BACKUP_DEADLINE_DELAY - STRAGGLER_GRACE);
        }
    }
    for (size_t i = 0; i < count; i++)
        if (stops[i].tid)
            on_stop(stops[i].tid, stops[i].status);
    *is_busy = tid > 0;
    return tid >= 0;
}

static void obey_command(void)
{
    static const int signal_for[] = {[COMMAND_INTERRUPT] = SIGINT,
                                     [COMMAND_PAUSE] = SIGSTOP,
                                     [COMMAND_RESUME] = SIGCONT,
                                     [COMMAND_KILL] = SIGKILL};
    unsigned char command;
    if (read(tracer->setup.control, &command, 1) != 1 || command >= LENGTH(signal_for))
        _exit(EXIT_OWN_FAILURE);
    is_killing |= command == COMMAND_KILL;
    tasks_signal(0, 0, signal_for[command]);
}

void trace_job(pid_t job, int go)
{
    struct rusage own = {0};
    getrusage(RUSAGE_SELF, &own);
    report.inherited_peak = (uint64_t)own.ru_maxrss * 1024;
    sigset_t all, child_only;
    sigfillset(&all);
    sigemptyset(&child_only);
    sigaddset(&child_only, SIGCHLD);
    must(sigprocmask(SIG_SETMASK, &all, NULL), "block signals");
    struct pollfd either[] = {
        {.fd = tracer->setup.control, .events = POLLIN},
        {.fd = must(signalfd(-1, &child_only, SFD_NONBLOCK), "watch for SIGCHLD"), .events = POLLIN}};
    main_process = job;
    kill_at = clock_now() + (nanoseconds)tracer->setup.spec->limits.timeout_ms * MILLISECOND +
              BACKUP_DEADLINE_DELAY;
    if ((stops_every_call = tracer->setup.spec->has_foreign_listener))
        must(ptrace(PTRACE_INTERRUPT, job, 0L, 0L), "trace the job");
    must(write(go, "", 1), "start the job");
    close(go);

    nanoseconds next_disk_check = clock_now() + MILLISECOND;
    for (bool is_busy; serve_stops(&is_busy);) {
        struct timespec left = time_until(is_busy      ? 0
                                          : is_killing ? next_disk_check
                                                       : MIN(kill_at, next_disk_check));
        must(TEMP_FAILURE_RETRY(ppoll(either, LENGTH(either), &left, NULL)), "wait for the job");
        if (either[0].revents)
            obey_command();
        if (either[1].revents)
            signals_next(either[1].fd);
        nanoseconds now = clock_now();
        if (now >= next_disk_check)
            next_disk_check = disk_check(false);
        report.outlived_deadline |= now >= kill_at && main_process && !is_killing;
        if (!is_killing && (now >= kill_at || tracer->counts->out_of_bytes || tracer->counts->out_of_inodes))
            kill_job();
    }
    disk_check(true);
    getrusage(RUSAGE_CHILDREN, &report.usage);
    setup_report(&report, NULL, 0);
    _exit(0);
}
