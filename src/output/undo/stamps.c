/* Remembers each file's digest, so that a file that has not changed is not read. A job can set a file's
 * modification time, but not its change time. */
#include "output/undo/internal.h"

#include <sys/mman.h>

struct stamp file_stamp(const struct stat *status)
{
    return (struct stamp){.inode = status->st_ino,
                          .device = status->st_dev,
                          .size = (uint64_t)status->st_size,
                          .modified = (nanoseconds)((uint64_t)status->st_mtim.tv_sec * SECOND +
                                                    (uint64_t)status->st_mtim.tv_nsec),
                          .changed = status->st_ctim.tv_sec * SECOND + status->st_ctim.tv_nsec};
}

/* Two changes within one tick of the file system's clock get the same time. Some tick every two seconds. */
bool stamp_is_reliable(const struct stamp *stamp, nanoseconds moment)
{
    return stamp->changed + (stamp->changed % SECOND ? 20 * MILLISECOND : 2 * SECOND) < moment;
}

static int compare_stamps(const void *a, const void *b)
{
    const struct stamp *first = a, *second = b;
    return first->inode == second->inode  ? memcmp(a, b, offsetof(struct stamp, digest))
           : first->inode < second->inode ? -1
                                          : 1;
}

/* The last stamp in the file names the snapshot. Only that one's objects are sure to be in the store. */
stamp_list stamps_map(const struct undo_store *store)
{
    struct stat status;
    scoped_fd file = openat(store->folder, "stamps", O_RDONLY | O_CLOEXEC);
    size_t count = file < 0 || fstat(file, &status) < 0 ? 0 : (size_t)status.st_size / sizeof(struct stamp);
    struct stamp *items =
        count ? mmap(NULL, count * sizeof *items, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
    stamp_list stamps = items == MAP_FAILED ? (stamp_list){0} : (stamp_list){items, count - 1};
    if (stamps.items && memcmp(&items[stamps.count].digest, &store->history.last, sizeof(struct digest)) != 0)
        stamps_unmap(&stamps);
    return stamps;
}

void stamps_unmap(stamp_list *stamps)
{
    if (stamps->items)
        munmap(stamps->items, (stamps->count + 1) * sizeof *stamps->items);
    *stamps = (stamp_list){0};
}

const struct stamp *stamps_look_up(const stamp_list *stamps, const struct stamp *wanted)
{
    const struct stamp *found =
        stamps->count ? bsearch(wanted, stamps->items, stamps->count, sizeof *wanted, compare_stamps) : NULL;
    return found && !found->digest.hex[SHA256_HEX] && *found->digest.hex ? found : NULL;
}

void stamps_save(struct undo_store *store, stamp_list *stamps, const struct digest *snapshot)
{
    SORT(*stamps, compare_stamps);
    PUSH(*stamps, (struct stamp){.digest = *snapshot});
    /* Some file systems write a file out at once if it replaces another. */
    unlinkat(store->folder, "stamps", 0);
    store_write(store, "stamps",
                (struct bytes){(const char *)stamps->items, stamps->count * sizeof *stamps->items},
                store->folder);
}
