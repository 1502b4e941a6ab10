/* Restarts system calls that a signal interrupted while they waited for the supervisor.
 *
 * Such a call fails with EINTR if the handler lacks SA_RESTART, even a call that never blocks outside a
 * sandbox. So a helper process traces the job's processes that have such a handler. When a signal interrupts
 * an observed call, the helper blocks signals, lets the call restart, and unblocks them once the call has
 * returned or really sleeps. Other processes are not traced, because a traced process is also woken by
 * signals that it ignores (see util/cut_writes.c).
 *
 * It also traces a process that has the kernel discard its ended children, for unwaited.c. It gives way to
 * the job's own debuggers (handover.c).
 *
 * The helper has the caller's rights. It touches only the job's registers, and no confinement depends on it.
 */
#include "supervise/call_restart.h"

#include "core/filter.h"
#include "util/cut_writes.h"
#include "util/fd.h"
#include "util/process_tree.h"
#include "util/signals.h"
#include "util/tracee.h"

#include <elf.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

enum {
    TRACE_OPTIONS = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC |
                    PTRACE_O_TRACESYSGOOD
};
enum {
    SYSCALL_STOP = SIGTRAP | 0x80,
    BLOCKED_CHECK_MS = 1,
    HANDOVER_CHECK_MS = 10,
    ANSWER_TIMEOUT_MS = 500,
    MAX_STOPS = 64
};

/* A thread whose call is being restarted. After the call returns, it gets signals until its next call. */
struct replay {
    pid_t thread;
    uint64_t mask;
    bool has_returned, may_fail; /* it may once it really sleeps */
};

static ARRAY(struct replay) replays;

struct trace_order {
    pid_t thread;
    enum child_handling children;
    struct attach_call attach; /* in place of those two, if it has a thread */
};

/* Whether the signal that stopped the thread interrupted a restartable call. If so, reads that call. */
static bool read_interrupted_call(pid_t thread, int *number, uint64_t args[6])
{
    struct user_regs_struct regs;
    if (ptrace(PTRACE_GETREGSET, thread, (long)NT_PRSTATUS, &(struct iovec){&regs, sizeof regs}) < 0)
        return false;
#ifdef __x86_64__
    *number = (int)regs.orig_rax;
    memcpy(args, (uint64_t[]){regs.rdi, regs.rsi, regs.rdx, regs.r10, regs.r8, regs.r9}, 6 * sizeof *args);
    return (long)regs.rax == -ERESTARTSYS;
#else
    /* arm64 has already moved the program counter back to the instruction, which is `svc 0`. */
    *number = (int)regs.regs[8];
    memcpy(args, regs.regs, 6 * sizeof *args);
    return (uint32_t)ptrace(PTRACE_PEEKTEXT, thread, regs.pc, 0L) == 0xD4000001;
#endif
}

static struct replay *find_replay(pid_t thread)
{
    FOR_EACH (replay, replays)
        if (replay->thread == thread)
            return replay;
    return NULL;
}

static void restore_mask(struct replay *replay, pid_t thread)
{
    if (replay && !replay->has_returned)
        replay->has_returned = ptrace(PTRACE_SETSIGMASK, thread, sizeof replay->mask, &replay->mask) == 0;
}

static void end_replay(struct replay *replay)
{
    if (replay)
        *replay = replays.items[--replays.count];
}

static void forget_thread(pid_t thread)
{
    end_replay(find_replay(thread));
    cut_write_forget(thread);
}

/* Blocks all signals. When the thread resumes, the kernel requeues the blocked signal with its siginfo. */
static void begin_replay(const struct restarter *restarter, pid_t thread)
{
    struct replay replay = {.thread = thread};
    uint64_t args[6], all = UINT64_MAX;
    int number;
    const struct reported_call *rule = read_interrupted_call(thread, &number, args)
                                           ? filter_find_rule(restarter->filter, number, args)
                                           : NULL;
    /* Not for clone: the new thread would inherit the blocked mask. */
    if (rule && rule->meaning != CALL_THREAD &&
        ptrace(PTRACE_GETSIGMASK, thread, sizeof all, &replay.mask) == 0 &&
        ptrace(PTRACE_SETSIGMASK, thread, sizeof all, &all) == 0)
        PUSH(replays, replay);
}

