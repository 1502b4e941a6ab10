/* Run by the courier: gives staged files their final names. The destination may hold links that an earlier
 * job or another user put there, so none is followed. */
#include "output/parts.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct commit {
    struct delivery *delivery;
    int staging;
    string_list new_folders;
};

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

static bool is_log_file(const struct delivery *delivery, const char *path)
{
    const char *log = delivery->request->profile.log.dir.value;
    if (!log || fnmatch("sbxrun-*.jsonl", path_name(path), 0) != 0)
        return false;
    struct stat status;
    scoped_fd folder = open_beneath(delivery->destination, path_parent(path), O_PATH, 0);
    return fstat(folder, &status) == 0 && path_is_file(log, &status);
}

static bool takes_our_report(const struct request *request, const struct stat *file)
{
    return path_is_file(request->result_path, file) || path_is_file("/dev/stdout", file) ||
           path_is_file("/dev/stderr", file);
}

static int check_place(struct delivery *delivery, const char *path)
{
    struct stat status;
    if (is_log_file(delivery, path))
        return refuse(delivery, path,
                      "would be taken for the audit log; keep the log outside the output folder");
    scoped_fd existing = open_beneath(delivery->destination, path, O_PATH | O_NOFOLLOW, 0);
    if (existing < 0 && errno == ENOENT)
        return 0;
    if (existing < 0 && (errno == ELOOP || errno == ENOTDIR))
        return refuse(delivery, path,
                      "would go through a link or a file in the output folder; remove that first");
    if (existing < 0 || fstat(existing, &status) < 0)
        return fail_errno(&delivery->error, "cannot look for %s in the output folder", path);
    if (S_ISDIR(status.st_mode))
        return refuse(delivery, path, "is a folder in the output folder; remove that first");
    if (takes_our_report(delivery->request, &status))
        return refuse(delivery, path,
                      "is where sbxrun writes the result or a stream; keep that outside the output folder");
    return delivery->request->overwrite
               ? 0
               : refuse(delivery, path, "is already in the output folder (--overwrite)");
}

static int open_parent(struct commit *commit, const char *path)
{
    int destination = commit->delivery->destination;
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        scoped char *folder = strndup(path, (size_t)(slash - path));
        scoped_fd existing = folder ? open_beneath(destination, folder, O_PATH, 0) : -1;
        if (folder && existing < 0 && errno == ENOENT)
            PUSH(commit->new_folders, keep_string(folder));
    }
    return open_parent_beneath(destination, path, 0777);
}

static int rename_without_replacing(int from_folder, const char *from, int to_folder, const char *to)
{
    if (renameat2(from_folder, from, to_folder, to, RENAME_NOREPLACE) == 0)
        return 0;
    return errno == EINVAL ? linkat(from_folder, from, to_folder, to, 0) : -1; /* as on NFS */
}

static int place(struct commit *commit, size_t index)
{
    const char *path = commit->delivery->candidates[index].file.path, *name = path_name(path);
    scoped_fd parent = open_parent(commit, path);
    if (parent < 0)
        return -1;
    if (rename_without_replacing(commit->staging, format_count(index).text, parent, name) == 0)
        return 0;
    if (errno != EEXIST || !commit->delivery->request->overwrite)
        return -1;
    /* A second link keeps the old file for an undo, while its name never stands empty. */
    if (linkat(parent, name, commit->staging, backup_name(index).text, 0) < 0 &&
        renameat(parent, name, commit->staging, backup_name(index).text) < 0)
        return -1;
    return renameat(commit->staging, format_count(index).text, parent, name);
}

static void undo(struct commit *commit, size_t failed)
{
    struct delivery *delivery = commit->delivery;
    for (size_t i = 0; i <= failed; i++) {
        const char *path = delivery->candidates[i].file.path;
        if (*delivery->candidates[i].problem)
            continue;
        scoped_fd parent = open_beneath(delivery->destination, path_parent(path), O_PATH | O_DIRECTORY, 0);
        if (faccessat(commit->staging, backup_name(i).text, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            delivery->staging_holds_originals |=
                renameat(commit->staging, backup_name(i).text, parent, path_name(path)) < 0;
        else if (i < failed)
            unlinkat(parent, path_name(path), 0);
    }
    for (size_t i = commit->new_folders.count; i-- > 0;) {
        const char *path = commit->new_folders.items[i];
        scoped_fd parent = open_beneath(delivery->destination, path_parent(path), O_PATH | O_DIRECTORY, 0);
        unlinkat(parent, path_name(path), AT_REMOVEDIR);
    }
    if (delivery->staging_holds_originals)
        error_prefix(&delivery->error, "files that could not be put back are in .sbxrun-%s", delivery->id);
}

int commit_all(struct delivery *delivery, int staging)
{
    for (size_t i = 0; i < delivery->count; i++)
        if (!*delivery->candidates[i].problem && check_place(delivery, delivery->candidates[i].file.path) < 0)
            return -1;
    struct commit commit = {.delivery = delivery, .staging = staging};
    int outcome = 0;
    for (size_t i = 0; outcome == 0 && i < delivery->count; i++)
        if (!*delivery->candidates[i].problem && place(&commit, i) < 0) {
            outcome = fail_errno(&delivery->error, "cannot put %s in the output folder",
                                 delivery->candidates[i].file.path);
            undo(&commit, i);
        }
    free(commit.new_folders.items);
    return outcome;
}
