/* Reads the job's processes from /proc, in the supervisor or in gVisor's first process. The job chooses their
 * names, and they come and go meanwhile. No wall depends on what is read here. */
#include "supervise/job_processes.h"

#include "util/fd.h"
#include "util/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

enum { STAT_BYTES = 512, PF_EXITING = 4, MAX_WRITTEN_FILES = 65536 };

/* Field numbers in /proc/PID/stat. */
enum { STATE = 3, PARENT = 4, FLAGS = 9, START_TIME = 22 };

/* Calls `visit` with each process's folder, until it returns true. */
static bool any_process(const struct job_processes *processes, bool (*visit)(int process, void *context),
                        void *context)
{
    scoped_dir listing = open_listing(processes->proc, ".");
    for (struct dirent *entry; listing && (entry = next_entry(listing));) {
        long pid = strtol(entry->d_name, NULL, 10);
        scoped_fd process = pid > processes->last_own && pid != processes->left_out
                                ? openat(processes->proc, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                                : -1;
        if (process >= 0 && visit(process, context))
            return true;
    }
    return false;
}

/* Returns the fields from the state on, or "". `text` then ends after the name. */
static const char *read_stat(int folder, const char *path, char text[STAT_BYTES])
{
    char *name_end = read_text_at(folder, path, text, STAT_BYTES) > 0 ? strrchr(text, ')') : NULL;
    if (!name_end || !name_end[1])
        return "";
    *name_end = '\0';
    return name_end + 2;
}

/* 0 if the process has gone. */
static uint64_t stat_number(int folder, const char *path, int wanted)
{
    char text[STAT_BYTES];
    const char *field = read_stat(folder, path, text);
    for (int at = STATE; field && at < wanted; at++)
        field = *field ? strchr(field + 1, ' ') : NULL;
    return field ? strtoull(field, NULL, 10) : 0;
}

struct oldest {
    uint64_t started;
    pid_t pid;
};

static bool compare_age(int process, void *context)
{
    struct oldest *oldest = context;
    char text[STAT_BYTES];
    uint64_t started = stat_number(process, "stat", START_TIME);
    pid_t pid = *read_stat(process, "stat", text) ? (pid_t)strtol(text, NULL, 10) : 0;
    if (pid &&
        (!oldest->pid || started < oldest->started || (started == oldest->started && pid < oldest->pid)))
        *oldest = (struct oldest){started, pid};
    return false;
}

bool processes_are_several(const struct job_processes *processes)
{
    size_t count = 0;
    scoped_dir listing = open_listing(processes->proc, ".");
    for (struct dirent *entry; listing && count < 2 && (entry = next_entry(listing));)
        count += strtol(entry->d_name, NULL, 10) > processes->last_own;
    return count > 1;
}

pid_t processes_find_oldest(const struct job_processes *processes)
{
    struct oldest oldest = {0};
    any_process(processes, compare_age, &oldest);
    return oldest.pid;
}

static bool has_thread_in(int process, const char *states)
{
    char path[NAME_MAX + 8], text[STAT_BYTES];
    scoped_dir threads = open_listing(process, "task");
    for (struct dirent *entry; threads && (entry = next_entry(threads));) {
        snprintf(path, sizeof path, "%s/stat", entry->d_name);
        char state = *read_stat(dirfd(threads), path, text);
        if (state && strchr(states, state))
            return true;
    }
    return false;
}

static bool is_running(int process, void *context)
{
    (void)context;
    return has_thread_in(process, "RD");
}

bool processes_are_running(const struct job_processes *processes)
{
    return any_process(processes, is_running, NULL);
}

static bool has_socket(int process)
{
    struct stat status;
    scoped_dir fds = open_listing(process, "fd");
    for (struct dirent *entry; fds && (entry = next_entry(fds));)
        if (fstatat(dirfd(fds), entry->d_name, &status, 0) == 0 && S_ISSOCK(status.st_mode))
            return true;
    return false;
}

/* The calls in which programs sleep, and the argument that says for how long. */
static const struct sleep_call {
    long number;
    size_t argument;
    bool is_milliseconds; /* and not the address of a timespec */
    bool polls;
} sleep_calls[] = {
    {SYS_nanosleep, 0, false, false}, {SYS_clock_nanosleep, 2, false, false},
    {SYS_pselect6, 4, false, true},   {SYS_ppoll, 2, false, true},
    {SYS_epoll_pwait, 3, true, true},
#ifdef SYS_poll
    {SYS_epoll_wait, 3, true, true},  {SYS_poll, 2, true, true},
#endif
};

static nanoseconds sleep_length(int process, const struct sleep_call *call, const uint64_t *arguments)
{
    uint64_t argument = arguments[call->argument];
    if (call->is_milliseconds)
        return (int)argument < 0 ? NEVER : (int)argument * MILLISECOND;
    struct timespec time;
    scoped_fd memory = openat(process, "mem", O_RDONLY | O_CLOEXEC);
    if (pread(memory, &time, sizeof time, (off_t)argument) != sizeof time || time.tv_sec < 0 ||
        time.tv_sec > UINT32_MAX)
        return NEVER;
    bool is_absolute = call->number == SYS_clock_nanosleep && (arguments[1] & TIMER_ABSTIME);
    return time.tv_sec * SECOND + time.tv_nsec % SECOND -
           (is_absolute ? read_clock(arguments[0] == CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC) : 0);
}

static bool is_pausing(int process, void *longest)
{
    /* A sleep that a signal has interrupted goes on under another number, with the same arguments. */
    static const struct sleep_call resumed = {SYS_clock_nanosleep, 2, false, false};
    char text[256], *at;
    uint64_t arguments[6];
    /* gVisor does not show the call. */
    if (read_text_at(process, "syscall", text, sizeof text) < 0)
        return errno == ENOENT && !has_socket(process);
    long number = strtol(text, &at, 10);
    for (size_t i = 0; i < LENGTH(arguments); i++)
        arguments[i] = strtoull(at, &at, 16);
    const struct sleep_call *call = number == SYS_restart_syscall ? &resumed : NULL;
    for (size_t i = 0; i < LENGTH(sleep_calls); i++)
        call = sleep_calls[i].number == number ? &sleep_calls[i] : call;
    return call && sleep_length(process, call, arguments) <= *(nanoseconds *)longest &&
           !(call->polls && has_socket(process));
}

bool processes_are_pausing(const struct job_processes *processes, nanoseconds longest)
{
    return any_process(processes, is_pausing, &longest);
}

static bool is_open_for_writing(int process, const char *fd)
{
    char path[NAME_MAX + 8], text[128];
    snprintf(path, sizeof path, "fdinfo/%s", fd);
    const char *flags = read_text_at(process, path, text, sizeof text) > 0 ? strstr(text, "flags:") : NULL;
    return flags && (strtoul(flags + strlen("flags:"), NULL, 8) & O_ACCMODE) != O_RDONLY;
}

static void add_open_files(int process, file_id_list *files)
{
    struct stat file;
    scoped_dir fds = open_listing(process, "fd");
    for (struct dirent *entry; fds && files->count < MAX_WRITTEN_FILES && (entry = next_entry(fds));)
        if (fstatat(dirfd(fds), entry->d_name, &file, 0) == 0 && S_ISREG(file.st_mode) &&
            is_open_for_writing(process, entry->d_name))
            PUSH(*files, (struct file_id){file.st_dev, file.st_ino});
}

/* A line reads "START-END rw-s OFFSET MAJOR:MINOR INODE PATH". */
static void add_mapped_files(int process, file_id_list *files)
{
    scoped_buffer maps = {.limit = 16 * MIB};
    buffer_read_file(&maps, process, "maps");
    for (char *rest = maps.data, *line; files->count < MAX_WRITTEN_FILES && (line = strsep(&rest, "\n"));) {
        char *at = strchr(line, ' ');
        if (!at || strlen(at) < 6 || at[2] != 'w' || at[4] != 's' || !(at = strchr(at + 6, ' ')))
            continue;
        unsigned major = (unsigned)strtoul(at, &at, 16);
        unsigned minor = (unsigned)strtoul(at + (*at == ':'), &at, 16);
        PUSH(*files, (struct file_id){makedev(major, minor), strtoull(at, NULL, 10)});
    }
}

static bool add_written_files(int process, void *files)
{
    add_open_files(process, files);
    add_mapped_files(process, files);
    return false;
}

file_id_list processes_find_written_files(const struct job_processes *processes)
{
    file_id_list files = {0};
    any_process(processes, add_written_files, &files);
    return files;
}

struct family {
    int proc;
    uint64_t ancestor;
    file_id_list *files;
};

static bool add_if_descendant(int process, void *context)
{
    const struct family *family = context;
    char path[32];
    uint64_t parent = stat_number(process, "stat", PARENT);
    while (parent && parent != family->ancestor) {
        snprintf(path, sizeof path, "%d/stat", (int)parent);
        parent = stat_number(family->proc, path, PARENT);
    }
    return parent && add_written_files(process, family->files);
}

void descendants_add_written_files(int pidfd, file_id_list *files)
{
    char text[STAT_BYTES];
    scoped_fd proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const char *pid = read_text_at(proc, arena_format("self/fdinfo/%d", pidfd), text, sizeof text) > 0
                          ? strstr(text, "\nPid:")
                          : NULL;
    if (pid)
        any_process(&(struct job_processes){.proc = proc}, add_if_descendant,
                    &(struct family){proc, strtoull(pid + strlen("\nPid:"), NULL, 10), files});
}

static bool add_killed(int process, void *context)
{
    struct result *result = context;
    char text[STAT_BYTES], command[KILLED_COMMAND_BYTES];
    char state = *read_stat(process, "stat", text);
    const char *name = state ? strchr(text, '(') : NULL;
    if (!name || (strchr("ZX", state) && !has_thread_in(process, "RSDTt")))
        return false;
    ssize_t length = read_text_at(process, "cmdline", command, sizeof command);
    while (length > 0 && !command[length - 1])
        length--;
    for (ssize_t i = 0; i < length; i++)
        if (!command[i])
            command[i] = ' ';
    return !result_add_killed(result, name + 1, length > 0 ? command : name + 1);
}

void processes_list_as_killed(const struct job_processes *processes, struct result *result)
{
    any_process(processes, add_killed, result);
}

bool process_is_exiting(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    return stat_number(AT_FDCWD, path, FLAGS) & PF_EXITING;
}
