/* Run by the supervisor: answers the system calls that the filter reports. What it reads from the job's
 * memory can change before the kernel uses it, so no wall depends on that. */
#include "supervise/calls.h"

#include "limits/sockets.h"
#include "util/process_tree.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* A stand-in cannot be sealed. EINVAL for the other flags is what callers expect of an older kernel. */
enum { ALLOWED_MEMFD_FLAGS = MFD_CLOEXEC | 0x10 /* MFD_EXEC */ };

/* Reads up to the first page that is not mapped. */
size_t read_job(const struct seccomp_notif *call, uint64_t address, void *out, size_t size)
{
    size_t first = MIN(size, 4096 - address % 4096);
    struct iovec here = {out, size};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): addresses in another process. */
    struct iovec there[] = {{(void *)address, first}, {(void *)(address + first), size - first}};
    ssize_t got = process_vm_readv((pid_t)call->pid, &here, 1, there, 2, 0);
    return got > 0 ? (size_t)got : 0;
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

/* Returns an errno for the job, or an enum answer. */
static int decide(struct seccomp_notify *notify, const struct seccomp_notif *call,
                  const struct reported_call *known)
{
    uint64_t args[6];
    memcpy(args, call->data.args, sizeof args);
    if (!known)
        return ENOSYS;
    if (notify->has_terminal)
        check_terminal_signals(notify, (pid_t)call->pid);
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
