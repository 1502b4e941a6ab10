/* Run by the supervisor before the job starts: records what /job holds, to find the job's changes later. The
 * tree may be hostile, and in a session it is the work of earlier steps.
 *
 * For --diff and --apply the content is kept too, where the job cannot reach it. The host's files would not
 * do: they may change during the run, and with --staged they are not what the job got. */
#include "output/snapshot.h"

#include "output/internal.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/path_pattern.h"
#include "util/signals.h"
#include "util/units.h"
#include "workspace/hiding.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Leaves room for a folder's path before it. */
enum { MAX_READ_PATH = PATH_MAX / 2 };

struct taking {
    struct job_snapshot *snapshot;
    const struct sandbox_spec *spec;
    const string_list *collect;
    int contents;
    uint64_t size;
};

static void list_mount_points(string_list *paths, const struct sandbox_spec *spec)
{
    if (spec->workspace.image_folder)
        return;
    FOR_EACH (input, spec->inputs)
        PUSH(*paths, input->target);
    FOR_EACH (input, spec->earlier_inputs)
        PUSH(*paths, input->target);
    FOR_EACH (entry, spec->view)
        if (below_job_folder(spec, entry->target))
            PUSH(*paths, below_job_folder(spec, entry->target));
    SORT(*paths, compare_strings);
}

bool is_too_deep_to_read(const struct walk_entry *entry)
{
    return strlen(entry->path) > MAX_READ_PATH || (entry->type == DT_DIR && entry->depth >= WALK_MAX_DEPTH);
}

/* Only the content of what can come back is worth its memory, and that of git's refs, which
 * are often written with no change. */
static bool needs_content(const struct changes_spec *changes, const char *path)
{
    if (!changes->is_wanted || is_git_path(path))
        return changes->is_wanted && is_git_ref(path);
    return !was_ignored(changes, path) || (patterns_match(&changes->apply, path) & PATTERN_COVERS);
}

static int keep_content(struct taking *taking, const struct walk_entry *entry, uint64_t size)
{
    char target[PATH_MAX];
    taking->size += size;
    if (entry->type == DT_LNK)
        return readlinkat(entry->folder, entry->name, target, sizeof target) == (ssize_t)size
                   ? write_all(taking->contents, target, size)
                   : -1;
    scoped_fd file = open_beneath(entry->folder, entry->name, O_RDONLY, 0);
    return file < 0 ? -1 : send_exactly(taking->contents, file, size);
}

static int visit(const struct walk_entry *entry, void *context, struct error *error)
{
    struct taking *taking = context;
    const struct sandbox_spec *spec = taking->spec;
    struct stat status;
    if (signals_pending_cancel())
        return fail(error, "cancelled");
    if (is_listed(&taking->snapshot->mount_points, entry->path) || is_too_deep_to_read(entry) ||
        (!spec->changes.is_wanted && !patterns_match(taking->collect, entry->path)))
        return WALK_SKIP;
    if (examine_as_owner(entry->folder, entry->name, &status) < 0)
        return fail_errno(error, "cannot examine " JOB_FOLDER "/%s", entry->path);
    if (entry->type != DT_REG && entry->type != DT_LNK)
        return WALK_ENTER;
    struct snapshot_entry kept = {.path = arena_string(entry->path),
                                  .mode = status.st_mode,
                                  .size = (uint64_t)status.st_size,
                                  .modified = status.st_mtim,
                                  .has_content = needs_content(&spec->changes, entry->path),
                                  .offset = taking->size};
    if (kept.has_content && spec->workspace.image_folder &&
        kept.size > excess(spec->limits.input, taking->size))
        return fail(error,
                    "--diff keeps a copy of the image's %.200s, which is larger than %s; raise limits.input",
                    spec->workspace.image_folder, format_size(spec->limits.input).text);
    if (kept.has_content && keep_content(taking, entry, kept.size) < 0)
        return fail_errno(error, "cannot keep a copy of %s, to compare it with later", entry->path);
    PUSH(taking->snapshot->entries, kept);
    return WALK_SKIP;
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const struct snapshot_entry *)a)->path, ((const struct snapshot_entry *)b)->path);
}

