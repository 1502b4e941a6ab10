/* Lists a sandbox's processes from outside it. The job controls how many there are, so every list is bounded.
 */
#include "util/process_tree.h"

#include "util/buffer.h"
#include "util/fd.h"
#include "util/units.h"

#include <linux/kcmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

enum { MAX_PROCESS_TREE = 65536 };

struct process {
    pid_t pid, parent;
};

typedef ARRAY(struct process) process_tree;

DIR *list_threads(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    return open_listing(AT_FDCWD, path);
}

static void add_children(pid_t parent, process_tree *processes)
{
    char path[NAME_MAX + 32];
    scoped_dir threads = list_threads(parent);
    for (struct dirent *thread; threads && (thread = next_entry(threads));) {
        scoped_buffer children = {.limit = MIB};
        snprintf(path, sizeof path, "%s/children", thread->d_name);
        buffer_read_file(&children, dirfd(threads), path);
        char *at = children.data;
        for (int child; at && processes->count < MAX_PROCESS_TREE && (child = (int)strtol(at, &at, 10)) > 0;)
            PUSH(*processes, (struct process){child, parent});
    }
}

static process_tree list_descendants(pid_t init)
{
    process_tree processes = {0};
    add_children(init, &processes);
    for (size_t i = 0; i < processes.count; i++)
        add_children(processes.items[i].pid, &processes);
    return processes;
}

uint64_t process_status_field(pid_t pid, const char *label, int base)
{
    char path[32];
    scoped_buffer status = {.limit = MIB};
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    buffer_read_file(&status, AT_FDCWD, path);
    const char *line = strstr(buffer_text(&status), label);
    const char *last = line ? memrchr(line + 1, '\t', strcspn(line + 1, "\n")) : NULL;
    return last ? strtoull(last, NULL, base) : 0;
}

pid_t process_of(pid_t thread)
{
    return (pid_t)process_status_field(thread, "\nTgid:", 10);
}

pid_t process_parent(pid_t process)
{
    return (pid_t)process_status_field(process, "\nPPid:", 10);
}

bool processes_share_memory(pid_t first, pid_t second)
{
    return syscall(SYS_kcmp, first, second, KCMP_VM, 0, 0) == 0;
}

pid_t process_find_thread(pid_t process, pid_t number)
{
    scoped_dir threads = number > 0 ? list_threads(process) : NULL;
    for (struct dirent *entry; threads && (entry = next_entry(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (process_status_field(thread, "\nNSpid:", 10) == (uint64_t)number)
            return thread;
    }
    return 0;
}

pid_t process_tree_find_thread(pid_t init, pid_t number)
{
    /* /proc can leave out a child or a thread if another exits while it is read. */
    enum { TRIES = 3 };
    pid_t thread = 0;
    for (int try = 0; !thread && try < TRIES; try++) {
        process_tree processes = list_descendants(init);
        for (size_t i = 0; !thread && i < processes.count; i++)
            thread = process_find_thread(processes.items[i].pid, number);
        free(processes.items);
    }
    return thread;
}

pid_list process_tree_list(pid_t init)
{
    process_tree processes = list_descendants(init);
    pid_list all = {0};
    FOR_EACH (process, processes)
        PUSH(all, process->pid);
    free(processes.items);
    return all;
}

pid_list process_tree_find_handlers(pid_t init, int signal)
{
    process_tree processes = list_descendants(init);
    pid_list handlers = {0};
    FOR_EACH (process, processes)
        if (process_status_field(process->pid, "\nSigCgt:", 16) >> (signal - 1) & 1)
            PUSH(handlers, process->pid);
    free(processes.items);
    return handlers;
}

pid_list process_tree_find_vfork_children(pid_t init)
{
    process_tree processes = list_descendants(init);
    pid_list children = {0};
    FOR_EACH (process, processes)
        if (processes_share_memory(process->parent, process->pid))
            PUSH(children, (int)process_status_field(process->pid, "\nNSpid:", 10));
    free(processes.items);
    return children;
}

void process_tree_signal(pid_t root, int signal)
{
    process_tree processes = list_descendants(root);
    FOR_EACH (process, processes)
        kill(process->pid, signal);
    free(processes.items);
}

static uint64_t add_activity(uint64_t sum, pid_t pid)
{
    char path[300], status[8192];
    scoped_dir threads = list_threads(pid);
    for (struct dirent *thread; sum && threads && (thread = next_entry(threads));) {
        snprintf(path, sizeof path, "%s/status", thread->d_name);
        uint64_t sleeps =
            read_text_at(dirfd(threads), path, status, sizeof status) > 0 && strstr(status, "\nState:\tS")
                ? labelled_number(status, "voluntary_ctxt_switches:")
                : 0;
        sum = sleeps ? (sum * 1000003 + sleeps) * 1000003 + strtoull(thread->d_name, NULL, 10) : 0;
    }
    return threads ? sum : 0;
}

uint64_t process_tree_activity(pid_t init)
{
    process_tree processes = list_descendants(init);
    uint64_t sum = add_activity(1, init);
    FOR_EACH (process, processes)
        sum = add_activity(sum, process->pid);
    free(processes.items);
    return sum;
}

static bool is_named(pid_t pid, const char *name)
{
    char path[32], first_word[64];
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    return read_text_at(AT_FDCWD, path, first_word, sizeof first_word) > 0 && same(first_word, name);
}

/* Returns 1 if any thread was moved, 0 if none was, or -1. */
static int move_threads(pid_t pid, const cpu_set_t *cores)
{
    int moved = 0;
    scoped_dir threads = list_threads(pid);
    for (struct dirent *entry; threads && (entry = next_entry(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        cpu_set_t now;
        if (sched_getaffinity(thread, sizeof now, &now) == 0 && CPU_EQUAL(&now, cores))
            continue;
        if (sched_setaffinity(thread, sizeof *cores, cores) < 0 && errno != ESRCH)
            return -1;
        moved = 1;
    }
    return threads || errno == ENOENT ? moved : -1;
}

int process_tree_move(pid_t init, const char *name, const cpu_set_t *cores)
{
    process_tree processes = list_descendants(init);
    int count = 0;
    FOR_EACH (process, processes) {
        int moved = name && !is_named(process->pid, name) ? 0 : move_threads(process->pid, cores);
        count = moved < 0 || count < 0 ? -1 : count + moved;
    }
    free(processes.items);
    return count;
}
