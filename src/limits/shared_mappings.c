#include "limits/shared_mappings.h"

#include "util/buffer.h"
#include "util/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

/* A look fails when a process ends just then. A job that makes them all fail is charged for all it announced.
 */
enum { MAX_UNCLEAR_LOOKS = 6 };

uint64_t host_shared_memory(void)
{
    struct sysinfo host = {0};
    sysinfo(&host);
    return (uint64_t)host.sharedram * host.mem_unit;
}

void mappings_start(struct mappings *mappings, struct shared_reading now)
{
    *mappings = (struct mappings){.share = now.known, .host_total = now.host_total};
}

void mappings_announce(struct mappings *mappings, uint64_t length)
{
    length = MIN(length, TIB) + (uint64_t)getpagesize();
    mappings->announced = MIN(mappings->announced + length, 1024 * TIB);
    mappings->still_mapped = MIN(mappings->still_mapped + length, mappings->announced);
    mappings->longest = MAX(mappings->longest, length);
}

/* Returns whether the process's list could be read. */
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

/* A look can miss a mapping that is being made or moved, so each one starts again from all that was
 * announced. */
static void look_at_maps(struct mappings *mappings, const struct tasks *tasks)
{
    inode_list inodes = {0};
    bool is_clear = true;
    FOR_EACH (task, tasks->list)
        is_clear &= find_mappings(tasks, task, &inodes) || (!task->own && !task->page_tables);
    uint64_t alive = count_distinct(&inodes);
    mappings->unclear_looks = is_clear ? 0 : MIN(mappings->unclear_looks + 1, MAX_UNCLEAR_LOOKS);
    if (is_clear && alive < mappings->announced / mappings->longest)
        mappings->still_mapped = alive * mappings->longest;
    else if (is_clear || mappings->unclear_looks == MAX_UNCLEAR_LOOKS)
        mappings->still_mapped = mappings->announced;
}

uint64_t mappings_measure(struct mappings *mappings, const struct tasks *tasks, struct shared_reading now,
                          uint64_t room)
{
    mappings->share =
        MIN(excess(mappings->share + now.host_total, mappings->host_total), now.known + mappings->announced);
    mappings->host_total = now.host_total;
    uint64_t bytes = excess(mappings->share, now.known);
    FOR_EACH (task, tasks->list)
        bytes = MAX(bytes, MIN(excess(task->shared, now.known + now.inputs), mappings->announced));
    if (bytes <= room)
        return bytes;
    look_at_maps(mappings, tasks);
    return MIN(bytes, mappings->still_mapped);
}
