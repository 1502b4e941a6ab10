/* Run by gVisor's first process: confines, starts and reaps the job, which it distrusts. gVisor's kernel
 * lacks what core/ needs. Only uid 0 can own files there, so the job has that uid, with no capability, and
 * sees it as 1000 through a user namespace. The other uids let the first process signal the job, and let
 * neither signal the relay. */
#include "backend/vm/guest/internal.h"

#include "core/filter.h"
#include "core/init.h"
#include "result/result.h"
#include "result/verdict_text.h"
#include "supervise/leftovers.h"
#include "util/fd.h"
#include "util/remove.h"
#include "util/signals.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

enum { FIRST_PROCESS_UID = 1, RELAY_UID, OWN_PROCESSES = 2, SAMPLE_MS = 5 };

#define RELEASE_FILE ".sbxrun-release"

int gvisor_become_relay(void)
{
    return setresuid(RELAY_UID, RELAY_UID, RELAY_UID);
}

static int send_listener(int listener, int relay)
{
    return send_with_fds(relay, "", 1, &listener, 1);
}

/* gVisor's /dev is writable, outside limits.disk, and has devices that no job needs. */
static int restrict_dev(void)
{
    if (remove_entry(AT_FDCWD, "/dev/fuse") < 0 || remove_entry(AT_FDCWD, "/dev/net/tun") < 0 ||
        remove_entry(AT_FDCWD, "/dev/net") < 0 || chmod("/dev", 0755) < 0)
        return -1;
    return chown("/dev", FIRST_PROCESS_UID, 0);
}

static _Noreturn void become_job(const struct sandbox_spec *spec, const struct job_spec *job, int errors,
                                 bool has_stat_fixup)
{
    const char *map = arena_format("%d 0 1", SANDBOX_ID);
    struct init_report report = {.event = INIT_FAILED, .step = "confine the job"};
    /* One process more than the limit, by which we can see that the job went over. */
    if (read_some(errors, &(char){0}, 1) == 1 &&
        resource_cap(RLIMIT_NPROC, spec->limits.processes + 1) == 0 &&
        resource_cap(RLIMIT_NOFILE, spec->limits.open_files) == 0 && resource_cap(RLIMIT_CORE, 0) == 0 &&
        resources_reset_soft(&spec->limits, 0) == 0 && setresuid(0, 0, 0) == 0 &&
        prctl(PR_SET_DUMPABLE, 1) == 0 && unshare(CLONE_NEWUSER) == 0 &&
        (write_text_at(AT_FDCWD, "/proc/self/setgroups", "deny") == 0 || errno == ENOENT) &&
        write_text_at(AT_FDCWD, "/proc/self/uid_map", map) == 0 &&
        write_text_at(AT_FDCWD, "/proc/self/gid_map", map) == 0 && capabilities_drop() == 0 &&
        setsid() >= 0 && chdir(start_folder(spec)) == 0 &&
        (spec->stdin_kind != STDIN_NULL ||
         dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) == 0) &&
        signals_reset() == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        (!has_stat_fixup || stat_fixup_load_filter() == 0) && filter_load(FILTER_GUEST, false) == 0) {
        report.event = INIT_EXEC_FAILED;
        snprintf(report.step, sizeof report.step, "run %s", job->argv.items[0]);
        job_exec(job);
    }
    report.error_number = errno;
    write_all(errors, &report, sizeof report);
    _exit(EXIT_OWN_FAILURE);
}

static uint64_t count_threads(void)
{
    struct sysinfo guest = {0};
    sysinfo(&guest);
    return guest.procs > OWN_PROCESSES ? guest.procs - (unsigned)OWN_PROCESSES : 0;
}

struct reaper {
    const struct sandbox_spec *spec;
    struct pollfd fds[3]; /* SIGCHLD, the interrupt, and messages */
    pid_t job;            /* 0 once it is reaped */
    nanoseconds deadline, kill_at;
    struct leftovers leftovers;
    bool gave_up_on_leftovers;
    struct result result; /* only its lists are used */
    struct guest_message end;
};

static void reap(struct reaper *reaper)
{
    int status;
    for (pid_t reaped; (reaped = waitpid(-1, &status, WNOHANG | __WALL)) > 0;)
        if (WIFSTOPPED(status)) {
            stat_fixup_resume(reaped, status);
        } else if (reaped == reaper->job) {
            reaper->job = 0;
            reaper->end.signal = WIFSIGNALED(status) ? (uint32_t)WTERMSIG(status) : 0;
            reaper->end.exit_code = WIFEXITED(status) ? (uint32_t)WEXITSTATUS(status) : 0;
            leftovers_start(&reaper->leftovers, reaper->kill_at == NEVER ? reaper->deadline : NEVER);
        }
}

static void kill_by(struct reaper *reaper, nanoseconds moment)
{
    if (reaper->kill_at == NEVER)
        processes_list_as_killed(&reaper->leftovers.processes, &reaper->result);
    reaper->kill_at = MIN(reaper->kill_at, moment);
}

static void look_at_leftovers(struct reaper *reaper)
{
    struct pollfd streams[] = {{STDOUT_FILENO, POLLOUT, 0}, {STDERR_FILENO, POLLOUT, 0}};
    if (leftovers_may_go_on(&reaper->leftovers, poll(streams, LENGTH(streams), 0) < (int)LENGTH(streams)))
        return;
    reaper->gave_up_on_leftovers = reaper->kill_at == NEVER;
    kill_by(reaper, 0);
}

