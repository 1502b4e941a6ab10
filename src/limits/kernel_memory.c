/* Run by the supervisor, for the watchdog: counts the memory that a job holds in shared segments, pipes,
 * sockets and other kernel objects. The job may try to hide it, so what cannot be read counts as full. */
#include "limits/kernel_memory.h"

#include "limits/sockets.h"
#include "util/buffer.h"
#include "util/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    INODE_BYTES = 1024,
    PIPE_BYTES = 65536,
    EPOLL_WATCH_BYTES = 256,
    INOTIFY_QUEUE_BYTES = 4 << 20,
    PACKET_OVERHEAD = 1024,
    OWN_SOCKETS = 2,
    SEGMENT_RESIDENT_COLUMN = 14,
    /* Descriptor scans take 1/SCAN_SHARE of a core, or up to 1/LARGEST_SCAN_SHARE to run each second. */
    SCAN_SHARE = 1000,
    LARGEST_SCAN_SHARE = 20,
};

/* Most jobs end sooner than this. A job with enough descriptors to matter is scanned at once. */
#define FIRST_SCAN_DELAY (50 * MILLISECOND)

static int measure_store(const struct kernel_memory *memory, uint64_t *bytes)
{
    struct statfs now;
    if (fstatfs(memory->sandbox->storage[STORAGE_STORE], &now) < 0)
        return -1;
    *bytes = excess((now.f_blocks - now.f_bfree) * (uint64_t)now.f_bsize +
                        (now.f_files - now.f_ffree) * INODE_BYTES,
                    memory->store_at_start);
    return 0;
}

int kernel_memory_create_memfd(struct kernel_memory *memory)
{
    if (!memory->has_memfds && measure_store(memory, &memory->store_at_start) < 0)
        return -1;
    memory->has_memfds = true;
    create_as_job(&memory->sandbox->spec->identity);
    int fd =
        openat(memory->sandbox->storage[STORAGE_STORE], ".", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0700);
    create_as_caller(&memory->sandbox->spec->identity);
    return fd;
}

/* System V segments and memfds: shared memory that can be counted exactly. */
static int measure_named_shared(const struct kernel_memory *memory, uint64_t *bytes)
{
    *bytes = 0;
    if (memory->has_memfds && measure_store(memory, bytes) < 0)
        return -1;
    int segments = memory->sandbox->monitors[MONITOR_SEGMENTS];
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

static int measure_known_shared(const struct kernel_memory *memory, uint64_t *bytes)
{
    struct statfs disk;
    if (measure_named_shared(memory, bytes) < 0 ||
        fstatfs(memory->sandbox->storage[STORAGE_SCRATCH], &disk) < 0)
        return -1;
    *bytes += memory->meters->measure_files(memory, &disk);
    return 0;
}

/* Files are measured before and after, so that one written or deleted meanwhile is not taken for a mapping.
 */
static int read_shared(const struct kernel_memory *memory, struct shared_reading *now)
{
    uint64_t before, after;
    if (measure_known_shared(memory, &before) < 0)
        return -1;
    uint64_t host_total = host_shared_memory();
    if (measure_known_shared(memory, &after) < 0)
        return -1;
    *now = (struct shared_reading){host_total, MAX(before, after), memory->copied_bytes};
    return 0;
}

int kernel_memory_add_mapping(struct kernel_memory *memory, uint64_t length)
{
    struct shared_reading now;
    if (!memory->mappings.requested) {
        if (read_shared(memory, &now) < 0)
            return -1;
        mappings_start(&memory->mappings, now);
    }
    mappings_add(&memory->mappings, length);
    return 0;
}

/* What is in a pipe or a queue cannot be seen from outside, so each counts as full. */
static uint64_t scan_descriptors(const struct tasks *tasks, const struct task *task, inode_list *pipes,
                                 inode_list *sockets)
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
        } else if (starts_with(target, "socket:")) {
            if (sockets)
                PUSH(*sockets, strtoull(target + strlen("socket:["), NULL, 10));
        } else if (fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 && S_ISFIFO(status.st_mode)) {
            PUSH(*pipes, status.st_ino ^ status.st_dev << 40);
        }
    }
    return bytes + epolls * count * EPOLL_WATCH_BYTES;
}

static uint64_t measure_descriptors(struct kernel_memory *memory, const struct tasks *tasks, uint64_t room)
{
    uint64_t slots = 0;
    FOR_EACH (task, tasks->list)
        slots += task->descriptor_slots;
    nanoseconds started = clock_now();
    uint64_t per_socket = memory->meters->bytes_per_socket;
    bool could_matter = excess(slots, memory->descriptor_slots) * MAX(PIPE_BYTES, per_socket) +
                            memory->in_descriptors + memory->sockets.count * per_socket >
                        room;
    if (started < memory->next_descriptor_scan && !could_matter)
        return memory->in_descriptors;

    inode_list pipes = {0};
    memory->sockets.count = 0;
    nanoseconds cpu_before = read_clock(CLOCK_THREAD_CPUTIME_ID);
    memory->in_descriptors = 0;
    FOR_EACH (task, tasks->list)
        memory->in_descriptors += scan_descriptors(tasks, task, &pipes, per_socket ? &memory->sockets : NULL);
    memory->in_descriptors += count_distinct(&pipes) * PIPE_BYTES;
    keep_distinct(&memory->sockets);
    memory->descriptor_slots = slots;
    nanoseconds cost = read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
    memory->next_descriptor_scan = started + MIN(cost * SCAN_SHARE, MAX(SECOND, cost * LARGEST_SCAN_SHARE));
    return memory->in_descriptors;
}

