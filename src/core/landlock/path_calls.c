/* The calls that the kernel makes itself, once the tracer has translated their paths. */
#include "core/landlock/internal.h"

#include "util/path.h"

#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>

enum { MAX_PROC_FILE_BYTES = 1 << 20, SCRIPT_LINE_BYTES = 256, MAX_SCRIPT_ARGUMENTS = 400 };

/* Most paths are the same on the host. Those need no second stop, in which to restore the register. */
static void set_path(struct call *call, unsigned position, const char *host)
{
    if (position != call->handler->path || call_read_path(call) < 0 || !same(call->path, host))
        call->args[position - 1] = call_put(call, host, strlen(host) + 1);
}

static long translate(struct call *call)
{
    struct location location;
    int outcome = resolve_argument(call, false, call_follows_link(call), &location);
    if (outcome < 0)
        return call_read_path(call) == 0 && !*call->path ? PROCEED : outcome;
    set_path(call, call->handler->path, location.host);
    return PROCEED;
}

static long on_access(struct call *call)
{
    struct location location;
    bool asks_to_write = call->args[call->handler->path] & W_OK;
    if (asks_to_write && resolve_argument(call, false, true, &location) == 0 && is_read_only(location.area) &&
        access(location.host, F_OK) == 0)
        return -EROFS;
    return translate(call);
}

static long translate_new_name(struct call *call, bool is_second)
{
    struct location location;
    struct stat status;
    int outcome = resolve_argument(call, is_second, false, &location);
    if (outcome < 0)
        return outcome;
    if (location.area != AREA_WRITABLE)
        return lstat(location.host, &status) == 0 ? -EEXIST : -EROFS;
    set_path(call, is_second ? call->handler->second_path : call->handler->path, location.host);
    return PROCEED;
}

static long on_create(struct call *call)
{
    return translate_new_name(call, false);
}

static long on_link(struct call *call)
{
    struct location location;
    int outcome = resolve_argument(call, false, call_flags(call) & AT_SYMLINK_FOLLOW, &location);
    if (outcome < 0 || location.area != AREA_WRITABLE)
        return outcome < 0 ? outcome : -EXDEV;
    set_path(call, call->handler->path, location.host);
    return translate_new_name(call, true);
}

