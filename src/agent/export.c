/* Nothing is judged here. The copy has only to get the verdict outside that the original would, in a time
 * that the output contract bounds. So a file past a cap is copied as a hole that is too large to be
 * delivered. */
#include "agent/parts.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/walk.h"
#include "output/output.h"

#include <string.h>
#include <sys/sendfile.h>

/* Enough more than `max_files` for the list of what is left behind to fill. */
enum { SPARE_ENTRIES = 64 };

struct export
{
    const struct output_contract *contract;
    int top;
    uint64_t bytes, files, others;
};

static int copy_regular(struct export *export, const struct walk_entry *entry, int parent)
{
    struct stat status;
    scoped_fd source = openat(entry->folder, entry->name, O_RDONLY | O_CLOEXEC);
    scoped_fd copy = openat(parent, entry->name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (source < 0 || copy < 0 || fstat(source, &status) < 0)
        return -1;
    uint64_t most = export->contract->max_size.value, size = (uint64_t)status.st_size;
    if (size > most - export->bytes || !export->contract->max_files.value) {
        export->others++;
        return ftruncate(copy, (off_t)most + 1);
    }
    export->bytes += size;
    export->files++;
    ssize_t moved;
    while ((moved = sendfile(copy, source, NULL, 1 << 20)) > 0)
        continue;
    return (int)moved;
}

static int copy_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    struct export *export = context;
    uint64_t most = export->contract->max_files.value;
    bool is_left_behind = entry->name[0] == '.' || !is_plain_text(entry->name) ||
                          (entry->type != DT_REG && entry->type != DT_DIR);
    if (is_left_behind ? export->others >= SPARE_ENTRIES : export->files > most || (!most && export->others))
        return WALK_SKIP;
    scoped_fd parent = open_parent_beneath(export->top, entry->path, 0700);
    if (parent >= 0 && entry->type == DT_DIR && !is_left_behind && most && entry->depth <= MAX_OUTPUT_DEPTH &&
        strlen(entry->path) <= MAX_OUTPUT_PATH)
        return WALK_ENTER;
    int outcome = parent < 0              ? -1
                  : entry->type == DT_DIR ? mkdirat(parent, entry->name, 0700)
                  : entry->type == DT_LNK ? symlinkat("-", parent, entry->name)
                  : entry->type == DT_REG && !is_left_behind
                      ? copy_regular(export, entry, parent)
                      : mknodat(parent, entry->name, (mode_t)DTTOIF(entry->type) | 0600, 0);
    export->others += is_left_behind || entry->type == DT_DIR;
    return outcome < 0 ? fail_errno(error, "cannot copy " OUT_FOLDER "/%s out of the guest", entry->path)
                       : WALK_SKIP;
}

int export_output(int scratch, const struct output_contract *contract, struct error *error)
{
    scoped_dir listing = open_listing(scratch, SCRATCH_OUT);
    if (listing && !next_entry(listing))
        return 0;
    if (machine_mount_share(SHARE_OUT, OUT_FOLDER, error) < 0)
        return -1;
    scoped_fd top = open(OUT_FOLDER, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!listing || top < 0)
        return fail_errno(error, "cannot open " OUT_FOLDER);
    return walk_folder(
        dirfd(listing),
        &(struct walk){.visit = copy_entry, .context = &(struct export){contract, top, 0, 0, 0}}, error);
}
