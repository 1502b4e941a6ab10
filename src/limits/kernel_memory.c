/* Run by the watchdog: counts the memory that a job holds in shared segments, pipes, sockets and other kernel
 * objects. */
#include "limits/kernel_memory.h"

#include "limits/sockets.h"
#include "util/buffer.h"
#include "util/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statfs.h>

enum {
    INODE_BYTES = 1024,
    PIPE_BYTES = 65536,
    EPOLL_WATCH_BYTES = 256,
    INOTIFY_QUEUE_BYTES = 4 << 20,
    PACKET_OVERHEAD = 1024,
    OWN_SOCKETS = 2,
    SEGMENT_RESIDENT_COLUMN = 14,
    /* Scanning descriptors takes one part in this many of a core, or the larger part to come once a second.
     */
    SCAN_SHARE = 1000,
    LARGEST_SCAN_SHARE = 20,
};

/* Most jobs are over by then. One with enough descriptors to matter is scanned at once. */
#define FIRST_SCAN_DELAY (50 * MILLISECOND)

void kernel_memory_start(struct kernel_memory *held, const struct sandbox *sandbox, uint64_t copied_bytes)
{
    *held = (struct kernel_memory){.sandbox = sandbox,
                                   .copied_bytes = copied_bytes,
                                   .socket_count_fd = -1,
                                   .next_descriptor_scan = clock_now() + FIRST_SCAN_DELAY};
}

static int measure_store(const struct kernel_memory *held, uint64_t *bytes)
{
    struct statfs now;
    if (fstatfs(held->sandbox->storage[STORAGE_STORE], &now) < 0)
        return -1;
    *bytes = excess((now.f_blocks - now.f_bfree) * (uint64_t)now.f_bsize +
                        (now.f_files - now.f_ffree) * INODE_BYTES,
                    held->store_at_start);
    return 0;
}

int kernel_memory_create_memfd(struct kernel_memory *held)
{
    if (!held->has_memfds && measure_store(held, &held->store_at_start) < 0)
        return -1;
    held->has_memfds = true;
    create_as_job(&held->sandbox->spec->identity);
    int fd =
        openat(held->sandbox->storage[STORAGE_STORE], ".", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0700);
    create_as_caller(&held->sandbox->spec->identity);
    return fd;
}

/* System V segments and memfds: shared memory that can be counted exactly. */
static int measure_named_shared(const struct kernel_memory *held, uint64_t *bytes)
{
    *bytes = 0;
    if (held->has_memfds && measure_store(held, bytes) < 0)
        return -1;
    int segments = held->sandbox->monitors[MONITOR_SEGMENTS];
    scoped_buffer table = {.limit = 8 * MIB};
    if (segments >= 0 && (lseek(segments, 0, SEEK_SET) < 0 || buffer_read(&table, segments) < 0))
        return -1;
    for (char *at = strchr(buffer_text(&table), '\n'); at && at[1]; at = strchr(at, '\n')) {
        at++;
        for (int column = 0; column < SEGMENT_RESIDENT_COLUMN; column++)
            (void)strtoll(at, &at, 10);
        *bytes += strtoull(at, &at, 10);
        *bytes += strtoull(at, &at, 10) + INODE_BYTES;
    }
    return 0;
}

static int measure_known_shared(const struct kernel_memory *held, uint64_t *bytes)
{
    struct statfs disk;
    if (measure_named_shared(held, bytes) < 0 || fstatfs(held->sandbox->storage[STORAGE_SCRATCH], &disk) < 0)
        return -1;
    *bytes += (disk.f_blocks - disk.f_bfree) * (uint64_t)disk.f_bsize;
    return 0;
}

/* Looked at on both sides, so that a file written or deleted meanwhile is not taken for a mapping. */
static int read_shared(const struct kernel_memory *held, struct shared_reading *now)
{
    uint64_t before, after;
    if (measure_known_shared(held, &before) < 0)
        return -1;
    uint64_t host_total = host_shared_memory();
    if (measure_known_shared(held, &after) < 0)
        return -1;
    *now = (struct shared_reading){host_total, MAX(before, after), held->copied_bytes};
    return 0;
}

int kernel_memory_add_mapping(struct kernel_memory *held, uint64_t length)
{
    struct shared_reading now;
    if (!held->mappings.announced) {
        if (read_shared(held, &now) < 0)
            return -1;
        mappings_start(&held->mappings, now);
    }
    mappings_announce(&held->mappings, length);
    return 0;
}

/* What is in a pipe or a queue cannot be seen from outside, so each counts as full. */
static uint64_t scan_descriptors(const struct tasks *tasks, const struct task *task, inode_list *pipes)
{
    char path[64], target[64];
    snprintf(path, sizeof path, "%s/fd", task->folder);
    scoped_dir listing = open_listing(tasks->proc, path);
    if (!listing)
        return errno == ENOENT || errno == ESRCH ? 0 : task->descriptor_slots * PIPE_BYTES;
    uint64_t count = 0, epolls = 0, bytes = 0;
    for (struct dirent *entry; (entry = next_entry(listing)); count++) {
        ssize_t length = readlinkat(dirfd(listing), entry->d_name, target, sizeof target - 1);
        target[MAX(length, 0)] = '\0';
        struct stat status;
        if (starts_with(target, "anon_inode:")) {
            epolls += strstr(target, "eventpoll") != NULL;
            bytes += strstr(target, "inotify") ? INOTIFY_QUEUE_BYTES : 0;
        } else if (!starts_with(target, "socket:") &&
                   fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 && S_ISFIFO(status.st_mode)) {
            PUSH(*pipes, status.st_ino ^ status.st_dev << 40);
        }
    }
    return bytes + epolls * count * EPOLL_WATCH_BYTES;
}

