/* Run by the supervisor and the writer: examines a file of the work tree that --apply is to replace. Anyone
 * may change it meanwhile, or put a link or a FIFO in its place. */
#include "output/internal.h"

#include "util/fd.h"

#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#define ACCESS_LIST "system.posix_acl_access"

int open_regular(int folder, const char *path, struct stat *status)
{
    scoped_fd file = open_beneath(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (file < 0 || fstat(file, status) < 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(status->st_mode) ? take_fd(&file) : -1;
}

int file_compare(int folder, const char *path, struct bytes content)
{
    static char chunk[65536];
    struct stat status;
    scoped_fd file = open_regular(folder, path, &status);
    if (file < 0)
        return means_no_regular_file(errno) ? 1 : -1;
    if ((uint64_t)status.st_size != content.length)
        return 1;
    for (size_t at = 0, length; at < content.length; at += length) {
        if (read_exactly(file, chunk, length = MIN(content.length - at, sizeof chunk)) < 0)
            return errno == EPIPE ? 1 : -1; /* EPIPE: it has become shorter */
        if (memcmp(chunk, content.data + at, length) != 0)
            return 1;
    }
    return 0;
}

/* Not capabilities or signatures, which were given to the old content. */
static bool is_passed_on(const char *attribute)
{
    return same(attribute, ACCESS_LIST) || same(attribute, "security.selinux") ||
           starts_with(attribute, "user.");
}

static int copy_extended_attributes(int from, int to)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t length = flistxattr(from, names, sizeof names);
    /* The new file may have one from its folder. */
    fremovexattr(to, ACCESS_LIST);
    for (const char *name = names; name < names + MAX(length, 0); name += strlen(name) + 1) {
        ssize_t size = is_passed_on(name) ? fgetxattr(from, name, value, sizeof value) : -1;
        if (size >= 0 && fsetxattr(to, name, value, (size_t)size, 0) < 0 && same(name, ACCESS_LIST))
            return -1;
    }
    return 0;
}

int copy_attributes(int folder, const char *path, int to)
{
    struct stat old, new;
    scoped_fd from = open_regular(folder, path, &old);
    if (from < 0 || fstat(to, &new) < 0 || copy_extended_attributes(from, to) < 0)
        return -1;
    /* Only root can give a file away, or to any group. */
    bool is_root = geteuid() == 0;
    if ((old.st_uid != new.st_uid || old.st_gid != new.st_gid) &&
        fchown(to, is_root ? old.st_uid : new.st_uid, old.st_gid) < 0 && is_root)
        return -1;
    return old.st_mode == new.st_mode ? 0 : fchmod(to, old.st_mode & (ACCESSPERMS | S_ISVTX));
}
