/* Any name may change its type at any moment, so each is opened without following a link, and judged by what
 * was opened. */
#include "output/live_file.h"

#include "util/fd.h"
#include "workspace/consistency.h"

#include <signal.h>
#include <stdio.h>
#include <sys/sendfile.h>

struct fd_path {
    char text[32];
};

static struct fd_path with_access(int entry, mode_t needed)
{
    struct stat status;
    struct fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", entry);
    if (fstat(entry, &status) == 0 && (status.st_mode & needed) != needed)
        chmod(path.text, status.st_mode | needed);
    return path;
}

int reopen_to_read(int entry)
{
    return open(with_access(entry, S_IRUSR).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

int live_file_open(int folder, const char *name, struct stat *status)
{
    scoped_fd entry = open_beneath(folder, name, O_PATH | O_NOFOLLOW, 0);
    if (entry < 0 || fstat(entry, status) < 0)
        return -1;
    errno = ENOENT;
    scoped_fd file = S_ISREG(status->st_mode) ? reopen_to_read(entry) : -1;
    return file < 0 || fstat(file, status) < 0 ? -1 : take_fd(&file);
}

void live_folder_restore_access(int folder, const char *name)
{
    scoped_fd entry = open_beneath(folder, name, O_PATH | O_DIRECTORY, 0);
    if (entry >= 0)
        with_access(entry, S_IRUSR | S_IXUSR);
}

/* The kernel refuses a read lease on such a file. A writer that comes while the lease is held raises a
 * signal, so that is made one which is ignored. */
bool live_file_has_writer(int file)
{
    if (fcntl(file, F_SETSIG, SIGURG) == 0 && fcntl(file, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN;
    fcntl(file, F_SETLEASE, F_UNLCK);
    return false;
}

int live_file_copy(int file, const struct stat *status, int copy)
{
    struct stat after;
    ssize_t moved = 0;
    for (off_t left = status->st_size; left && (moved = sendfile(copy, file, NULL, (size_t)left)) > 0;)
        left -= moved;
    bool has_writer = live_file_has_writer(file);
    return moved < 0 || fstat(file, &after) < 0 ? -1 : !has_writer && is_unchanged(status, &after);
}
