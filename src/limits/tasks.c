/* Samples the job's processes for the watchdog. Runs in the supervisor. The job chooses its processes' names,
 * so a stat line is parsed only after its last ')', and a label counts only at the start of a line. */
#include "limits/tasks.h"

#include "core/job_order.h"
#include "util/process_tree.h"
#include "util/units.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_KEPT_FDS = 256, TICKS_PER_SECOND = 100, PF_FORKNOEXEC = 0x40 };
/* Field numbers in /proc/PID/stat. */
enum { PARENT = 4, FLAGS = 9, MINOR_FAULTS, REAPED_FAULTS, MAJOR_FAULTS };
enum { USER = 14, SYSTEM, REAPED_USER, REAPED_SYSTEM, THREADS = 20, RESIDENT = 24, EXIT_SIGNAL = 38 };

/* A process that has just exited is not an error. Any other failure is: the watchdog would miss memory. */
static int fail_unless_gone(void)
{
    return errno == ENOENT || errno == ESRCH ? 0 : -1;
}

static ssize_t read_task_file(const struct tasks *tasks, const struct task *task, const char *name,
                              char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "%s/%s", task->folder, name);
    return read_text_at(tasks->proc, path, text, size);
}

/* Returns 1, or 0 if the process has gone, or -1. */
static int read_stat(struct tasks *tasks, struct task *task)
{
    char text[1024], path[32];
    if (task->stat_fd < 0 || reread_text(task->stat_fd, text, sizeof text) <= 0) {
        close_fd(&task->stat_fd);
        snprintf(path, sizeof path, "%d/stat", task->pid);
        task->stat_fd = openat(tasks->proc, path, O_RDONLY | O_CLOEXEC);
        if (task->stat_fd < 0 || reread_text(task->stat_fd, text, sizeof text) < 0)
            return fail_unless_gone();
    }
    char *at = strrchr(text, ')');
    if (!at || strlen(at) < 4)
        return 0;
    task->state = at[2];
    if (task->state == 'X') /* its parent's totals may have it already */
        return 0;
    at += 3;
    uint64_t fields[EXIT_SIGNAL + 1];
    for (int field = PARENT; field <= EXIT_SIGNAL; field++)
        fields[field] = strtoull(at, &at, 10);
    task->parent = (int)fields[PARENT];
    task->threads = fields[THREADS];
    task->exit_signal = (int)fields[EXIT_SIGNAL];
    tasks->job_has_own_memory |= task->pid > 1 && !(fields[FLAGS] & PF_FORKNOEXEC);
    task->faults = fields[MINOR_FAULTS] + fields[MAJOR_FAULTS];
    task->cpu_ticks = fields[USER] + fields[SYSTEM];
    task->reaped_ticks = fields[REAPED_USER] + fields[REAPED_SYSTEM];
    task->reaped_faults = fields[REAPED_FAULTS];
    task->resident = fields[RESIDENT] * (uint64_t)getpagesize();
    return 1;
}

/* After the main thread has exited, /proc/PID shows no memory, so use another thread's folder. */
static void find_live_thread(const struct tasks *tasks, struct task *task)
{
    char path[32];
    snprintf(path, sizeof path, "%d/task", task->pid);
    scoped_dir threads = open_listing(tasks->proc, path);
    for (struct dirent *entry; threads && (entry = next_entry(threads));) {
        int thread = (int)strtol(entry->d_name, NULL, 10);
        if (thread != task->pid) {
            snprintf(task->folder, sizeof task->folder, "%d/task/%d", task->pid, thread);
            return;
        }
    }
}

static int read_status(const struct tasks *tasks, struct task *task)
{
    /* Large, because the list of the caller's groups comes before the memory figures. */
    static char text[65536];
    if (read_task_file(tasks, task, "status", text, sizeof text) < 0)
        return fail_unless_gone();
    task->own = (labelled_number(text, "RssAnon:") + labelled_number(text, "VmSwap:")) * KIB;
    task->page_tables = labelled_number(text, "VmPTE:") * KIB;
    task->shared = labelled_number(text, "RssShmem:") * KIB;
    task->file_backed = labelled_number(text, "RssFile:") * KIB;
    task->descriptor_slots = labelled_number(text, "FDSize:");
    return 1;
}