/* git takes a damaged repository for none. Its ignored files would then come back. */
int changes_check_repository(const struct sandbox_spec *spec, struct error *error)
{
    const char *folder = spec->workspace.top;
    while (folder && spec->changes.is_wanted && !spec->changes.has_repository) {
        const char *git = path_join(folder, ".git");
        scoped_dir listing = open_listing(AT_FDCWD, git);
        if (listing ? next_entry(listing) != NULL : errno != ENOENT)
            return fail(error, "cannot tell what git ignores: %s",
                        spec->workspace.git ? arena_format("git cannot read %s; see git status", git)
                                            : "git was not found on PATH; install it");
        /* Where git ran, it knows best how far up to look. */
        if (spec->workspace.git || same(folder, "/"))
            break;
        folder = path_parent(folder);
    }
    return 0;
}

int job_snapshot_take(struct job_snapshot *snapshot, const struct sandbox_spec *spec,
                      const string_list *collect, int scratch, int image, struct error *error)
{
    *snapshot = (struct job_snapshot){.work_tree = spec->workspace.top,
                                      .contents = "",
                                      .image_folder = spec->workspace.image_folder,
                                      .image = image};
    if (!spec->changes.is_wanted && !collect->count)
        return 0;
    if (changes_check_repository(spec, error) < 0)
        return -1;
    scoped_fd contents = memfd_create("snapshot", MFD_CLOEXEC);
    if (job_snapshot_take_into(snapshot, spec, collect, scratch, contents, error) < 0)
        return -1;
    off_t size = lseek(contents, 0, SEEK_END);
    if (size &&
        (snapshot->contents = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, contents, 0)) == MAP_FAILED)
        return fail_errno(error, "cannot record what " JOB_FOLDER " starts with");
    if (snapshot->image_folder && spec->changes.is_wanted)
        image_git_read(snapshot);
    return 0;
}

int job_snapshot_open(const struct job_snapshot *snapshot, int scratch)
{
    const char *folder = snapshot->image_folder;
    if (!folder)
        return open_top(scratch, SCRATCH_JOB);
    /* The job may have put a link in its place, or on the way to it. */
    scoped_fd parent = open_beneath(snapshot->image, path_parent(folder) + 1, O_PATH | O_DIRECTORY, 0);
    return parent < 0 ? -1 : open_top(parent, path_name(folder));
}

int job_snapshot_take_into(struct job_snapshot *snapshot, const struct sandbox_spec *spec,
                           const string_list *collect, int scratch, int contents, struct error *error)
{
    scoped_fd job = job_snapshot_open(snapshot, scratch);
    struct taking taking = {snapshot, spec, collect, contents, 0};
    if (job < 0 || contents < 0)
        return fail_errno(error, "cannot record what " JOB_FOLDER " starts with");
    list_mount_points(&snapshot->mount_points, spec);
    if (walk_folder(job, &(struct walk){.visit = visit, .context = &taking}, error) < 0)
        return -1;
    job_snapshot_sort(snapshot);
    return 0;
}

void job_snapshot_sort(struct job_snapshot *snapshot)
{
    SORT(snapshot->entries, compare_entries);
}

const struct snapshot_entry *job_snapshot_find(const struct job_snapshot *snapshot, const char *path)
{
    return snapshot->entries.count
               ? bsearch(&(struct snapshot_entry){.path = path}, snapshot->entries.items,
                         snapshot->entries.count, sizeof *snapshot->entries.items, compare_entries)
               : NULL;
}

struct bytes job_snapshot_content(const struct job_snapshot *snapshot, const struct snapshot_entry *entry)
{
    return (struct bytes){snapshot->contents + entry->offset, entry->size};
}

bool looks_untouched(const struct snapshot_entry *entry, const struct stat *now)
{
    return entry->size == (uint64_t)now->st_size && entry->modified.tv_sec == now->st_mtim.tv_sec &&
           entry->modified.tv_nsec == now->st_mtim.tv_nsec;
}
