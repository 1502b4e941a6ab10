/* The watchdog's count of memory that the job holds outside its processes' own pages. */
#pragma once

#include "core/sandbox.h"
#include "limits/shared_mappings.h"
#include "limits/tasks.h"

#include <sys/statfs.h>

struct kernel_memory;

/* The measures that depend on what the job runs in. */
struct kernel_meters {
    /* How much of the host's shared memory the job's files take. */
    uint64_t (*measure_files)(const struct kernel_memory *memory, const struct statfs *scratch);
    int (*measure_sockets)(struct kernel_memory *memory, uint64_t room, uint64_t *bytes);
    uint64_t bytes_per_socket; /* the most that one holds, if `measure_sockets` needs `sockets`; or 0 */
    /* Where kernel_memory_add_mapping is not called: the total length of the shared mappings so far. May be
     * NULL. */
    uint64_t (*count_mappings)(const struct kernel_memory *memory, uint64_t *longest);
};

struct kernel_memory {
    const struct sandbox *sandbox;
    const struct kernel_meters *meters;
    const void *state; /* for `meters` */
    int socket_count_fd;

    bool has_memfds;
    uint64_t copied_bytes, store_at_start;

    struct mappings mappings;
    struct shared_reading before_mappings; /* with `count_mappings` */

    uint64_t in_descriptors, descriptor_slots;
    nanoseconds next_descriptor_scan;
    inode_list sockets; /* sorted, and each once */
};

int kernel_memory_start(struct kernel_memory *memory, const struct sandbox *sandbox,
                        const struct kernel_meters *meters, const void *state, uint64_t copied_bytes);
enum held_memory { HELD_IN_NAMED_SEGMENTS /* System V segments and memfds */, HELD_ANYWHERE };

/* `room` is the memory left under the limit. An amount below it may be only an estimate. */
int kernel_memory_measure(struct kernel_memory *memory, const struct tasks *tasks, enum held_memory kinds,
                          uint64_t room, uint64_t *bytes);
int kernel_memory_add_mapping(struct kernel_memory *memory, uint64_t length);
/* A file that stands in for a memfd, on a file system whose use is counted. */
int kernel_memory_create_memfd(struct kernel_memory *memory);