/* A rule for /proc would also open the files of the host's processes, so the job reads a copy. */
static int copy_proc_file(struct task *task, struct location *location)
{
    static char text[MAX_PROC_FILE_BYTES];
    struct stat status;
    if (lstat(location->host, &status) < 0 || !S_ISREG(status.st_mode))
        return 0;
    scoped_fd file = open(location->host, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0 || !task_take_slot(task))
        return -EACCES;
    size_t length = 0;
    for (ssize_t got; (got = read(file, text + length, sizeof text - length)) > 0;)
        length += (size_t)got;
    make_store_folder(STORE_COPIES);
    snprintf(location->host, PATH_MAX, "%s/" STORE_COPIES "/%u", tracer->store, task->slot);
    scoped_fd earlier = open(location->host, O_PATH | O_CLOEXEC);
    if (earlier >= 0 && unlink(location->host) == 0)
        disk_hold_if_deleted(earlier);
    scoped_fd copy = open(location->host, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    return (int)result_of(copy < 0 ? -1 : write_all(copy, text, length));
}

static long on_open(struct call *call)
{
    uint64_t flags = call->handler->flags ? call_flags(call) : O_WRONLY | O_CREAT | O_TRUNC;
    /* Landlock checks no right for that mode. A file with no name would escape limits.disk. */
    if ((flags & O_ACCMODE) == O_ACCMODE || (flags & O_TMPFILE & ~(unsigned)O_DIRECTORY))
        return (flags & O_ACCMODE) == O_ACCMODE ? -EINVAL : -EOPNOTSUPP;

    /* Before ABI 3, this would empty a file that the job may only read. */
    if ((flags & O_ACCMODE) == O_RDONLY)
        flags &= ~(uint64_t)O_TRUNC;
    if (flags != call_flags(call) && call->handler->flags)
        call->args[call->handler->flags - 1] = flags;

    struct location location;
    bool follows = !(flags & O_NOFOLLOW) && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
    int outcome = resolve_argument(call, false, follows, &location);
    if (outcome == 0 && location.area == AREA_DEVICE && !(flags & O_PATH) && names_terminal(location.host))
        return terminal_give(call, location.host, (uint32_t)flags);
    if (outcome == 0 && location.area == AREA_PROC)
        outcome = copy_proc_file(call->task, &location);
    if (outcome < 0)
        return outcome;
    if (is_read_only(location.area) && (flags & O_ACCMODE) != O_RDONLY)
        return (flags & O_CREAT) || access(location.host, F_OK) == 0 ? -EROFS : -errno;
    set_path(call, call->handler->path, location.host);
    return PROCEED;
}

static long on_readlink(struct call *call)
{
    struct location location;
    char host[PATH_MAX], path[PATH_MAX];
    const uint64_t *buffer = call->args + call->handler->path;
    ssize_t length = resolve_argument(call, false, false, &location) == 0 && location.area == AREA_PROC
                         ? readlink(location.host, host, sizeof host - 1)
                         : -1;
    host[MAX(length, 0)] = '\0';
    if (length <= 0 || !view_from_host(host, path))
        return translate(call);
    size_t given = MIN(strlen(path), (uint32_t)buffer[1]);
    return task_write(call->task, buffer[0], path, given) ? (long)given : -EFAULT;
}

static long on_getcwd(struct call *call)
{
    char host[PATH_MAX], path[PATH_MAX];
    struct stat status;
    scoped_fd folder = task_open_fd(call->task, AT_FDCWD);
    if (fstat(folder, &status) < 0 || !status.st_nlink || !path_of_fd(folder, host) ||
        !view_from_host(host, path))
        return -ENOENT;
    size_t length = strlen(path) + 1;
    return length > call->args[1]                                ? -ERANGE
           : task_write(call->task, call->args[0], path, length) ? (long)length
                                                                 : -EFAULT;
}

/* The job gets to see this line, so the file must be one that it may read. */
static bool read_script_line(const char *host, char line[SCRIPT_LINE_BYTES])
{
    char real[PATH_MAX];
    struct stat status;
    scoped_fd found = open(host, O_PATH | O_CLOEXEC);
    if (fstat(found, &status) < 0 || !S_ISREG(status.st_mode) || !path_of_fd(found, real) ||
        !same(real, host) || access(own_fd(found).path, X_OK) < 0 ||
        read_text_at(AT_FDCWD, own_fd(found).path, line, SCRIPT_LINE_BYTES) < 2)
        return false;
    size_t length = strcspn(line, "\n");
    while (length && strchr(" \t", line[length - 1]))
        length--;
    line[length] = '\0';
    return starts_with(line, "#!");
}

/* The kernel would look for the interpreter on the host, and give it the script's host path. */
static long run_interpreter(struct call *call, char *line)
{
    uint64_t words[MAX_SCRIPT_ARGUMENTS], first;
    size_t count = 0;
    char *name = line + strspn(line, " \t"), *option = name + strcspn(name, " \t");
    if (*option)
        *option++ = '\0';
    option += strspn(option, " \t");
    struct location interpreter;
    int outcome = resolve(call->task, AT_FDCWD, name, true, &interpreter);
    if (outcome < 0)
        return *name ? outcome : -ENOEXEC;
    words[count++] = call_put(call, name, strlen(name) + 1);
    if (*option)
        words[count++] = call_put(call, option, strlen(option) + 1);
    words[count++] = call->args[0];
    bool has_more = task_read(call->task, call->args[1], &first, sizeof first) && first;
    words[count] = 0;
    for (uint64_t at = call->args[1] + sizeof at; has_more; at += sizeof at) {
        if (count + 1 == LENGTH(words))
            return translate(call);
        if (!task_read(call->task, at, &words[count], sizeof at))
            return -EFAULT;
        count += has_more = words[count];
    }
    call->args[0] = call_put(call, interpreter.host, strlen(interpreter.host) + 1);
    call->args[1] = call_put(call, words, (count + 1) * sizeof *words);
    return PROCEED;
}

static long on_exec(struct call *call)
{
    struct location location;
    char line[SCRIPT_LINE_BYTES];
    int outcome = resolve_argument(call, false, true, &location);
    if (outcome < 0)
        return outcome;
    if (location.area != AREA_PROC && read_script_line(location.host, line))
        return run_interpreter(call, line + 2);
    set_path(call, 1, location.host);
    return PROCEED;
}

static long add_watch(int inotify, const struct exchange *exchange)
{
    return result_of(inotify_add_watch(inotify, own_fd(exchange->own).path, exchange->flags));
}

/* Landlock does not mediate inotify, and a watch on a file of the host's would show what others do with it.
 * So the tracer adds each watch itself, to a file that it has opened and found among the run's own. */
static long on_watch(struct call *call)
{
    struct location location;
    char real[PATH_MAX];
    uint32_t mask = (uint32_t)call->args[2];
    bool follows = !(mask & IN_DONT_FOLLOW);
    int outcome = resolve_argument(call, false, follows, &location);
    scoped_fd file = outcome < 0 ? -1 : open(location.host, O_PATH | O_CLOEXEC | (follows ? 0 : O_NOFOLLOW));
    if (file < 0)
        return outcome < 0 ? outcome : -errno;
    if (!is_in_scratch(file) && !(path_of_fd(file, real) && path_within(real, tracer->store))) {
        tracer->counts->has_met[LACKS_INOTIFY] = true;
        return -EACCES;
    }
    /* The tracer opens each file that is deleted, to count it. */
    mask |= mask & (IN_OPEN | IN_CLOSE_NOWRITE) ? IN_EXCL_UNLINK : 0;
    return passing_begin(call, (struct exchange){take_fd(&file), (int)call->args[0],
                                                 mask & ~(uint32_t)IN_DONT_FOLLOW, add_watch});
}

/* The watchdog could not count a memfd or a segment. */
static long on_lacking(struct call *call)
{
    tracer->counts->has_met[same(call->handler->name, "shmget") ? LACKS_SEGMENTS : LACKS_MEMFDS] = true;
    return -ENOSYS;
}

const struct handler path_handlers[] = {
    {"openat", on_open, .folder = 1, .path = 2, .flags = 3},
    {"newfstatat", translate, .folder = 1, .path = 2, .flags = 4},
    {"statx", translate, .folder = 1, .path = 2, .flags = 3},
    {"open", on_open, .path = 1, .flags = 2},
    {"creat", on_open, .path = 1},
    {"stat", translate, .path = 1},
    {"lstat", translate, .path = 1, .spares_link = true},
    {"statfs", translate, .path = 1},
    {"chdir", translate, .path = 1},
    {"access", on_access, .path = 1},
    {"faccessat", on_access, .folder = 1, .path = 2},
    {"faccessat2", on_access, .folder = 1, .path = 2, .flags = 4},
    {"readlink", on_readlink, .path = 1, .spares_link = true},
    {"readlinkat", on_readlink, .folder = 1, .path = 2, .spares_link = true},
    {.name = "getcwd", on_getcwd},
    {"execve", on_exec, .path = 1},
    {"execveat", translate, .folder = 1, .path = 2, .flags = 5},
    {"mkdir", on_create, .path = 1, .spares_link = true},
    {"mkdirat", on_create, .folder = 1, .path = 2, .spares_link = true},
    {"mknod", on_create, .path = 1, .spares_link = true},
    {"mknodat", on_create, .folder = 1, .path = 2, .spares_link = true},
    {"symlink", on_create, .path = 2, .spares_link = true},
    {"symlinkat", on_create, .folder = 2, .path = 3, .spares_link = true},
    {"link", on_link, .path = 1, .second_path = 2, .spares_link = true},
    {"linkat", on_link, .folder = 1, .path = 2, .second_folder = 3, .second_path = 4, .flags = 5,
     .spares_link = true},
    {"inotify_add_watch", on_watch, .path = 2, .spares_link = true},
    {.name = "memfd_create", on_lacking},
    {.name = "shmget", on_lacking},
    {0},
};
