/* Run by PID 1: starts the job, then only reaps, forwards and reports. It distrusts the job, which can signal
 * it but not read or trace it. */
#include "core/internal.h"

#include "core/filter.h"
#include "core/job_order.h"
#include "util/clock.h"
#include "util/fd.h"
#include "util/process_tree.h"
#include "util/signals.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { STACK_BYTES = 65536, QUEUED_SIGNALS = 1024, MESSAGE_QUEUE_BYTES = 819200, LOCKED_BYTES = 8 << 20 };
enum { KILL_AGAIN_MS = 5 };

#define AFTER_MAIN (250 * MILLISECOND)

static int cap_process(pid_t pid, int resource, rlim_t most)
{
    struct rlimit limit;
    if (prlimit(pid, (unsigned)resource, NULL, &limit) < 0)
        return -1;
    limit.rlim_cur = limit.rlim_max = MIN(most, limit.rlim_max);
    return prlimit(pid, (unsigned)resource, &limit, NULL);
}

int resource_cap(int resource, rlim_t most)
{
    return cap_process(0, resource, most);
}

static int check_cap(pid_t pid, int resource, rlim_t most)
{
    struct rlimit limit;
    return prlimit(pid, (unsigned)resource, NULL, &limit) == 0 && limit.rlim_max <= most ? 0 : -1;
}

/* Only the soft limits, so that a job can still raise its stack as it could outside. */
int resources_reset_soft(const struct limits *limits, pid_t job)
{
    const struct {
        unsigned resource;
        rlim_t usual;
    } soft[] = {{RLIMIT_STACK, limits->stack}, {RLIMIT_MEMLOCK, LOCKED_BYTES}, {RLIMIT_AS, RLIM_INFINITY},
                {RLIMIT_DATA, RLIM_INFINITY},  {RLIMIT_FSIZE, RLIM_INFINITY},  {RLIMIT_CPU, RLIM_INFINITY}};
    for (size_t i = 0; i < LENGTH(soft); i++) {
        struct rlimit limit;
        if (prlimit(job, soft[i].resource, NULL, &limit) < 0)
            return -1;
        rlim_t wanted = MIN(soft[i].usual, limit.rlim_max);
        if (limit.rlim_cur != wanted &&
            prlimit(job, soft[i].resource, &(struct rlimit){wanted, limit.rlim_max}, NULL) < 0)
            return -1;
    }
    return 0;
}

static int for_each_limit(const struct sandbox_spec *spec, pid_t job, int (*action)(pid_t, int, rlim_t))
{
    const struct {
        int resource;
        rlim_t most;
    } limits[] = {
        /* One for PID 1, and one by which the supervisor can see that the job went over. The publisher, and
         * the scan of a project in place, join the job's user namespace, and so count too. */
        {RLIMIT_NPROC, spec->limits.processes + 2 + spec->limits.has_publisher + spec->workspace.is_shared},
        {RLIMIT_NOFILE, spec->limits.open_files},
        /* Too small for a core file, and it stops a piped core handler on the host, unless the job lowers it.
         */
        {RLIMIT_CORE, 1},
        {RLIMIT_SIGPENDING, QUEUED_SIGNALS},
        {RLIMIT_MSGQUEUE, MESSAGE_QUEUE_BYTES},
        {RLIMIT_NICE, 0},
        {RLIMIT_RTPRIO, 0},
    };
    for (size_t i = 0; i < LENGTH(limits); i++)
        /* With no user namespace, that limit would count all the caller's processes. */
        if ((limits[i].resource != RLIMIT_NPROC || spec->filter != FILTER_TRACED) &&
            action(job, limits[i].resource, limits[i].most) < 0)
            return -1;
    return 0;
}

void job_set_limits(const struct sandbox_spec *spec, pid_t job)
{
    must(for_each_limit(spec, job, cap_process), "set a resource limit");
    must(resources_reset_soft(&spec->limits, job), "set a resource limit");
    /* A fork has its template's. */
    if (spec->workspace.is_shared && !job)
        must(filter_add_shared(), "load the system call filter for work in place");
}

bool job_has_limits(const struct sandbox_spec *spec, pid_t job)
{
    return for_each_limit(spec, job, check_cap) == 0;
}

static int become_job(void *context)
{
    const struct setup *setup = context;
    const struct sandbox_spec *spec = setup->spec;
    must(setpgid(0, 0), "give the job a process group");
    must(terminal_take_foreground(setup->terminal), "give the job its terminal");
    job_set_limits(spec, 0);
    if (setup->resources->main) {
        mark_job_started();
        _exit(setup->resources->main(spec, setup->resources->context));
    }
    job_exec(setup->job);
    setup_abort(INIT_EXEC_FAILED, "run", setup->job->argv.items[0]);
}

