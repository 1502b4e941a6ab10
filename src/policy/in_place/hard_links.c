/* A write to a file that also has a name outside the project would change it there, as in pnpm's store. So
 * the project gets a copy of its own. The job cannot make such a link, since the project is a mount.
 * It can make one within the project, to a file that is covered later; that name is copied or hidden too. */
#include "policy/in_place/scan.h"

#include "util/fd.h"
#include "util/random_id.h"
#include "util/walk.h"
#include "workspace/copy.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/xattr.h>

enum { MAX_COPIED_BYTES = 256 << 20 };

static int compare_files(const void *a, const void *b)
{
    const struct linked_file *first = a, *second = b;
    if (first->device != second->device)
        return first->device < second->device ? -1 : 1;
    return (first->inode > second->inode) - (first->inode < second->inode);
}

/* The end of the run of names that one file has. */
static size_t names_end(const linked_files *files, size_t first)
{
    size_t end = first;
    while (end < files->count && compare_files(&files->items[first], &files->items[end]) == 0)
        end++;
    return end;
}

static bool has_all_names(const linked_files *files)
{
    for (size_t first = 0, end; first < files->count; first = end)
        if ((end = names_end(files, first)) - first < files->items[first].names)
            return false;
    return true;
}

struct search {
    const char *top;
    const linked_files *wanted;
    linked_files found;
};

static int find_name(const struct walk_entry *entry, void *context, struct error *error)
{
    struct search *search = context;
    struct stat status;
    (void)error;
    if (entry->type == DT_DIR)
        return entry->depth < WALK_MAX_DEPTH &&
               faccessat(entry->folder, entry->name, R_OK | X_OK, AT_EACCESS) == 0;
    if (entry->type != DT_REG || fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return WALK_SKIP;
    struct linked_file file = {NULL, status.st_dev, status.st_ino, status.st_nlink};
    if (bsearch(&file, search->wanted->items, search->wanted->count, sizeof file, compare_files)) {
        file.path = path_join(search->top, arena_string(entry->path));
        PUSH(search->found, file);
    }
    return WALK_SKIP;
}

static void copy_attributes(int from, int to)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t length = flistxattr(from, names, sizeof names);
    for (const char *name = names; name < names + MAX(length, 0); name += strlen(name) + 1) {
        ssize_t size = fgetxattr(from, name, value, sizeof value);
        if (size >= 0)
            fsetxattr(to, name, value, (size_t)size, 0);
    }
}

static int fill_copy(int copy, int original, const struct stat *status)
{
    struct stat own, after;
    if (send_exactly(copy, original, (size_t)status->st_size) < 0 || fstat(copy, &own) < 0 ||
        (own.st_uid != status->st_uid && fchown(copy, status->st_uid, (gid_t)-1) < 0))
        return -1;
    /* If the group cannot be kept, the new one gets only what everybody had. */
    mode_t mode = status->st_mode & ACCESSPERMS;
    if (own.st_gid != status->st_gid && fchown(copy, (uid_t)-1, status->st_gid) < 0)
        mode &= ~(mode_t)S_IRWXG | mode << 3;
    copy_attributes(original, copy);
    return fchmod(copy, mode) < 0 ||
                   futimens(copy, (struct timespec[]){status->st_atim, status->st_mtim}) < 0 ||
                   fstat(original, &after) < 0 ||
                   memcmp(&after.st_mtim, &status->st_mtim, sizeof after.st_mtim) != 0
               ? -1
               : 0;
}

/* `*copy` is made for the file's first name, and linked for the others. It has no name until it is whole. */
static int replace_by_copy(const struct linked_file *file, int *copy)
{
    char id[2 * ID_BYTES + 1];
    struct stat status;
    scoped_fd folder = open_through_no_link(path_parent(file->path), O_PATH | O_DIRECTORY);
    scoped_fd original = open_beneath(folder, path_name(file->path), O_RDONLY | O_NONBLOCK, 0);
    if (original < 0 || fstat(original, &status) < 0)
        return errno == ENOENT ? 0 : -1;
    if (status.st_ino != file->inode || (*copy < 0 && status.st_nlink == 1))
        return 0;
    if (*copy < 0 && (status.st_size > MAX_COPIED_BYTES ||
                      (*copy = openat(folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600)) < 0 ||
                      fill_copy(*copy, original, &status) < 0))
        return close_fd(copy), -1;
    random_id(id);
    if (linkat(AT_FDCWD, arena_format("/proc/self/fd/%d", *copy), folder, id, AT_SYMLINK_FOLLOW) < 0)
        return -1;
    return renameat(folder, id, folder, path_name(file->path)) < 0 ? (unlinkat(folder, id, 0), -1) : 0;
}

/* The kind of the cover on it or above it. A pin counts as none. */
static enum cover_kind covering(const struct project_scan *scan, const char *path)
{
    enum cover_kind kind = COVER_PINNED;
    for (; !same(path, "/"); path = path_parent(path)) {
        const struct cover *cover = cover_find(&scan->covers, path);
        kind = cover ? MAX(kind, cover->kind) : kind;
    }
    return kind;
}

bool hard_links_break(struct project_scan *scan, linked_files files)
{
    struct search search = {.top = scan->policy->spec.workspace.top, .wanted = &files};
    cover_list needed = {0};
    SORT(files, compare_files);
    /* The other names may be in a part of the project that this scan did not enter. */
    scoped_fd top = open(search.top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!has_all_names(&files) && !list_has(&scan->changed, search.top) &&
        walk_folder(top, &(struct walk){.visit = find_name, .context = &search}, &(struct error){0}) == 0) {
        files = search.found;
        SORT(files, compare_files);
    }
    for (size_t first = 0, end; first < files.count; first = end) {
        scoped_fd copy = -1;
        end = names_end(&files, first);
        bool leads_outside = end - first < files.items[first].names;
        enum cover_kind strongest = COVER_PINNED;
        for (size_t i = first; i < end; i++)
            strongest = MAX(strongest, covering(scan, files.items[i].path));
        /* A package's hidden file may share the store's copy with others that are no secret. */
        bool hides = strongest >= COVER_REPLACED && !leads_outside;
        for (size_t i = first; (leads_outside || strongest != COVER_PINNED) && i < end; i++) {
            const char *path = files.items[i].path;
            if (hides && covering(scan, path) < COVER_REPLACED)
                PUSH(needed, (struct cover){.path = path, .kind = COVER_HIDDEN, .cause = FOR_SECRET});
            else if (covering(scan, path) == COVER_PINNED && replace_by_copy(&files.items[i], &copy) < 0)
                PUSH(needed, (struct cover){.path = path, .kind = COVER_READ_ONLY, .cause = FOR_OUTSIDE});
        }
    }
    FOR_EACH (cover, needed)
        PUSH(scan->covers, *cover);
    free(needed.items);
    return needed.count;
}
