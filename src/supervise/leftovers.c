/* Run by the supervisor, or by gVisor's first process. The processes that outlive the main one are judged in
 * rounds. They are working if one of them can run for a third of the round, or a file that the caller wants
 * has changed. CPU time would not show that: on a busy host a worker gets little, and an idle server's timers
 * use some. The job can fake all of this, and gains only the time up to its deadline. */
#include "supervise/leftovers.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/path_pattern.h"
#include "util/walk.h"

#include <stdlib.h>

#define ROUND (100 * MILLISECOND)
#define LOOK_INTERVAL (5 * MILLISECOND)
/* How long they may do no work, if one of them is in a short sleep or has a wanted file open. */
#define LONGEST_PAUSE (2500 * MILLISECOND)
/* Looking takes at most one part in this many of a core. */
enum { LOOK_SHARE = 10 };

struct file_scan {
    const struct leftovers *leftovers;
    struct result *result; /* or NULL */
    bool is_in_job, has_open_file;
    nanoseconds last_write;
};

static int compare_to_listed(const void *path, const void *listed)
{
    return path_compare(path, *(const char *const *)listed);
}

static bool is_ignored(const struct changes_spec *changes, const char *path)
{
    return changes->ignored.count &&
           bsearch(path, changes->ignored.items, changes->ignored.count, sizeof path, compare_to_listed);
}

static bool is_wanted(const struct file_scan *scan, const struct walk_entry *entry)
{
    const struct sandbox_spec *spec = scan->leftovers->spec;
    if (!scan->is_in_job)
        return entry->name[0] != '.';
    unsigned enough = entry->type == DT_DIR ? PATTERN_COVERS | PATTERN_MAY_NAME_BELOW : PATTERN_COVERS;
    if ((patterns_match(&scan->leftovers->job->output.collect, entry->path) |
         patterns_match(&spec->changes.apply, entry->path)) &
        enough)
        return true;
    return (spec->changes.is_wanted || scan->leftovers->keeps_job) && !same(entry->name, ".git") &&
           !is_ignored(&spec->changes, entry->path);
}

static int compare_ids(const void *a, const void *b)
{
    const struct file_id *first = a, *second = b;
    return first->inode != second->inode
               ? (first->inode > second->inode) - (first->inode < second->inode)
               : (first->device > second->device) - (first->device < second->device);
}

static int scan_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    struct file_scan *scan = context;
    const file_id_list *open_files = &scan->leftovers->open_files;
    struct stat status;
    (void)error;
    if (!is_wanted(scan, entry))
        return WALK_SKIP;
    if (entry->type == DT_DIR)
        return entry->depth < WALK_MAX_DEPTH && faccessat(entry->folder, entry->name, R_OK, AT_EACCESS) == 0
                   ? WALK_ENTER
                   : WALK_SKIP;
    if (fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
        return WALK_SKIP;
    nanoseconds written = status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec;
    bool is_open =
        open_files->count && bsearch(&(struct file_id){status.st_dev, status.st_ino}, open_files->items,
                                     open_files->count, sizeof(struct file_id), compare_ids);
    scan->has_open_file |= is_open;
    scan->last_write = MAX(scan->last_write, written);
    /* A file may also have been begun between the last look and the kill. */
    if (scan->result && (is_open || written > scan->leftovers->last_write))
        result_add_unfinished(scan->result,
                              path_join(scan->is_in_job ? JOB_FOLDER : OUT_FOLDER, entry->path));
    return WALK_SKIP;
}

