/* Makes, measures and removes a run's cgroup. */
#include "limits/cgroup_delegation.h"

#include "util/clock.h"
#include "util/fd.h"
#include "util/random_id.h"
#include "util/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#define OWN_LEAF "sbxrun-supervisor"

enum { CPU_PERIOD_US = 100000, REMOVAL_TRIES = 5000, INODE_CHARGE = 1280, MARGIN_PARTS = 16 };

static int remove_when_empty(int parent, const char *name)
{
    for (int tries = 0; unlinkat(parent, name, AT_REMOVEDIR) < 0 && errno != ENOENT; tries++) {
        if (errno != EBUSY || tries == REMOVAL_TRIES)
            return -1;
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    }
    return 0;
}

void cgroup_kill(const struct cgroup *cgroup)
{
    if (cgroup->parent >= 0)
        write_text_at(cgroup->parent, arena_format("%s/cgroup.kill", cgroup->name), "1");
}

static int remove_run(const struct cgroup *cgroup)
{
    cgroup_kill(cgroup);
    return remove_when_empty(cgroup->parent, cgroup->name);
}

static int move_out_of_leaf(const struct cgroup *cgroup)
{
    if (!cgroup->is_in_leaf)
        return 0;
    write_text_at(cgroup->parent, "cgroup.subtree_control", "-memory -pids -cpu");
    if (write_text_at(cgroup->parent, "cgroup.procs", "0") < 0)
        return -1;
    return remove_when_empty(cgroup->parent, OWN_LEAF);
}

static void clean_after_kill(void *context)
{
    remove_run(context);
    move_out_of_leaf(context);
}

static int move_into_leaf(struct cgroup *cgroup, struct error *error)
{
    cgroup->is_in_leaf = true;
    if (cleaner_start(&cgroup->cleaner, clean_after_kill, cgroup, cgroup->parent) < 0 ||
        (mkdirat(cgroup->parent, OWN_LEAF, 0755) < 0 && errno != EEXIST) ||
        write_text_at(cgroup->parent, OWN_LEAF "/cgroup.procs",
                      format_count((uint64_t)cgroup->cleaner.pid).text) < 0 ||
        write_text_at(cgroup->parent, OWN_LEAF "/cgroup.procs", "0") < 0)
        return fail_errno(error, "cannot move into a leaf of the cgroup %s", cgroup->path);
    return 0;
}

static int enable_controllers(const struct cgroup *cgroup, struct error *error)
{
    static const char file[] = "cgroup.subtree_control";
    if (cgroup_lists(cgroup->parent, file, "memory") && cgroup_lists(cgroup->parent, file, "pids") &&
        cgroup_lists(cgroup->parent, file, "cpu") == cgroup->has_cpu)
        return 0;
    if (write_text_at(cgroup->parent, file, cgroup->has_cpu ? "+memory +pids +cpu" : "+memory +pids") == 0)
        return 0;
    if (errno == EBUSY)
        return fail(error, "the cgroup %s holds processes; move them into a child of it", cgroup->path);
    return fail_errno(error, "cannot enable controllers in the cgroup %s", cgroup->path);
}

static int check_enforcement(const struct cgroup *cgroup, struct error *error)
{
    if (!cgroup->is_required)
        return 0;
    if (cgroup->parent < 0)
        return fail(error,
                    "limits.enforce is kernel, but the memory limit would rest on the watchdog: %s; "
                    "--doctor shows how to get a delegated cgroup",
                    cgroup->why_none);
    if (!cgroup->has_cpu && cgroup->needs_quota)
        return fail(error,
                    "limits.enforce is kernel, but the cgroup %s has no cpu controller to keep a fraction; "
                    "make limits.cpus a whole number",
                    cgroup->path);
    return 0;
}

int cgroup_open(struct cgroup *cgroup, struct error *error)
{
    char id[2 * ID_BYTES + 1];
    random_id(id);
    cgroup->parent = cgroup->folder = -1;
    snprintf(cgroup->name, sizeof cgroup->name, "sbxrun-%s", id);
    bool is_own = false;
    if (cgroup_find_delegated(cgroup, &is_own, error) < 0 || (is_own && move_into_leaf(cgroup, error) < 0) ||
        enable_controllers(cgroup, error) < 0) {
        struct error ignored;
        cgroup_close(cgroup, &ignored);
        cgroup->why_none = arena_string(error->text);
        if (!same(cgroup->setting, "auto") && !same(cgroup->setting, "off"))
            return fail_within(error, "%s: limits.cgroup", cgroup->origin);
    }
    return check_enforcement(cgroup, error);
}

/* Past memory.high the kernel stalls the job, which gives the supervisor time to see whether files explain
 * it. memory.max, a margin above, is where the kernel kills. */