static void on_call_stop(pid_t thread)
{
    struct __ptrace_syscall_info call = {0};
    struct replay *replay = find_replay(thread);
    ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof call, &call);
    if (call.op == PTRACE_SYSCALL_INFO_EXIT)
        cut_write_on_return(thread);
    /* SIGSTOP and SIGCONT interrupt the call whatever the mask. It then restarts once more. */
    bool restarts = call.exit.rval == -ERESTARTSYS && replay && !replay->may_fail;
    if (call.op == PTRACE_SYSCALL_INFO_EXIT && !restarts)
        restore_mask(replay, thread);
    else if (call.op != PTRACE_SYSCALL_INFO_EXIT && replay && replay->has_returned)
        end_replay(replay);
}

/* Detach, since the new program has no handlers. The thread that called exec now has the main thread's id. */
static void on_exec(pid_t thread)
{
    unsigned long former_id = 0;
    ptrace(PTRACE_GETEVENTMSG, thread, 0L, &former_id);
    restore_mask(find_replay((pid_t)former_id), thread);
    end_replay(find_replay((pid_t)former_id));
    forget_thread(thread);
    ptrace(unwaited_on_exec(thread) ? PTRACE_CONT : PTRACE_DETACH, thread, 0L, 0L);
}

static void on_stop(const struct restarter *restarter, pid_t thread, int status)
{
    int event = status >> 16, signal = WSTOPSIG(status);
    bool is_awaited = handover_awaits(thread);
    /* Any other stop cancels the one that was asked for. */
    if (is_awaited && event != PTRACE_EVENT_STOP)
        ptrace(PTRACE_INTERRUPT, thread, 0L, 0L);
    if (is_awaited && event == PTRACE_EVENT_STOP) {
        restore_mask(find_replay(thread), thread);
        end_replay(find_replay(thread));
        cut_write_cancel(thread);
        ptrace(PTRACE_DETACH, thread, 0L, 0L);
    } else if (event == PTRACE_EVENT_EXEC) {
        on_exec(thread);
    } else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
        ptrace(PTRACE_LISTEN, thread, 0L, 0L);
    } else {
        bool is_signal = !event && signal != SYSCALL_STOP;
        if (is_signal)
            cut_write_on_signal(thread, signal);
        if (event == PTRACE_EVENT_FORK)
            unwaited_on_fork(thread);
        else if (signal == SYSCALL_STOP)
            on_call_stop(thread);
        else if (is_signal && !find_replay(thread))
            begin_replay(restarter, thread);
        bool stops_at_calls = find_replay(thread) || cut_write_is_resumed(thread);
        ptrace(stops_at_calls ? PTRACE_SYSCALL : PTRACE_CONT, thread, 0L, is_signal ? (long)signal : 0L);
    }
}

static bool is_asleep(pid_t thread)
{
    char path[32], text[512];
    snprintf(path, sizeof path, "/proc/%d/stat", thread);
    const char *end = read_text_at(AT_FDCWD, path, text, sizeof text) > 0 ? strrchr(text, ')') : NULL;
    return end && starts_with(end, ") S");
}

/* If a call sleeps and no notification is pending, it would block outside a sandbox too, so let the signal
 * interrupt it. Returns whether any restarted call has yet to return. */
static bool interrupt_blocked_calls(const struct restarter *restarter)
{
    bool some_pending = false;
    FOR_EACH (replay, replays) {
        some_pending |= !replay->has_returned;
        if (!replay->has_returned && is_asleep(replay->thread) &&
            poll(&(struct pollfd){restarter->listener, POLLIN | POLLOUT, 0}, 1, 0) == 0 &&
            is_asleep(replay->thread))
            replay->may_fail = ptrace(PTRACE_INTERRUPT, replay->thread, 0L, 0L) == 0;
    }
    return some_pending;
}

/* Repeats until it finds no new thread, since a thread may start another during the scan. */
static bool trace_process(pid_t pid)
{
    bool has_all = true;
    for (bool found_new = true; found_new;) {
        scoped_dir threads = list_threads(pid);
        found_new = false;
        for (struct dirent *entry; threads && (entry = next_entry(threads));) {
            pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
            if (handover_has(thread))
                has_all = false;
            else if (ptrace(PTRACE_SEIZE, thread, 0L, (long)TRACE_OPTIONS) == 0)
                found_new = true;
            /* EPERM is harmless for a thread that is traced already, or has exited (it has no VmSize). */
            else if (errno != ESRCH &&
                     process_status_field(thread, "\nTracerPid:", 10) != (uint64_t)getpid() &&
                     process_status_field(thread, "\nVmSize:", 10))
                return false;
        }
    }
    return has_all;
}

