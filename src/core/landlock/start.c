/* The steps by which the tracer, its job and the proxy confine themselves. They trust the spec. */
#include "core/landlock/internal.h"

#include "util/path.h"
#include "util/signals.h"

#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

enum {
    TRACE_OPTIONS = PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC |
                    PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK
};

struct tracer_setup *tracer;

/* With no_new_privs and no capability, the bounding set has no effect, and dropping it needs a capability. */
static void become_job_user(const struct identity *job)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    if (job->switched) {
        must(setresgid(job->gid, job->gid, job->gid), "leave root's group");
        must(setresuid(job->uid, job->uid, job->uid), "leave root's uid");
    }
    uid_t real, effective, saved;
    must(getresuid(&real, &effective, &saved), "read the job's uid");
    errno = EPERM;
    must(!real || !effective || !saved ? -1 : 0,
         "run the job as a user other than root, since this user namespace has none");
    must(syscall(SYS_capset, &header, none), "drop all capabilities");
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
    must(prctl(PR_SET_DUMPABLE, 0), "protect sbxrun from the job");
    /* A change of uid would clear this. If the supervisor is already dead, setup_wait notices. */
    must(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the sandbox to the supervisor");
}

void make_store_folder(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", tracer->store, name);
    must(mkdir(path, 0755) < 0 && errno != EEXIST ? -1 : 0, "make the run's folders");
}

static void make_folders(void)
{
    make_store_folder(STORE_INPUTS);
    make_store_folder(STORE_RUN);
    make_store_folder(STORE_PROCESSES);
    FOR_EACH (entry, tracer->setup.spec->view) {
        const char *path = entry->kind == VIEW_SCRATCH ? path_join(tracer->scratch, entry->source) : NULL;
        if (path && (entry->is_folder ? mkdir(path, 0755) : mknod(path, S_IFREG | 0644, 0)) < 0)
            must_for(errno == EEXIST ? 0 : -1, "make", entry->target);
    }
}

/* A session lends three descriptors. With no image, the last only fills its place. */
static void report_storage(const char *store, size_t count)
{
    scoped_fd first = must(open(store, O_RDONLY | O_CLOEXEC), "open the run's folders");
    scoped_fd scratch = must(open(tracer->scratch, O_RDONLY | O_CLOEXEC), "open the run's folders");
    setup_report(&(struct init_report){.event = INIT_HAS_STORAGE},
                 (int[]){[STORAGE_STORE] = first, [STORAGE_SCRATCH] = scratch, [STORAGE_ROOT] = scratch},
                 count);
}

static void begin(struct tracer_setup *given)
{
    struct setup *setup = &given->setup;
    tracer = given;
    leave_caller(setup);
    must(close_all_but((int[]){setup->control, setup->supervisor, setup->streams[0], setup->streams[1],
                               setup->streams[2]},
                       5),
         "close inherited descriptors");
    must(fill_standard_fds(), "open /dev/null");
    /* The job inherits this, and cannot open the file. */
    must(write_text_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000"),
         "make the job the first choice when memory runs out");
    become_job_user(&setup->spec->identity);
    must(chdir("/"), "leave the caller's folder");
    make_folders();
    report_storage(tracer->store, STORAGE_ROOT);
    setup_wait(COMMAND_FILES_READY);
}

/* A socket's name ends with its position among the spec's listeners. */
static void listen_for_proxy(void)
{
    make_store_folder(STORE_SOCKETS);
    for (size_t i = 0; i < tracer->setup.spec->network.listeners.count; i++) {
        struct sockaddr_un address = {.sun_family = AF_UNIX};
        snprintf(address.sun_path, sizeof address.sun_path, "%s/" PROXY_SOCKET, tracer->store, i);
        scoped_fd listener = must(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "listen for the proxy");
        must(bind(listener, (struct sockaddr *)&address, sizeof address), "listen for the proxy");
        must(listen(listener, SOMAXCONN), "listen for the proxy");
        setup_report(&(struct init_report){.event = INIT_LISTENS}, &listener, 1);
    }
    setup_report(&(struct init_report){.event = INIT_LISTENS}, NULL, 0);
}

