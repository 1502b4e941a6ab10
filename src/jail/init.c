/* PID 1 of the sandbox, from the clone until the job starts. It trusts the plan, which the supervisor has
 * checked, and decides nothing. */
#include "jail/steps.h"

#include "base/fd.h"
#include "jail/filter.h"

#include <linux/netlink.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

static int control = -1, supervisor = -1;
static char *command_line;
static size_t command_line_length;

void jail_note_command_line(int argc, char **argv)
{
    if (argc > 1) {
        command_line = argv[0];
        command_line_length = (size_t)(argv[argc - 1] + strlen(argv[argc - 1]) - argv[0]);
    }
}

void jail_abort(enum jail_news news, const char *step, const char *subject)
{
    struct jail_report report = {.news = news, .error_number = errno};
    snprintf(report.step, sizeof report.step, "%s%s%s", step, *subject ? " " : "", subject);
    send_with_fds(control, &report, sizeof report, NULL, 0);
    _exit(EXIT_OWN_FAILURE);
}

void jail_tell(const struct jail_report *report, const int *fds, size_t count)
{
    must(send_with_fds(control, report, sizeof *report, fds, count), "report to the supervisor");
}

void jail_await(enum jail_command command)
{
    struct pollfd either[] = {{.fd = control, .events = POLLIN}, {.fd = supervisor, .events = POLLIN}};
    unsigned char got;
    must(TEMP_FAILURE_RETRY(poll(either, LENGTH(either), -1)), "wait for the supervisor");
    if (either[1].revents)
        _exit(EXIT_OWN_FAILURE);
    if (must(read(control, &got, 1), "hear from the supervisor") != 1 || got != command)
        _exit(EXIT_OWN_FAILURE);
}

static void set_names(void)
{
    must(sethostname(SANDBOX_NAME, strlen(SANDBOX_NAME)), "set the host name");
    must(setdomainname("(none)", strlen("(none)")), "set the domain name");
}