/* By name, since gVisor has no openat2. */
static void scan_folder(struct file_scan *scan, int top, const char *path)
{
    scoped_fd folder = fcntl(top, F_DUPFD_CLOEXEC, 0);
    scoped char *names = strdup(path);
    for (char *rest = names, *name; (name = strsep(&rest, "/"));) {
        scoped_fd above = folder;
        folder = openat(above, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    if (folder >= 0)
        walk_folder(folder, &(struct walk){.visit = scan_entry, .context = scan}, &(struct error){0});
}

static struct file_scan scan_wanted_files(const struct leftovers *leftovers, struct result *result)
{
    const struct sandbox_spec *spec = leftovers->spec;
    const struct output_spec *output = &leftovers->job->output;
    struct file_scan scan = {leftovers, result, .last_write = leftovers->last_write};
    if (output->folder || output->wants_content || spec->shares_files)
        scan_folder(&scan, leftovers->scratch, SCRATCH_OUT);
    scan.is_in_job = true;
    if (spec->workspace.image_folder)
        scan_folder(&scan, leftovers->root, spec->workspace.image_folder + 1);
    else if (spec->changes.is_wanted || output->collect.count || leftovers->keeps_job)
        scan_folder(&scan, leftovers->scratch, SCRATCH_JOB);
    return scan;
}

void leftovers_list_open_files(struct leftovers *leftovers)
{
    free(leftovers->open_files.items);
    leftovers->open_files = processes_find_written_files(&leftovers->processes);
    SORT(leftovers->open_files, compare_ids);
}

bool leftovers_have_file_open(struct leftovers *leftovers)
{
    leftovers_list_open_files(leftovers);
    return leftovers->open_files.count && scan_wanted_files(leftovers, NULL).has_open_file;
}

static void start_round(struct leftovers *leftovers)
{
    leftovers->looks = leftovers->busy_looks = 0;
    leftovers->round_ends = clock_now() + ROUND;
}

void leftovers_start(struct leftovers *leftovers, nanoseconds deadline)
{
    leftovers->deadline = deadline;
    leftovers->next_look = leftovers->worked_at = clock_now();
    leftovers->has_worked = false;
    leftovers->last_write = read_clock(CLOCK_REALTIME);
    start_round(leftovers);
    leftovers->round_ends = MIN(leftovers->round_ends, deadline - ROUND);
}

static bool note_work(struct leftovers *leftovers)
{
    leftovers->worked_at = clock_now();
    leftovers->has_worked = true;
    return true;
}

static bool judge_round(struct leftovers *leftovers)
{
    /* A live session has lost its interpreter, and the next step must not wait to hear that. */
    bool can_wait = !leftovers->job->ends_with_main || clock_now() < leftovers->winds_up_until;
    if (can_wait && 3 * leftovers->busy_looks >= leftovers->looks)
        return note_work(leftovers);
    /* First, so that one that wakes from here on is seen to run, or to have written. */
    bool may_resume = processes_are_pausing(&leftovers->processes, LONGEST_PAUSE) ||
                      processes_are_running(&leftovers->processes);
    leftovers_list_open_files(leftovers);
    struct file_scan scan = scan_wanted_files(leftovers, NULL);
    if (can_wait && scan.last_write > leftovers->last_write) {
        leftovers->last_write = scan.last_write;
        return note_work(leftovers);
    }
    /* Processes that have only slept must not turn the job's own status into a timeout. */
    nanoseconds now = clock_now();
    return can_wait && (may_resume || scan.has_open_file) && now < leftovers->worked_at + LONGEST_PAUSE &&
           (leftovers->has_worked || now < leftovers->deadline - 3 * ROUND);
}

bool leftovers_may_go_on(struct leftovers *leftovers, bool are_held_up)
{
    nanoseconds cpu_before = read_clock(CLOCK_THREAD_CPUTIME_ID);
    bool may_go_on = true;
    leftovers->looks++;
    leftovers->busy_looks += are_held_up || processes_are_running(&leftovers->processes);
    if (clock_now() >= leftovers->round_ends) {
        may_go_on = judge_round(leftovers);
        start_round(leftovers);
    }
    nanoseconds cost = read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
    leftovers->next_look = may_go_on ? clock_now() + MAX(LOOK_INTERVAL, cost * LOOK_SHARE) : NEVER;
    return may_go_on;
}

void leftovers_find_unfinished(struct leftovers *leftovers, struct result *result)
{
    scan_wanted_files(leftovers, result);
}
