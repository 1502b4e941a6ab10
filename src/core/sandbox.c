/* Run by the supervisor: clones PID 1 into new namespaces, leads its set-up, and destroys the sandbox. */
#include "core/sandbox.h"

#include "core/control.h"
#include "util/fd.h"
#include "util/path.h"

#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* The job's uid owns the pipe, so that it can open /dev/stdout. Only our end is non-blocking. */
static int make_pipe(const struct identity *job, int *read_end, int *write_end, bool job_reads)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *read_end = ends[0];
    *write_end = ends[1];
    if (job->switched && fchown(ends[0], job->uid, job->gid) < 0)
        return -1;
    return fcntl(ends[job_reads], F_SETFL, O_NONBLOCK);
}

int sandbox_open_channels(struct sandbox *sandbox, struct setup *setup)
{
    const struct identity *job = &sandbox->spec->identity;
    if (make_socket_pair(SOCK_SEQPACKET, &sandbox->control, &setup->control) < 0)
        return -1;
    setup->supervisor = open_pidfd(getpid());
    if (setup->supervisor < 0 || make_pipe(job, &sandbox->stdin_pipe[0], &sandbox->stdin_pipe[1], true) < 0 ||
        make_pipe(job, &sandbox->stdout_pipe, &setup->streams[1], false) < 0)
        return -1;
    setup->streams[0] = setup->resources->stdin_file ? setup->resources->stdin_file : sandbox->stdin_pipe[0];
    for (size_t i = 0; i < LENGTH(setup->resources->files) && setup->resources->files[i]; i++)
        setup->streams[CHANNEL_FD + 1 + i] = setup->resources->files[i];
    if (setup->resources->channel_type &&
        make_socket_pair(setup->resources->channel_type, &sandbox->channel, &setup->streams[CHANNEL_FD]) < 0)
        return -1;
    if (sandbox->spec->shares_streams)
        return setup->streams[2] = fcntl(setup->streams[1], F_DUPFD_CLOEXEC, 0);
    return make_pipe(job, &sandbox->stderr_pipe, &setup->streams[2], false);
}

/* Container filters refuse clone3, so it is used only for what clone cannot do. */
static pid_t clone_init(struct sandbox *sandbox, int cgroup)
{
    if (!cgroup)
        return (pid_t)syscall(SYS_clone, SANDBOX_NAMESPACES | CLONE_PIDFD | SIGCHLD, NULL, &sandbox->pidfd,
                              NULL, NULL);
    struct clone_args args = {.flags = SANDBOX_NAMESPACES | CLONE_PIDFD | CLONE_INTO_CGROUP,
                              .pidfd = (uintptr_t)&sandbox->pidfd,
                              .exit_signal = SIGCHLD,
                              .cgroup = (unsigned)cgroup};
    return (pid_t)syscall(SYS_clone3, &args, sizeof args);
}

static int start_init(struct sandbox *sandbox, struct setup *setup, struct error *error)
{
    const struct sandbox_spec *spec = sandbox->spec;
    if (identity_drop_groups(&spec->identity, error) < 0 ||
        identity_open_trees(spec, setup->trees, error) < 0)
        return -1;
    if (sandbox_open_channels(sandbox, setup) < 0)
        return fail_errno(error, "cannot make the job's pipes");
    pid_t pid = setup->ops->clone ? setup->ops->clone(setup, &sandbox->pidfd)
                                  : clone_init(sandbox, setup->resources->cgroup);
    if (pid == 0)
        (setup->ops->main ? setup->ops->main : init_main)(setup);
    if (pid > 0) {
        sandbox->pid = pid;
        return 0;
    }
    int cause = errno; /* path_real changes it */
    if (setup->resources->cgroup && (cause == EACCES || cause == ENOENT)) {
        error_set(error, EXIT_OWN_FAILURE, cause,
                  "cannot start a process in the cgroup %s; run sbxrun from within its delegated subtree",
                  path_real(arena_format("/proc/self/fd/%d/..", setup->resources->cgroup)));
        return -1;
    }
    (void)fail_errno(error, "cannot create the sandbox's namespaces");
    error->detail = setup->ops->clone ? STAGE_NEST : STAGE_CLONE;
    return -1;
}

static int map_user(struct sandbox *sandbox, struct error *error)
{
    if (sandbox->ops->clone || identity_write_maps(sandbox->pid, &sandbox->spec->identity, error) == 0)
        return control_send(sandbox->control, COMMAND_IDS_MAPPED, error);
    /* If PID 1 failed first, that is the cause. */
    char anything;
    if (recv(sandbox->control, &anything, 1, MSG_PEEK | MSG_DONTWAIT) == 1)
        return control_receive(sandbox->control, INIT_JOB_ENDED, NULL, 0, error);
    error->detail = STAGE_INSIDE;
    return -1;
}