static pid_t job_start(const struct setup *setup)
{
    if (setup->resources->main) {
        pid_t shim = must(fork(), "start the engine's shim");
        return shim ? shim : become_job((void *)setup);
    }
    /* As in posix_spawn, the child borrows our memory until its exec, which saves copying it. */
    char *stack =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    must(stack == MAP_FAILED ? -1 : 0, "allocate a stack");
    return must(clone(become_job, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD, (void *)setup),
                "start the job's process");
}

struct reaper {
    const struct sandbox_spec *spec;
    int control, children;
    int orders; /* of a sandbox that serves jobs; else -1 */
    nanoseconds deadline;
    bool is_init, is_paused, was_interrupted, is_killing, outlived_deadline;
};

/* It is told whether it is PID 1, since FILTER_REAPER refuses getpid. */
static struct reaper reaper_of(const struct setup *setup, bool is_init)
{
    sigset_t exits;
    sigemptyset(&exits);
    sigaddset(&exits, SIGCHLD);
    sigaddset(&exits, REAPER_EXIT_SIGNAL);
    must(sigprocmask(SIG_BLOCK, &exits, NULL), "block SIGCHLD");
    return (struct reaper){.spec = setup->spec,
                           .control = setup->control,
                           .children = must(signalfd(-1, &exits, SFD_NONBLOCK), "watch for SIGCHLD"),
                           .orders = -1,
                           .deadline = NEVER,
                           .is_init = is_init};
}

static void signal_all(const struct reaper *reaper, int signal)
{
    if (reaper->is_init)
        kill(-1, signal);
    else
        process_tree_signal(getpid(), signal);
}

nanoseconds backup_deadline(const struct limits *limits)
{
    return clock_now() + (nanoseconds)(limits->timeout_ms + limits->grace_ms) * MILLISECOND + SECOND;
}

static void start_deadline(struct reaper *reaper)
{
    reaper->deadline = backup_deadline(&reaper->spec->limits);
}

static void handle_command(struct reaper *reaper)
{
    static const int signal_for[] = {[COMMAND_INTERRUPT] = SIGINT,
                                     [COMMAND_PAUSE] = SIGSTOP,
                                     [COMMAND_RESUME] = SIGCONT,
                                     [COMMAND_KILL] = SIGKILL,
                                     [COMMAND_BEGIN] = 0};
    unsigned char command;
    bool has_supervisor = read(reaper->control, &command, 1) == 1 && command < LENGTH(signal_for);
    /* Only PID 1 takes the job with it. */
    if (!has_supervisor && reaper->is_init)
        _exit(EXIT_OWN_FAILURE);
    command = has_supervisor ? command : COMMAND_KILL;
    if (command == COMMAND_BEGIN)
        start_deadline(reaper);
    signal_all(reaper, signal_for[command]);
    reaper->is_paused = command == COMMAND_PAUSE || (reaper->is_paused && command != COMMAND_RESUME);
    reaper->was_interrupted |= command == COMMAND_INTERRUPT;
    reaper->is_killing |= command == COMMAND_KILL;
}

static void wait_for_event(struct reaper *reaper)
{
    nanoseconds until = reaper->outlived_deadline ? NEVER : reaper->deadline;
    struct pollfd any[] = {{.fd = reaper->control, .events = POLLIN},
                           {.fd = reaper->children, .events = POLLIN},
                           {.fd = reaper->orders, .events = POLLIN}};
    struct timespec left = time_until(until);
    int ready = ppoll(any, LENGTH(any), until == NEVER ? NULL : &left, NULL);
    must(ready < 0 && errno == EINTR ? 0 : ready, "wait for the job");
    if (any[0].revents)
        handle_command(reaper);
    if (any[2].revents)
        job_server_handle_event(reaper->spec, reaper->orders);
    signals_next(reaper->children);
    if (clock_now() >= until) {
        reaper->outlived_deadline = reaper->is_killing = true;
        signal_all(reaper, SIGKILL);
    }
}

/* Returns true once `job` is reaped or, if it is 0, once no process is left. */
static bool reap_until(pid_t job, int *wait_status)
{
    pid_t reaped;
    while ((reaped = waitpid(-1, wait_status, WNOHANG | __WALL)) > 0 && reaped != job)
        continue;
    return reaped != 0;
}

/* As reap_until, for the main process. Some programs, such as top, answer Ctrl-Z with SIGSTOP. */
static bool reap_main(const struct reaper *reaper, pid_t job, int *wait_status)
{
    siginfo_t stop = {0};
    if (reaper->spec->terminal.is_interactive &&
        waitid(P_PID, (id_t)job, &stop, WSTOPPED | WNOHANG | __WALL) == 0 && stop.si_pid &&
        (stop.si_status == SIGTSTP || (stop.si_status == SIGSTOP && !reaper->is_paused)))
        setup_report(&(struct init_report){.event = INIT_JOB_STOPPED}, NULL, 0);
    return reap_until(job, wait_status);
}