/* Our memory is a copy of the supervisor's, and the caller's variables hold secrets. */
static void forget_caller(const char *name)
{
    for (char **variable = environ; variable && *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    if (command_line)
        snprintf(memset(command_line, 0, command_line_length), command_line_length, "%s", name);
}

static size_t open_windows(int *windows)
{
    windows[WINDOW_PROC] = must(open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open /proc");
    windows[WINDOW_SOCKETS] = must(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG),
                                   "open the meter of socket buffers");
    windows[WINDOW_SEGMENTS] = open("/proc/sysvipc/shm", O_RDONLY | O_CLOEXEC);
    if (windows[WINDOW_SEGMENTS] >= 0)
        return WINDOW_FDS;
    must(errno == ENOENT ? 0 : -1, "open /proc/sysvipc/shm");
    return WINDOW_SEGMENTS;
}

static void begin_root(struct jail *jail, struct root *root)
{
    /* Before the change of uid, after which a root caller's paths are out of reach. */
    root_open_sources(jail);
    privileges_become_job_user(&jail->plan->identity);
    /* After the change of uid, which would clear it. The next jail_await sees a supervisor that died sooner.
     */
    must(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the sandbox to the supervisor");

    root_create(jail, root);
}

static void leave_caller(const struct jail *jail)
{
    control = jail->control;
    supervisor = jail->supervisor;
    umask(022);
    must(setsid(), "leave the caller's terminal");
}

static void connect_streams(struct jail *jail)
{
    /* The supervisor keeps 0 to 2 filled. Any other place may hold something that is still needed. */
    size_t count = CHANNEL_FD;
    for (; count < MAX_JOB_FDS && jail->streams[count] >= 0; count++)
        jail->streams[count] = must(fcntl(jail->streams[count], F_DUPFD, MAX_JOB_FDS), "move a descriptor");
    if (count > CHANNEL_FD)
        jail->control = control = must(fcntl(control, F_DUPFD_CLOEXEC, MAX_JOB_FDS), "move a descriptor");
    int kept[MAX_JOB_FDS + 1] = {control};
    for (int fd = 0; fd < (int)count; fd++)
        kept[fd + 1] = must(dup2(jail->streams[fd], fd), "connect the job's streams");
    must(close_all_but(kept, count + 1), "close inherited descriptors");
}

void jail_main(struct jail *jail)
{
    const struct plan *plan = jail->plan;
    int windows[WINDOW_FDS] = {0};
    struct root root;
    struct network network;
    leave_caller(jail);

    network_begin(&network, !plan->request->has_busy_neighbours);
    set_names();
    jail_await(JAIL_MAPPED);

    begin_root(jail, &root);
    jail_tell(&(struct jail_report){.news = JAIL_HAS_STORAGE},
              (int[]){[STORAGE_STORE] = root.store, [STORAGE_SCRATCH] = root.scratch}, STORAGE_FDS);
    root_fill(jail, &root);
    jail_await(JAIL_STAGED);
    root_add_inputs(jail, &root);
    windows[WINDOW_RESOLVER] = network_enter(&network);
    if (!plan->has_cgroup)
        network_bound_buffers(root.folder);
    if (plan->network.rules.count) {
        scoped_fd listener = network_listen_for_proxy();
        jail_tell(&(struct jail_report){.news = JAIL_LISTENS}, &listener, 1);
    }
    /* runsc writes its own uid maps. */
    if (plan->guest.isolation != ISOLATION_GVISOR)
        root_seal_proc(&root);
    root_enter(&root);
    must(chdir(JOB_FOLDER), "enter " JOB_FOLDER);

    size_t window_count = open_windows(windows);
    must(sched_setaffinity(0, sizeof plan->cpus, &plan->cpus), "apply limits.cpus");
    forget_caller("init");
    /* Huge pages fill several times faster than the watchdog samples. */
    if (!plan->has_cgroup)
        must(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), "turn off transparent huge pages");
    privileges_drop();
    windows[WINDOW_LISTENER] = privileges_load_filter(plan);
    jail_tell(&(struct jail_report){.news = JAIL_READY}, windows, window_count);

    connect_streams(jail);
    pid_t job = job_start(jail);
    must(close_all_but(&control, 1), "close the job's streams");
    job_wait(jail, job);
}

void jail_hold(struct jail *jail)
{
    struct root root;
    leave_caller(jail);
    jail_await(JAIL_MAPPED);
    begin_root(jail, &root);
    jail_tell(&(struct jail_report){.news = JAIL_HAS_STORAGE},
              (int[]){[STORAGE_STORE] = root.store, [STORAGE_SCRATCH] = root.scratch}, STORAGE_FDS);
    jail_await(JAIL_STAGED);
    root_hold(jail, &root);
    must(close_all_but((int[]){control, supervisor, root.store, root.scratch}, 4), "close descriptors");
    forget_caller("sbxrun session");
    for (;; jail_await(JAIL_LEND))
        root_lend(&root);
}

int jail_confine_proxy(struct jail *jail)
{
    struct root root;
    leave_caller(jail);
    must(close_all_but((int[]){control, supervisor}, 2), "close inherited descriptors");
    must(fill_standard_fds(), "open /dev/null");
    must(unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWIPC), "create namespaces");
    jail_tell(&(struct jail_report){.news = JAIL_WANTS_MAPS}, NULL, 0);
    jail_await(JAIL_MAPPED);

    begin_root(jail, &root);
    root_fill(jail, &root);
    root_enter(&root);
    must(close_all_but((int[]){0, 1, 2, control}, 4), "close descriptors");
    forget_caller("sbxrun proxy");
    privileges_drop();
    must(filter_load(FILTER_PROXY, false), "load the system call filter");
    jail_tell(&(struct jail_report){.news = JAIL_READY}, NULL, 0);

    /* A supervisor that died before the death signal was set shows here, as the end of the socket. */
    int listener;
    if (receive_with_fds(control, &(char){0}, 1, &listener, 1) != 1)
        _exit(EXIT_OWN_FAILURE);
    return listener;
}
