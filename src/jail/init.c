/* PID 1 of the sandbox, from the clone until the job starts. It trusts the plan, which the supervisor has
 * checked, and decides nothing. */
#include "jail/steps.h"

#include "base/fd.h"
#include "base/signals.h"

#include <linux/netlink.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static void set_names(void)
{
    must(sethostname(SANDBOX_NAME, strlen(SANDBOX_NAME)), "set the host name");
    must(setdomainname("(none)", strlen("(none)")), "set the domain name");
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

static void connect_streams(struct jail *jail)
{
    /* The supervisor keeps 0 to 2 filled. Any other place may hold something that is still needed. */
    size_t count = CHANNEL_FD;
    for (; count < MAX_JOB_FDS && jail->streams[count] >= 0; count++)
        jail->streams[count] = must(fcntl(jail->streams[count], F_DUPFD, MAX_JOB_FDS), "move a descriptor");
    if (count > CHANNEL_FD)
        move_control(jail, MAX_JOB_FDS);
    int kept[MAX_JOB_FDS + 1] = {jail->control};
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
        scoped_fd listener = must(proxy_port_listen(), "listen on the proxy's port");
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
    must(signals_reset(), "reset signals");
    privileges_drop();
    windows[WINDOW_LISTENER] = privileges_load_filter(plan);
    jail_tell(&(struct jail_report){.news = JAIL_READY}, windows, window_count);

    connect_streams(jail);
    pid_t job = job_start(jail);
    jail_note_job_start();
    must(close_all_but(&jail->control, 1), "close the job's streams");
    job_wait(jail, job);
}