static _Noreturn void become_job(int ruleset, int attached)
{
    const struct setup *setup = &tracer->setup;
    const struct sandbox_spec *spec = setup->spec;

    must(signals_reset(), "reset signals");
    must(setpgid(0, 0), "give the job a process group");
    must(terminal_take_foreground(setup->terminal), "give the job its terminal");
    must(chdir(path_join(tracer->scratch, SCRATCH_JOB)), "enter " JOB_FOLDER);
    int input = spec->stdin_kind == STDIN_NULL && !spec->terminal.is_stdin
                    ? must(open("/dev/null", O_RDONLY), "open /dev/null")
                    : setup->streams[0];
    for (int fd = 0; fd < CHANNEL_FD; fd++)
        must(dup2(fd ? setup->streams[fd] : input, fd), "connect the job's streams");
    ruleset_enforce(ruleset);
    must(prctl(PR_SET_DUMPABLE, 1), "let the job be traced");
    if (write(attached, "", 1) != 1 || read(attached, &(char){0}, 1) != 1)
        _exit(EXIT_OWN_FAILURE);
    must(close_all_but((int[]){0, 1, 2, setup->control}, 4), "close inherited descriptors");
    job_set_limits(spec, 0);
    must(filter_load(FILTER_TRACED, false), "load the system call filter");
    /* Unfiltered, these fail with EBADF. Untraced, the first fails with ENOSYS. */
    bool is_filtered = getpgid(1) < 0 && errno == ESRCH && vmsplice(-1, NULL, 0, 0) < 0 && errno == ENOSYS;
    must(is_filtered ? 0 : -1, "confirm that the system call filter is in force");
    job_exec(setup->job);
    setup_abort(INIT_EXEC_FAILED, "run", setup->job->argv.items[0]);
}

/* The job goes on once `*go` is written to. */
static pid_t start_job(int *go)
{
    scoped_fd ruleset = ruleset_for_job();
    scoped_fd theirs = -1;
    must(make_socket_pair(SOCK_STREAM, go, &theirs), "start the job's process");
    pid_t job = must(fork(), "start the job's process");
    if (job == 0) {
        close_fd(go);
        become_job(ruleset, theirs);
    }
    close_fd(&theirs);
    must(read(*go, &(char){0}, 1) == 1 ? 0 : -1, "start the job's process");
    must(ptrace(PTRACE_SEIZE, job, 0L, (long)TRACE_OPTIONS),
         "trace the job, which run.isolation = landlock needs; a debugger, a filter or the sysctl "
         "kernel.yama.ptrace_scope can forbid it");
    return job;
}

void tracer_main(struct tracer_setup *given)
{
    struct setup *setup = &given->setup;
    begin(given);
    view_start();
    disk_start();
    if (setup->spec->network.has_proxy)
        listen_for_proxy();
    must(symlink(arena_format("/proc/%d", getpid()), path_join(tracer->store, STORE_PROCESSES "/1")),
         "list the job's processes");
    must(sched_setaffinity(0, sizeof setup->spec->cpus, &setup->spec->cpus), "apply limits.cpus");
    /* Huge pages fill several times faster than the watchdog samples. */
    must(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), "turn off transparent huge pages");
    must(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), "adopt the job's orphans");
    forget_caller("sbxrun tracer");
    terminal_replace_streams(setup);
    int go = -1;
    pid_t job = start_job(&go);
    task_add(job, 0);
    setup_report(&(struct init_report){.event = INIT_READY}, NULL, 0);
    mark_job_started();
    must(close_all_but((int[]){0, 1, 2, setup->control, setup->terminal, go}, 6), "close the job's streams");
    trace_job(job, go);
}

void session_folders_main(struct tracer_setup *given)
{
    begin(given);
    disk_start();
    forget_caller("sbxrun session");
    for (const char *inputs = path_join(tracer->store, STORE_INPUTS);; setup_wait(COMMAND_CLONE_MOUNTS))
        report_storage(inputs, STORAGE_FDS);
}

int landlock_confine_proxy(struct setup *setup)
{
    leave_caller(setup);
    must(close_all_but(&setup->control, 1), "close inherited descriptors");
    must(fill_standard_fds(), "open /dev/null");
    int ruleset = ruleset_for_proxy(setup->spec);
    become_job_user(&setup->spec->identity);
    ruleset_enforce(ruleset);
    return proxy_finish_confinement(setup);
}
