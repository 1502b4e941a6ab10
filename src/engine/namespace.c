/* The supervisor's side of a namespace sandbox. */
#include "engine/parts.h"

#include "base/fd.h"
#include "engine/diagnose.h"

#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* PID 1 adds the network namespace itself. */
enum {
    NAMESPACES = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP
};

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

/* With 2>&1 one pipe keeps the two streams in order, at the price of their separate counts. */
bool streams_can_share(const struct request *request)
{
    struct stat out, err;
    return !request->capture && !request->wants_result && fstat(STDOUT_FILENO, &out) == 0 &&
           fstat(STDERR_FILENO, &err) == 0 && out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

static int make_channels(struct sandbox *sandbox, struct jail *jail)
{
    const struct identity *job = &sandbox->plan->identity;
    if (make_socket_pair(SOCK_SEQPACKET, &sandbox->control, &jail->control) < 0)
        return -1;
    jail->supervisor = open_pidfd(getpid());
    if (jail->supervisor < 0 || make_pipe(job, &sandbox->stdin_pipe[0], &sandbox->stdin_pipe[1], true) < 0 ||
        make_pipe(job, &sandbox->stdout_pipe, &jail->streams[1], false) < 0)
        return -1;
    jail->streams[0] = sandbox->stdin_pipe[0];
    for (size_t i = 0; i < LENGTH(sandbox->plan->guest.files) && sandbox->plan->guest.files[i]; i++)
        jail->streams[CHANNEL_FD + 1 + i] = sandbox->plan->guest.files[i];
    if (sandbox->plan->starts_later &&
        make_socket_pair(has_engine(sandbox->plan) ? SOCK_SEQPACKET : SOCK_STREAM, &sandbox->channel,
                         &jail->streams[CHANNEL_FD]) < 0)
        return -1;
    if (streams_can_share(sandbox->plan->request))
        return jail->streams[2] = fcntl(jail->streams[1], F_DUPFD_CLOEXEC, 0);
    return make_pipe(job, &sandbox->stderr_pipe, &jail->streams[2], false);
}

/* Container filters refuse clone3, so it is used only for what clone cannot do. */
static pid_t clone_init(struct sandbox *sandbox)
{
    if (!sandbox->plan->has_cgroup)
        return (pid_t)syscall(SYS_clone, NAMESPACES | CLONE_PIDFD | SIGCHLD, NULL, &sandbox->pidfd, NULL,
                              NULL);
    struct clone_args args = {.flags = NAMESPACES | CLONE_PIDFD | CLONE_INTO_CGROUP,
                              .pidfd = (uintptr_t)&sandbox->pidfd,
                              .exit_signal = SIGCHLD,
                              .cgroup = (unsigned)sandbox->cgroup->folder};
    return (pid_t)syscall(SYS_clone3, &args, sizeof args);
}

static int start_init(struct sandbox *sandbox, struct jail *jail, struct error *error)
{
    const struct plan *plan = sandbox->plan;
    if (owner_drop_groups(&plan->identity, error) < 0 || owner_open_trees(plan, jail->trees, error) < 0)
        return -1;
    if (make_channels(sandbox, jail) < 0)
        return fail_errno(error, "cannot make the job's pipes");
    pid_t pid = clone_init(sandbox);
    if (pid == 0 && plan->request->kind == JOB_NONE)
        jail_hold(jail);
    if (pid == 0)
        jail_main(jail);
    if (pid > 0) {
        sandbox->pid = pid;
        return 0;
    }
    int number = errno;
    if (plan->has_cgroup && (number == EACCES || number == ENOENT))
        return fail_errno(
            error, "cannot start a process in the cgroup %s; run sbxrun from within its delegated subtree",
            sandbox->cgroup->path);
    (void)fail_errno(error, "cannot create the sandbox's namespaces");
    return diagnose(STAGE_NAMESPACES, number, error);
}

static int map_user(struct sandbox *sandbox, struct error *error)
{
    if (owner_write_maps(sandbox->pid, &sandbox->plan->identity, error) == 0)
        return control_tell(sandbox->control, JAIL_MAPPED, error);
    int number = errno;
    /* If PID 1 failed first, that is the cause. */
    char anything;
    if (recv(sandbox->control, &anything, 1, MSG_PEEK | MSG_DONTWAIT) == 1)
        return control_hear(sandbox->control, JAIL_ENDED, NULL, 0, error);
    return diagnose(STAGE_INSIDE, number, error);
}

int sandbox_create(struct sandbox *sandbox, const struct plan *plan, struct cgroup *cgroup,
                   struct error *error)
{
    memset(sandbox, -1, sizeof *sandbox); /* every descriptor */
    sandbox->plan = plan;
    sandbox->cgroup = cgroup;
    sandbox->pid = 0;
    sandbox->lost_output = false;
    int trees[MAX_MOUNTS];
    memset(trees, -1, sizeof trees);
    struct jail jail = {.plan = plan, .control = -1, .supervisor = -1, .trees = trees};
    memset(jail.streams, -1, sizeof jail.streams);
    int outcome = cgroup_create(cgroup, error) < 0 ? -1 : start_init(sandbox, &jail, error);
    close_fd(&jail.control);
    close_fd(&jail.supervisor);
    close_fd(&jail.streams[1]);
    close_fd(&jail.streams[2]);
    close_fd(&jail.streams[CHANNEL_FD]);
    for (size_t i = 0; i < plan->view.count; i++)
        close_fd(&trees[i]);
    if (outcome < 0 || map_user(sandbox, error) < 0 ||
        control_hear(sandbox->control, JAIL_HAS_STORAGE, sandbox->storage, STORAGE_FDS, error) < 0)
        return -1;
    return stage_inputs(sandbox, error);
}

int sandbox_launch(struct sandbox *sandbox, const struct egress *egress, struct error *error)
{
    if (control_tell(sandbox->control, JAIL_STAGED, error) < 0)
        return -1;
    int listener;
    if (egress->pid && (control_hear(sandbox->control, JAIL_LISTENS, &listener, 1, error) < 0 ||
                        egress_hand_over(egress, &listener, error) < 0))
        return -1;
    return control_hear(sandbox->control, JAIL_READY, sandbox->windows, WINDOW_FDS, error);
}

int sandbox_hold(const struct sandbox *holder, struct error *error)
{
    return control_tell(holder->control, JAIL_STAGED, error);
}

int sandbox_borrow(const struct sandbox *holder, int mounts[STORAGE_FDS], struct error *error)
{
    return control_hear(holder->control, JAIL_HAS_STORAGE, mounts, STORAGE_FDS, error);
}

int sandbox_restock(const struct sandbox *holder, struct error *error)
{
    return control_tell(holder->control, JAIL_LEND, error);
}

void sandbox_destroy(struct sandbox *sandbox)
{
    /* Until it is reaped, the pid cannot be anyone else's. */
    if (sandbox->pid)
        kill(sandbox->pid, SIGKILL);
    int *singles[] = {&sandbox->pidfd,         &sandbox->control,     &sandbox->stdin_pipe[0],
                      &sandbox->stdin_pipe[1], &sandbox->stdout_pipe, &sandbox->stderr_pipe,
                      &sandbox->channel};
    for (size_t i = 0; i < LENGTH(singles); i++)
        close_fd(singles[i]);
    for (size_t i = 0; i < WINDOW_FDS; i++)
        close_fd(&sandbox->windows[i]);
    for (size_t i = 0; i < STORAGE_FDS; i++)
        close_fd(&sandbox->storage[i]);
    /* Last, so that our share of the teardown and PID 1's overlap. */
    if (sandbox->pid)
        TEMP_FAILURE_RETRY(waitpid(sandbox->pid, NULL, 0));
    sandbox->pid = 0;
}
