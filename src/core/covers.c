/* Run by a child of the guard, which is outside the job's PID namespace. The job and the host both change the
 * project meanwhile, so it follows no link, and skips a path that has gone. */
#include "core/covers.h"

#include "core/internal.h"
#include "util/fd.h"
#include "util/mount.h"
#include "util/random_id.h"
#include "util/sha256.h"

#include <stdlib.h>

/* It has no permissions and is read-only, so only a process with capabilities gets in. */
#define OWN_FOLDER "." COVERS_FOLDER
#define FILES OWN_FOLDER "/files"
/* The job can write to these, and no limit counts them. */
#define COPIES FILES "/copies"
#define COPIES_SIZE "16M"
/* The kernel will not rename or remove a folder that is a mount point anywhere in the namespace. So a pin
 * goes on a second mount of the project, and the job can still rename and link files across the pinned
 * folder. */
#define MIRROR OWN_FOLDER "/mirror"

static int make_folder(int root, const char *path)
{
    return must_for(open_parent_beneath(root, arena_format("%s/", path), 0755), "make", path);
}

static int examine(int folder, const char *name, struct statx *status)
{
    return statx(folder, name, AT_SYMLINK_NOFOLLOW, STATX_TYPE | STATX_MODE | STATX_MNT_ID, status);
}

/* Covers go by path, so the job must not rename a folder above the project, as it could in its home folder.
 */
static void pin_folders_above(int root, const char *project)
{
    static size_t count;
    struct statx top, status;
    must(examine(root, ".", &top), "examine the root folder");
    for (const char *path = path_parent(project); !same(path, "/"); path = path_parent(path)) {
        must_for(examine(root, path + 1, &status), "examine", path);
        if (status.stx_mnt_id == top.stx_mnt_id || status.stx_attributes & STATX_ATTR_MOUNT_ROOT)
            continue;
        const char *place = arena_format(OWN_FOLDER "/above%zu", count++);
        close(make_folder(root, place));
        scoped_fd parent = must_for(mount_clone(root, path_parent(path) + 1), "bind the folder of", path);
        scoped_fd pin = must_for(mount_clone(root, FILES "/folder"), "pin", path);
        must_for(mount_restrict(parent, MOUNT_READ_ONLY, -1), "pin", path);
        must_for(mount_attach(parent, root, place), "pin", path);
        must_for(mount_attach(pin, parent, path_name(path)), "pin", path);
    }
}

void covers_prepare(const struct setup *setup, const struct root *root)
{
    scoped_fd point = make_folder(root->folder, FILES);
    scoped_fd files =
        must(mount_create("tmpfs", (const char *const[]){NULL}, MOUNT_WRITABLE), "mount a new tmpfs");
    must(mount_attach(files, root->folder, FILES), "mount the folder for covers");
    must(mkdirat(files, "folder", 0) | mknodat(files, "file", S_IFREG, 0), "make the covers");
    FOR_EACH (entry, setup->spec->view) {
        if (!entry->is_guarded)
            continue;
        pin_folders_above(root->folder, entry->target);
        const char *path = arena_format(MIRROR "%s", entry->target);
        scoped_fd folder = make_folder(root->folder, path);
        scoped_fd mirror = must_for(mount_clone(root->folder, entry->target + 1), "bind", entry->target);
        must_for(mount_restrict(mirror, MOUNT_READ_ONLY, -1) | mount_attach(mirror, root->folder, path),
                 "mount", path);
    }
    must(fchmodat(root->folder, OWN_FOLDER, 0, 0), "close the folder for covers");
    scoped_fd user = must(open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC), "open the user namespace");
    scoped_fd mounts = must(open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC), "open the mount namespace");
    setup_report(&(struct init_report){.event = INIT_HAS_PROJECT},
                 (int[]){[COVER_USERS] = user, [COVER_MOUNTS] = mounts, [COVER_ROOT] = root->folder},
                 COVER_FDS);
}

static int compare_with_cover(const void *path, const void *cover)
{
    return path_compare(path, ((const struct cover *)cover)->path);
}

const struct cover *cover_find(const cover_list *covers, const char *path)
{
    return covers->count
               ? bsearch(path, covers->items, covers->count, sizeof *covers->items, compare_with_cover)
               : NULL;
}

static int open_folder_of(int root, const struct cover *cover)
{
    const char *parent = path_parent(cover->path);
    return open_beneath(root, cover->kind == COVER_PINNED ? arena_format(MIRROR "%s", parent) : parent + 1,
                        O_PATH | O_DIRECTORY, 0);
}

static bool has_gone(void)
{
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
}

static int clone_replacement(int root, const struct cover *cover, mode_t mode)
{
    char name[2 * ID_BYTES + 1];
    random_id(name);
    const char *path = path_join(FILES, name);
    scoped_fd file =
        openat(root, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & S_IXUSR ? 0755 : 0644);
    return file < 0 || write_all(file, cover->content.data, cover->content.length) < 0
               ? -1
               : mount_clone(root, path);
}

