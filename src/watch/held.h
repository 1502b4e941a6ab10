/* The watchdog's count of memory that the job holds outside its processes' own pages. */
#pragma once

#include "watch/mappings.h"
#include "watch/sandbox.h"
#include "watch/tasks.h"

struct held {
    const struct sandbox *sandbox;
    int socket_count_fd;

    bool has_memfds;
    uint64_t store_at_start;

    struct mappings mappings;

    uint64_t in_descriptors, descriptor_slots;
    nanoseconds next_descriptor_scan;
};

void held_start(struct held *held, const struct sandbox *sandbox);
/* `room` is what may be held before it matters how much exactly. */
int held_measure(struct held *held, const struct tasks *tasks, uint64_t room, uint64_t *bytes);
int held_note_mapping(struct held *held, uint64_t length);
/* A file that stands in for a memfd, on a file system whose use is counted. */
int held_create_memfd(struct held *held);
