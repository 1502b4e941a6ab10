/* The job's pseudo-terminals. They are in the host's /dev/pts, where Landlock lets the job open nothing. The
 * tracer opens each for it, and only by an inode that it has kept since it made that terminal. A number may
 * go to someone else's terminal later, but an inode never does. */
#include "core/landlock/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

/* The host's supply is shared. */
enum { MAX_TERMINALS = 32 };

static struct terminal {
    char path[24]; /* "" in a free row */
    int inode;     /* opened with O_PATH */
    int opened;    /* an epoll set, from which the kernel drops each file once the job has closed it */
} terminals[MAX_TERMINALS];

/* Returns false if the process has no controlling terminal. */
static bool name_controlling(pid_t pid, struct terminal *terminal)
{
    char path[32], text[512];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    const char *field = read_text_at(AT_FDCWD, path, text, sizeof text) > 0 ? strrchr(text, ')') : NULL;
    for (int skipped = 0; field && skipped < 5; skipped++)
        field = strchr(field + 1, ' ');
    dev_t device = field ? (uint32_t)strtol(field, NULL, 10) : 0;
    if (device)
        snprintf(terminal->path, sizeof terminal->path, TERMINALS_FOLDER "%u", minor(device));
    return device;
}

static void forget(struct terminal *terminal)
{
    close_fd(&terminal->inode);
    close_fd(&terminal->opened);
    *terminal->path = '\0';
}

static bool keep(struct terminal *terminal)
{
    terminal->inode = open(terminal->path, O_PATH | O_CLOEXEC);
    terminal->opened = epoll_create1(EPOLL_CLOEXEC);
    if (terminal->inode < 0 || terminal->opened < 0)
        forget(terminal);
    return *terminal->path;
}

/* The tracer has left the caller's session. If it has a controlling terminal, it made that for -T. */
void terminals_start(void)
{
    if (name_controlling(getpid(), terminals) && keep(terminals) &&
        !name_controlling(getpid(), &(struct terminal){0}))
        forget(terminals);
}

static bool has_master(const struct terminal *terminal)
{
    struct stat status;
    return fstat(terminal->inode, &status) == 0 && status.st_nlink;
}

static const struct terminal *find(const char *path)
{
    for (const struct terminal *terminal = terminals; terminal < terminals + MAX_TERMINALS; terminal++)
        if (same(terminal->path, path) && has_master(terminal))
            return terminal;
    return NULL;
}

bool is_own_terminal(const char *path)
{
    return starts_with(path, TERMINALS_FOLDER) && find(path);
}

/* A terminal keeps its number for as long as either end is open. */
static bool is_in_use(const struct terminal *terminal)
{
    char path[48], text[256];
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", terminal->opened);
    return has_master(terminal) || read_text_at(AT_FDCWD, path, text, sizeof text) < 0 ||
           strstr(text, "tfd:");
}

static int open_master(int flags)
{
    struct terminal *terminal = terminals;
    while (terminal < terminals + MAX_TERMINALS && *terminal->path && is_in_use(terminal))
        terminal++;
    if (terminal == terminals + MAX_TERMINALS)
        return errno = ENOSPC, -1;
    if (*terminal->path)
        forget(terminal);
    unsigned number;
    scoped_fd master = open(TERMINAL_MAKER, flags);
    if (master < 0 || ioctl(master, TIOCGPTN, &number) < 0)
        return -1;
    snprintf(terminal->path, sizeof terminal->path, TERMINALS_FOLDER "%u", number);
    return keep(terminal) ? take_fd(&master) : -1;
}

static int open_slave(const struct terminal *terminal, int flags)
{
    if (!terminal)
        return errno = ENXIO, -1;
    scoped_fd slave = open(own_fd(terminal->inode).path, flags);
    return slave < 0 || epoll_ctl(terminal->opened, EPOLL_CTL_ADD, slave, &(struct epoll_event){0}) < 0
               ? -1
               : take_fd(&slave);
}

bool names_terminal(const char *host)
{
    return same(host, TERMINAL_MAKER) || same(host, CONTROLLING_TERMINAL) || is_own_terminal(host);
}

long terminal_give(struct call *call, const char *host, uint32_t flags)
{
    struct terminal controlling = {0};
    if ((flags & O_DIRECTORY) || (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL))
        return flags & O_DIRECTORY ? -ENOTDIR : -EEXIST;
    int own_flags = (int)(flags & (O_ACCMODE | O_NONBLOCK | O_APPEND)) | O_NOCTTY | O_CLOEXEC;
    bool is_named = is_own_terminal(host);
    int fd = same(host, TERMINAL_MAKER)
                 ? open_master(own_flags)
                 : open_slave(is_named                                          ? find(host)
                              : name_controlling(call->task->pid, &controlling) ? find(controlling.path)
                                                                                : NULL,
                              own_flags);
    return fd < 0 ? -errno
                  : passing_begin(call,
                                  (struct exchange){.own = fd, .flags = flags | (is_named ? 0 : O_NOCTTY)});
}
