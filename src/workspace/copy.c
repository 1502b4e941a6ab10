/* Run by the supervisor: copies the caller's files into a sandbox. They may change while they are read, and a
 * work tree may be hostile.
 */
#include "workspace/copy.h"

#include "util/buffer.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/pool.h"
#include "util/signals.h"
#include "util/units.h"
#include "util/walk.h"
#include "workspace/exclusions.h"
#include "workspace/sqlite.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sendfile.h>

enum { STRIDE = 16 << 20 };

static int count_bytes(struct copier *copier, uint64_t bytes, struct error *error)
{
    uint64_t limit = copier->spec->limits.input;
    if (copier->is_uncounted || !bytes)
        return 0;
    for (uint64_t before = copier->bytes; bytes <= excess(limit, before);)
        if (atomic_compare_exchange_weak(&copier->bytes, &before, before + bytes))
            return 0;
    return fail(error, "the job's files come to more than %s (limits.input)", format_size(limit).text);
}

/* From here until end_entry, what this thread creates belongs to the job. */
static int begin_entry(struct copier *copier, uint64_t size, struct error *error)
{
    if (++copier->entries > MAX_STAGED_ENTRIES)
        return fail(error, "the job's files number more than %d; give it fewer", MAX_STAGED_ENTRIES);
    if (count_bytes(copier, size, error) < 0)
        return -1;
    if (signals_pending_cancel())
        return fail(error, "cancelled");
    create_as_job(&copier->spec->identity);
    return 0;
}

/* A failure ends the entry. */
static int open_parent(struct copier *copier, const char *path, struct error *error)
{
    int parent = open_parent_beneath(copier->top, path, 0755);
    if (parent >= 0)
        return parent;
    create_as_caller(&copier->spec->identity);
    return fail_errno(error, "cannot make the folder for %s in the sandbox", path);
}

static int end_entry(const struct copier *copier, const char *path, int outcome, struct error *error)
{
    create_as_caller(&copier->spec->identity);
    return outcome < 0 ? fail_errno(error, "cannot create %s in the sandbox", path) : outcome;
}

int copy_begin_file(struct copier *copier, const char *path, uint64_t size, mode_t mode, struct error *error)
{
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    mode = (mode & 0777) | S_IRUSR;
    if (begin_entry(copier, size, error) < 0)
        return -1;
    int file = open_beneath(copier->top, path, flags, mode);
    if (file >= 0)
        return end_entry(copier, path, file, error);
    scoped_fd parent = open_parent(copier, path, error);
    return parent < 0 ? -1 : end_entry(copier, path, openat(parent, path_name(path), flags, mode), error);
}

int copy_link(struct copier *copier, const char *path, const char *target, struct error *error)
{
    scoped_fd parent = begin_entry(copier, 0, error) < 0 ? -1 : open_parent(copier, path, error);
    return parent < 0 ? -1 : end_entry(copier, path, symlinkat(target, parent, path_name(path)), error);
}

void check_tree_link(struct copier *copier, const char *path, const char *target)
{
    const char *top = copier->spec->workspace.top;
    const char *real = top ? path_real(path_join(path_parent(path_join(top, path)), target)) : NULL;
    if (!real || path_within(real, top) || path_within(real, "/dev") || path_within(real, "/proc"))
        return;
    FOR_EACH (entry, copier->spec->view)
        if (entry->kind != VIEW_SCRATCH && path_within(real, entry->target))
            return;
    PUSH(copier->dangling_links, arena_string(path));
}

int copy_empty_folder(struct copier *copier, const char *path, struct error *error)
{
    scoped_fd parent = begin_entry(copier, 0, error) < 0 ? -1 : open_parent(copier, path, error);
    return parent < 0 ? -1 : end_entry(copier, path, mkdirat(parent, path_name(path), 0755), error);
}

int copy_bytes(struct copier *copier, const char *path, struct bytes bytes, struct error *error)
{
    scoped_fd copy = copy_begin_file(copier, path, bytes.length, 0644, error);
    if (copy < 0)
        return -1;
    return write_all(copy, bytes.data, bytes.length) < 0 ? fail_errno(error, "cannot write %s", path) : 0;
}

