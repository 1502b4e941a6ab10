/* Run by PID 1 of a sandbox that serves jobs. Each job gets a reaper, which adopts its orphans and so knows
 * all that it started. Both inherit PID 1's confinement. A job can kill a reaper, but not read or trace it.
 */
#include "core/internal.h"

#include "core/job_order.h"
#include "util/fd.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { STACK_BYTES = 1 << 20 };

struct launch {
    const struct sandbox_spec *spec;
    struct job_spec job;
    int terminal;
};

static int become_job(void *context)
{
    const struct launch *launch = context;
    char *const *argv = (char *const *)launch->job.argv.items;
    sigset_t none;
    sigemptyset(&none);
    must(setpgid(0, 0), "give the job a process group");
    must(terminal_take_foreground(launch->terminal), "give the job its terminal");
    job_set_limits(launch->spec, 0);
    must_for(chdir(launch->job.folder), "enter", launch->job.folder);
    must(sigprocmask(SIG_SETMASK, &none, NULL), "unblock signals");
    execvp(argv[0], argv);
    setup_abort(INIT_EXEC_FAILED, "run", argv[0]);
}

static void extend_path(const char *first)
{
    const char *path = first;
    char *rest = arena_string(getenv("PATH") ? getenv("PATH") : "");
    for (const char *folder; (folder = strsep(&rest, ":"));)
        if (*folder && !strstr(arena_format(":%s:", path), arena_format(":%s:", folder)))
            path = arena_format("%s:%s", path, folder);
    must(setenv("PATH", path, 1), "set PATH");
}

static pid_t start_job(struct launch *launch)
{
    FOR_EACH (variable, launch->job.environment)
        must(*variable ? putenv((char *)*variable) : 0, "set a variable");
    if (launch->job.search_path)
        extend_path(launch->job.search_path);
    /* For a script with no #! line, execvp copies the arguments to the stack. */
    size_t size = STACK_BYTES + launch->job.argv.count / 2 * 2 * sizeof(char *);
    char *stack = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    must(stack == MAP_FAILED ? -1 : 0, "allocate a stack");
    return must(clone(become_job, stack + size, CLONE_VM | CLONE_VFORK | REAPER_EXIT_SIGNAL, launch),
                "start the job's process");
}

static _Noreturn void become_reaper(const struct sandbox_spec *spec, const int fds[ORDER_FDS])
{
    struct sandbox_spec own = *spec; /* with this job's terminal */
    struct launch launch = {.spec = &own};
    struct setup setup = {.spec = &own, .control = fds[ORDER_CONTROL], .supervisor = -1, .terminal = -1};
    sigset_t all;
    sigfillset(&all);
    leave_caller(&setup);
    must(sigprocmask(SIG_SETMASK, &all, NULL), "block signals");
    must(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt the job's orphans");
    must(job_order_read(fds[ORDER_SPEC], &launch.job, &own.terminal), "read the job");
    setup.streams[STDIN_FILENO] =
        fds[ORDER_STDIN] >= 0 ? fds[ORDER_STDIN] : must(open("/dev/null", O_RDONLY), "open /dev/null");
    setup.streams[STDOUT_FILENO] = fds[ORDER_STDOUT];
    setup.streams[STDERR_FILENO] = fds[ORDER_STDERR];
    terminal_replace_streams(&setup);
    launch.terminal = setup.terminal;
    for (int fd = 0; fd < CHANNEL_FD; fd++)
        must(dup2(setup.streams[fd], fd), "connect the job's streams");
    must(close_all_but((int[]){0, 1, 2, setup.control, setup.terminal}, 5), "close inherited descriptors");
    int self = must(open_pidfd(getpid()), "open a pidfd");
    setup_report(&(struct init_report){.event = INIT_READY}, &self, 1);
    pid_t job = start_job(&launch);
    must(close_all_but((int[]){setup.control, setup.terminal}, 2), "close the job's streams");
    job_wait_as_reaper(&setup, job, launch.job.timeout_ms);
}

static int watch(int events, int fd)
{
    return epoll_ctl(events, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
}

int job_server_open(void)
{
    int events = must(epoll_create1(EPOLL_CLOEXEC), "watch for jobs");
    must(watch(events, CHANNEL_FD), "watch for jobs");
    return events;
}

static void take_order(const struct sandbox_spec *spec, int events)
{
    unsigned char order;
    int fds[ORDER_FDS] = {-1, -1, -1, -1, -1};
    ssize_t got = receive_with_fds(CHANNEL_FD, &order, 1, fds, ORDER_FDS);
    if (got == 0)
        _exit(EXIT_OWN_FAILURE);
    if (got == 1 && order == ORDER_DRAIN && watch(events, fds[0]) == 0)
        return;
    long reaper = got == 1 && order == ORDER_START_JOB
                      ? syscall(SYS_clone, REAPER_EXIT_SIGNAL, NULL, NULL, NULL, NULL)
                      : 1;
    if (reaper == 0)
        become_reaper(spec, fds);
    if (reaper < 0) {
        struct init_report failure = {.event = INIT_FAILED, .error_number = errno, .step = "start the job"};
        send_with_fds(fds[ORDER_CONTROL], &failure, sizeof failure, NULL, 0);
    }
    for (size_t i = 0; i < ORDER_FDS; i++)
        close_fd(&fds[i]);
}

/* A server that an earlier job left running would die of SIGPIPE if nobody read its log. */
static void drain(int events, int pipe)
{
    static char dropped[16384];
    ssize_t got = read(pipe, dropped, sizeof dropped);
    if (got > 0 || (got < 0 && errno == EAGAIN))
        return;
    epoll_ctl(events, EPOLL_CTL_DEL, pipe, NULL);
    close(pipe);
}

void job_server_handle_event(const struct sandbox_spec *spec, int events)
{
    struct epoll_event event;
    if (epoll_wait(events, &event, 1, 0) != 1)
        return;
    if (event.data.fd == CHANNEL_FD)
        take_order(spec, events);
    else
        drain(events, event.data.fd);
}

static void kill_session(pid_t leader)
{
    scoped_dir processes = open_listing(AT_FDCWD, "/proc");
    for (struct dirent *entry; processes && (entry = next_entry(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        pid_t group = pid > 1 && getsid(pid) == leader ? getpgid(pid) : 0;
        if (group > 1)
            kill(-group, SIGKILL);
    }
}

void job_server_reap(void)
{
    int status;
    /* Nothing would keep the deadline of a job whose reaper has been killed. */
    for (pid_t reaper; (reaper = waitpid(-1, &status, WNOHANG | (int)__WCLONE)) > 0;)
        if (status)
            kill_session(reaper);
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
}
