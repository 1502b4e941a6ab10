/* Follows a path of the job's through the view, link by link, to the host's path. */
#include "core/landlock/internal.h"

#include "util/path.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LINKS = 40, NO_LINK = 0, IS_LINK = 1 };

/* What the job can read under /proc, and under the folder of one of its own threads. */
static const char host_proc_files[] =
    "/proc/@(cpuinfo|filesystems|loadavg|uptime|version|sys|sys/@(fs|kernel|vm|net|net/core|kernel/random)|"
    "sys/kernel/@(osrelease|ostype|pid_max|threads-max|random/uuid)|sys/fs/@(file-max|nr_open|pipe-max-size)|"
    "sys/vm/@(max_map_count|overcommit_memory)|sys/net/core/somaxconn)";
static const char own_proc_files[] = "/proc/+([0-9])?(/task|/task/+([0-9]))?(/"
                                     "@(auxv|cmdline|comm|cwd|environ|exe|fd|fd/+([0-9])|io|limits|maps|"
                                     "root|smaps|smaps_rollup|stat|statm|status))";

struct fd_link own_fd(int fd)
{
    struct fd_link link;
    snprintf(link.path, sizeof link.path, "/proc/self/fd/%d", fd);
    return link;
}

static bool read_link(const char *link, char text[PATH_MAX])
{
    ssize_t length = readlink(link, text, PATH_MAX - 1);
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

bool path_of_fd(int fd, char path[PATH_MAX])
{
    return read_link(own_fd(fd).path, path);
}

bool is_in_scratch(int fd)
{
    char path[PATH_MAX];
    return path_of_fd(fd, path) && path_within(path, tracer->scratch) && !same(path, tracer->scratch);
}

static int look_in_proc(const struct task *task, const char *path, struct location *location,
                        char link[PATH_MAX])
{
    if (same(path, "/proc/self"))
        return snprintf(link, PATH_MAX, "%d", task->pid), IS_LINK;
    if (same(path, "/proc/thread-self"))
        return snprintf(link, PATH_MAX, "%d/task/%d", task->pid, task->tid), IS_LINK;
    const struct task *owner = task_named((pid_t)strtol(path + strlen("/proc/"), NULL, 10));
    if (fnmatch(owner && !owner->is_zombie ? own_proc_files : host_proc_files, path, FNM_EXTMATCH) != 0)
        return -ENOENT;
    snprintf(location->host, PATH_MAX, "%s", path);
    location->area = AREA_PROC;
    char host[PATH_MAX];
    if (!read_link(path, host))
        return NO_LINK;
    if (same(host, "/"))
        return snprintf(link, PATH_MAX, "/"), IS_LINK;
    if (is_own_terminal(host))
        return snprintf(link, PATH_MAX, "%s", host), IS_LINK;
    /* Only the kernel can follow a link to a pipe or a deleted file. */
    return !ends_with(host, " (deleted)") && view_from_host(host, link) ? IS_LINK : NO_LINK;
}

/* Returns NO_LINK, IS_LINK or a negative errno. It fills in the location even if nothing is there. */
static int look(const struct task *task, const char *path, struct location *location, char link[PATH_MAX])
{
    int outcome = view_to_host(path, location->host, &location->area);
    const struct mount *mount = mount_at(path);
    if (outcome < 0)
        return outcome;
    if (mount && mount->entry && mount->entry->kind == VIEW_LINK)
        return snprintf(link, PATH_MAX, "%s", mount->entry->source), IS_LINK;
    if (mount)
        return NO_LINK;
    if (starts_with(path, "/proc/"))
        return look_in_proc(task, path, location, link);
    if (same(path, TERMINALS_FOLDER "ptmx") || is_own_terminal(path)) {
        snprintf(location->host, PATH_MAX, "%s", is_own_terminal(path) ? path : TERMINAL_MAKER);
        location->area = AREA_DEVICE;
        return NO_LINK;
    }
    if (location->area == AREA_GENERATED)
        return same(path, "/") || has_mounts_within(path) ? NO_LINK : -ENOENT;
    return read_link(location->host, link) ? IS_LINK : errno == EINVAL ? NO_LINK : -errno;
}

static int find_start(const struct task *task, int folder, char start[PATH_MAX])
{
    char link[48], host[PATH_MAX];
    snprintf(link, sizeof link, folder == AT_FDCWD ? "/proc/%d/cwd" : "/proc/%d/fd/%d", task->tid, folder);
    if (!read_link(link, host))
        return -EBADF;
    return *host != '/' ? -ENOTDIR : view_from_host(host, start) ? 0 : -ENOENT;
}

static void remove_last_name(char *path)
{
    char *slash = strrchr(path, '/');
    *(slash ? slash : path) = '\0';
}

/* The last read-only folder that a path led through. It has no link in it, and the next path is likely to
 * start with it. */
static char known_folder[PATH_MAX];

/* Moves the names that the path shares with that folder to `done`, but never its last. Returns the rest. */
static char *skip_known_folders(char *path, char *done)
{
    size_t shared = 0;
    for (size_t i = 0; path[i]; i++) {
        if (path[i] == '/' && (known_folder[i] == '/' || !known_folder[i]) && path[i + strspn(path + i, "/")])
            shared = i;
        if (path[i] != known_folder[i])
            break;
    }
    *(char *)mempcpy(done, path, shared) = '\0';
    return path + shared;
}

int resolve(const struct task *task, int folder, const char *path, bool follows, struct location *location)
{
    char done[PATH_MAX], pending[2 * PATH_MAX], link[PATH_MAX];
    *done = '\0';
    int outcome = !*path ? -ENOENT : *path == '/' ? 0 : find_start(task, folder, done);
    if (outcome < 0)
        return outcome;
    if (same(done, "/"))
        *done = '\0';
    /* The kernel itself tells a job of such paths: in /proc/self/maps, and as a socket's name. */
    bool is_hosts = path_within(path, tracer->scratch) || path_within(path, tracer->store);
    snprintf(pending, sizeof pending, "%s", is_hosts && view_from_host(path, link) ? link : path);

    bool is_located = false;
    int links = 0;
    for (char *rest = *path == '/' ? skip_known_folders(pending, done) : pending;
         *(rest += strspn(rest, "/"));) {
        size_t length = strcspn(rest, "/"), used = strlen(done);
        const char *name = rest;
        rest += length;
        is_located = false;
        if ((location->ends_in_dot = length <= 2 && strspn(name, ".") >= length)) {
            if (length == 2)
                remove_last_name(done);
            continue;
        }
        if (snprintf(done + used, PATH_MAX - used, "/%.*s", (int)length, name) >= (int)(PATH_MAX - used))
            return -ENAMETOOLONG;
        bool is_last = !rest[strspn(rest, "/")];
        outcome = look(task, done, location, link);
        if (outcome < 0 && (!is_last || outcome != -ENOENT))
            return outcome;
        is_located = true;
        if (outcome == NO_LINK && !is_last && location->area == AREA_READ_ONLY && same(done, location->host))
            memcpy(known_folder, done, used + length + 2);
        if (outcome != IS_LINK || (is_last && !follows))
            continue;
        if (++links > MAX_LINKS || strlen(link) + strlen(rest) >= sizeof pending)
            return -ELOOP;
        memmove(pending + strlen(link), rest, strlen(rest) + 1);
        // NOLINTNEXTLINE(bugprone-not-null-terminated-result): the rest follows
        rest = memcpy(pending, link, strlen(link));
        done[*link == '/' ? 0 : used] = '\0';
        is_located = false;
    }
    if (!is_located && (outcome = look(task, *done ? done : "/", location, link)) < 0)
        return outcome;
    if (location->area == AREA_GENERATED)
        view_generate(*done ? done : "/");
    if (same(done, "/proc/self") || same(done, "/proc/thread-self"))
        snprintf(location->host, PATH_MAX, "%s", done);
    size_t used = strlen(location->host);
    if (ends_with(path, "/") && used + 1 < PATH_MAX)
        memcpy(location->host + used, "/", 2);
    return 0;
}

uint64_t call_flags(const struct call *call)
{
    return call->handler->flags ? (uint32_t)call->args[call->handler->flags - 1] : 0;
}

bool call_follows_link(const struct call *call)
{
    return !call->handler->spares_link && !(call_flags(call) & AT_SYMLINK_NOFOLLOW);
}

int resolve_argument(struct call *call, bool is_second, bool follows, struct location *location)
{
    const struct handler *handler = call->handler;
    unsigned folder = is_second ? handler->second_folder : handler->folder;
    char second[PATH_MAX];
    const char *path = is_second ? second : call->path;
    int outcome = is_second ? task_read_path(call->task, call->args[handler->second_path - 1], second)
                            : call_read_path(call);
    location->area = AREA_GENERATED;
    location->ends_in_dot = false;
    *location->host = '\0';
    /* A call that only reads follows a link before a final slash. */
    follows |= ends_with(path, "/") && (!handler->spares_link || same(handler->name, "lstat"));
    return outcome < 0 ? outcome
                       : resolve(call->task, folder ? (int)call->args[folder - 1] : AT_FDCWD, path, follows,
                                 location);
}
