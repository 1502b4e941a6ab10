/* Estimates the memory in the job's shared anonymous mappings. Runs in the supervisor. The job may try to
 * hide a mapping from a scan, so any doubt is charged to the job. */
#include "limits/shared_mappings.h"

#include "util/buffer.h"
#include "util/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

/* A scan fails if a process exits during it. After this many failures in a row, charge all mappings. */
enum { MAX_FAILED_SCANS = 6 };

uint64_t host_shared_memory(void)
{
    struct sysinfo host = {0};
    sysinfo(&host);
    return (uint64_t)host.sharedram * host.mem_unit;
}

void mappings_start(struct mappings *mappings, struct shared_reading now)
{
    *mappings = (struct mappings){.job_share = now.known, .host_total = now.host_total};
}

void mappings_add(struct mappings *mappings, uint64_t length)
{
    length = MIN(length, TIB) + (uint64_t)getpagesize();
    mappings_raise(mappings, MIN(mappings->requested + length, 1024 * TIB), length);
}

void mappings_raise(struct mappings *mappings, uint64_t requested, uint64_t longest)
{
    uint64_t added = requested < 1024 * TIB ? requested - mappings->requested : longest;
    mappings->requested = requested;
    mappings->still_mapped = MIN(mappings->still_mapped + added, requested);
    mappings->longest = MAX(mappings->longest, longest);
}

void mappings_assume_any(struct mappings *mappings)
{
    mappings->are_unreported = true;
    mappings->longest = TIB;
    mappings->requested = mappings->still_mapped = 1024 * TIB;
}

/* Adds the inode of each shared anonymous mapping. Returns false if the process's maps cannot be read. */
static bool find_mappings(const struct tasks *tasks, const struct task *task, inode_list *inodes)
{
    char path[64];
    scoped_buffer maps = {.limit = 2 * MIB};
    snprintf(path, sizeof path, "%s/maps", task->folder);
    if (buffer_read_file(&maps, tasks->proc, path) < 0 || !maps.length)
        return false;
    char *rest = maps.data;
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (!ends_with(line, "/dev/zero (deleted)") && !strstr(line, "[anon_shmem:"))
            continue;
        for (int column = 0; column < 4; column++)
            strsep(&line, " ");
        PUSH(*inodes, line ? strtoull(line, NULL, 10) : 0);
    }
    return true;
}

/* A scan can miss a mapping that is being made or moved, so no scan builds on an earlier one's result. */
static void scan_maps(struct mappings *mappings, const struct tasks *tasks)
{
    inode_list inodes = {0};
    bool is_complete = true;
    FOR_EACH (task, tasks->list)
        is_complete &= find_mappings(tasks, task, &inodes) || (!task->own && !task->page_tables);
    uint64_t alive = count_distinct(&inodes);
    mappings->failed_scans = is_complete ? 0 : MIN(mappings->failed_scans + 1, MAX_FAILED_SCANS);
    if (is_complete && alive < mappings->requested / mappings->longest)
        mappings->still_mapped = alive * mappings->longest;
    else if (is_complete || mappings->failed_scans == MAX_FAILED_SCANS)
        mappings->still_mapped = mappings->requested;
}

uint64_t mappings_measure(struct mappings *mappings, const struct tasks *tasks, struct shared_reading now,
                          uint64_t room)
{
    mappings->job_share = MIN(excess(mappings->job_share + now.host_total, mappings->host_total),
                              now.known + mappings->requested);
    mappings->host_total = now.host_total;
    uint64_t bytes = excess(mappings->job_share, now.known);
    FOR_EACH (task, tasks->list)
        bytes = MAX(bytes, MIN(excess(task->shared, now.known + now.inputs), mappings->requested));
    if (bytes <= (mappings->are_unreported ? 0 : room))
        return bytes;
    scan_maps(mappings, tasks);
    return MIN(bytes, mappings->still_mapped);
}
