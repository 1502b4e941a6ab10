/* Moves what is in /out to where no job can change it, for a live session, whose processes are still running.
 * Any name may change its type at any moment, so each is opened without following a link, and judged by what
 * was opened. Nothing is checked here: the copy has only to get the verdict that the original would. */
#include "output/output.h"

#include "util/fd.h"

#include <sys/sendfile.h>

/* Past the contract's number of files, this many more are enough for the result to say why. */
enum { SPARE_ENTRIES = 1000 };

struct snapshot {
    int top;
    uint64_t bytes_left, entries_left, max_size;
};

static int copy_file(struct snapshot *snapshot, const struct walk_entry *entry, int parent)
{
    struct stat status;
    scoped_fd source = open_beneath(entry->folder, entry->name, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (source < 0 || fstat(source, &status) < 0 || !S_ISREG(status.st_mode))
        return source >= 0 || errno == ENOENT || errno == ELOOP || errno == ENXIO ? 0 : -1;
    scoped_fd copy = open_beneath(parent, entry->name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    uint64_t left = (uint64_t)status.st_size;
    /* A hole breaks output.max_size as well as the content would. */
    if (copy < 0 || left > snapshot->bytes_left)
        return ftruncate(copy, (off_t)snapshot->max_size + 1);
    snapshot->bytes_left -= left;
    ssize_t moved = 0;
    while (left && (moved = sendfile(copy, source, NULL, left)) > 0)
        left -= (uint64_t)moved;
    return moved < 0 ? -1 : 0;
}

static int take_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    struct snapshot *snapshot = context;
    if (!snapshot->entries_left--)
        return fail(error, "it holds too many entries; remove them, or raise output.max_files");
    if (entry->type == DT_DIR && entry->name[0] != '.' && entry->depth <= MAX_OUTPUT_DEPTH)
        return WALK_ENTER;
    scoped_fd parent = open_parent_beneath(snapshot->top, entry->path, 0700);
    int outcome = parent < 0              ? -1
                  : entry->type == DT_REG ? copy_file(snapshot, entry, parent)
                  : entry->type == DT_DIR ? mkdirat(parent, entry->name, 0700)
                  : entry->type == DT_LNK
                      ? symlinkat(".", parent, entry->name)
                      : mknodat(parent, entry->name, entry->type == DT_SOCK ? S_IFSOCK : S_IFIFO, 0);
    if (outcome < 0 && errno != EEXIST)
        return fail_errno(error, "cannot read %s", entry->path);
    unlinkat(entry->folder, entry->name, 0);
    return WALK_SKIP;
}

int output_take_out(const struct output_spec *contract, int scratch, int copy, struct error *error)
{
    scoped_fd out = open_beneath(scratch, SCRATCH_OUT, O_PATH | O_DIRECTORY, 0);
    scoped_fd top = open_parent_beneath(copy, SCRATCH_OUT "/", 0700);
    struct snapshot snapshot = {top, contract->max_size, 2 * contract->max_files + SPARE_ENTRIES,
                                contract->max_size};
    if (top < 0)
        return fail_errno(error, "cannot make room for the output");
    return walk_folder(out, &(struct walk){.visit = take_entry, .context = &snapshot}, error) < 0
               ? fail_within(error, "cannot collect " OUT_FOLDER)
               : 0;
}