static unsigned count_other_processes(void)
{
    siginfo_t ignored;
    if (waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
        return 0;
    unsigned count = 0;
    scoped_dir processes = open_listing(AT_FDCWD, "/proc");
    for (struct dirent *entry; processes && (entry = next_entry(processes));)
        count += strtol(entry->d_name, NULL, 10) > 1;
    return count;
}

/* The sandboxes of a template's forks lie within its PID namespace, and would end with its PID 1. So that one
 * outlives the interpreter. It pauses and resumes only the interpreter's process group, which no fork is in,
 * and takes any other command as the order to exit. */
static _Noreturn void hold_namespace(const struct setup *setup, pid_t interpreter)
{
    unsigned char command;
    signal(SIGCHLD, SIG_IGN);
    while (TEMP_FAILURE_RETRY(read(setup->control, &command, 1)) == 1 &&
           (command == COMMAND_PAUSE || command == COMMAND_RESUME))
        kill(-interpreter, command == COMMAND_PAUSE ? SIGSTOP : SIGCONT);
    _exit(0);
}

static struct init_report begin_report(void)
{
    struct rusage own = {0};
    getrusage(RUSAGE_SELF, &own);
    return (struct init_report){.event = INIT_JOB_ENDED, .inherited_peak = (uint64_t)own.ru_maxrss * 1024};
}

static _Noreturn void report_end(struct init_report *report)
{
    getrusage(RUSAGE_CHILDREN, &report->usage);
    setup_report(report, NULL, 0);
    _exit(0);
}

/* They are reaped here, since the kernel would not count their usage if it did so at PID 1's exit. */
static _Noreturn void end_sandbox(const struct reaper *reaper, struct init_report *report)
{
    report->outlived_deadline = reaper->outlived_deadline;
    must(kill(-1, SIGKILL) < 0 && errno != ESRCH ? -1 : 0, "kill what the job left running");
    while (TEMP_FAILURE_RETRY(waitpid(-1, NULL, __WALL)) > 0)
        continue;
    must(errno == ECHILD ? 0 : -1, "reap what the job left running");
    report_end(report);
}

void job_wait(const struct setup *setup, pid_t job)
{
    struct init_report report = begin_report();
    struct reaper reaper = reaper_of(setup, true);
    if (!setup->spec->starts_later)
        start_deadline(&reaper);

    while (!reap_main(&reaper, job, &report.wait_status))
        wait_for_event(&reaper);
    report.last_processes = 1 + count_other_processes();

    /* An engine is of no use without its shim. */
    reaper.is_killing |= setup->resources->main != NULL;
    if (!reaper.is_killing && !reap_until(0, NULL)) {
        setup_report(&(struct init_report){.event = INIT_MAIN_ENDED}, NULL, 0);
        do
            wait_for_event(&reaper);
        while (!reaper.is_killing && !reap_until(0, NULL));
    }
    end_sandbox(&reaper, &report);
}

static pid_t serve_orders(const struct setup *setup)
{
    struct init_report report = begin_report();
    struct reaper reaper = reaper_of(setup, true);
    reaper.orders = job_server_open();
    environ = (char **)setup->job->environment.items; /* each job adds to these */
    mark_job_started();
    start_deadline(&reaper);
    while (!reaper.is_killing && !reaper.was_interrupted) {
        wait_for_event(&reaper);
        job_server_reap();
    }
    end_sandbox(&reaper, &report);
}

void job_wait_as_reaper(const struct setup *setup, pid_t job, uint64_t timeout_ms)
{
    struct init_report report = begin_report();
    struct reaper reaper = reaper_of(setup, false);
    struct limits limits = {.timeout_ms = timeout_ms, .grace_ms = setup->spec->limits.grace_ms};
    bool has_ended = false;
    mark_job_started();
    reaper.deadline = backup_deadline(&limits);
    while (!reaper.is_killing && !(has_ended = reap_main(&reaper, job, &report.wait_status)))
        wait_for_event(&reaper);
    report.outlived_deadline = reaper.outlived_deadline;
    /* A shell's background commands ignore the interrupt, so the others get only a moment to follow. */
    reaper.deadline = clock_now() + AFTER_MAIN;
    while (reaper.was_interrupted && !reaper.is_killing && !reap_until(0, NULL))
        wait_for_event(&reaper);
    while (reaper.is_killing && !(has_ended && reap_until(0, NULL))) {
        signal_all(&reaper, SIGKILL);
        becomes_readable(reaper.children, KILL_AGAIN_MS);
        signals_next(reaper.children);
        has_ended = has_ended || reap_until(job, &report.wait_status);
    }
    /* Our exit hangs up the foreground group, and what the job left running is to go on. */
    terminal_take_foreground(setup->terminal);
    report_end(&report);
}

const struct init_ops init_for_exec = {.start = job_start, .wait = job_wait};
/* A fork loads the job's filter itself, and could have no listener if the template had one. */
const struct init_ops init_for_template = {
    .filter = FILTER_TEMPLATE, .start = job_start, .wait = hold_namespace};
const struct init_ops init_for_orders = {.start = serve_orders, .has_reapers = true};
