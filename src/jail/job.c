/* Run by PID 1: starts the job, then only reaps, forwards and reports. It distrusts the job, which can signal
 * it but not read or trace it. */
#include "jail/steps.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/signals.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { STACK_BYTES = 65536, QUEUED_SIGNALS = 1024, MESSAGE_QUEUE_BYTES = 819200 };

/* The supervisor keeps the deadline. This is for when someone has stopped the supervisor. */
#define LAST_RESORT_DELAY SECOND

static void cap(int resource, rlim_t most)
{
    struct rlimit limit;
    must(getrlimit((unsigned)resource, &limit), "read a resource limit");
    limit.rlim_cur = limit.rlim_max = MIN(most, limit.rlim_max);
    must(setrlimit((unsigned)resource, &limit), "set a resource limit");
}

static int become_job(void *context)
{
    const struct plan *plan = context;
    must(setpgid(0, 0), "give the job a process group");
    /* One for PID 1, and one by which the supervisor can see that the job went over. */
    cap(RLIMIT_NPROC, plan->limits->processes.value + 2);
    cap(RLIMIT_NOFILE, plan->limits->open_files.value);
    /* Too small for a core file, and the one value that also stops a piped core handler on the host. */
    cap(RLIMIT_CORE, 1);
    cap(RLIMIT_SIGPENDING, QUEUED_SIGNALS);
    cap(RLIMIT_MSGQUEUE, MESSAGE_QUEUE_BYTES);
    cap(RLIMIT_NICE, 0);
    cap(RLIMIT_RTPRIO, 0);
    must(signals_reset(), "reset signals");
    execve(plan->argv.items[0], (char *const *)plan->argv.items, (char *const *)plan->environment.items);
    jail_abort(JAIL_EXEC_FAILED, "run", plan->argv.items[0]);
}

pid_t job_start(const struct jail *jail)
{
    /* As in posix_spawn, the child borrows our memory until its exec, which saves copying it. */
    char *stack =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    must(stack == MAP_FAILED ? -1 : 0, "allocate a stack");
    return must(clone(become_job, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD, (void *)jail->plan),
                "start the job's process");
}

static void obey(int control)
{
    static const int signal_for[] = {
        [JAIL_INTERRUPT] = SIGINT, [JAIL_PAUSE] = SIGSTOP, [JAIL_RESUME] = SIGCONT, [JAIL_KILL] = SIGKILL};
    unsigned char command;
    if (read(control, &command, 1) != 1 || command >= LENGTH(signal_for))
        _exit(EXIT_OWN_FAILURE);
    kill(-1, signal_for[command]);
}

static bool reap_until(pid_t job, int *wait_status)
{
    for (pid_t reaped; (reaped = waitpid(-1, wait_status, WNOHANG | __WALL)) > 0;)
        if (reaped == job)
            return true;
    return false;
}

void job_wait(const struct jail *jail, pid_t job)
{
    struct jail_report report = {.news = JAIL_ENDED, .last_processes = 1};
    nanoseconds last_resort =
        clock_now() + (nanoseconds)jail->plan->limits->timeout_ms.value * MILLISECOND + LAST_RESORT_DELAY;
    sigset_t child_only;
    sigemptyset(&child_only);
    sigaddset(&child_only, SIGCHLD);
    must(sigprocmask(SIG_SETMASK, &child_only, NULL), "block SIGCHLD");
    int children = must(signalfd(-1, &child_only, SFD_NONBLOCK), "watch for SIGCHLD");

    while (!reap_until(job, &report.wait_status)) {
        struct pollfd either[] = {{.fd = jail->control, .events = POLLIN},
                                  {.fd = children, .events = POLLIN}};
        struct timespec left = time_until(last_resort);
        int ready = ppoll(either, LENGTH(either), report.outlived_deadline ? NULL : &left, NULL);
        must(errno == EINTR ? 0 : ready, "wait for the job");
        if (!report.outlived_deadline && clock_now() >= last_resort) {
            report.outlived_deadline = true;
            kill(-1, SIGKILL);
        }
        if (either[0].revents)
            obey(jail->control);
        signals_next(children);
    }

    /* Reaped here and not by the kernel at our exit, so that what they used is counted. */
    must(kill(-1, SIGKILL) < 0 && errno != ESRCH ? -1 : 0, "kill what the job left running");
    while (TEMP_FAILURE_RETRY(waitpid(-1, NULL, __WALL)) > 0)
        report.last_processes++;
    must(errno == ECHILD ? 0 : -1, "reap what the job left running");
    getrusage(RUSAGE_CHILDREN, &report.usage);
    jail_tell(&report, NULL, 0);
    _exit(0);
}