/* For files whose size is not to be trusted, such as those in /proc. */
static ssize_t copy_by_reading(int copy, int source)
{
    char chunk[16384];
    ssize_t got = read_some(source, chunk, sizeof chunk);
    return got > 0 && write_all(copy, chunk, (size_t)got) < 0 ? -1 : got;
}

/* `paid` bytes have been counted already. */
static int transfer(struct copier *copier, const char *path, int source, int copy, uint64_t paid,
                    struct error *error)
{
    for (;;) {
        ssize_t moved =
            paid ? sendfile(copy, source, NULL, MIN(paid, STRIDE)) : copy_by_reading(copy, source);
        if (moved < 0 && errno == EINVAL)
            moved = copy_by_reading(copy, source);
        if (moved < 0)
            return fail_errno(error, "cannot copy %s", path);
        if (moved == 0)
            break;
        if (count_bytes(copier, excess((uint64_t)moved, paid), error) < 0)
            return -1;
        paid = excess(paid, (uint64_t)moved);
        if (paid && signals_pending_cancel())
            return fail(error, "cancelled");
    }
    return 0;
}

int copy_content(struct copier *copier, const char *path, int source, int copy, struct error *error)
{
    return transfer(copier, path, source, copy, 0, error);
}

int copy_file_once(struct copier *copier, const char *path, int source, const struct stat *status,
                   struct error *error)
{
    uint64_t size = (uint64_t)status->st_size;
    scoped_fd copy = copy_begin_file(copier, path, size, status->st_mode, error);
    lseek(source, 0, SEEK_SET);
    if (copy < 0 || transfer(copier, path, source, copy, size, error) < 0)
        return -1;
    /* make, git and Python's cache go by the time. */
    futimens(copy, (struct timespec[]){status->st_atim, status->st_mtim});
    return 0;
}

