/* Wrappers for the system calls that open, read, write and pass file descriptors. */
#include "util/fd.h"

#include "util/memory.h"

#include <limits.h>
#include <linux/openat2.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

void close_dir(DIR **dir)
{
    int saved = errno;
    if (*dir)
        closedir(*dir);
    *dir = NULL;
    errno = saved;
}

int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* An output's placeholder is read-only, so that a write still fails with EBADF. It is /dev/full where that
 * exists, so that it differs from a stream that the caller redirected to /dev/null. */
int fill_standard_fds(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && (fd == STDIN_FILENO || open("/dev/full", O_RDONLY) != fd) &&
            open("/dev/null", O_RDONLY) != fd)
            return -1;
    return 0;
}

int close_all_but(const int *kept, size_t count)
{
    for (unsigned first = 0;;) {
        unsigned next = UINT_MAX;
        for (size_t i = 0; i < count; i++)
            if (kept[i] >= 0 && (unsigned)kept[i] >= first && (unsigned)kept[i] < next)
                next = (unsigned)kept[i];
        if (next > first && syscall(SYS_close_range, first, next - 1, 0) < 0)
            return -1;
        if (next == UINT_MAX)
            return 0;
        first = next + 1;
    }
}

static bool wait_to_retry(int fd, short event)
{
    if (errno != EAGAIN)
        return errno == EINTR;
    struct pollfd wanted = {.fd = fd, .events = event};
    return poll(&wanted, 1, -1) >= 0 || errno == EINTR;
}

ssize_t read_some(int fd, void *bytes, size_t size)
{
    ssize_t got;
    do
        got = read(fd, bytes, size);
    while (got < 0 && wait_to_retry(fd, POLLIN));
    return got;
}

int read_exactly(int fd, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = read_some(fd, (char *)bytes + done, size - done);
        if (got == 0)
            errno = EPIPE;
        if (got <= 0)
            return -1;
        done += (size_t)got;
    }
    return 0;
}

int write_all(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t wrote = write(fd, (const char *)bytes + done, length - done);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (!wait_to_retry(fd, POLLOUT))
            return -1;
    }
    return 0;
}

int send_exactly(int to, int from, size_t length)
{
    for (ssize_t moved; length; length -= (size_t)moved)
        if ((moved = sendfile(to, from, NULL, length)) <= 0) {
            errno = moved < 0 ? errno : EIO;
            return -1;
        }
    return 0;
}

ssize_t reread_text(int fd, char *text, size_t size)
{
    ssize_t got = pread(fd, text, size - 1, 0);
    text[got > 0 ? got : 0] = '\0';
    return got;
}

ssize_t read_text_at(int folder, const char *path, char *text, size_t size)
{
    scoped_fd fd = openat(folder, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    text[0] = '\0';
    return fd < 0 ? -1 : reread_text(fd, text, size);
}

int write_text_at(int folder, const char *path, const char *text)
{
    scoped_fd fd = openat(folder, path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW);
    return fd < 0 ? -1 : write_all(fd, text, strlen(text));
}

unsigned long long labelled_number(const char *text, const char *label)
{
    for (const char *at = text; (at = strstr(at, label)); at++)
        if (at == text || at[-1] == '\n')
            return strtoull(at + strlen(label), NULL, 10);
    return 0;
}

int open_beneath(int folder, const char *path, int flags, mode_t mode)
{
    struct open_how how = {
        .flags = (unsigned)flags | O_CLOEXEC, .mode = mode, .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, folder, *path ? path : ".", &how, sizeof how);
}

bool means_no_regular_file(int number)
{
    return number == ENOENT || number == ENOTDIR || number == ELOOP || number == EINVAL || number == ENXIO;
}

static int open_following(int folder, const char *path, int flags, unsigned scope)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = scope | RESOLVE_NO_MAGICLINKS};
    long fd;
    /* openat2 fails with EAGAIN if anything is mounted or renamed while it resolves "..". */
    for (int tries = 0;
         (fd = syscall(SYS_openat2, folder, path, &how, sizeof how)) < 0 && errno == EAGAIN && tries < 100;
         tries++)
        continue;
    return (int)fd;
}

int open_within(int folder, const char *path, int flags)
{
    return open_following(folder, path, flags, RESOLVE_BENEATH);
}

int open_in_root(int folder, const char *path, int flags)
{
    return open_following(folder, path, flags, RESOLVE_IN_ROOT);
}