static int take_order(const struct restarter *restarter, int socket)
{
    struct trace_order order;
    if (read_exactly(socket, &order, sizeof order) < 0)
        return -1;
    if (order.attach.thread) {
        handover_begin(restarter->listener, order.attach);
        return 0;
    }
    unwaited_set_handling(order.thread, order.children);
    return write_all(socket, &(bool){order.children == CHILDREN_KEPT || trace_process(order.thread)},
                     sizeof(bool));
}

static _Noreturn void serve(const struct restarter *restarter, int socket)
{
    sigset_t child_only;
    sigemptyset(&child_only);
    sigaddset(&child_only, SIGCHLD);
    if (close_all_but((int[]){socket, restarter->listener}, 2) < 0 ||
        sigprocmask(SIG_BLOCK, &child_only, NULL) < 0)
        _exit(1);
    struct pollfd fds[] = {{socket, POLLIN, 0}, {signalfd(-1, &child_only, SFD_NONBLOCK), POLLIN, 0}};
    while (fds[1].fd >= 0) {
        int timeout = handover_update(restarter->listener, trace_process) ? HANDOVER_CHECK_MS : -1;
        /* After a failure the events are the last call's, and a read would block. */
        int ready = poll(fds, LENGTH(fds), interrupt_blocked_calls(restarter) ? BLOCKED_CHECK_MS : timeout);
        if (ready > 0 && fds[0].revents && take_order(restarter, socket) < 0)
            break;
        signals_next(fds[1].fd);
        /* Bounded, so that a flood of signals cannot keep the supervisor waiting. */
        int status;
        pid_t thread;
        for (int stops = 0; (thread = unwaited_wait(&status, restarter->unwaited_us)) > 0; stops++) {
            if (WIFSTOPPED(status))
                on_stop(restarter, thread, status);
            else
                forget_thread(thread);
            if (stops == MAX_STOPS && raise(SIGCHLD) == 0)
                break;
        }
    }
    _exit(0);
}

static bool send_order(struct restarter *restarter, struct trace_order order)
{
    scoped_fd theirs = -1;
    if (!restarter->pid) {
        void *shared = mmap(NULL, sizeof *restarter->unwaited_us, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        restarter->unwaited_us = shared == MAP_FAILED ? NULL : shared;
        restarter->pid = make_socket_pair(SOCK_SEQPACKET, &restarter->socket, &theirs) < 0 ? -1 : fork();
        if (restarter->pid == 0)
            serve(restarter, theirs);
    }
    return restarter->pid > 0 && send_with_fds(restarter->socket, &order, sizeof order, NULL, 0) == 0;
}

static bool have_traced(struct restarter *restarter, pid_t thread, enum child_handling children)
{
    bool is_traced = false;
    if (send_order(restarter, (struct trace_order){.thread = thread, .children = children}) &&
        becomes_readable(restarter->socket, ANSWER_TIMEOUT_MS))
        read_exactly(restarter->socket, &is_traced, sizeof is_traced);
    return is_traced;
}

void restarter_trace(struct restarter *restarter, pid_t thread)
{
    restarter->has_failed |= !have_traced(restarter, thread, CHILDREN_AS_BEFORE);
}

bool restarter_hand_over(struct restarter *restarter, struct attach_call call)
{
    return send_order(restarter, (struct trace_order){.attach = call});
}

void restarter_watch_children(struct restarter *restarter, pid_t thread, enum child_handling children)
{
    restarter->counts_children |= children != CHILDREN_KEPT;
    if (restarter->counts_children)
        have_traced(restarter, thread, children);
}

void restarter_stop(struct restarter *restarter)
{
    if (restarter->pid <= 0)
        return;
    /* The tracer also exits at the end of its socket, should the signal fail. */
    close_fd(&restarter->socket);
    kill_and_reap(&restarter->pid);
}
