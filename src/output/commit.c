/* Run by the writer: gives staged files their final names, or takes them back. The destination may hold
 * links that an earlier job or another user put there, so none is followed. */
#include "output/internal.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/units.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

enum { MAX_NAMED_BACKUPS = 8 };

struct backup_name {
    char text[40];
};

static struct backup_name backup_name(size_t index)
{
    struct backup_name name;
    snprintf(name.text, sizeof name.text, "%zu.old", index);
    return name;
}

static int refuse(struct delivery *delivery, const char *path, const char *why)
{
    delivery->rejected = true;
    return fail(&delivery->error, "%s %s", path, why);
}

bool is_log_file(const struct output_spec *contract, int destination, const char *path)
{
    const char *log = contract->log_folder;
    if (!log || fnmatch("sbxrun-*.jsonl", path_name(path), 0) != 0)
        return false;
    struct stat status;
    scoped_fd folder = open_beneath(destination, path_parent(path), O_PATH, 0);
    return fstat(folder, &status) == 0 && path_is_file(log, &status);
}

bool takes_our_report(const struct output_spec *contract, const struct stat *file)
{
    return path_is_file(contract->result_path, file) || path_is_file(contract->patch_path, file) ||
           path_is_file("/dev/stdout", file) || path_is_file("/dev/stderr", file);
}

static int check_place(struct delivery *delivery, const struct candidate *candidate)
{
    const char *path = candidate->file.path, *place = delivery->place;
    struct stat status;
    if (is_log_file(delivery->contract, delivery->destination, path))
        return refuse(delivery, path,
                      arena_format("would be taken for the audit log; keep the log outside %s", place));
    scoped_fd existing = open_beneath(delivery->destination, path, O_PATH | O_NOFOLLOW, 0);
    if (existing < 0 && errno == ENOENT)
        return 0;
    if (existing < 0 && (errno == ELOOP || errno == ENOTDIR))
        return refuse(delivery, path,
                      arena_format("would go through a link or a file in %s; remove that first", place));
    if (existing < 0 || fstat(existing, &status) < 0)
        return fail_errno(&delivery->error, "cannot look for %s in %s", path, place);
    if (S_ISDIR(status.st_mode))
        return refuse(delivery, path, arena_format("is a folder in %s; remove that first", place));
    if (takes_our_report(delivery->contract, &status))
        return refuse(
            delivery, path,
            arena_format("is where sbxrun writes the result or a stream; keep that outside %s", place));
    if (delivery->contract->overwrite || candidate->original.data)
        return 0;
    return refuse(
        delivery, path,
        arena_format("is already in %s%s", place, delivery->contract->folder ? " (--overwrite)" : ""));
}

/* Opens the folder that the first `length` bytes of the path name. */
static int open_prefix(int destination, const char *path, size_t length)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", (int)length, path);
    return open_beneath(destination, folder, O_PATH | O_DIRECTORY, 0);
}

static int open_parent(int destination, struct candidate *candidate)
{
    const char *path = candidate->file.path;
    for (const char *slash = path; !candidate->first_new_folder && (slash = strchr(slash, '/')); slash++) {
        scoped_fd existing = open_prefix(destination, path, (size_t)(slash - path));
        if (existing < 0 && errno == ENOENT)
            candidate->first_new_folder = (size_t)(slash - path);
    }
    return open_parent_beneath(destination, path, 0777);
}

static int rename_without_replacing(int from_folder, const char *from, int to_folder, const char *to)
{
    if (renameat2(from_folder, from, to_folder, to, RENAME_NOREPLACE) == 0)
        return 0;
    return errno == EINVAL ? linkat(from_folder, from, to_folder, to, 0) : -1; /* as on NFS */
}

static int place(struct delivery *delivery, int staging, size_t index)
{
    struct candidate *candidate = &delivery->candidates[index];
    const char *name = path_name(candidate->file.path);
    scoped_fd parent = open_parent(delivery->destination, candidate);
    if (parent < 0)
        return -1;
    if (!candidate->original.data) {
        if (rename_without_replacing(staging, format_count(index).text, parent, name) == 0)
            return 0;
        if (errno != EEXIST || !delivery->contract->overwrite)
            return -1;
    }
    candidate->replaces = true;
    if (candidate->deletes)
        return renameat(parent, name, staging, backup_name(index).text);
    /* A second link keeps the old file for an undo, while its name never stands empty. */
    if (linkat(parent, name, staging, backup_name(index).text, 0) < 0 &&
        renameat(parent, name, staging, backup_name(index).text) < 0)
        return -1;
    return renameat(staging, format_count(index).text, parent, name);
}