static uint64_t measure_descriptors(struct kernel_memory *held, const struct tasks *tasks, uint64_t room)
{
    uint64_t slots = 0;
    FOR_EACH (task, tasks->list)
        slots += task->descriptor_slots;
    nanoseconds started = clock_now();
    bool could_matter = excess(slots, held->descriptor_slots) * PIPE_BYTES + held->in_descriptors > room;
    if (started < held->next_descriptor_scan && !could_matter)
        return held->in_descriptors;

    inode_list pipes = {0};
    nanoseconds cpu_before = read_clock(CLOCK_THREAD_CPUTIME_ID);
    held->in_descriptors = 0;
    FOR_EACH (task, tasks->list)
        held->in_descriptors += scan_descriptors(tasks, task, &pipes);
    held->in_descriptors += count_distinct(&pipes) * PIPE_BYTES;
    held->descriptor_slots = slots;
    nanoseconds cost = read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
    held->next_descriptor_scan = started + MIN(cost * SCAN_SHARE, MAX(SECOND, cost * LARGEST_SCAN_SHARE));
    return held->in_descriptors;
}

static int count_sockets(struct kernel_memory *held, uint64_t *count)
{
    char text[512];
    if (held->socket_count_fd < 0)
        held->socket_count_fd =
            openat(held->sandbox->monitors[MONITOR_PROC], "1/net/sockstat", O_RDONLY | O_CLOEXEC);
    *count = 0;
    if (held->socket_count_fd < 0 || reread_text(held->socket_count_fd, text, sizeof text) < 0)
        return errno == ENOENT || errno == ESRCH || errno == ENXIO ? 0 : -1;
    *count = excess(labelled_number(text, "sockets: used"), OWN_SOCKETS);
    return 0;
}

/* Unix and routing sockets, closed or not. If the table cannot be read, that may be all of them. */
static uint64_t count_local_sockets(int proc)
{
    static const char *const rows[] = {"\nUNIX ", "\nUNIX-STREAM ", "\nNETLINK "};
    scoped_buffer table = {.limit = MIB};
    uint64_t count = 0;
    if (buffer_read_file(&table, proc, "1/net/protocols") < 0)
        return UINT64_MAX;
    for (size_t i = 0; i < LENGTH(rows); i++) {
        char *row = strstr(buffer_text(&table), rows[i]);
        if (row && strtoull(row + strlen(rows[i]), &row, 10))
            count += strtoull(row, NULL, 10);
    }
    return excess(count, 1); /* our own */
}

static uint64_t most_ever_on_the_loopback(int proc)
{
    char text[4096],
        *row = read_text_at(proc, "1/net/dev", text, sizeof text) > 0 ? strstr(text, " lo:") : NULL;
    if (!row)
        return UINT64_MAX;
    uint64_t bytes = strtoull(row + strlen(" lo:"), &row, 10);
    return 2 * bytes + strtoull(row, NULL, 10) * PACKET_OVERHEAD;
}

/* A socket that is closed while it holds data is in the count, but in no list. It counts as full. */
static int measure_sockets(struct kernel_memory *held, uint64_t room, uint64_t *bytes)
{
    const int *monitors = held->sandbox->monitors;
    uint64_t before, after;
    *bytes = 0;
    if (count_sockets(held, &before) < 0)
        return -1;
    if (before * SOCKET_BUFFER_BOUND <= room)
        return 0;
    uint64_t local_before = count_local_sockets(monitors[MONITOR_PROC]);
    struct socket_census local = sockets_measure_local(monitors[MONITOR_SOCKETS]);
    struct socket_census internet = sockets_measure_internet(monitors[MONITOR_SOCKETS]);
    uint64_t local_after = count_local_sockets(monitors[MONITOR_PROC]),
             carried = most_ever_on_the_loopback(monitors[MONITOR_PROC]);
    if (count_sockets(held, &after) < 0)
        return -1;
    uint64_t unlisted = excess(MIN(before, after), local.count + internet.count);
    uint64_t unlisted_local = MIN(unlisted, excess(MIN(local_before, local_after), local.count));
    *bytes = local.bytes + internet.bytes + unlisted_local * SOCKET_BUFFER_BOUND +
             MIN((unlisted - unlisted_local) * SOCKET_BUFFER_BOUND, carried);
    return 0;
}

static int measure_all(struct kernel_memory *held, const struct tasks *tasks, enum held_memory kinds,
                       uint64_t room, uint64_t *bytes)
{
    uint64_t in_sockets;
    if (measure_named_shared(held, bytes) < 0)
        return -1;
    if (kinds == HELD_IN_NAMED_SEGMENTS)
        return 0;
    if (held->mappings.announced) {
        struct shared_reading now;
        if (read_shared(held, &now) < 0)
            return -1;
        *bytes += mappings_measure(&held->mappings, tasks, now, excess(room, *bytes));
    }
    *bytes += measure_descriptors(held, tasks, excess(room, *bytes));
    if (measure_sockets(held, excess(room, *bytes), &in_sockets) < 0)
        return -1;
    *bytes += in_sockets;
    return 0;
}

int kernel_memory_measure(struct kernel_memory *held, const struct tasks *tasks, enum held_memory kinds,
                          uint64_t room, uint64_t *bytes)
{
    if (measure_all(held, tasks, kinds, room, bytes) < 0)
        return -1;
    /* Each kind was estimated roughly if it fitted by itself. A job is not stopped on a sum of those. */
    return room && *bytes > room ? measure_all(held, tasks, kinds, 0, bytes) : 0;
}
