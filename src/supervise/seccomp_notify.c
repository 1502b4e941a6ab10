/* Run by the supervisor: answers the system calls that the filter reports. What it reads from the job's
 * memory can change before the kernel uses it, so no wall depends on that. */
#include "supervise/seccomp_notify.h"

#include "core/filter.h"
#include "limits/sockets.h"
#include "supervise/layer_tops.h"
#include "util/path.h"
#include "util/process_tree.h"

#include <arpa/inet.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/xattr.h>

/* A stand-in cannot be sealed. EINVAL for the other flags is what callers expect of an older kernel. */
enum { ALLOWED_MEMFD_FLAGS = MFD_CLOEXEC | 0x10 /* MFD_EXEC */ };

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

/* Reads up to the first page that is not mapped. */
static size_t read_job(const struct seccomp_notif *call, uint64_t address, void *out, size_t size)
{
    size_t first = MIN(size, 4096 - address % 4096);
    struct iovec here = {out, size};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): addresses in another process. */
    struct iovec there[] = {{(void *)address, first}, {(void *)(address + first), size - first}};
    ssize_t got = process_vm_readv((pid_t)call->pid, &here, 1, there, 2, 0);
    return got > 0 ? (size_t)got : 0;
}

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

static void record_path(struct seccomp_notify *notify, const struct seccomp_notif *call, int folder,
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

static bool is_loopback(const union address *address)
{
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    if (address->any.sa_family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(v6))
        return IN6_IS_ADDR_LOOPBACK(v6) || IN6_IS_ADDR_UNSPECIFIED(v6);
    uint32_t v4 = ntohl(address->any.sa_family == AF_INET ? address->v4.sin_addr.s_addr : v6->s6_addr32[3]);
    return v4 >> 24 == IN_LOOPBACKNET || v4 == INADDR_ANY;
}

static bool is_tcp(const struct seccomp_notif *call)
{
    char path[64], protocol[16] = "";
    snprintf(path, sizeof path, "/proc/%u/fd/%d", call->pid, (int)call->data.args[0]);
    return getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1) > 0 &&
           starts_with(protocol, "TCP");
}

/* With nothing listening inside, the job was after a service of the host's. */
static void record_loopback(struct seccomp_notify *notify, uint16_t port, const char *detail)
{
    int listening = sockets_has_listener(notify->sandbox->monitors[MONITOR_SOCKETS], port);
    if (listening)
        notify->last_own_port = port;
    for (size_t i = 0; i < notify->unanswered_count; i++) {
        struct unanswered *known = &notify->unanswered[i];
        if (known->port == port && listening) {
            known->count = 0;
        } else if (same(known->detail, detail)) {
            known->count++;
            return;
        }
    }
    if (!listening && notify->unanswered_count < MAX_UNANSWERED_PORTS) {
        struct unanswered *new = &notify->unanswered[notify->unanswered_count++];
        *new = (struct unanswered){.port = port, .count = 1};
        snprintf(new->detail, sizeof new->detail, "%s", detail);
    } else if (!listening) {
        blocked_add(notify->blocked, BLOCKED_NETWORK, detail);
    }
}

/* What reaches one of the proxy's listeners is for the proxy to allow or to record. */
static void record_remote(struct seccomp_notify *notify, const struct seccomp_notif *call,
                          const union address *address)
{
    const struct network_spec *network = &notify->sandbox->spec->network;
    struct tcp_address at = tcp_address_of(&address->any);
    struct endpoint host;
    if (host_at_address(network, notify->names, &at, &host) < 0)
        return;
    bool has_link = notify->sandbox->has_link, is_allowed = network_rule_for(network, &host),
         is_heard = false;
    FOR_EACH (listener, network->listeners)
        is_heard |=
            !host.is_address && listener->port == at.port && IN6_IS_ADDR_UNSPECIFIED(&listener->address);
    if (!has_link || !(is_allowed || (is_heard && is_tcp(call))))
        blocked_add(notify->blocked, BLOCKED_NETWORK, host.text);
}