static int write_memory_limits(const struct cgroup *cgroup, uint64_t allowance)
{
    uint64_t limit = cgroup->limits->memory;
    if (write_text_at(cgroup->folder, "memory.max",
                      format_count(limit + allowance + limit / MARGIN_PARTS).text) < 0)
        return -1;
    return write_text_at(cgroup->folder, "memory.high", format_count(limit + allowance + limit / 128).text);
}

static int forbid_swap(const struct cgroup *cgroup)
{
    struct sysinfo host;
    if (write_text_at(cgroup->folder, "memory.swap.max", "0") == 0)
        return 0;
    return errno == ENOENT && sysinfo(&host) == 0 && host.totalswap == 0 ? 0 : -1;
}

int cgroup_create(struct cgroup *cgroup, const struct limits *limits, struct error *error)
{
    cgroup->limits = limits;
    if (cgroup->folder >= 0)
        return 0;
    const char *quota =
        arena_format("%" PRIu64 " %d", limits->millicpus * (CPU_PERIOD_US / 1000), CPU_PERIOD_US);
    if ((!cgroup->cleaner.pid &&
         cleaner_start(&cgroup->cleaner, clean_after_kill, cgroup, cgroup->parent) < 0) ||
        mkdirat(cgroup->parent, cgroup->name, 0755) < 0 ||
        (cgroup->folder = openat(cgroup->parent, cgroup->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        write_memory_limits(cgroup, 0) < 0 || forbid_swap(cgroup) < 0 ||
        write_text_at(cgroup->folder, "memory.oom.group", "1") < 0 ||
        write_text_at(cgroup->folder, "pids.max", format_count(limits->processes + 1).text) < 0 ||
        (cgroup->has_cpu && write_text_at(cgroup->folder, "cpu.max", quota) < 0))
        return fail_errno(error, "cannot set up a cgroup in %s (limits.cgroup = off does without)",
                          cgroup->path);
    return 0;
}

int cgroup_close(struct cgroup *cgroup, struct error *error)
{
    if (cgroup->parent < 0)
        return 0;
    close_fd(&cgroup->folder);
    int outcome = cgroup->cleaner.pid ? remove_run(cgroup) : 0;
    cleaner_stop(&cgroup->cleaner);
    if (outcome < 0 || move_out_of_leaf(cgroup) < 0)
        outcome = fail_errno(error, "cannot remove our cgroups from %s", cgroup->path);
    close_fd(&cgroup->parent);
    return outcome;
}

int cgroup_measure(const struct cgroup *cgroup, struct cgroup_use *use)
{
    char current[32], stat[4096], memory_events[256], pids_events[64];
    if (read_text_at(cgroup->folder, "memory.current", current, sizeof current) < 0 ||
        read_text_at(cgroup->folder, "memory.stat", stat, sizeof stat) < 0 ||
        read_text_at(cgroup->folder, "memory.events", memory_events, sizeof memory_events) < 0 ||
        read_text_at(cgroup->folder, "pids.events", pids_events, sizeof pids_events) < 0)
        return -1;
    uint64_t cached = excess(labelled_number(stat, "file "), labelled_number(stat, "shmem "));
    *use = (struct cgroup_use){
        .pinned = excess(strtoull(current, NULL, 10), cached + labelled_number(stat, "slab_reclaimable ")),
        .in_files = labelled_number(stat, "shmem "),
        .reached_its_limit = labelled_number(memory_events, "oom ") > 0,
        .killed_for_memory = labelled_number(memory_events, "oom_kill ") > 0,
        .refused_a_process = labelled_number(pids_events, "max ") > 0,
    };
    return 0;
}

/* The kernel keeps this figure even without the cpu controller. */
nanoseconds cgroup_cpu_time(const struct cgroup *cgroup)
{
    char stat[1024];
    if (read_text_at(cgroup->folder, "cpu.stat", stat, sizeof stat) < 0)
        return -1;
    return (nanoseconds)labelled_number(stat, "usage_usec ") * 1000;
}

uint64_t cgroup_disk_charge(uint64_t bytes, uint64_t inodes)
{
    /* The index of a file's pages takes about 1/450 of them. */
    return bytes + bytes / 256 + inodes * INODE_CHARGE;
}

int cgroup_allow_for_disk(struct cgroup *cgroup, uint64_t charge, uint64_t pinned)
{
    /* A limit below what is still charged would kill the job for a file that it just deleted. */
    if (charge == cgroup->disk_allowance ||
        (charge < cgroup->disk_allowance && pinned > cgroup->limits->memory + charge))
        return 0;
    cgroup->disk_allowance = charge;
    return write_memory_limits(cgroup, charge);
}
