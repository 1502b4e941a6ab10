/* PID 1 of the sandbox, from the clone until the job starts. It trusts the spec, which the policy has
 * checked, and decides nothing. */
#include "core/internal.h"

#include "util/fd.h"
#include "util/second_thread.h"
#include "util/signals.h"

#include <linux/netlink.h>
#include <semaphore.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static void set_names(void)
{
    must(sethostname(SANDBOX_NAME, strlen(SANDBOX_NAME)), "set the host name");
    must(setdomainname("(none)", strlen("(none)")), "set the domain name");
}

static size_t open_monitors(int *monitors)
{
    monitors[MONITOR_PROC] = must(open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open /proc");
    monitors[MONITOR_SOCKETS] = must(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG),
                                     "open the meter of socket buffers");
    monitors[MONITOR_SEGMENTS] = open("/proc/sysvipc/shm", O_RDONLY | O_CLOEXEC);
    if (monitors[MONITOR_SEGMENTS] >= 0)
        return MONITOR_FDS;
    must(errno == ENOENT ? 0 : -1, "open /proc/sysvipc/shm");
    return MONITOR_SEGMENTS;
}

static void connect_streams(struct setup *setup)
{
    /* The supervisor keeps 0 to 2 filled. Any other place may hold something that is still needed. */
    size_t count = CHANNEL_FD;
    for (; count < MAX_JOB_FDS && setup->streams[count] >= 0; count++)
        setup->streams[count] = must(fcntl(setup->streams[count], F_DUPFD, MAX_JOB_FDS), "move a descriptor");
    if (count > CHANNEL_FD)
        move_control(setup, MAX_JOB_FDS);
    int kept[MAX_JOB_FDS + 2] = {setup->control, setup->terminal};
    for (int fd = 0; fd < (int)count; fd++)
        kept[fd + 2] = must(dup2(setup->streams[fd], fd), "connect the job's streams");
    must(close_all_but(kept, count + 2), "close inherited descriptors");
}

/* What the two parts of the set-up share. */
struct walls {
    struct setup *setup;
    sem_t has_network;
    int monitors[MONITOR_FDS];
    size_t monitor_count;
};

/* All of this is the whole process's, whichever thread does it. It needs capabilities, and no filter. */
static void build_root(void *context)
{
    struct walls *walls = context;
    struct setup *setup = walls->setup;
    const struct sandbox_spec *spec = setup->spec;
    struct root root;
    begin_root(setup, &root);
    root_report_storage(setup, &root);
    root_fill(setup, &root);
    if (spec->workspace.is_shared)
        covers_prepare(setup, &root);
    setup_wait(COMMAND_FILES_READY);
    root_add_inputs(setup, &root);

    must(TEMP_FAILURE_RETRY(sem_wait(&walls->has_network)), "wait for the network namespace");
    network_enter(walls->monitors[MONITOR_RESOLVER]);
    if (spec->bounds_kernel_memory)
        network_bound_buffers(root.folder);
    if (spec->network.has_proxy)
        network_listen_for_proxy(spec, walls->monitors[MONITOR_RESOLVER], root.folder);
    if (!spec->has_writable_proc)
        root_seal_proc(&root);
    image_root_seal(setup, &root);
    root_enter(&root);
    must_for(chdir(start_folder(spec)), "enter", start_folder(spec));

    if (spec->stdin_kind == STDIN_NULL)
        setup->streams[0] = must(open("/dev/null", O_RDONLY), "open /dev/null");
    terminal_replace_streams(setup);
    walls->monitor_count = open_monitors(walls->monitors);
    must(sched_setaffinity(getpid(), sizeof spec->cpus, &spec->cpus), "apply limits.cpus");
}

/* Confines the thread that will start the job. Returns the filter's listener. */
static int confine_first_thread(const struct sandbox_spec *spec, int filter)
{
    take_job_identity(spec);
    /* Huge pages fill several times faster than the watchdog samples. */
    if (spec->bounds_kernel_memory)
        must(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), "turn off transparent huge pages");
    must(signals_reset(), "reset signals");
    privileges_drop();
    return privileges_load_filter(filter);
}

void init_main(struct setup *setup)
{
    const struct sandbox_spec *spec = setup->spec;
    struct walls walls = {.setup = setup};
    int *monitors = walls.monitors;
    leave_caller(setup);
    set_names();
    must(sem_init(&walls.has_network, 0, 0), "make a semaphore");
    setup_wait(COMMAND_IDS_MAPPED);

    /* The network and the filter take about as long as the root, so a second thread builds that meanwhile. */
    struct second_thread builder = {.work = build_root, .context = &walls};
    bool has_builder = !spec->has_busy_neighbours && second_thread_start(&builder);
    monitors[MONITOR_RESOLVER] = network_create();
    must(sem_post(&walls.has_network), "announce the network namespace");
    if (!has_builder)
        build_root(&walls);
    monitors[MONITOR_LISTENER] =
        confine_first_thread(spec, setup->ops->filter ? setup->ops->filter : spec->filter);
    /* It has every capability and no filter, so it must be gone before the job starts. */
    if (has_builder)
        must(second_thread_finish(&builder), "wait for the second thread");

    forget_caller("init");
    privileges_protect_process();
    pid_t job = setup->ops->request ? setup->ops->request(setup, &monitors[MONITOR_LISTENER]) : 0;
    setup_report(&(struct init_report){.event = INIT_READY}, monitors, walls.monitor_count);

    if (!job) {
        connect_streams(setup);
        job = setup->ops->start(setup);
    }
    mark_job_started();
    must(close_all_but((int[]){setup->control, setup->terminal}, 2), "close the job's streams");
    setup->ops->wait(setup, job);
    _exit(EXIT_OWN_FAILURE);
}