int open_parent_beneath(int folder, const char *path, mode_t mode)
{
    char parent[PATH_MAX];
    const char *slash = strrchr(path, '/');
    size_t length = slash ? (size_t)(slash - path) : 0;
    if (length >= sizeof parent) {
        errno = ENAMETOOLONG;
        return -1;
    }
    memcpy(parent, path, length);
    parent[length] = '\0';

    /* Goes up to the nearest folder that exists, and leaves a NUL before each name that is missing. */
    size_t end = length;
    int fd;
    while ((fd = open_beneath(folder, end ? parent : "", O_PATH | O_DIRECTORY, 0)) < 0 && errno == ENOENT &&
           end) {
        slash = strrchr(parent, '/');
        end = slash ? (size_t)(slash - parent) : 0;
        if (slash)
            parent[end] = '\0';
    }
    for (char *name = parent + end; fd >= 0 && name < parent + length; name += strlen(name) + 1) {
        if (!*name)
            continue;
        scoped_fd above = fd;
        fd = mkdirat(above, name, mode) < 0 && errno != EEXIST
                 ? -1
                 : open_beneath(above, name, O_PATH | O_DIRECTORY, 0);
    }
    return fd;
}

DIR *open_listing(int folder, const char *path)
{
    int fd = openat(folder, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        close_fd(&fd);
    return listing;
}

struct dirent *next_entry(DIR *listing)
{
    struct dirent *entry;
    do {
        errno = 0;
        entry = readdir(listing);
    } while (entry && (same(entry->d_name, ".") || same(entry->d_name, "..")));

    struct stat status;
    if (entry && entry->d_type == DT_UNKNOWN &&
        fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        entry->d_type = (unsigned char)IFTODT(status.st_mode);
    return entry;
}

int make_socket_pair(int type, int *ours, int *theirs)
{
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    *ours = ends[0];
    *theirs = ends[1];
    return 0;
}

int open_pidfd(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

void signal_pidfd(int pidfd, int signal)
{
    syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}

void kill_pidfd(int pidfd)
{
    signal_pidfd(pidfd, SIGKILL);
}

bool becomes_readable(int fd, int milliseconds)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) > 0;
}

union passed_fds {
    struct cmsghdr header;
    char space[CMSG_SPACE(MAX_PASSED_FDS * sizeof(int))];
};

int send_with_fds(int socket, const void *bytes, size_t length, const int *fds, size_t count)
{
    union passed_fds control = {.space = {0}};
    struct iovec data = {.iov_base = (void *)bytes, .iov_len = length};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    if (count) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(count * sizeof(int));
        control.header.cmsg_len = CMSG_LEN(count * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.space + CMSG_LEN(0), fds, count * sizeof(int));
    }
    /* The seccomp filter allows MSG_EOR without notifying the supervisor, which may not be listening yet. */
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL | MSG_EOR)) == (ssize_t)length ? 0 : -1;
}

int send_or_hang_up(int socket, const void *bytes, size_t length, const int *fds, size_t count)
{
    int outcome = send_with_fds(socket, bytes, length, fds, count);
    if (outcome < 0)
        shutdown(socket, SHUT_WR);
    return outcome;
}

static ssize_t receive(int socket, void *bytes, size_t size, int *fds, size_t count, int flags)
{
    union passed_fds control = {.space = {0}};
    struct iovec data = {.iov_base = bytes, .iov_len = size};
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = count ? CMSG_LEN(count * sizeof(int)) : 0};
    for (size_t i = 0; i < count; i++)
        fds[i] = -1;
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC | flags));
    if (got >= 0 && count && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fds, control.space + CMSG_LEN(0), control.header.cmsg_len - CMSG_LEN(0));
    if (got >= 0 && (message.msg_flags & (MSG_CTRUNC | MSG_TRUNC))) {
        errno = message.msg_flags & MSG_CTRUNC ? EMFILE : EMSGSIZE;
        return -1;
    }
    return got;
}

ssize_t receive_with_fds(int socket, void *bytes, size_t size, int *fds, size_t count)
{
    return receive(socket, bytes, size, fds, count, 0);
}

ssize_t peek_with_fds(int socket, void *bytes, size_t size, int *fds, size_t count)
{
    return receive(socket, bytes, size, fds, count, MSG_PEEK);
}

struct tcp_address socket_own_address(int socket)
{
    struct sockaddr_storage own = {0};
    getsockname(socket, (struct sockaddr *)&own, &(socklen_t){sizeof own});
    return tcp_address_of((struct sockaddr *)&own);
}

void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}