/* runsc closes a mount's descriptors on the host in batches, unless one of them is of a removed file. */
static void release_files(const struct guest *guest)
{
    static const char *const mounts[] = {OUT_FOLDER, "/tmp", "/dev/shm"};
    for (size_t i = 0; i < LENGTH(mounts); i++) {
        struct stat status;
        scoped_fd folder = open(mounts[i], O_PATH | O_CLOEXEC);
        /* The job may have made the folder read-only. */
        bool is_lifted = stat(mounts[i], &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU &&
                         chmod(mounts[i], status.st_mode | S_IRWXU) == 0;
        scoped_fd file = openat(folder, RELEASE_FILE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        unlinkat(folder, RELEASE_FILE, 0);
        if (is_lifted)
            chmod(mounts[i], status.st_mode);
    }
    guest_report(guest, &(struct guest_message){.kind = GUEST_FILES_RELEASED});
}

static void take_message(const struct guest *guest)
{
    struct guest_message message;
    if (read(guest->messages, &message, sizeof message) != sizeof message)
        return;
    if (message.kind == GUEST_INTERRUPT_STEP)
        kill(-1, SIGINT);
    else if (message.kind == GUEST_RELEASE_FILES)
        release_files(guest);
}

static void wait_for_job(const struct guest *guest, struct reaper *reaper)
{
    for (uint64_t threads; (threads = count_threads()) || reaper->job; reap(reaper)) {
        if (threads > reaper->spec->limits.processes && reaper->end.status == STATUS_OK) {
            reaper->end.status = STATUS_PROCESSES;
            snprintf(reaper->end.text, sizeof reaper->end.text, "%s",
                     too_many_processes(&reaper->spec->limits, threads));
            kill_by(reaper, 0);
        }
        if (clock_now() >= reaper->leftovers.next_look)
            look_at_leftovers(reaper);
        if (clock_now() >= reaper->kill_at)
            kill(-1, SIGKILL);
        poll(reaper->fds, LENGTH(reaper->fds), SAMPLE_MS);
        signals_next(reaper->fds[0].fd);
        if (reaper->fds[2].revents)
            take_message(guest);
        if (reaper->fds[1].revents) {
            reaper->fds[1].fd = -1;
            kill_by(reaper, clock_now() + (nanoseconds)reaper->spec->limits.grace_ms * MILLISECOND);
            kill(-1, SIGINT);
        }
    }
}

int gvisor_run(struct guest *guest, struct error *error)
{
    struct reaper reaper = {.spec = &guest->spec,
                            .fds[1] = {guest->interrupt, POLLIN, 0},
                            .fds[2] = {guest->messages, POLLIN, 0},
                            .kill_at = NEVER,
                            .end.kind = GUEST_ENDED};
    struct init_report report;
    sigset_t child_only;
    int errors[2];
    sigemptyset(&child_only);
    sigaddset(&child_only, SIGCHLD);
    reaper.fds[0] = (struct pollfd){signalfd(-1, &child_only, SFD_CLOEXEC | SFD_NONBLOCK), POLLIN, 0};
    if (reaper.fds[0].fd < 0 || sigprocmask(SIG_BLOCK, &child_only, NULL) < 0 ||
        proxy_ports_listen(&guest->spec.network, false, send_listener, guest->listeners) < 0 ||
        restrict_dev() < 0 || setresuid(FIRST_PROCESS_UID, 0, FIRST_PROCESS_UID) < 0 ||
        make_socket_pair(SOCK_SEQPACKET, &errors[0], &errors[1]) < 0)
        return fail_errno(error, "cannot prepare for the job");
    reaper.leftovers =
        (struct leftovers){.spec = reaper.spec,
                           .job = &guest->job,
                           .processes = {open("/proc", O_RDONLY | O_CLOEXEC), .last_own = OWN_PROCESSES},
                           .scratch = open("/", O_RDONLY | O_CLOEXEC),
                           .next_look = NEVER};
    if (reaper.leftovers.processes.proc < 0 || reaper.leftovers.scratch < 0)
        return fail_errno(error, "cannot prepare for the job");
    reaper.leftovers.root = reaper.leftovers.scratch;
    bool has_stat_fixup = stat_fixup_is_needed();
    guest_wait_for_go(guest);
    reaper.deadline = clock_now() + (nanoseconds)guest->job.timeout_ms * MILLISECOND;
    if ((reaper.job = fork()) == 0)
        become_job(reaper.spec, &guest->job, errors[1], has_stat_fixup);
    if (reaper.job < 0 || (has_stat_fixup && stat_fixup_attach(reaper.job) < 0) ||
        write_all(errors[0], "", 1) < 0 || close(errors[1]) < 0)
        return fail_errno(error, "cannot start the job's process");
    bool did_not_start = read_some(errors[0], &report, sizeof report) == sizeof report;
    wait_for_job(guest, &reaper);
    if (did_not_start) {
        explain_failed_start(reaper.spec, &report, error);
        reaper.end = (struct guest_message){
            .kind = GUEST_ENDED, .status = STATUS_ERROR, .exit_code = (uint32_t)error->exit_status};
        snprintf(reaper.end.text, sizeof reaper.end.text, "%.1000s", error->text);
    }
    if (reaper.gave_up_on_leftovers)
        leftovers_find_unfinished(&reaper.leftovers, &reaper.result);
    guest_report_killed(guest, &reaper.result);
    guest_report(guest, &reaper.end);
    return 0;
}
