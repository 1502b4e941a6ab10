/* The tracer's loop: it follows each thread of the job, and does what PID 1 does in a namespace. If it dies,
 * the kernel kills every thread that it traces. */
#include "core/landlock/internal.h"

#include "util/cut_writes.h"
#include "util/process_tree.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum {
    SYSCALL_STOP = SIGTRAP | 0x80,
    SECCOMP_STOP = SIGTRAP | PTRACE_EVENT_SECCOMP << 8,
    STOPS_BETWEEN_COMMANDS = 1024
};
/* Of two pending signals the lower comes first, so a busy job cannot hold up a command. */
enum { COMMAND_SIGNAL = SIGUSR1 };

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
    *task = (struct task){
        .tid = pid, .pid = pid, .slot = task->slot, .serial = task->serial, .has_called_exec = true};
    vforks_end(pid);
    cut_write_forget(pid);
    if (ptrace(PTRACE_GETEVENTMSG, pid, 0L, &former) == 0 && (pid_t)former != pid)
        task_remove((pid_t)former);
    /* A program that its user cannot read hides its descriptors and memory from the watchdog. */
    snprintf(descriptors, sizeof descriptors, "/proc/%d/fd", pid);
    if (access(descriptors, R_OK) < 0)
        kill(pid, SIGKILL);
}

static void on_new_child(pid_t parent, int event)
{
    unsigned long message = 0;
    if (ptrace(PTRACE_GETEVENTMSG, parent, 0L, &message) < 0)
        return;
    pid_t child = (pid_t)message;
    pid_t vfork_parent = event == PTRACE_EVENT_VFORK && call_is_vfork(parent) ? parent : 0;
    const struct task *known = task_find(child);
    if (known && !known->is_zombie) {
        if (vfork_parent && !known->has_called_exec && known->pid == known->tid)
            vfork_start(parent, child);
        return;
    }
    /* The parent may signal its child at once. Only a child that has not been waited for is still ours. */
    if (process_status_field(child, "\nTracerPid:", 10) == (uint64_t)getpid() &&
        !task_add(child, vfork_parent))
        kill_job();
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
        task = task_add(tid, call_is_vfork(tid) ? PARENT_UNKNOWN : 0);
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
    if (!event && signal != SYSCALL_STOP)
        cut_write_on_signal(tid, signal);
    bool is_entry =
        signal == SYSCALL_STOP && (stops_every_call || cut_write_is_resumed(tid)) && is_call_entry(tid);
    if (signal == SYSCALL_STOP && !is_entry)
        cut_write_on_return(tid);
    if (event == PTRACE_EVENT_EXEC)
        on_exec(task);
    else if (event == PTRACE_EVENT_SECCOMP ? !stops_every_call : is_entry && stops_every_call)
        call_on_entry(task);
    else if (signal == SYSCALL_STOP && !is_entry)
        call_on_exit(task);
    else if (event >= PTRACE_EVENT_FORK && event <= PTRACE_EVENT_CLONE)
        on_new_child(tid, event);
    task = task_find(tid);
    bool wants_exit =
        stops_every_call || cut_write_is_resumed(tid) || (task && task->at_exit != AT_EXIT_NOTHING);
    ptrace(wants_exit ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0L,
           event || signal == SYSCALL_STOP ? 0L : (long)signal);
}