static int compare_pids(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static struct task *find_task(const task_list *list, int pid)
{
    return list->count ? bsearch(&pid, list->items, list->count, sizeof *list->items, compare_pids) : NULL;
}

/* A job's reaper, or its child before the exec. Their memory is a copy of PID 1's, and is closed to us. */
static bool is_reapers(struct tasks *tasks, const struct task *task)
{
    if (!tasks->has_reapers || task->exit_signal != REAPER_EXIT_SIGNAL)
        return false;
    struct task parent = {.pid = task->parent, .stat_fd = -1};
    bool is_so = task->parent == 1 || (read_stat(tasks, &parent) > 0 && parent.parent == 1 &&
                                       parent.exit_signal == REAPER_EXIT_SIGNAL);
    close_fd(&parent.stat_fd);
    return is_so;
}

static int update_task(struct tasks *tasks, struct task *task, const struct task *before)
{
    snprintf(task->folder, sizeof task->folder, "%d", task->pid);
    int found = read_stat(tasks, task);
    bool is_zombie = task->state == 'Z';
    if (found > 0 && is_zombie && task->threads > 1)
        find_live_thread(tasks, task);
    /* Until the first exec, the only process runs in PID 1's memory, which is not the job's. */
    if (found > 0 && tasks->job_has_own_memory && !is_reapers(tasks, task) &&
        (!before || is_zombie || task->faults != before->faults || task->resident != before->resident))
        found = read_status(tasks, task);
    if (found <= 0)
        return found;

    task->inherited = before ? MIN(before->inherited, task->own) : task->own;

    /* A new process starts with its parent's pages. A copy-on-write shows only as a page fault. */
    const struct task *origin = before ? before : find_task(&tasks->list, task->parent);
    uint64_t faulted = excess(task->faults, before ? before->faults : 0) * (uint64_t)getpagesize();
    tasks->growth += MAX(faulted, excess(task->own, origin ? origin->own : 0));
    tasks->cpu_used +=
        (nanoseconds)excess(task->cpu_ticks, before ? before->cpu_ticks : 0) * SECOND / TICKS_PER_SECOND;
    tasks->threads += task->threads;
    return 1;
}

/* The next pid in the listing; 0 at its end. */
static int next_pid(struct tasks *tasks)
{
    for (struct dirent *entry; (entry = next_entry(tasks->listing));) {
        int pid = (int)strtol(entry->d_name, NULL, 10);
        if (pid > 1)
            return pid;
        if (pid == 0)
            tasks->first_pid_offset = telldir(tasks->listing);
    }
    return errno ? -1 : 0;
}

static int rewind_listing(struct tasks *tasks)
{
    enum { USUAL_SELF_OFFSET = 256 }; /* where Linux lists "self", just before the pids */
    if (tasks->listing) {
        seekdir(tasks->listing, tasks->first_pid_offset);
        return 0;
    }
    tasks->listing = open_listing(tasks->proc, ".");
    if (!tasks->listing)
        return -1;
    seekdir(tasks->listing, USUAL_SELF_OFFSET);
    const struct dirent *first = next_entry(tasks->listing);
    if (!first || !same(first->d_name, "self"))
        rewinddir(tasks->listing);
    return 0;
}

/* A process that lived between two samples shows only in its parent's totals for reaped children. */
static void count_reaped(struct tasks *tasks, const struct task *init, const task_list *fresh)
{
    uint64_t ticks = 0, faults = init->reaped_faults;
    tasks->reaped_ticks = init->reaped_ticks;
    FOR_EACH (task, *fresh) {
        ticks += task->cpu_ticks;
        tasks->reaped_ticks += task->reaped_ticks;
        faults += task->reaped_faults;
    }
    ticks += tasks->reaped_ticks;
    bool some_exited = false;
    FOR_EACH (task, tasks->list)
        if (!find_task(fresh, task->pid)) {
            some_exited = true;
            tasks->gone_ticks += task->cpu_ticks;
        }
    tasks->lost_cpu_time = some_exited && faults == tasks->reaped_faults;
    tasks->cpu_used =
        MAX(tasks->cpu_used, (nanoseconds)excess(ticks, tasks->ticks) * SECOND / TICKS_PER_SECOND);
    tasks->ticks = MAX(ticks, tasks->ticks);
    tasks->reaped_faults = faults;
}

int tasks_refresh(struct tasks *tasks)
{
    task_list fresh = {0};
    tasks->threads = tasks->growth = 0;
    tasks->cpu_used = 0;
    /* Read PID 1 first, or a process that it reaps during the scan would be counted twice. */
    struct task init = {.pid = 1, .stat_fd = -1};
    read_stat(tasks, &init);
    close_fd(&init.stat_fd);
    int outcome = rewind_listing(tasks);
    while (outcome >= 0 && (outcome = next_pid(tasks)) > 0) {
        struct task *before = find_task(&tasks->list, outcome);
        struct task task = before ? *before : (struct task){.pid = outcome, .stat_fd = -1};
        if (before)
            before->stat_fd = -1;
        outcome = update_task(tasks, &task, before);
        if (outcome <= 0 || fresh.count >= MAX_KEPT_FDS)
            close_fd(&task.stat_fd);
        if (outcome > 0)
            PUSH(fresh, task);
    }
    SORT(fresh, compare_pids); /* a tracer's list is in no order */
    count_reaped(tasks, &init, &fresh);
    FOR_EACH (task, tasks->list)
        close_fd(&task->stat_fd);
    free(tasks->list.items);
    tasks->list = fresh;
    return outcome;
}

uint64_t tasks_cpu_ms(const struct tasks *tasks, uint64_t unwaited_ms)
{
    enum { TICK_MS = 1000 / TICKS_PER_SECOND };
    uint64_t live_ticks = 0;
    FOR_EACH (task, tasks->list)
        live_ticks += task->cpu_ticks;
    return live_ticks * TICK_MS +
           MAX(tasks->reaped_ticks * TICK_MS + unwaited_ms, tasks->gone_ticks * TICK_MS);
}

static void signal_each(struct tasks *tasks, int signal)
{
    if (rewind_listing(tasks) < 0)
        return;
    char name[16];
    for (int pid; (pid = next_pid(tasks)) > 0;) {
        snprintf(name, sizeof name, "%d", pid);
        scoped_fd process = openat(tasks->proc, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        signal_pidfd(process, signal);
    }
}

/* All are stopped first, or a shell could see its child die, and go on to its next command. */
void tasks_kill(struct tasks *tasks)
{
    signal_each(tasks, SIGSTOP);
    signal_each(tasks, SIGKILL);
}

uint64_t tasks_measure_exactly(struct tasks *tasks, pid_list vfork_children)
{
    SORT(vfork_children, compare_pids);
    scoped uint64_t *shares = resize(NULL, tasks->list.count * sizeof *shares);
    char text[2048];
    for (size_t i = 0; i < tasks->list.count; i++) {
        const struct task *task = &tasks->list.items[i];
        if (vfork_children.count &&
            bsearch(&task->pid, vfork_children.items, vfork_children.count, sizeof(int), compare_pids))
            shares[i] = 0;
        else if (read_task_file(tasks, task, "smaps_rollup", text, sizeof text) > 0)
            shares[i] = (labelled_number(text, "Pss_Anon:") + labelled_number(text, "SwapPss:")) * KIB +
                        task->page_tables;
        else
            shares[i] = fail_unless_gone() == 0 ? 0 : task->own + task->page_tables;
    }
    free(vfork_children.items);

    /* Cap each share at the process's current size. If one process freed shared pages during the scan, the
     * shares of those read after it grew, and the pages would count twice. */
    uint64_t total = 0, self_allocated = 0;
    for (size_t i = 0; i < tasks->list.count; i++) {
        struct task now = tasks->list.items[i];
        if (!shares[i] || read_status(tasks, &now) == 0)
            continue;
        total += MIN(shares[i], now.own + now.page_tables);
        self_allocated += excess(now.own, now.inherited) + now.page_tables;
    }
    /* Children too short-lived to be listed make every share smaller. The pages that each process allocated
     * itself still add up to a lower bound. */
    return MAX(total, self_allocated);
}