void copy_take_back(struct copier *copier, const char *path)
{
    struct stat status;
    create_as_job(&copier->spec->identity);
    scoped_fd parent = open_beneath(copier->top, path_parent(path), O_PATH | O_DIRECTORY, 0);
    if (fstatat(parent, path_name(path), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        unlinkat(parent, path_name(path), 0) == 0)
        copier->bytes -= MIN(copier->bytes, (uint64_t)status.st_size);
    create_as_caller(&copier->spec->identity);
}

struct folder_copy {
    struct copier *copier;
    const char *prefix;
    enum folder_kind kind;
    unsigned hidden_depth;
    const char *host; /* the folder's real path */
    struct pool *pool;
    struct file_batch *batch; /* the one that is being filled; or NULL */
};

/* Regular files of one folder, for a thread to copy. */
struct file_batch {
    const struct folder_copy *copy;
    int folder;
    size_t count;
    const char *paths[FILES_IN_TASK];
};

/* These two skip an entry that has gone, or has changed its type, since it was listed. */
static int copy_listed_link(const struct folder_copy *copy, const char *path, const struct walk_entry *entry,
                            struct error *error)
{
    char target[PATH_MAX] = "";
    if (readlinkat(entry->folder, entry->name, target, sizeof target - 1) < 0)
        return errno == ENOENT || errno == EINVAL ? 0
                                                  : fail_errno(error, "cannot read the link %s", entry->path);
    struct copier *copier = copy->copier;
    if (copy->kind == FOLDER_OF_TREE)
        check_tree_link(copier, path, target);
    struct stat status;
    if (copy_link(copier, path, target, error) < 0)
        return -1;
    if (fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        utimensat(copier->top, path, (struct timespec[]){status.st_atim, status.st_mtim},
                  AT_SYMLINK_NOFOLLOW);
    return 0;
}

static int copy_listed_file(const struct folder_copy *copy, int folder, const char *path, struct error *error)
{
    struct stat status;
    const char *name = path_name(path), *own = path + strlen(copy->prefix) + (*copy->prefix != '\0');
    if (is_sqlite_journal(folder, name))
        return 0;
    scoped_fd source = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (source < 0 || fstat(source, &status) < 0)
        return errno == ENOENT || errno == ELOOP || errno == ENXIO ? 0
                                                                   : fail_errno(error, "cannot read %s", own);
    if (!S_ISREG(status.st_mode))
        return 0;
    if (copy_host_file(copy->copier, path, source, *copy->host ? path_join(copy->host, own) : "", error) < 0)
        return -1;
    bool is_input = copy->kind != FOLDER_OF_TREE && *copy->prefix;
    return is_input && sqlite_may_be(&status) && sqlite_mode_of(source) == SQLITE_WAL
               ? sqlite_make_readable(copy->copier, path, error)
               : 0;
}

static int copy_batch(void *task, struct error *error)
{
    scoped struct file_batch *batch = task;
    scoped_fd folder = batch->folder;
    for (size_t i = 0; i < batch->count && !batch->copy->pool->has_failed; i++)
        if (copy_listed_file(batch->copy, folder, batch->paths[i], error) < 0 && error->number != EEXIST)
            return -1;
    return 0;
}

/* Called whenever the walk goes to another folder. */
static int end_batch(const struct walk_entry *entry, void *context, struct error *error)
{
    struct folder_copy *copy = context;
    struct file_batch *batch = copy->batch;
    (void)entry, (void)error;
    copy->batch = NULL;
    return batch ? pool_add(copy->pool, batch) : 0;
}

/* The folder is held open, so that its files are found even if it is renamed meanwhile. */
static int add_to_batch(struct folder_copy *copy, const char *path, const struct walk_entry *entry,
                        struct error *error)
{
    int folder = copy->pool && !copy->batch ? fcntl(entry->folder, F_DUPFD_CLOEXEC, 0) : -1;
    if (folder >= 0) {
        copy->batch = resize(NULL, sizeof *copy->batch);
        *copy->batch = (struct file_batch){.copy = copy, .folder = folder};
    }
    if (!copy->batch)
        return copy_listed_file(copy, entry->folder, path, error);
    copy->batch->paths[copy->batch->count++] = arena_string(path);
    return 0;
}

static bool is_layer(const struct sandbox_spec *spec, const char *path)
{
    FOR_EACH (entry, spec->view) {
        const char *own = entry->kind == VIEW_LAYER ? below_job_folder(spec, entry->target) : NULL;
        if (own && same(own, path))
            return true;
    }
    return false;
}

static const struct hiding *hiding_for(const struct sandbox_spec *spec, enum folder_kind kind)
{
    static const struct hiding nothing;
    return kind == FOLDER_OF_TREE    ? &spec->workspace.hidden
           : kind == FOLDER_OF_INPUT ? &spec->workspace.hidden_in_inputs
                                     : &nothing;
}

static int copy_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    struct folder_copy *copy = context;
    struct copier *copier = copy->copier;
    scoped_buffer path = {0};
    if (copy->batch && (entry->type == DT_DIR || copy->batch->count == FILES_IN_TASK) &&
        end_batch(entry, copy, error) < 0)
        return -1;
    buffer_format(&path, "%s%s%s", copy->prefix, *copy->prefix ? "/" : "", entry->path);
    /* The folder itself has the depth 1, since it may be hidden too. */
    struct walk_entry deeper = {.type = entry->type, .depth = entry->depth + 1};
    const struct hiding *hiding = hiding_for(copier->spec, copy->kind);
    /* With --staged, a name is exempt for the index's version, and may be found for the one on disk. */
    if (hiding_visit(hiding, path.data, &deeper, &copy->hidden_depth) == HIDDEN ||
        (is_among_paths(&hiding->found, path.data) && is_among_paths(&hiding->exempt, path.data))) {
        PUSH(copier->hidden, arena_string(path.data));
        return WALK_SKIP;
    }
    int is_excluded = entry_is_excluded(copier->spec, entry->folder, entry->name, error);
    if (is_excluded)
        return is_excluded < 0 ? -1 : WALK_SKIP;
    int outcome = entry->type == DT_DIR   ? copy_empty_folder(copier, path.data, error)
                  : entry->type == DT_LNK ? copy_listed_link(copy, path.data, entry, error)
                  : entry->type == DT_REG ? add_to_batch(copy, path.data, entry, error)
                                          : 0;
    if (outcome < 0 && error->number != EEXIST)
        return -1;
    /* The name came from the git index, or was listed twice because it was made again meanwhile. */
    scoped_fd existing = outcome < 0 ? open_beneath(copier->top, path.data, O_PATH | O_DIRECTORY, 0) : -1;
    if (entry->type != DT_DIR || (outcome < 0 && existing < 0))
        return WALK_SKIP;
    return copy->kind == FOLDER_OF_TREE && is_layer(copier->spec, path.data) ? WALK_SKIP : WALK_ENTER;
}

int copy_folder(struct copier *copier, const char *path, int source, enum folder_kind kind,
                struct error *error)
{
    struct pool pool = {.work = copy_batch};
    struct folder_copy copy = {copier,
                               path,
                               kind,
                               is_within_hidden(hiding_for(copier->spec, kind), path) &&
                                   !is_hidden_by_user(hiding_for(copier->spec, kind), path),
                               .host = real_path_of(source),
                               .pool = &pool};
    if (entry_is_excluded(copier->spec, source, ".", error))
        return fail(error, "it is also the folder for the log or a batch's output, which other runs must not "
                           "see; use a subfolder for that");
    if (*path && copy_empty_folder(copier, path, error) < 0 && error->number != EEXIST)
        return -1;
    int outcome = walk_folder(source, &(struct walk){copy_entry, end_batch, &copy}, error);
    end_batch(NULL, &copy, error);
    return pool_finish(&pool, outcome, error);
}

int copy_tree_entry(struct copier *copier, int tree, const char *path, struct error *error)
{
    struct stat status;
    scoped_fd folder = open_beneath(tree, path_parent(path), O_PATH | O_DIRECTORY, 0);
    if (folder < 0 || fstatat(folder, path_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "cannot read %s", path);
    struct walk_entry entry = {folder, path_name(path), path, (unsigned char)IFTODT(status.st_mode), 1};
    int choice = copy_entry(
        &entry, &(struct folder_copy){copier, "", FOLDER_OF_TREE, .host = real_path_of(tree)}, error);
    scoped_fd source = choice == WALK_ENTER ? open_beneath(folder, entry.name, O_PATH | O_DIRECTORY, 0) : -1;
    return choice == WALK_ENTER ? copy_folder(copier, path, source, FOLDER_OF_TREE, error) : choice;
}

int open_through_no_link(const char *path, int flags)
{
    scoped_fd root = *path == '/' ? open("/", O_PATH | O_CLOEXEC) : -1;
    return *path == '/' ? open_beneath(root, path + 1, flags, 0) : open_beneath(AT_FDCWD, path, flags, 0);
}

int copy_input(struct copier *copier, const struct input *input, struct error *error)
{
    if (!input->source)
        return input->is_folder ? copy_empty_folder(copier, input->target, error)
                                : copy_bytes(copier, input->target, input->bytes, error);
    int is_there = input->is_folder ? 0 : sqlite_complete_journal(copier, input->target, error);
    if (is_there)
        return MIN(is_there, 0);
    int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    scoped_fd source =
        input->through_no_link ? open_through_no_link(input->source, flags) : open(input->source, flags);
    if (source < 0 && errno == ENOENT && input->was_listed)
        errno = ESTALE; /* the next try lists the folder again */
    if (source < 0)
        return fail_errno(error, "cannot read %s", input->source);
    copier->is_uncounted = input->is_uncounted;
    int outcome = input->is_folder ? copy_folder(copier, input->target, source, FOLDER_OF_INPUT, error)
                                   : copy_file(copier, input->target, source, error);
    copier->is_uncounted = false;
    if (outcome == 0 && !input->is_folder && sqlite_mode_of(source) != NOT_SQLITE)
        outcome = sqlite_check_journal(copier, input, error);
    return outcome < 0 ? fail_within(error, "%s", input->source) : 0;
}
