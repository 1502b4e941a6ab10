/* The limiter for Landlock: the watchdog, and what the tracer counts. The tracer stops the job itself for its
 * threads and files. */
#include "limits/limiter.h"

#include "core/landlock/landlock.h"
#include "limits/sockets.h"
#include "util/fd.h"
#include "util/units.h"

#include <linux/magic.h>
#include <linux/netlink.h>
#include <sys/mman.h>
#include <sys/socket.h>

static int attach(struct limiter *limiter, struct resources *resources, struct error *error)
{
    void *shared =
        mmap(NULL, sizeof *resources->counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return fail_errno(error, "cannot share memory with the tracer");
    limiter->state = resources->counts = shared;
    return 0;
}

static struct disk_use measure_disk(const struct limiter *limiter)
{
    const struct tracer_counts *counts = limiter->state;
    return (struct disk_use){counts->disk_bytes, counts->disk_inodes, counts->out_of_bytes,
                             counts->out_of_inodes};
}

static uint64_t measure_files(const struct kernel_memory *memory, const struct statfs *scratch)
{
    const struct tracer_counts *counts = memory->state;
    return scratch->f_type == TMPFS_MAGIC ? counts->disk_bytes : 0;
}

/* With no network namespace, the job's sockets are those that it has descriptors of. What cannot be looked
 * into counts as full. */
static int measure_sockets(struct kernel_memory *memory, uint64_t room, uint64_t *bytes)
{
    const struct tracer_counts *counts = memory->state;
    uint64_t waiting = counts->waiting_connections;
    *bytes = 0;
    if ((memory->sockets.count + waiting) * UNIX_SOCKET_BYTES <= room)
        return 0;
    scoped_fd diag = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    struct socket_totals seen = sockets_measure_streams(diag, &memory->sockets);
    *bytes = seen.bytes + (excess(memory->sockets.count, seen.matches) + waiting) * UNIX_SOCKET_BYTES;
    return 0;
}

static uint64_t count_mappings(const struct kernel_memory *memory, uint64_t *longest)
{
    const struct tracer_counts *counts = memory->state;
    uint64_t total = counts->mapped_bytes; /* first, because the tracer sets it last */
    *longest = counts->longest_mapping;
    return total;
}

static pid_list find_vfork_children(const struct limiter *limiter)
{
    const struct tracer_counts *counts = limiter->state;
    pid_list vfork_children = {0};
    for (size_t i = 0; i < MAX_VFORKS; i++)
        PUSH(vfork_children, counts->vfork_children[i]);
    return vfork_children;
}

static void check_counts(struct limiter *limiter)
{
    const struct tracer_counts *counts = limiter->state;
    limiter_check_threads(limiter, counts->peak_tasks);
    limiter_raise_cpu_time(limiter, counts->cpu_ms);
}

static bool is_idle(struct limiter *limiter)
{
    return watchdog_limiter.is_idle(limiter);
}

static uint64_t sample(struct limiter *limiter, nanoseconds now, nanoseconds *interval)
{
    check_counts(limiter);
    return watchdog_limiter.sample(limiter, now, interval);
}

static void finish(struct limiter *limiter, const struct init_report *last)
{
    check_counts(limiter);
    watchdog_limiter.finish(limiter, last);
}

static const struct kernel_meters meters = {measure_files, measure_sockets, UNIX_SOCKET_BYTES,
                                            count_mappings};

const struct limiter_ops tracer_limiter = {"watchdog",
                                           "tracer",
                                           "tracer",
                                           .measure_disk = measure_disk,
                                           .meters = &meters,
                                           .attach = attach,
                                           .is_idle = is_idle,
                                           .find_vfork_children = find_vfork_children,
                                           .sample = sample,
                                           .finish = finish,
                                           .needs_tasks = true,
                                           .init_works_for_job = true};
