/* Runs the job within gVisor, whose kernel offers too little for our own jail.
 *
 * Only uid 0 can own files there, so the job has that uid, with no capability, and sees it as 1000 through a
 * user namespace. Ours are chosen so that we can signal the job, and neither it nor we can signal the relay.
 */
#include "agent/parts.h"

#include "base/fd.h"
#include "base/remove.h"
#include "base/signals.h"
#include "jail/filter.h"
#include "jail/jail.h"
#include "plan/result.h"
#include "watch/verdicts.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

enum { AGENT_UID = 1, RELAY_UID, OWN_PROCESSES = 2, SAMPLE_MS = 5 };

int gvisor_become_relay(void)
{
    return setresuid(RELAY_UID, RELAY_UID, RELAY_UID);
}

static int offer_proxy(const struct agent *agent)
{
    scoped_fd listener = proxy_port_listen();
    return listener < 0 ? -1 : send_with_fds(agent->listeners, "", 1, &listener, 1);
}

/* gVisor's /dev is writable, outside limits.disk, and has devices that no job needs. */
static int close_devices(void)
{
    if (remove_entry(AT_FDCWD, "/dev/fuse") < 0 || remove_entry(AT_FDCWD, "/dev/net/tun") < 0 ||
        remove_entry(AT_FDCWD, "/dev/net") < 0 || chmod("/dev", 0755) < 0)
        return -1;
    return chown("/dev", AGENT_UID, 0);
}

static _Noreturn void become_job(const struct plan *plan, int complaints, bool is_mended)
{
    const char *map = keep_format("%d 0 1", SANDBOX_ID);
    struct jail_report report = {.news = JAIL_FAILED, .step = "confine the job"};
    /* One process more than the limit, by which we can see that the job went over. */
    if (read_some(complaints, &(char){0}, 1) == 1 &&
        resource_cap(RLIMIT_NPROC, plan->limits->processes.value + 1) == 0 &&
        resource_cap(RLIMIT_NOFILE, plan->limits->open_files.value) == 0 &&
        resource_cap(RLIMIT_CORE, 0) == 0 && setresuid(0, 0, 0) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0 &&
        unshare(CLONE_NEWUSER) == 0 &&
        (write_text_at(AT_FDCWD, "/proc/self/setgroups", "deny") == 0 || errno == ENOENT) &&
        write_text_at(AT_FDCWD, "/proc/self/uid_map", map) == 0 &&
        write_text_at(AT_FDCWD, "/proc/self/gid_map", map) == 0 && capabilities_drop() == 0 &&
        setsid() >= 0 && chdir(JOB_FOLDER) == 0 && signals_reset() == 0 &&
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && (!is_mended || mend_announce_calls() == 0) &&
        filter_load(FILTER_UNHEARD, false) == 0) {
        report.news = JAIL_EXEC_FAILED;
        snprintf(report.step, sizeof report.step, "run %s", plan->argv.items[0]);
        execve(plan->argv.items[0], (char *const *)plan->argv.items, (char *const *)plan->environment.items);
    }
    report.error_number = errno;
    write_all(complaints, &report, sizeof report);
    _exit(EXIT_OWN_FAILURE);
}

static uint64_t count_threads(void)
{
    struct sysinfo guest = {0};
    sysinfo(&guest);
    return guest.procs > OWN_PROCESSES ? guest.procs - (unsigned)OWN_PROCESSES : 0;
}

struct vigil {
    const struct plan *plan;
    struct pollfd fds[2];
    pid_t job; /* 0 once it is reaped */
    nanoseconds kill_at;
    struct note end;
};

static void reap(struct vigil *vigil)
{
    int status;
    for (pid_t reaped; (reaped = waitpid(-1, &status, WNOHANG | __WALL)) > 0;)
        if (WIFSTOPPED(status)) {
            mend_resume(reaped, status);
        } else if (reaped == vigil->job) {
            vigil->job = 0;
            vigil->end.signal = WIFSIGNALED(status) ? (uint32_t)WTERMSIG(status) : 0;
            vigil->end.exit_code = WIFEXITED(status) ? (uint32_t)WEXITSTATUS(status) : 0;
            vigil->kill_at = vigil->kill_at == NEVER ? clock_now() + STRAGGLER_GRACE : vigil->kill_at;
        }
}

static void see_to_the_end(struct vigil *vigil)
{
    for (uint64_t threads; (threads = count_threads()) || vigil->job; reap(vigil)) {
        if (threads > vigil->plan->limits->processes.value && vigil->end.status == STATUS_OK) {
            vigil->end.status = STATUS_PROCESSES;
            snprintf(vigil->end.text, sizeof vigil->end.text, "%s",
                     too_many_processes(vigil->plan->limits, threads));
            vigil->kill_at = 0;
        }
        if (clock_now() >= vigil->kill_at)
            kill(-1, SIGKILL);
        poll(vigil->fds, LENGTH(vigil->fds), SAMPLE_MS);
        signals_next(vigil->fds[0].fd);
        if (vigil->fds[1].revents) {
            vigil->fds[1].fd = -1;
            vigil->kill_at = clock_now() + vigil->plan->grace;
            kill(-1, SIGINT);
        }
    }
}

int gvisor_run(struct agent *agent, struct error *error)
{
    struct vigil vigil = {.plan = &agent->order.plan,
                          .fds[1] = {agent->interrupt, POLLIN, 0},
                          .kill_at = NEVER,
                          .end.kind = NOTE_ENDED};
    struct jail_report report;
    struct rusage usage = {0};
    sigset_t child_only;
    int complaints[2];
    sigemptyset(&child_only);
    sigaddset(&child_only, SIGCHLD);
    vigil.fds[0] = (struct pollfd){signalfd(-1, &child_only, SFD_CLOEXEC | SFD_NONBLOCK), POLLIN, 0};
    if (vigil.fds[0].fd < 0 || sigprocmask(SIG_BLOCK, &child_only, NULL) < 0 ||
        (agent->order.has_proxy && offer_proxy(agent) < 0) || close_devices() < 0 ||
        setresuid(AGENT_UID, 0, AGENT_UID) < 0 ||
        make_socket_pair(SOCK_SEQPACKET, &complaints[0], &complaints[1]) < 0)
        return fail_errno(error, "cannot prepare for the job");
    bool is_mended = mend_is_needed();
    agent_await_go(agent);
    if ((vigil.job = fork()) == 0)
        become_job(vigil.plan, complaints[1], is_mended);
    if (vigil.job < 0 || (is_mended && mend_attach(vigil.job) < 0) || write_all(complaints[0], "", 1) < 0 ||
        close(complaints[1]) < 0)
        return fail_errno(error, "cannot start the job's process");
    bool did_not_start = read_some(complaints[0], &report, sizeof report) == sizeof report;
    see_to_the_end(&vigil);
    if (did_not_start) {
        explain_failed_start(&report, error);
        vigil.end = (struct note){
            .kind = NOTE_ENDED, .status = STATUS_ERROR, .exit_code = (uint32_t)error->exit_status};
        snprintf(vigil.end.text, sizeof vigil.end.text, "%.1000s", error->text);
    }
    getrusage(RUSAGE_CHILDREN, &usage);
    vigil.end.cpu_ms = cpu_ms_of(&usage);
    agent_tell(agent, &vigil.end);
    return 0;
}