const char *cover_copy_path(const struct cover *cover)
{
    char name[SHA256_HEX + 1];
    sha256_of(cover->path, strlen(cover->path), name);
    return arena_format(COPIES "/%s", name);
}

/* The same file serves for as long as the sandbox, and keeps what the job has just appended. */
static int write_copy(int root, const struct cover *cover)
{
    scoped_buffer present = {0};
    struct bytes content = cover->content;
    if (mkdirat(root, COPIES, 0700) == 0) {
        scoped_fd copies =
            mount_create("tmpfs", (const char *const[]){"size", COPIES_SIZE, NULL}, MOUNT_WRITABLE);
        if (copies < 0 || mount_attach(copies, root, COPIES) < 0)
            return unlinkat(root, COPIES, AT_REMOVEDIR), -1;
    }
    scoped_fd file = openat(root, cover_copy_path(cover), O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    present.limit = 1 << 24;
    if (file >= 0 && buffer_read(&present, file) == 0 && content.length && present.length >= content.length &&
        memcmp(present.data, content.data, content.length) == 0)
        return 0;
    return file < 0 || pwrite(file, content.data, content.length, 0) != (ssize_t)content.length
               ? -1
               : ftruncate(file, (off_t)content.length);
}

static int make_tree(int root, int folder, const struct cover *cover, mode_t mode)
{
    if (cover->kind < COVER_REPLACED)
        return mount_clone_entry(folder, path_name(cover->path));
    if (S_ISDIR(mode))
        return mount_clone(root, FILES "/folder");
    if (cover->kind == COVER_COPIED)
        return mount_clone(root, cover_copy_path(cover));
    return cover->kind == COVER_HIDDEN ? mount_clone(root, FILES "/file")
                                       : clone_replacement(root, cover, mode);
}

static bool is_same_cover(const struct cover *a, const struct cover *b)
{
    return a && b && a->kind == b->kind && a->content.length == b->content.length &&
           (!a->content.length || memcmp(a->content.data, b->content.data, a->content.length) == 0);
}

/* A cover goes on top of the one that it replaces, so that the file is never bare. */
static int put_on(int root, struct cover *cover, const struct cover *earlier)
{
    const char *name = path_name(cover->path);
    struct statx status;
    scoped_fd folder = open_folder_of(root, cover);
    if (folder < 0 || examine(folder, name, &status) < 0)
        return has_gone() ? 0 : -1;
    /* An earlier one was never mounted if its file was gone at that moment. */
    earlier = earlier && earlier->mount_id ? earlier : NULL;
    bool is_current = is_same_cover(cover, earlier);
    /* With no room for a copy, the job gets one that is read-only. */
    if (cover->kind == COVER_COPIED && !is_current && write_copy(root, cover) < 0)
        cover->kind = COVER_REPLACED;
    is_current |= cover->kind == COVER_COPIED && earlier && earlier->kind == COVER_COPIED;
    if (!is_current || !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT) ||
        status.stx_mnt_id != earlier->mount_id) {
        scoped_fd tree = make_tree(root, folder, cover, status.stx_mode);
        if (tree < 0 ||
            mount_restrict(tree,
                           cover->kind == COVER_COPIED && !S_ISDIR(status.stx_mode) ? MOUNT_WRITABLE
                                                                                    : MOUNT_READ_ONLY,
                           -1) < 0 ||
            mount_attach(tree, folder, name) < 0 || examine(folder, name, &status) < 0)
            return has_gone() ? 0 : -1;
    }
    cover->mount_id = status.stx_mnt_id;
    return 0;
}

/* A cover that stays on harms no promise, so a failure is ignored. */
static void take_off(int root, const struct cover *cover)
{
    scoped_fd folder = open_folder_of(root, cover);
    if (folder >= 0 && fchdir(folder) == 0)
        while (mount_detach(path_name(cover->path)) == 0)
            continue;
}

int covers_take_rights(const int handles[COVER_FDS])
{
    /* EINVAL: this process is in that namespace already. */
    return setns(handles[COVER_USERS], CLONE_NEWUSER) < 0 && errno != EINVAL ? -1 : 0;
}

int covers_apply(const int handles[COVER_FDS], const cover_list *mounted, cover_list *wanted,
                 struct error *error)
{
    int root = handles[COVER_ROOT];
    if (covers_take_rights(handles) < 0 || setns(handles[COVER_MOUNTS], CLONE_NEWNS) < 0)
        return fail_errno(error, "cannot enter the sandbox to cover files");
    setfsgid(SANDBOX_ID);
    setfsuid(SANDBOX_ID);
    FOR_EACH (cover, *mounted) {
        const struct cover *next = cover_find(wanted, cover->path);
        if (!next || (next->kind < COVER_REPLACED && next->kind < cover->kind))
            take_off(root, cover);
    }
    FOR_EACH (cover, *wanted)
        if (put_on(root, cover, cover_find(mounted, cover->path)) < 0)
            return fail_errno(error, "cannot cover %s", cover->path);
    return 0;
}