static void on_address(struct seccomp_notify *notify, const struct seccomp_notif *call, uint64_t at,
                       uint64_t length)
{
    union address address = {.local = {0}};
    read_job(call, at, &address, MIN((uint32_t)length, sizeof address.local - 1));
    int family = address.any.sa_family;
    if (family == AF_UNIX && socket_is_hosts_service(notify->sandbox->spec, address.local.sun_path))
        blocked_add(notify->blocked, BLOCKED_NETWORK, address.local.sun_path);
    else if (family == AF_UNIX && notify->sandbox->spec->reports_paths)
        record_path(notify, call, AT_FDCWD, address.local.sun_path, true);
    if (family != AF_INET && family != AF_INET6)
        return;

    char host[INET6_ADDRSTRLEN], detail[sizeof notify->unanswered->detail];
    uint16_t port = ntohs(address.v4.sin_port);
    inet_ntop(family, family == AF_INET ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr, host,
              sizeof host);
    snprintf(detail, sizeof detail, family == AF_INET ? "%s:%u" : "[%s]:%u", host, port);
    if (!is_loopback(&address) && notify->names)
        record_remote(notify, call, &address);
    else if (!is_loopback(&address))
        blocked_add(notify->blocked, BLOCKED_NETWORK, detail);
    else if (port && port != notify->last_own_port && is_tcp(call))
        record_loopback(notify, port, detail);
}

static void on_message(struct seccomp_notify *notify, const struct seccomp_notif *call)
{
    struct msghdr message = {0};
    if (read_job(call, call->data.args[1], &message, sizeof message) == sizeof message && message.msg_name)
        on_address(notify, call, (uintptr_t)message.msg_name, message.msg_namelen);
}

/* Returns an errno for the job, or 0 if the call has been answered with a descriptor. */
static int give_memfd(struct seccomp_notify *notify, const struct seccomp_notif *call)
{
    unsigned flags = (unsigned)call->data.args[1];
    if (flags & ~(unsigned)ALLOWED_MEMFD_FLAGS)
        return EINVAL;
    scoped_fd file = kernel_memory_create_memfd(&notify->limiter->kernel_memory);
    struct seccomp_notif_addfd descriptor = {.id = call->id,
                                             .flags = SECCOMP_ADDFD_FLAG_SEND,
                                             .srcfd = (unsigned)file,
                                             .newfd_flags = flags & MFD_CLOEXEC ? O_CLOEXEC : 0};
    if (file < 0 ||
        ioctl(notify->sandbox->monitors[MONITOR_LISTENER], SECCOMP_IOCTL_NOTIF_ADDFD, &descriptor) < 0)
        return errno;
    return 0;
}

/* What to do with a call, if it is not to fail with an errno. */
enum { ANSWERED = 0, PROCEED = -1, SUCCEED = -2, ANSWERED_LATER = -3 };

static void on_handler(struct seccomp_notify *notify, const struct seccomp_notif *call)
{
    struct {
        uintptr_t handler;
        unsigned long flags;
    } action = {0};
    read_job(call, call->data.args[1], &action, sizeof action);
    notify_on_handler(notify, (pid_t)call->pid, (int)call->data.args[0], action.handler, action.flags);
}

