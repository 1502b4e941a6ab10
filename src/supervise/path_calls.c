/* Run by the supervisor: the reported calls that name a file. It notes what the job missed and what it writes
 * in place, and passes on the renames that the kernel cannot make as the job's mounts are. */
#include "supervise/calls.h"

#include "supervise/layer_tops.h"
#include "util/path.h"

#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

enum { WHOLE_PATH_BYTES = 2 * PATH_MAX };

static bool make_absolute(const struct seccomp_notif *call, int folder, const char *path,
                          char whole[WHOLE_PATH_BYTES])
{
    char start[PATH_MAX] = "", link[64];
    if (path[0] != '/') {
        snprintf(link, sizeof link, folder == AT_FDCWD ? "/proc/%u/cwd" : "/proc/%u/fd/%d", call->pid,
                 folder);
        if (!path[0] || readlink(link, start, sizeof start - 1) <= 0 || start[0] != '/')
            return false;
    }
    snprintf(whole, WHOLE_PATH_BYTES, "%s/%s", start, path);
    return true;
}

void record_path(struct seccomp_notify *notify, const struct seccomp_notif *call, int folder,
                 const char *path, bool expects_it)
{
    char whole[WHOLE_PATH_BYTES];
    if (!make_absolute(call, folder, path, whole))
        return;
    path_tidy_into(whole, whole);
    if (path_is_outside_view(notify->sandbox->spec, whole) ||
        (expects_it && path_is_hosts_temporary(notify->sandbox, whole)))
        blocked_add(notify->blocked, BLOCKED_PATH, whole);
}

static void on_path(struct seccomp_notify *notify, const struct seccomp_notif *call, int folder,
                    uint64_t address, bool expects_it)
{
    char path[PATH_MAX];
    if (!notify->sandbox->spec->reports_paths)
        return;
    path[read_job(call, address, path, sizeof path - 1)] = '\0';
    record_path(notify, call, folder, path, expects_it);
}

static void on_open(struct seccomp_notify *notify, const struct seccomp_notif *call, int folder,
                    uint64_t address, uint64_t flags)
{
    char path[PATH_MAX];
    on_path(notify, call, folder, address, !(flags & O_CREAT));
    if (notify->writes && flags & O_EXCL) {
        path[read_job(call, address, path, sizeof path - 1)] = '\0';
        job_writes_note_new_name(notify->writes, path_name(path));
    }
}

/* Reads the path, after its folder if the call has one, and moves `*next` past those arguments. */
static bool take_path(const struct seccomp_notif *call, bool has_folder, size_t *next,
                      char whole[WHOLE_PATH_BYTES])
{
    char path[PATH_MAX];
    int folder = has_folder ? (int)call->data.args[(*next)++] : AT_FDCWD;
    path[read_job(call, call->data.args[(*next)++], path, sizeof path - 1)] = '\0';
    return make_absolute(call, folder, path, whole);
}

static void on_fifo(struct seccomp_notify *notify, const struct seccomp_notif *call, bool has_folder)
{
    char path[WHOLE_PATH_BYTES];
    size_t next = 0;
    if (notify->writes && take_path(call, has_folder, &next, path) && S_ISFIFO(call->data.args[next]))
        job_writes_note_fifo(notify->writes, path_tidy_into(path, path));
}

/* The guard takes a moment, in which the limits must still be kept. So it answers the call itself. */
static bool passes_to_guard(const struct seccomp_notify *notify, const struct seccomp_notif *call,
                            const char *from, const char *to)
{
    struct config_call message = {.id = call->id};
    if (!notify->writes || !ends_with(to, "/config") || !ends_with(from, "/config.lock") ||
        strlen(to) >= sizeof message.path || poll(&(struct pollfd){notify->guard, POLLOUT, 0}, 1, 0) <= 0)
        return false;
    path_tidy_into(message.path, to);
    return send_with_fds(notify->guard, &message, sizeof message,
                         &notify->sandbox->monitors[MONITOR_LISTENER], 1) == 0;
}

int on_rename_or_rmdir(struct seccomp_notify *notify, const struct seccomp_notif *call,
                       enum call_meaning meaning)
{
    char from[WHOLE_PATH_BYTES], to[WHOLE_PATH_BYTES];
    bool has_folders = meaning != CALL_RENAME && meaning != CALL_RMDIR,
         is_rename = meaning != CALL_RMDIR && meaning != CALL_RMDIR_AT;
    unsigned flags = meaning == CALL_RENAME_AT_WITH_FLAGS ? (unsigned)call->data.args[4] : 0;
    size_t next = 0;
    if (!take_path(call, has_folders, &next, from) || (is_rename && !take_path(call, has_folders, &next, to)))
        return PROCEED;
    if (is_rename && passes_to_guard(notify, call, from, to))
        return ANSWERED_LATER;
    if (!(notify->sandbox->spec->filter & FILTER_LAYERS))
        return PROCEED;
    int outcome = layer_top_change(notify->sandbox, call, from, is_rename ? to : NULL, flags);
    return outcome < 0 ? PROCEED : outcome ? outcome : SUCCEED;
}

void on_path_call(struct seccomp_notify *notify, const struct seccomp_notif *call, enum call_meaning meaning)
{
    const __u64 *args = call->data.args;
    switch (meaning) {
    case CALL_LINK:
        break;
    case CALL_MKNOD:
    case CALL_MKNOD_AT:
        on_fifo(notify, call, meaning == CALL_MKNOD_AT);
        break;
    case CALL_OPEN:
        on_open(notify, call, AT_FDCWD, args[0], args[1]);
        break;
    case CALL_OPEN_AT:
        on_open(notify, call, (int)args[0], args[1], args[2]);
        break;
    case CALL_PATH:
        on_path(notify, call, AT_FDCWD, args[0], false);
        break;
    default:
        on_path(notify, call, (int)args[0], args[1], false);
    }
}
