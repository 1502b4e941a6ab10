/* Lets a job rename and remove in a layer as in an ordinary folder.
 *
 * The kernel will not rename a folder that an overlay has from the host, move anything into or out of an
 * overlay, or let a job rename or remove the overlay's mount point. For those calls the supervisor forks a
 * mover, which has the job's uid and does them by copying.
 *
 * The paths are the job's, and the job goes on changing its files meanwhile. So the mover starts from folders
 * that were opened within the job's root and are writable there, follows no link, and enters no other mount.
 */
#include "supervise/layer_moves.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/random_id.h"
#include "util/signals.h"
#include "util/walk.h"

#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* One name in a folder. */
struct place {
    int folder;
    const char *name;
    bool exists, is_folder, must_be_folder, is_layer, is_in_layer;
    uint64_t mount; /* of the folder */
    struct statx status;
};

static int open_resolved(int folder, const char *path, int flags, uint64_t rules)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = rules | RESOLVE_NO_MAGICLINKS};
    return (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
}

static int open_same_mount(int folder, const char *path, int flags)
{
    return open_resolved(folder, path, flags, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

static bool is_writable(int fd, bool *is_overlay)
{
    struct statfs system = {.f_flags = ST_RDONLY};
    fstatfs(fd, &system);
    *is_overlay = system.f_type == OVERLAYFS_SUPER_MAGIC;
    return !(system.f_flags & ST_RDONLY);
}

/* Returns false for what only the kernel should judge. That includes every mount point but a layer's: outside
 * the sandbox's namespace, nothing would stop us from removing it. */
static bool find_place(int root, char *path, struct place *place)
{
    struct statx status;
    size_t length = strlen(path);
    place->must_be_folder = path[length - 1] == '/';
    while (length > 1 && path[length - 1] == '/')
        path[--length] = '\0';
    char *slash = strrchr(path, '/');
    *slash = '\0';
    place->name = slash + 1;
    place->folder = open_resolved(root, path, O_PATH | O_DIRECTORY, RESOLVE_IN_ROOT);
    if (same(place->name, ".") || same(place->name, "..") ||
        !is_writable(place->folder, &place->is_in_layer) ||
        statx(place->folder, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) < 0)
        return false;
    place->mount = status.stx_mnt_id;
    scoped_fd entry = openat(place->folder, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (entry < 0 || statx(entry, "", AT_EMPTY_PATH, STATX_TYPE | STATX_INO | STATX_MNT_ID, &status) < 0)
        return errno == ENOENT;
    place->exists = true;
    place->status = status;
    place->is_folder = S_ISDIR(status.stx_mode);
    return status.stx_mnt_id == place->mount || (is_writable(entry, &place->is_layer) && place->is_layer);
}

/* A folder is made empty. Within one mount a hard link stands in for a copy, so that an open file stays the
 * same. */
static int copy_entry(int from, const char *name, int to, const char *new_name)
{
    struct stat status;
    char target[PATH_MAX] = "";
    scoped_fd entry = open_same_mount(from, name, O_PATH | O_NOFOLLOW);
    if (entry < 0 || fstat(entry, &status) < 0)
        return -1;
    if (S_ISDIR(status.st_mode))
        return mkdirat(to, new_name, S_IRWXU);
    if (linkat(from, name, to, new_name, 0) == 0)
        return 0;
    if (S_ISLNK(status.st_mode))
        return readlinkat(entry, "", target, sizeof target - 1) < 0 ? -1 : symlinkat(target, to, new_name);
    if (!S_ISREG(status.st_mode))
        return errno = EXDEV, -1;
    scoped_fd source = open_same_mount(from, name, O_RDONLY | O_NONBLOCK);
    scoped_fd copy =
        source < 0 ? -1 : open_beneath(to, new_name, O_WRONLY | O_CREAT | O_EXCL, status.st_mode & 0777);
    ssize_t moved = copy < 0 ? -1 : 1;
    while (moved > 0)
        moved = sendfile(copy, source, NULL, INT_MAX);
    return moved < 0 ? -1 : futimens(copy, (struct timespec[]){status.st_atim, status.st_mtim});
}

static int copy_folder_attributes(int from, int to)
{
    struct stat status;
    if (fstat(from, &status) < 0 || fchmod(to, status.st_mode & 07777) < 0)
        return -1;
    return futimens(to, (struct timespec[]){status.st_atim, status.st_mtim});
}

static int copy_visit(const struct walk_entry *entry, void *copy, struct error *error)
{
    scoped_buffer parent = {0};
    buffer_format(&parent, "./%.*s", (int)(strlen(entry->path) - strlen(entry->name)), entry->path);
    scoped_fd to = open_same_mount(*(int *)copy, parent.data, O_PATH | O_DIRECTORY);
    return to < 0 || copy_entry(entry->folder, entry->name, to, entry->name) < 0 ? fail_errno(error, "copy")
                                                                                 : WALK_ENTER;
}

static int copy_leave(const struct walk_entry *entry, void *copy, struct error *error)
{
    scoped_fd from = open_same_mount(entry->folder, entry->name, O_PATH);
    scoped_fd to = open_same_mount(*(int *)copy, entry->path, O_RDONLY | O_DIRECTORY);
    return copy_folder_attributes(from, to) < 0 ? fail_errno(error, "copy") : 0;
}

/* Not util/remove.h, which needs the files to stand still. */
static int remove_visit(const struct walk_entry *entry, void *context, struct error *error)
{
    (void)context;
    bool is_folder = entry->type == DT_DIR;
    scoped_fd opened =
        open_same_mount(entry->folder, entry->name, is_folder ? O_RDONLY | O_DIRECTORY : O_PATH | O_NOFOLLOW);
    if (opened < 0 || (is_folder ? fchmod(opened, S_IRWXU) : unlinkat(entry->folder, entry->name, 0)) < 0)
        return fail_errno(error, "remove");
    return WALK_ENTER;
}

static int remove_leave(const struct walk_entry *entry, void *context, struct error *error)
{
    (void)context;
    return unlinkat(entry->folder, entry->name, AT_REMOVEDIR) < 0 ? fail_errno(error, "remove") : 0;
}

static int walk(int folder, const struct walk *steps)
{
    struct error error;
    if (walk_folder(folder, steps, &error) == 0)
        return 0;
    errno = error.number ? error.number : EXDEV;
    return -1;
}

static int open_folder(const struct place *place)
{
    return (place->is_layer ? open_beneath(place->folder, place->name, O_RDONLY | O_DIRECTORY, 0)
                            : open_same_mount(place->folder, place->name, O_RDONLY | O_DIRECTORY));
}

static int remove_all(const struct place *place)
{
    scoped_fd folder = place->is_folder ? open_folder(place) : -1;
    if (place->is_folder &&
        (fchmod(folder, S_IRWXU) < 0 || walk(folder, &(struct walk){remove_visit, remove_leave, NULL}) < 0))
        return -1;
    return unlinkat(place->folder, place->name, place->is_folder ? AT_REMOVEDIR : 0);
}

static int copy_all(const struct place *from, const struct place *to)
{
    if (!from->is_folder)
        return copy_entry(from->folder, from->name, to->folder, to->name);
    scoped_fd source = open_folder(from);
    scoped_fd copy = source < 0 || mkdirat(to->folder, to->name, S_IRWXU) < 0 ? -1 : open_folder(to);
    if (copy < 0 || walk(source, &(struct walk){copy_visit, copy_leave, &copy}) < 0)
        return -1;
    return copy_folder_attributes(source, copy);
}

/* The kernel would look only at the empty folder under the mount. */
static int check_layer_is_empty(const struct place *place)
{
    scoped_fd folder = place->is_layer ? open_folder(place) : -1;
    scoped_dir listing = place->is_layer ? open_listing(folder, ".") : NULL;
    if (!place->is_layer || (listing && !next_entry(listing)))
        return 0;
    errno = ENOTEMPTY;
    return -1;
}

static const char *path_of(const struct place *place)
{
    char folder[PATH_MAX] = "";
    return readlink(arena_format("/proc/self/fd/%d", place->folder), folder, sizeof folder - 1) < 0
               ? ""
               : path_join(folder, place->name);
}

static bool is_same_entry(const struct place *from, const struct place *to)
{
    return to->exists && from->status.stx_ino == to->status.stx_ino &&
           from->status.stx_dev_major == to->status.stx_dev_major &&
           from->status.stx_dev_minor == to->status.stx_dev_minor;
}

/* What rename(2) would answer if both places were on one file system, or 0. */
static int why_not_renamed(const struct place *from, const struct place *to, unsigned flags)
{
    if (!from->exists)
        return ENOENT;
    if (to->exists && flags & RENAME_NOREPLACE)
        return EEXIST;
    if (!from->is_folder && (from->must_be_folder || to->must_be_folder))
        return ENOTDIR;
    if (is_same_entry(from, to))
        return 0;
    if (path_within(path_of(to), path_of(from)))
        return EINVAL;
    return path_within(path_of(from), path_of(to)) ||
                   (!flags && from->is_folder && check_layer_is_empty(to) < 0)
               ? ENOTEMPTY
               : 0;
}

/* The copy is made under another name, so that a failure leaves both places as they were. */
static int move(const struct place *from, const struct place *to, unsigned flags, bool keeps_mount)
{
    char name[2 * ID_BYTES + 1];
    if ((errno = why_not_renamed(from, to, flags)) || is_same_entry(from, to))
        return errno ? -1 : 0;
    if (keeps_mount && renameat2(from->folder, from->name, to->folder, to->name, flags) == 0)
        return 0;
    if ((keeps_mount && errno != EXDEV) || (flags & ~(unsigned)RENAME_NOREPLACE && (errno = EXDEV)))
        return -1;
    random_id(name);
    struct place draft = {.folder = to->folder, .name = name, .is_folder = from->is_folder};
    if (copy_all(from, &draft) == 0 && renameat2(to->folder, name, to->folder, to->name, flags) == 0)
        return remove_all(from);
    int cause = errno;
    remove_all(&draft);
    errno = cause;
    return -1;
}

static _Noreturn void become_mover(const struct sandbox *sandbox, uint64_t call, const struct place *from,
                                   const struct place *to, unsigned flags)
{
    const struct spec *spec = sandbox->spec;
    const struct identity *job = &spec->identity;
    int listener = sandbox->monitors[MONITOR_LISTENER];
    pid_t supervisor = getppid();
    umask(0);
    bool is_confined = close_all_but((int[]){listener, from->folder, to->folder}, 3) == 0 &&
                       (!job->switched || (setresgid(job->gid, job->gid, job->gid) == 0 &&
                                           setresuid(job->uid, job->uid, job->uid) == 0)) &&
                       prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == supervisor &&
                       sched_setaffinity(0, sizeof spec->cpus, &spec->cpus) == 0;
    /* The supervisor cannot see into a mount. If it is to read /job afterwards, the layer has to move as a
     * copy. */
    bool keeps_mount = !from->is_layer || !spec->workspace.is_read_back;
    int outcome = !is_confined                     ? -1
                  : to->name                       ? move(from, to, flags, keeps_mount)
                  : check_layer_is_empty(from) < 0 ? -1
                                                   : unlinkat(from->folder, from->name, AT_REMOVEDIR);
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
          &(struct seccomp_notif_resp){.id = call, .error = outcome < 0 ? -errno : 0});
    _exit(0);
}

static bool kernel_refuses(const struct place *from, const struct place *to)
{
    if (from->is_layer || to->is_layer)
        return true;
    return to->name && (from->mount == to->mount ? from->is_in_layer && from->is_folder
                                                 : from->is_in_layer || to->is_in_layer);
}

static pid_t *free_place(struct layer_moves *moves)
{
    for (pid_t *mover = moves->movers; mover < moves->movers + MAX_MOVERS; mover++)
        if (!*mover || waitpid(*mover, NULL, WNOHANG) != 0)
            return *mover = 0, mover;
    return NULL;
}

bool layer_moves_take(struct layer_moves *moves, const struct sandbox *sandbox,
                      const struct seccomp_notif *call, char *from, char *to, unsigned flags)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/%u/root", call->pid);
    scoped_fd root = open(path, O_PATH | O_CLOEXEC);
    struct place source = {.folder = -1}, target = {.folder = -1};
    /* While the call is still waiting, the pid cannot have become another process's. */
    bool is_needed =
        ioctl(sandbox->monitors[MONITOR_LISTENER], SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0 &&
        find_place(root, from, &source) && (!to || find_place(root, to, &target)) &&
        kernel_refuses(&source, &target);
    pid_t *mover = is_needed ? free_place(moves) : NULL, pid = mover ? fork() : -1;
    if (pid == 0)
        become_mover(sandbox, call->id, &source, &target, flags);
    if (pid > 0)
        *mover = pid;
    close_fd(&source.folder);
    close_fd(&target.folder);
    return pid > 0;
}

void layer_moves_stop(struct layer_moves *moves)
{
    for (pid_t *mover = moves->movers; mover < moves->movers + MAX_MOVERS; mover++)
        kill_and_reap(mover);
}
