/* Moves what is in /out to where no job can change it, for a live session, whose processes are still running.
 * Any name may change its type at any moment, so each is opened without following a link, and judged by what
 * was opened. Nothing is checked here: the copy has only to get the verdict that the original would. */
#include "output/output.h"

#include "util/fd.h"

#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/statfs.h>

struct taking {
    const struct output_spec *contract;
    int top;
    uint64_t bytes_left, entries_left;
    unsigned dropped_depth; /* of the folder that cannot be delivered, while the walk is within it; or 0 */
};

/* The job may have taken its own permissions away. A failure shows when the entry is read. */
static void restore_access(int folder, const char *name)
{
    struct stat status;
    char path[32];
    scoped_fd entry = open_beneath(folder, name, O_PATH, 0);
    if (entry < 0 || fstat(entry, &status) < 0)
        return;
    mode_t needed = S_ISDIR(status.st_mode) ? S_IRWXU : S_IRUSR;
    snprintf(path, sizeof path, "/proc/self/fd/%d", entry);
    if ((status.st_mode & needed) != needed)
        chmod(path, status.st_mode | needed);
}

static int copy_file(struct taking *taking, const struct walk_entry *entry, int parent)
{
    struct stat status;
    scoped_fd source = open_beneath(entry->folder, entry->name, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (source < 0 || fstat(source, &status) < 0 || !S_ISREG(status.st_mode))
        return source >= 0 || errno == ENOENT || errno == ELOOP || errno == ENXIO ? 0 : -1;
    scoped_fd copy = open_beneath(parent, entry->name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    uint64_t left = (uint64_t)status.st_size;
    /* A hole breaks a rule as well as the content would. */
    if (copy < 0 || left > taking->bytes_left || output_screen(taking->contract, entry, false).why ||
        !output_allows(taking->contract, entry))
        return ftruncate(copy, (off_t)taking->contract->max_size + 1);
    taking->bytes_left -= left;
    ssize_t moved = 0;
    while (left && (moved = sendfile(copy, source, NULL, left)) > 0)
        left -= (uint64_t)moved;
    return moved < 0 ? -1 : 0;
}

static int copy_entry(struct taking *taking, const struct walk_entry *entry)
{
    scoped_fd parent = open_parent_beneath(taking->top, entry->path, 0700);
    int outcome = parent < 0              ? -1
                  : entry->type == DT_REG ? copy_file(taking, entry, parent)
                  : entry->type == DT_DIR ? mkdirat(parent, entry->name, 0700)
                  : entry->type == DT_LNK
                      ? symlinkat(".", parent, entry->name)
                      : mknodat(parent, entry->name, entry->type == DT_SOCK ? S_IFSOCK : S_IFIFO, 0);
    return outcome < 0 && errno != EEXIST ? -1 : 0;
}

static int take_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    struct taking *taking = context;
    if (!taking->entries_left--)
        return fail(error, "a process that is still running adds to it faster than it is collected");
    if (entry->type == DT_REG || entry->type == DT_DIR)
        restore_access(entry->folder, entry->name);
    if (!taking->dropped_depth) {
        struct screening screening = output_screen(taking->contract, entry, false);
        if (entry->type == DT_DIR && !screening.why && !screening.is_too_deep)
            return WALK_ENTER;
        if (copy_entry(taking, entry) < 0)
            return fail_errno(error, "cannot read %s", entry->path);
        taking->dropped_depth = entry->type == DT_DIR ? entry->depth : 0;
    }
    if (entry->type == DT_DIR && entry->depth < WALK_MAX_DEPTH)
        return WALK_ENTER;
    unlinkat(entry->folder, entry->name, entry->type == DT_DIR ? AT_REMOVEDIR : 0);
    return WALK_SKIP;
}

/* Other folders stay for later steps. This one would be held against each of them. */
static int remove_dropped_folder(const struct walk_entry *entry, void *context, struct error *error)
{
    struct taking *taking = context;
    (void)error;
    if (taking->dropped_depth)
        unlinkat(entry->folder, entry->name, AT_REMOVEDIR);
    if (taking->dropped_depth == entry->depth)
        taking->dropped_depth = 0;
    return 0;
}

int output_take_out(const struct output_spec *contract, int scratch, int copy, struct error *error)
{
    struct statfs disk;
    restore_access(scratch, SCRATCH_OUT);
    scoped_fd out = open_beneath(scratch, SCRATCH_OUT, O_PATH | O_DIRECTORY, 0);
    scoped_fd top = open_parent_beneath(copy, SCRATCH_OUT "/", 0700);
    if (top < 0 || fstatfs(scratch, &disk) < 0)
        return fail_errno(error, "cannot make room for the output");
    /* Only a process that keeps adding entries can make the walk longer than this. */
    struct taking taking = {contract, top, contract->max_size, 2 * disk.f_files, 0};
    struct walk walk = {.visit = take_entry, .leave = remove_dropped_folder, .context = &taking};
    return walk_folder(out, &walk, error) < 0 ? fail_within(error, "cannot collect " OUT_FOLDER) : 0;
}