void sandbox_clear(struct sandbox *sandbox, const struct sandbox_spec *spec, const struct job_spec *job,
                   const struct resources *resources, struct setup *setup)
{
    memset(sandbox, -1, sizeof *sandbox); /* every descriptor */
    sandbox->spec = spec;
    sandbox->job = job;
    sandbox->ops = resources && resources->init ? resources->init : &init_for_exec;
    sandbox->pid = 0;
    sandbox->has_link = false;
    *setup = (struct setup){.spec = spec,
                            .job = job,
                            .ops = sandbox->ops,
                            .resources = resources,
                            .control = -1,
                            .supervisor = -1,
                            .terminal = -1};
    memset(setup->streams, -1, sizeof setup->streams);
}

void setup_close_channels(struct setup *setup)
{
    close_fd(&setup->control);
    close_fd(&setup->supervisor);
    close_fd(&setup->streams[1]);
    close_fd(&setup->streams[2]);
    close_fd(&setup->streams[CHANNEL_FD]);
}

int sandbox_create(struct sandbox *sandbox, const struct sandbox_spec *spec, const struct job_spec *job,
                   const struct resources *resources, struct error *error)
{
    struct setup setup;
    sandbox_clear(sandbox, spec, job, resources, &setup);
    int trees[MAX_MOUNTS];
    /* The policy checks this too, but a backend may have added mounts since. */
    if (spec->view.count > MAX_MOUNTS)
        return fail(error, "more than %d mounts; mount a folder that holds them instead", MAX_MOUNTS);
    memset(trees, -1, sizeof trees);
    setup.trees = trees;
    int outcome = start_init(sandbox, &setup, error);
    setup_close_channels(&setup);
    for (size_t i = 0; i < spec->view.count; i++)
        close_fd(&trees[i]);
    if (outcome < 0 || map_user(sandbox, error) < 0)
        return -1;
    return control_receive(sandbox->control, INIT_HAS_STORAGE, sandbox->storage, STORAGE_FDS, error);
}

/* We keep no copy of a listener, so that its port closes if the proxy dies. A message with none is the last.
 */
static int pass_listeners(struct sandbox *sandbox, int proxy, struct error *error)
{
    for (;;) {
        scoped_fd listener = -1;
        if (control_receive(sandbox->control, INIT_LISTENS, &listener, 1, error) < 0)
            return -1;
        if (send_with_fds(proxy, "", 1, &listener, listener >= 0) < 0)
            return fail_errno(error, "cannot reach the proxy");
        if (listener < 0)
            return 0;
        struct tcp_address at = socket_own_address(listener);
        sandbox->has_link |= at.port && !address_is_loopback(&at.address);
    }
}

static int receive_terminal(const struct sandbox *sandbox, int *stream, struct error *error)
{
    close_fd(stream);
    return control_receive(sandbox->control, INIT_HAS_TERMINAL, stream, 1, error);
}

int sandbox_receive_terminals(struct sandbox *sandbox, struct error *error)
{
    const struct terminal_spec *terminal = &sandbox->spec->terminal;
    if (terminal->is_interactive)
        return receive_terminal(sandbox, &sandbox->terminal, error);
    if (terminal->is_stdout && receive_terminal(sandbox, &sandbox->stdout_pipe, error) < 0)
        return -1;
    return terminal->is_stderr ? receive_terminal(sandbox, &sandbox->stderr_pipe, error) : 0;
}

int sandbox_launch(struct sandbox *sandbox, int proxy, struct error *error)
{
    if (control_send(sandbox->control, COMMAND_FILES_READY, error) < 0 ||
        (sandbox->spec->network.has_proxy && pass_listeners(sandbox, proxy, error) < 0))
        return -1;
    if (sandbox_receive_terminals(sandbox, error) < 0)
        return -1;
    if (sandbox->ops->request && control_receive(sandbox->control, INIT_WANTS_FORK, sandbox->fork_fds,
                                                 LENGTH(sandbox->fork_fds), error) < 0)
        return -1;
    return control_receive(sandbox->control, INIT_READY, sandbox->monitors, MONITOR_FDS, error);
}

void sandbox_destroy(struct sandbox *sandbox)
{
    /* Until it is reaped, the pid cannot be anyone else's. */
    if (sandbox->pid)
        kill(sandbox->pid, SIGKILL);
    int *singles[] = {&sandbox->pidfd,         &sandbox->control,     &sandbox->stdin_pipe[0],
                      &sandbox->stdin_pipe[1], &sandbox->stdout_pipe, &sandbox->stderr_pipe,
                      &sandbox->channel,       &sandbox->terminal};
    for (size_t i = 0; i < LENGTH(singles); i++)
        close_fd(singles[i]);
    for (size_t i = 0; i < MONITOR_FDS; i++)
        close_fd(&sandbox->monitors[i]);
    for (size_t i = 0; i < STORAGE_FDS; i++)
        close_fd(&sandbox->storage[i]);
    for (size_t i = 0; i < LENGTH(sandbox->fork_fds); i++)
        close_fd(&sandbox->fork_fds[i]);
    /* Wait last, so that PID 1 exits while the descriptors are being closed. */
    if (sandbox->pid)
        TEMP_FAILURE_RETRY(waitpid(sandbox->pid, NULL, 0));
    sandbox->pid = 0;
}
