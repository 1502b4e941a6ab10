/* Run by a supervisor: examines a template or a fork from outside, in the host's /proc. It distrusts both, so
 * every fact is the kernel's, and one that cannot be read counts as wrong. */
#include "run/warm/internal.h"

#include "core/filter.h"
#include "util/fd.h"
#include "util/units.h"

#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>

/* A fork inherits the two programs of the template's filter, and loads the two of a job's. */
enum { PROGRAMS_PER_FILTER = 2, TEMPLATE_FDS = CHANNEL_FD + 2 };

static int open_process(pid_t pid)
{
    return open(arena_format("/proc/%d", pid), O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* The list must hold this one process, and so is short. */
int find_main_process(const struct sandbox *sandbox, pid_t *pid, struct error *error)
{
    char children[64] = "", *rest;
    read_text_at(AT_FDCWD, arena_format("/proc/%d/task/%d/children", sandbox->pid, sandbox->pid), children,
                 sizeof children);
    *pid = (pid_t)strtol(children, &rest, 10);
    return *pid > 0 && same(rest, " ") ? 0 : fail(error, "the interpreter is not alone in its sandbox");
}

static bool has_no_children(int process, pid_t pid)
{
    char children[16];
    return read_text_at(process, arena_format("task/%d/children", pid), children, sizeof children) == 0;
}

/* Whether it has exactly the descriptors below `count`. */
static bool has_descriptors(int process, long count)
{
    long found = 0;
    scoped_dir fds = open_listing(process, "fd");
    for (struct dirent *entry; fds && (entry = next_entry(fds)); found++)
        if (strtol(entry->d_name, NULL, 10) >= count)
            return false;
    return found == count;
}

int check_template(pid_t pid, struct error *error)
{
    scoped_fd process = open_process(pid);
    scoped_fd program = openat(process, "exe", O_PATH | O_CLOEXEC);
    scoped_buffer mappings = {.limit = 64 * MIB};
    struct statvfs mount;
    if (fstatvfs(program, &mount) < 0 || buffer_read_file(&mappings, process, "smaps") < 0)
        return fail_errno(error, "cannot examine the interpreter");
    /* Each fork can reach that file as /proc/self/exe. */
    if (!(mount.f_flag & ST_RDONLY))
        return fail(error, "the interpreter is a writable copy, which its forks would share");
    for (const char *line = buffer_text(&mappings); (line = strstr(line, "\nVmFlags:")); line++)
        if (memmem(line, 1 + strcspn(line + 1, "\n"), " sh ", 4))
            return fail(error, "a module of run.preload has mapped shared memory, which forks would share");
    if (!has_descriptors(process, TEMPLATE_FDS))
        return fail(error, "a module of run.preload keeps a file open, which a fork would lack");
    if (!has_no_children(process, pid))
        return fail(error, "a module of run.preload has started a process, which a fork would lack");
    return 0;
}

static bool is_same_file(int process, const char *name, int folder, const char *path)
{
    struct stat theirs, ours;
    return fstatat(process, name, &theirs, 0) == 0 && fstatat(folder, path, &ours, AT_EMPTY_PATH) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

/* Each of these returns what is wrong, or NULL. */
static const char *check_handles(const struct sandbox *sandbox, int process)
{
    const int *expected = sandbox->fork_fds;
    for (size_t i = 0; i < FORK_NAMESPACES; i++)
        if (!is_same_file(process, arena_format("ns/%s", fork_namespaces[i]), expected[i], ""))
            return "namespaces";
    /* PID 1 opened the monitor as /proc, so its parent is the sandbox's root. */
    int proc = sandbox->monitors[MONITOR_PROC];
    if (!is_same_file(process, "root", proc, "..") ||
        !is_same_file(process, "cwd", proc, arena_format("..%s", start_folder(sandbox->spec))))
        return "root folder";
    for (size_t i = 0; i < FORK_STREAMS; i++)
        if (!is_same_file(process, arena_format("fd/%zu", i), expected[FORK_NAMESPACES + i], ""))
            return "descriptors";
    return has_descriptors(process, FORK_STREAMS) ? NULL : "descriptors";
}

/* With the newline before it, so that a process's name cannot pass for one. Empty if there is none. */
static const char *line_of(const struct buffer *status, const char *label)
{
    const char *line = strstr(buffer_text(status), arena_format("\n%s:", label));
    return line ? arena_bytes(line, 1 + strcspn(line + 1, "\n")) : "";
}

/* PID 1 has dropped all that a job must not have, so it is the model. */
static const char *check_status(const struct sandbox *sandbox, int process)
{
    static const char *const labels[] = {"Uid",        "Gid",     "Groups",      "CapInh",
                                         "CapPrm",     "CapEff",  "CapBnd",      "CapAmb",
                                         "NoNewPrivs", "Seccomp", "THP_enabled", "Threads"};
    scoped_buffer theirs = {.limit = MIB};
    scoped_buffer model = {.limit = MIB};
    if (buffer_read_file(&theirs, process, "status") < 0 ||
        buffer_read_file(&model, AT_FDCWD, arena_format("/proc/%d/status", sandbox->pid)) < 0)
        return "status";
    for (size_t i = 0; i < LENGTH(labels); i++)
        if (!same(line_of(&theirs, labels[i]), line_of(&model, labels[i])))
            return labels[i];
    char listener[32] = "";
    const char *path = arena_format("/proc/self/fd/%d", sandbox->monitors[MONITOR_LISTENER]);
    bool has_listener =
        readlink(path, listener, sizeof listener - 1) > 0 && same(listener, "anon_inode:seccomp notify");
    bool is_filtered = labelled_number(buffer_text(&theirs), "Seccomp_filters:") >=
                       labelled_number(buffer_text(&model), "Seccomp_filters:") + PROGRAMS_PER_FILTER;
    return is_filtered && (has_listener || sandbox->spec->filter & FILTER_NO_LISTENER) ? NULL
                                                                                       : "system call filter";
}

static bool has_same_text(int process, pid_t init, const char *name)
{
    scoped_buffer theirs = {.limit = MIB};
    scoped_buffer model = {.limit = MIB};
    return buffer_read_file(&theirs, process, name) == 0 &&
           buffer_read_file(&model, AT_FDCWD, arena_format("/proc/%d/%s", init, name)) == 0 &&
           same(buffer_text(&theirs), buffer_text(&model));
}

static const char *check_ceilings(const struct sandbox *sandbox, int process, pid_t pid)
{
    cpu_set_t cpus;
    if (sched_getaffinity(pid, sizeof cpus, &cpus) < 0 || !CPU_EQUAL(&cpus, &sandbox->spec->cpus))
        return "cores";
    if (!has_same_text(process, sandbox->pid, "cgroup"))
        return "cgroup";
    if (!has_same_text(process, sandbox->pid, "oom_score_adj"))
        return "oom_score_adj";
    return job_has_limits(sandbox->spec, pid) && has_no_children(process, pid) ? NULL : "resource limits";
}

int check_fork(const struct sandbox *sandbox, pid_t pid, struct error *error)
{
    scoped_fd process = open_process(pid);
    const char *wrong = check_handles(sandbox, process);
    wrong = wrong ? wrong : check_status(sandbox, process);
    wrong = wrong ? wrong : check_ceilings(sandbox, process, pid);
    return wrong ? fail(error, "the fork did not pass the check of its %s", wrong) : 0;
}
