/* Run by a child of the supervisor. The job may be changing the folders meanwhile. */
#include "limits/shared_files.h"

#include "util/fd.h"
#include "util/process_tree.h"
#include "util/walk.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

struct count {
    nanoseconds since;
    struct disk_use enough;
    struct shared_files *files;
    const struct view_entry *folder;
    void *seen;
};

struct file_id {
    uint64_t device, inode;
};

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct file_id));
}

static bool is_recent(const struct count *count, struct statx_timestamp time)
{
    return time.tv_sec * SECOND + time.tv_nsec >= count->since;
}

static bool was_seen(struct count *count, const struct statx *file)
{
    struct file_id *id = arena_alloc(sizeof *id);
    *id = (struct file_id){makedev(file->stx_dev_major, file->stx_dev_minor), file->stx_ino};
    struct file_id **known = tsearch(id, &count->seen, compare_ids);
    return known && *known != id;
}

static void count_file(struct count *count, const struct statx *file)
{
    bool is_changed = is_recent(count, file->stx_ctime), has_birth = file->stx_mask & STATX_BTIME;
    if ((is_changed || file->stx_nlink != 1) && was_seen(count, file))
        return;
    struct shared_files *files = count->files;
    bool is_created = is_changed && has_birth && is_recent(count, file->stx_btime);
    struct disk_use *sum = is_created ? &files->created : &files->old;
    sum->bytes += file->stx_blocks * 512;
    sum->inodes++;
    if (is_changed && !is_created) {
        files->changed.bytes += file->stx_blocks * 512;
        files->changed.inodes += !has_birth;
    }
}

static int count_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    struct count *count = context;
    struct statx file;
    if (statx(entry->folder, entry->name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &file) < 0)
        return errno == ENOENT ? WALK_SKIP : -1;
    count_file(count, &file);
    if (disk_use_exceeds(count->files->created, count->enough))
        return fail(error, "enough");
    bool is_closed_to_job = entry->type == DT_DIR && file.stx_uid != count->folder->owner &&
                            faccessat(entry->folder, entry->name, R_OK | X_OK, AT_EACCESS) < 0;
    /* An overlay's own folder has no permissions. */
    is_closed_to_job |= same(count->folder->target, LASTING_UPPERS) && entry->depth == 4 &&
                        ends_with(entry->path, "/work/work");
    return is_closed_to_job ? WALK_SKIP : WALK_ENTER;
}

/* Those of the sandbox's own file systems count against their own limit. */
static bool is_on_shared_disk(const struct sandbox_spec *spec, const struct statx *file)
{
    FOR_EACH (entry, spec->view)
        if (entry->kind == VIEW_SHARED && entry->device == makedev(file->stx_dev_major, file->stx_dev_minor))
            return true;
    return false;
}

static void count_deleted_files(const struct sandbox *sandbox, struct count *count)
{
    pid_list processes = process_tree_list(sandbox->pid);
    struct statx file;
    FOR_EACH (pid, processes) {
        scoped_dir listing = open_listing(AT_FDCWD, arena_format("/proc/%d/fd", *pid));
        for (struct dirent *entry; listing && (entry = next_entry(listing));)
            if (statx(dirfd(listing), entry->d_name, 0, STATX_BASIC_STATS | STATX_BTIME, &file) == 0 &&
                !file.stx_nlink && is_on_shared_disk(sandbox->spec, &file))
                count_file(count, &file);
    }
    free(processes.items);
}

int shared_files_count(const struct sandbox *sandbox, nanoseconds since, struct disk_use enough,
                       struct shared_files *files)
{
    struct count count = {.since = since, .enough = enough, .files = files};
    int outcome = 0;
    count_deleted_files(sandbox, &count);
    FOR_EACH (entry, sandbox->spec->view) {
        scoped_fd top = entry->kind == VIEW_SHARED ? open(entry->source, O_PATH | O_CLOEXEC) : -1;
        count.folder = entry;
        if (top >= 0 &&
            walk_folder(top, &(struct walk){.visit = count_entry, .context = &count}, &(struct error){0}) < 0)
            outcome = -1;
    }
    return outcome;
}
