#include "watch/mappings.h"

#include "base/buffer.h"
#include "base/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

/* A look fails when a process ends just then. A job that makes them all fail is charged for all it announced.
 */
enum { MAX_UNCLEAR_LOOKS = 6 };

static uint64_t read_host_total(void)
{
    struct sysinfo host = {0};
    sysinfo(&host);
    return (uint64_t)host.sharedram * host.mem_unit;
}

uint64_t mappings_host_total(const struct mappings *mappings)
{
    return mappings->announced ? read_host_total() : 0;
}

void mappings_start(struct mappings *mappings, uint64_t known)
{
    *mappings = (struct mappings){.host_total = read_host_total(), .known = known};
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

uint64_t mappings_measure(struct mappings *mappings, const struct tasks *tasks, uint64_t known, uint64_t room)
{
    if (!mappings->announced)
        return 0;
    uint64_t total = read_host_total(), visible = 0;
    uint64_t estimate = excess(mappings->charged + total + mappings->known, mappings->host_total + known);
    mappings->host_total = total;
    mappings->known = known;
    FOR_EACH (task, tasks->list)
        visible = MAX(visible, excess(task->shared, known));
    mappings->charged = MIN(MAX(estimate, visible), mappings->announced);
    if (mappings->charged <= room)
        return mappings->charged;
    look_at_maps(mappings, tasks);
    return MIN(mappings->charged, MAX(mappings->still_mapped, visible));
}