/* Returns a thread that has stopped or ended, 0 if none has, or -1 if none is left. */
static pid_t peek(siginfo_t *next)
{
    next->si_pid = 0;
    return waitid(P_ALL, 0, next, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 ? -1 : next->si_pid;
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
    siginfo_t next;
    pid_t tid = 0;
    while (count < LENGTH(stops) && (tid = peek(&next)) > 0) {
        bool has_ended = next.si_code != CLD_TRAPPED;
        /* The usual case. Nothing else can be waiting, and this stop ends when it is served. */
        if (!has_ended && !count && traced.count == 1 && traced.items[0].tid == tid &&
            next.si_status == SECCOMP_STOP) {
            on_stop(tid, W_STOPCODE(next.si_status));
            *is_busy = false;
            return true;
        }
        /* Its id is free after the wait, so it must leave the list first. */
        if (has_ended) {
            task_on_exit(tid);
            cut_write_forget(tid);
        }
        /* This takes only a stop: the thread may have been killed since. */
        siginfo_t stop = {0};
        if (!has_ended && waitid(P_PID, (id_t)tid, &stop, WSTOPPED | WNOHANG | __WALL) == 0 && stop.si_pid) {
            stops[count].tid = tid;
            stops[count++].status = W_STOPCODE(stop.si_status);
        }
        int status;
        if (!has_ended || waitpid(tid, &status, WNOHANG | __WALL) != tid)
            continue;
        for (size_t i = 0; i < count; i++)
            stops[i].tid = stops[i].tid == tid ? 0 : stops[i].tid;
        if (tid == main_process) {
            report.wait_status = status;
            main_process = 0;
        }
    }
    for (size_t i = 0; i < count; i++)
        if (stops[i].tid)
            on_stop(stops[i].tid, stops[i].status);
    *is_busy = tid > 0;
    return tid >= 0;
}

/* As at a terminal, what earlier steps left running in the background is spared. */
static void interrupt_step(void)
{
    FOR_EACH (task, traced)
        if (task->tid == task->pid && !task->is_zombie &&
            (task->pid == main_process || task->serial >= tracer->counts->tasks_before_step))
            kill(task->pid, SIGINT);
}

static void obey_commands(void)
{
    static const int signal_for[] = {[COMMAND_INTERRUPT] = SIGINT,
                                     [COMMAND_PAUSE] = SIGSTOP,
                                     [COMMAND_RESUME] = SIGCONT,
                                     [COMMAND_KILL] = SIGKILL};
    unsigned char command;
    for (ssize_t got;
         (got = recv(tracer->setup.control, &command, 1, MSG_DONTWAIT)) >= 0 || errno != EAGAIN;) {
        if (got == 1 && command == COMMAND_INTERRUPT_STEP) {
            interrupt_step();
            continue;
        }
        if (got == 1 && command == COMMAND_MEASURE_STEP) {
            disk_walk();
            tracer->counts->cpu_ms = (uint64_t)(tasks_cpu_time() / MILLISECOND);
            tracer->counts->is_step_measured = true;
            continue;
        }
        if (got != 1 || command >= LENGTH(signal_for))
            _exit(EXIT_OWN_FAILURE);
        is_killing |= command == COMMAND_KILL;
        tasks_signal(0, 0, signal_for[command]);
    }
}

/* Returns when it is next due. */
static nanoseconds measure_job(void)
{
    static nanoseconds cpu_before;
    nanoseconds cpu = tasks_cpu_time();
    bool has_run = cpu != cpu_before;
    cpu_before = cpu;
    tracer->counts->cpu_ms = (uint64_t)(cpu / MILLISECOND);
    if (has_run) {
        connections_check();
        vforks_end_orphans(cpu);
    }
    return disk_check(has_run);
}

void trace_job(pid_t job, int go)
{
    struct rusage own = {0};
    getrusage(RUSAGE_SELF, &own);
    report.inherited_peak = (uint64_t)own.ru_maxrss * 1024;
    sigset_t all, awaited;
    sigfillset(&all);
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, COMMAND_SIGNAL);
    must(sigprocmask(SIG_SETMASK, &all, NULL), "block signals");
    /* So that one call waits for both a stop and a command. */
    must(fcntl(tracer->setup.control, F_SETOWN, getpid()), "listen to the supervisor");
    must(fcntl(tracer->setup.control, F_SETSIG, COMMAND_SIGNAL), "listen to the supervisor");
    must(fcntl(tracer->setup.control, F_SETFL, O_ASYNC), "listen to the supervisor");
    obey_commands();
    terminals_start();
    main_process = job;
    kill_at = backup_deadline(&tracer->setup.spec->limits);
    if ((stops_every_call = tracer->setup.spec->has_foreign_listener))
        must(ptrace(PTRACE_INTERRUPT, job, 0L, 0L), "trace the job");
    must(write(go, "", 1), "start the job");
    close(go);

    nanoseconds next_measure = clock_now() + MILLISECOND;
    for (bool is_busy, has_told = false; serve_stops(&is_busy);) {
        if (!main_process && !has_told && !is_killing) {
            setup_report(&(struct init_report){.event = INIT_MAIN_ENDED}, NULL, 0);
            has_told = true;
        }
        struct timespec left = time_until(is_busy      ? 0
                                          : is_killing ? next_measure
                                                       : MIN(kill_at, next_measure));
        if (sigtimedwait(&awaited, NULL, &left) == COMMAND_SIGNAL)
            obey_commands();
        nanoseconds now = clock_now();
        if (now >= next_measure)
            next_measure = measure_job();
        report.outlived_deadline |= now >= kill_at && !is_killing;
        if (!is_killing && (now >= kill_at || tracer->counts->out_of_bytes || tracer->counts->out_of_inodes))
            kill_job();
    }
    /* A wait that failed also ends the loop, and must not pass for an exit status of 0. */
    must(main_process ? -1 : 0, "learn how the job ended");
    disk_walk();
    tracer->counts->cpu_ms = (uint64_t)(tasks_cpu_time() / MILLISECOND);
    getrusage(RUSAGE_CHILDREN, &report.usage);
    setup_report(&report, NULL, 0);
    _exit(0);
}