static int on_refused_call(struct seccomp_notify *notify, const struct seccomp_notif *call, const char *name)
{
    struct attach_call attach;
    switch (debuggers_judge(&notify->debuggers, notify->sandbox, call, &attach)) {
    case DEBUG_ATTACHES:
        return restarter_hand_over(&notify->restarter, attach) ? ANSWERED : PROCEED;
    case DEBUG_ALLOWED:
        return PROCEED;
    case DEBUG_NO_SUCH_THREAD:
        return ESRCH;
    default:
        blocked_add(notify->blocked, BLOCKED_SYSCALL, name);
        return EPERM;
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

static int on_rename_or_rmdir(struct seccomp_notify *notify, const struct seccomp_notif *call,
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

/* While the call is still waiting, its pid cannot have become another process's. */
static bool is_waiting(const struct seccomp_notify *notify, const struct seccomp_notif *call)
{
    return ioctl(notify->sandbox->monitors[MONITOR_LISTENER], SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

/* As in a cpuset: cores that the job lacks are dropped, and the kernel refuses an empty set. */
static int set_affinity(const struct seccomp_notify *notify, const struct seccomp_notif *call)
{
    cpu_set_t wanted = {0};
    size_t size = MIN((unsigned)call->data.args[1], sizeof wanted);
    if (read_job(call, call->data.args[2], &wanted, size) != size)
        return EFAULT;
    pid_t caller = (pid_t)call->pid, number = (pid_t)call->data.args[0];
    if (number == 1)
        return EPERM;
    pid_t thread = number ? process_find_thread(caller, number) : caller;
    if (!thread && number > 0)
        thread = process_tree_find_thread(notify->sandbox->pid, number);
    if (!thread || !is_waiting(notify, call))
        return ESRCH;
    CPU_AND(&wanted, &wanted, &notify->sandbox->spec->cpus);
    return sched_setaffinity(thread, sizeof wanted, &wanted) < 0 ? errno : SUCCEED;
}

/* The job could change the size after a check, so the supervisor makes the call. */
static int set_buffer_size(const struct seccomp_notify *notify, const struct seccomp_notif *call)
{
    int size;
    scoped_fd process = (int)syscall(SYS_pidfd_open, process_of((pid_t)call->pid), 0);
    scoped_fd socket = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, (int)call->data.args[0], 0);
    /* A container may refuse pidfd_getfd. The size is only a request, and getsockopt tells what came of it.
     */
    if (socket < 0)
        return process >= 0 && errno == EBADF ? EBADF : SUCCEED;
    if ((int)call->data.args[4] < (int)sizeof size)
        return EINVAL;
    if (read_job(call, call->data.args[3], &size, sizeof size) != sizeof size || !is_waiting(notify, call))
        return EFAULT;
    size = (int)MIN((unsigned)size, MAX_BUFFER_REQUEST);
    return setsockopt(socket, SOL_SOCKET, (int)call->data.args[2], &size, sizeof size) < 0 ? errno : SUCCEED;
}

static int check_descriptor(const struct seccomp_notif *call)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/fd/%d", call->pid, (int)call->data.args[0]);
    return readlink(path, &(char){0}, 1) < 0 && errno == ENOENT ? EBADF : SUCCEED;
}

static int check_ids(const uint64_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if ((uid_t)ids[i] != SANDBOX_ID && (uid_t)ids[i] != (uid_t)-1)
            return EPERM;
    return PROCEED;
}

/* These may lead to a signal that interrupts a later call. */
static void on_signal_call(struct seccomp_notify *notify, const struct seccomp_notif *call,
                           enum call_meaning meaning)
{
    const __u64 *args = call->data.args;
    switch (meaning) {
    case CALL_SET_HANDLER:
        on_handler(notify, call);
        break;
    case CALL_ASK_FOR_SIGNAL:
        restarter_trace(&notify->restarter, (pid_t)call->pid);
        break;
    case CALL_OPEN_TERMINAL:
        notify->has_terminal = true;
        break;
    case CALL_RESIZE_TERMINAL:
        notify_on_signal(notify, (pid_t)call->pid, SIGWINCH, 0);
        break;
    case CALL_SEND_SIGNAL:
        notify_on_signal(notify, (pid_t)call->pid, (int)args[1], 0);
        break;
    default:
        notify_on_signal(notify, (pid_t)call->pid, (int)args[2], (pid_t)args[1]);
        break;
    }
}

/* These are only noted. */
static void on_path_call(struct seccomp_notify *notify, const struct seccomp_notif *call,
                         enum call_meaning meaning)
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

/* Returns an errno for the job, or one of the four above. */
static int decide(struct seccomp_notify *notify, const struct seccomp_notif *call,
                  const struct reported_call *known)
{
    uint64_t args[6];
    memcpy(args, call->data.args, sizeof args);
    if (!known)
        return ENOSYS;
    if (notify->has_terminal)
        notify_check_terminal(notify, (pid_t)call->pid);
    switch (known->meaning) {
    case CALL_REFUSED:
        return on_refused_call(notify, call, known->name);
    case CALL_CONNECT:
        on_address(notify, call, args[1], args[2]);
        break;
    case CALL_SENDTO:
        on_address(notify, call, args[4], args[5]);
        break;
    case CALL_SENDMSG:
        on_message(notify, call);
        break;
    case CALL_THREAD:
        limiter_on_thread(notify->limiter);
        return notify->limiter->breach == STATUS_PROCESSES ? EAGAIN : PROCEED;
    case CALL_SHARED_MAPPING:
        limiter_on_mapping(notify->limiter, args[1]);
        break;
    case CALL_SET_HANDLER:
    case CALL_ASK_FOR_SIGNAL:
    case CALL_OPEN_TERMINAL:
    case CALL_RESIZE_TERMINAL:
    case CALL_SEND_SIGNAL:
    case CALL_SEND_SIGNAL_TO_THREAD:
        on_signal_call(notify, call, known->meaning);
        break;
    case CALL_MEMFD:
        return give_memfd(notify, call);
    case CALL_SET_AFFINITY:
        return set_affinity(notify, call);
    case CALL_SET_BUFFER_SIZE:
        return set_buffer_size(notify, call);
    case CALL_SYNC_FILE_SYSTEM:
        return check_descriptor(call);
    case CALL_SET_ID:
    case CALL_SET_TWO_IDS:
    case CALL_SET_THREE_IDS:
        return check_ids(args, known->meaning - CALL_SET_ID + 1);
    case CALL_CHOWN:
    case CALL_CHOWN_AT:
        return check_ids(args + (known->meaning == CALL_CHOWN ? 1 : 2), 2);
    case CALL_RENAME:
    case CALL_RENAME_AT:
    case CALL_RENAME_AT_WITH_FLAGS:
    case CALL_RMDIR:
    case CALL_RMDIR_AT:
        return on_rename_or_rmdir(notify, call, known->meaning);
    default:
        on_path_call(notify, call, known->meaning);
    }
    return PROCEED;
}

static bool can_write(enum call_meaning meaning)
{
    switch (meaning) {
    case CALL_LINK:
    case CALL_MKNOD:
    case CALL_MKNOD_AT:
    case CALL_RENAME:
    case CALL_RENAME_AT:
    case CALL_RENAME_AT_WITH_FLAGS:
    case CALL_PATH:
    case CALL_PATH_AT:
    case CALL_OPEN:
    case CALL_OPEN_AT:
        return true;
    default:
        return false;
    }
}

void notify_watch_writes(struct seccomp_notify *notify, int guard, struct job_writes *writes)
{
    /* SECCOMP_IOCTL_NOTIF_SET_FLAGS and SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP, from Linux 6.6. A call is then
     * answered on the caller's own core, which is faster. */
    if (writes)
        ioctl(notify->sandbox->monitors[MONITOR_LISTENER], SECCOMP_IOW(4, __u64), 1UL);
    notify->guard = guard;
    notify->writes = writes;
}

void notify_handle_call(struct seccomp_notify *notify)
{
    int listener = notify->sandbox->monitors[MONITOR_LISTENER];
    struct seccomp_notif call = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    uint64_t args[6];
    memcpy(args, call.data.args, sizeof args);
    const struct reported_call *known = filter_find_rule(notify->restarter.filter, call.data.nr, args);
    bool may_write = notify->writes && known && can_write(known->meaning);
    if (may_write)
        job_writes_begin(notify->writes, (pid_t)call.pid);
    int answer = decide(notify, &call, known);
    struct seccomp_notif_resp response = {.id = call.id};
    if (answer == PROCEED)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (answer != SUCCEED)
        response.error = -answer;
    if (answer != ANSWERED && answer != ANSWERED_LATER)
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
    if (may_write)
        job_writes_end(notify->writes);
}

void notify_finish(struct seccomp_notify *notify)
{
    restarter_stop(&notify->restarter);
    debuggers_forget(&notify->debuggers);
    notify_report_ports(notify);
}

void notify_report_ports(struct seccomp_notify *notify)
{
    for (size_t i = 0; i < notify->unanswered_count; i++)
        if (notify->unanswered[i].count)
            blocked_add_many(notify->blocked, BLOCKED_NETWORK, notify->unanswered[i].detail,
                             notify->unanswered[i].count);
    notify->unanswered_count = 0;
}