static int count_sockets(struct kernel_memory *memory, uint64_t *count)
{
    char text[512];
    if (memory->socket_count_fd < 0)
        memory->socket_count_fd =
            openat(memory->sandbox->monitors[MONITOR_PROC], "1/net/sockstat", O_RDONLY | O_CLOEXEC);
    *count = 0;
    if (memory->socket_count_fd < 0 || reread_text(memory->socket_count_fd, text, sizeof text) < 0)
        return errno == ENOENT || errno == ESRCH || errno == ENXIO ? 0 : -1;
    *count = excess(labelled_number(text, "sockets: used"), OWN_SOCKETS);
    return 0;
}

/* Counts Unix and netlink sockets, closed or not. If the table cannot be read, any socket may be one. */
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

static uint64_t loopback_traffic_bound(int proc)
{
    char text[4096],
        *row = read_text_at(proc, "1/net/dev", text, sizeof text) > 0 ? strstr(text, " lo:") : NULL;
    if (!row)
        return UINT64_MAX;
    uint64_t bytes = strtoull(row + strlen(" lo:"), &row, 10);
    return 2 * bytes + strtoull(row, NULL, 10) * PACKET_OVERHEAD;
}

/* A socket that is closed while it holds data is in the count, but in no list. It counts as full. */
static int measure_sockets(struct kernel_memory *memory, uint64_t room, uint64_t *bytes)
{
    const int *monitors = memory->sandbox->monitors;
    uint64_t before, after;
    *bytes = 0;
    if (count_sockets(memory, &before) < 0)
        return -1;
    if (before * SOCKET_BUFFER_BOUND <= room)
        return 0;
    uint64_t local_before = count_local_sockets(monitors[MONITOR_PROC]);
    struct socket_totals local = sockets_measure_local(monitors[MONITOR_SOCKETS]);
    struct socket_totals internet = sockets_measure_internet(monitors[MONITOR_SOCKETS]);
    uint64_t local_after = count_local_sockets(monitors[MONITOR_PROC]),
             carried = loopback_traffic_bound(monitors[MONITOR_PROC]);
    if (count_sockets(memory, &after) < 0)
        return -1;
    uint64_t unlisted = excess(MIN(before, after), local.count + internet.count);
    uint64_t unlisted_local = MIN(unlisted, excess(MIN(local_before, local_after), local.count));
    *bytes = local.bytes + internet.bytes + unlisted_local * SOCKET_BUFFER_BOUND +
             MIN((unlisted - unlisted_local) * SOCKET_BUFFER_BOUND, carried);
    return 0;
}

static uint64_t measure_tmpfs(const struct kernel_memory *memory, const struct statfs *scratch)
{
    (void)memory;
    return (scratch->f_blocks - scratch->f_bfree) * (uint64_t)scratch->f_bsize;
}

int kernel_memory_start(struct kernel_memory *memory, const struct sandbox *sandbox,
                        const struct kernel_meters *meters, const void *state, uint64_t copied_bytes)
{
    static const struct kernel_meters in_namespaces = {measure_tmpfs, measure_sockets, 0, NULL};
    *memory = (struct kernel_memory){.sandbox = sandbox,
                                     .meters = meters ? meters : &in_namespaces,
                                     .state = state,
                                     .copied_bytes = copied_bytes,
                                     .socket_count_fd = -1,
                                     .next_descriptor_scan = clock_now() + FIRST_SCAN_DELAY};
    if (memory->meters->count_mappings)
        return read_shared(memory, &memory->before_mappings);
    if (!sandbox->spec->has_foreign_listener)
        return 0;
    struct shared_reading now;
    if (read_shared(memory, &now) < 0)
        return -1;
    mappings_start(&memory->mappings, now);
    mappings_assume_any(&memory->mappings);
    return 0;
}

/* The job may have filled a mapping by now, so the count starts from the last reading at which it had none.
 */
static int catch_up_on_mappings(struct kernel_memory *memory)
{
    struct mappings *mappings = &memory->mappings;
    struct shared_reading now;
    if (!mappings->requested && read_shared(memory, &now) < 0)
        return -1;
    uint64_t longest, total = memory->meters->count_mappings(memory, &longest);
    if (!mappings->requested && !total)
        memory->before_mappings = now;
    else if (!mappings->requested)
        mappings_start(mappings, memory->before_mappings);
    mappings_raise(mappings, total, longest);
    return 0;
}

static int measure_all(struct kernel_memory *memory, const struct tasks *tasks, enum held_memory kinds,
                       uint64_t room, uint64_t *bytes)
{
    uint64_t in_sockets;
    if (measure_named_shared(memory, bytes) < 0)
        return -1;
    if (kinds == HELD_IN_NAMED_SEGMENTS)
        return 0;
    if (memory->meters->count_mappings && catch_up_on_mappings(memory) < 0)
        return -1;
    if (memory->mappings.requested) {
        struct shared_reading now;
        if (read_shared(memory, &now) < 0)
            return -1;
        *bytes += mappings_measure(&memory->mappings, tasks, now, excess(room, *bytes));
    }
    *bytes += measure_descriptors(memory, tasks, excess(room, *bytes));
    if (memory->meters->measure_sockets(memory, excess(room, *bytes), &in_sockets) < 0)
        return -1;
    *bytes += in_sockets;
    return 0;
}

int kernel_memory_measure(struct kernel_memory *memory, const struct tasks *tasks, enum held_memory kinds,
                          uint64_t room, uint64_t *bytes)
{
    if (measure_all(memory, tasks, kinds, room, bytes) < 0)
        return -1;
    /* A kind that fits in `room` is only estimated. Measure exactly before the sum stops a job. */
    return room && *bytes > room ? measure_all(memory, tasks, kinds, 0, bytes) : 0;
}