int commit_all(struct delivery *delivery, int staging)
{
    for (size_t i = 0; i < delivery->count; i++)
        if (!*delivery->candidates[i].problem && check_place(delivery, &delivery->candidates[i]) < 0)
            return -1;
    delivery->is_moving = true;
    for (size_t i = 0; i < delivery->count; delivery->moved = ++i) {
        const struct candidate *candidate = &delivery->candidates[i];
        if (!*candidate->problem && place(delivery, staging, i) < 0)
            return fail_errno(&delivery->error, "cannot put %s in %s", candidate->file.path, delivery->place);
        /* Only now that its name no longer leads to it can we be sure that the old file has no late edit. */
        int differs =
            candidate->original.data ? file_compare(staging, backup_name(i).text, candidate->original) : 0;
        if (differs < 0)
            return fail_errno(&delivery->error, "cannot read %s in %s", candidate->file.path,
                              delivery->place);
        if (differs)
            return refuse(delivery, candidate->file.path, CHANGED_MEANWHILE);
    }
    return 0;
}

/* For the move that was under way, only the staged file can tell. */
static bool was_placed(const struct delivery *delivery, int staging, size_t index)
{
    struct stat status;
    if (index < delivery->moved)
        return true;
    return fstatat(staging, format_count(index).text, &status, 0) < 0 ? errno == ENOENT : status.st_nlink > 1;
}

/* Whether the caller has written, replaced or removed the file since it was placed. */
static bool was_edited(const struct candidate *candidate, int parent, const char *name)
{
    struct stat now;
    if (fstatat(parent, name, &now, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    const struct stamp *placed = &candidate->stamp;
    return now.st_ino != placed->inode || now.st_mode != placed->mode ||
           (uint64_t)now.st_size != candidate->file.size || now.st_mtim.tv_sec != placed->modified.tv_sec ||
           now.st_mtim.tv_nsec != placed->modified.tv_nsec;
}

static void take_back(struct delivery *delivery, int staging, size_t index)
{
    struct candidate *candidate = &delivery->candidates[index];
    const char *path = candidate->file.path, *name = path_name(path);
    struct backup_name backup = backup_name(index);
    bool is_placed = !candidate->deletes && was_placed(delivery, staging, index);
    scoped_fd parent = open_prefix(delivery->destination, path, (size_t)(name - path));
    if (!candidate->replaces) {
        if (is_placed && (parent >= 0 || errno != ENOENT))
            candidate->is_left = was_edited(candidate, parent, name)
                                     ? faccessat(parent, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0
                                     : unlinkat(parent, name, 0) < 0;
        return;
    }
    if (faccessat(staging, backup.text, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        return;
    /* Where nothing was placed, the name is free, or still has the caller's file. */
    bool is_back =
        is_placed ? !was_edited(candidate, parent, name) && renameat(staging, backup.text, parent, name) == 0
                  : rename_without_replacing(staging, backup.text, parent, name) == 0 ||
                        (errno == EEXIST && !candidate->deletes);
    candidate->is_left = !is_back && (is_placed || candidate->deletes);
    candidate->keeps_backup = !is_back;
    delivery->staging_holds_originals |= !is_back;
}

static void remove_new_folders(int destination, const struct candidate *candidate)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", candidate->file.path);
    for (char *slash; (slash = strrchr(path, '/')) && slash >= path + candidate->first_new_folder;) {
        *slash = '\0';
        scoped_fd parent = open_prefix(destination, path, (size_t)(path_name(path) - path));
        unlinkat(parent, path_name(path), AT_REMOVEDIR);
    }
}

/* Backwards, so that a new folder is empty by the time that the file which it was made for is reached. */
void commit_undo(struct delivery *delivery, int staging)
{
    for (size_t i = MIN(delivery->moved + 1, delivery->count); delivery->is_moving && i-- > 0;) {
        if (!*delivery->candidates[i].problem)
            take_back(delivery, staging, i);
        if (delivery->candidates[i].first_new_folder)
            remove_new_folders(delivery->destination, &delivery->candidates[i]);
    }
    delivery->is_moving = false;
    for (size_t i = 0; delivery->staging_holds_originals && i < delivery->count; i++)
        unlinkat(staging, format_count(i).text, 0);
}

const char *describe_backups(const struct delivery *delivery)
{
    scoped_buffer text = {0};
    size_t count = 0;
    for (size_t i = 0; i < delivery->count; i++)
        if (delivery->candidates[i].keeps_backup && ++count <= MAX_NAMED_BACKUPS)
            buffer_format(&text, "%s%s was %.200s", count > 1 ? ", " : "", backup_name(i).text,
                          delivery->candidates[i].file.path);
    if (count > MAX_NAMED_BACKUPS)
        buffer_format(&text, ", and %zu more", count - MAX_NAMED_BACKUPS);
    return count ? arena_format(", with the old files that could not be put back, or whose place was edited "
                                "meanwhile: %s",
                                text.data)
                 : "";
}
