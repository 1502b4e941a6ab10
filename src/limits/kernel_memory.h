/* The watchdog's count of memory that the job holds outside its processes' own pages. */
#pragma once

#include "core/sandbox.h"
#include "limits/shared_mappings.h"
#include "limits/tasks.h"

struct kernel_memory {
    const struct sandbox *sandbox;
    int socket_count_fd;

    bool has_memfds;
    uint64_t copied_bytes, store_at_start;

    struct mappings mappings;

    uint64_t in_descriptors, descriptor_slots;
    nanoseconds next_descriptor_scan;
};

int kernel_memory_start(struct kernel_memory *memory, const struct sandbox *sandbox, uint64_t copied_bytes);
enum held_memory { HELD_IN_NAMED_SEGMENTS /* System V segments and memfds */, HELD_ANYWHERE };

/* `room` is the memory left under the limit. An amount below it may be only an estimate. */
int kernel_memory_measure(struct kernel_memory *memory, const struct tasks *tasks, enum held_memory kinds,
                          uint64_t room, uint64_t *bytes);
int kernel_memory_add_mapping(struct kernel_memory *memory, uint64_t length);
/* A file that stands in for a memfd, on a file system whose use is counted. */
int kernel_memory_create_memfd(struct kernel_memory *memory);
