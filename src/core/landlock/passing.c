/* Passes a descriptor from the tracer to a thread of the job, or the other way. Docker's filter refuses
 * pidfd_getfd, so the thread is made to use a Unix socket: its call is replaced by one step after another,
 * with its signals blocked. Other threads can disturb that, but the job gets only what the tracer chose to
 * give. */
#include "core/landlock/internal.h"

#include <stddef.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

enum { RED_ZONE = 128 };
enum step { STEP_SOCKET, STEP_CONNECT, STEP_MESSAGE, STEP_MOVE, STEP_CONTROL, STEP_CLOSE };

struct message {
    struct msghdr header;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    char byte;
};

/* One for each slot. */
static struct passing {
    struct exchange exchange;
    enum step step;
    bool is_open;
    int listener, peer;     /* the tracer's */
    int socket, to_close;   /* the job's */
    uint64_t message, mask; /* where the first is, and the signals that were blocked */
    long result;
} passings[SLOTS];

static void close_own_ends(struct passing *passing)
{
    if (passing->is_open) {
        close_fd(&passing->exchange.own);
        close_fd(&passing->listener);
        close_fd(&passing->peer);
    }
    passing->is_open = false;
}

void passing_forget(const struct task *task)
{
    close_own_ends(&passings[task->slot]);
}

static int address_for(const struct task *task, struct sockaddr_un *address)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" STORE_SOCKETS "/p%u", tracer->store, task->slot);
    return address_of_path(address, path);
}

long passing_begin(struct call *call, struct exchange exchange)
{
    struct task *task = call->task;
    struct sockaddr_un address;
    if (!task_take_slot(task))
        return close_fd(&exchange.own), -ENOBUFS;
    struct passing *passing = &passings[task->slot];
    close_own_ends(passing);
    *passing = (struct passing){.exchange = exchange,
                                .is_open = true,
                                .listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                                .peer = -1,
                                .message = (call->stack - RED_ZONE - sizeof(struct message)) & ~UINT64_C(15)};
    make_store_folder(STORE_SOCKETS);
    int length = address_for(task, &address);
    unlink(address.sun_path);
    if (length < 0 || bind(passing->listener, (struct sockaddr *)&address, (socklen_t)length) < 0 ||
        listen(passing->listener, 1) < 0 ||
        ptrace(PTRACE_GETSIGMASK, task->tid, sizeof passing->mask, &passing->mask) < 0 ||
        ptrace(PTRACE_SETSIGMASK, task->tid, sizeof passing->mask, &(uint64_t){UINT64_MAX}) < 0)
        return close_own_ends(passing), -ENOMEM;
    task->is_passing = true;
    return passing_next_call(call);
}

static long replace(struct call *call, long number, uint64_t first, uint64_t second, uint64_t third)
{
    call->replacement = number;
    memcpy(call->args, (uint64_t[]){first, second, third}, 3 * sizeof first);
    return PROCEED;
}

// NOLINTBEGIN(performance-no-int-to-ptr): these addresses are the job's
/* Below its stack, where a signal's frame would go. If that fails, so does the call. */
static void put_message(const struct task *task, const struct passing *passing)
{
    char *at = (char *)(uintptr_t)passing->message;
    struct message message = {.header = {.msg_iov = (struct iovec *)(at + offsetof(struct message, data)),
                                         .msg_iovlen = 1,
                                         .msg_control = at + offsetof(struct message, control),
                                         .msg_controllen = sizeof message.control},
                              .data = {at + offsetof(struct message, byte), 1}};
    struct cmsghdr rights = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(message.control, &rights, sizeof rights);
    memcpy(message.control + CMSG_LEN(0), &passing->exchange.theirs, sizeof(int));
    task_write(task, passing->message, &message, sizeof message);
}
// NOLINTEND(performance-no-int-to-ptr)

long passing_next_call(struct call *call)
{
    const struct passing *passing = &passings[call->task->slot];
    uint64_t socket = (uint64_t)passing->socket;
    struct sockaddr_un address;
    switch (passing->step) {
    case STEP_SOCKET:
        return replace(call, SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    case STEP_CONNECT: {
        int length = address_for(call->task, &address);
        return replace(call, SYS_connect, socket, call_put(call, &address, sizeof address), (uint64_t)length);
    }
    case STEP_MESSAGE:
        put_message(call->task, passing);
        return passing->exchange.use ? replace(call, SYS_sendmsg, socket, passing->message, MSG_NOSIGNAL)
                                     : replace(call, SYS_recvmsg, socket, passing->message, MSG_CMSG_CLOEXEC);
    case STEP_MOVE: /* the socket has the lowest free number, which is what open returns */
        return replace(call, SYS_dup3, (uint64_t)passing->to_close, socket,
                       passing->exchange.flags & O_CLOEXEC);
    case STEP_CONTROL: /* the kernel refuses this wherever an open would not have done it */
        return replace(call, SYS_ioctl, socket, TIOCSCTTY, 0);
    default:
        return replace(call, SYS_close, (uint64_t)passing->to_close, 0, 0);
    }
}

static long on_connected(struct passing *passing)
{
    passing->peer = accept4(passing->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    return result_of(passing->peer < 0 || passing->exchange.use
                         ? passing->peer
                         : send_with_fds(passing->peer, "", 1, &passing->exchange.own, 1));
}

static long use_received(const struct passing *passing)
{
    scoped_fd theirs = -1;
    receive_with_fds(passing->peer, &(char){0}, 1, &theirs, 1);
    return passing->exchange.use(theirs, &passing->exchange);
}

static long find_given(const struct task *task, struct passing *passing)
{
    struct message message;
    if (!task_read(task, passing->message, &message, sizeof message) ||
        (message.header.msg_flags & MSG_CTRUNC))
        return -EMFILE;
    memcpy(&passing->to_close, message.control + CMSG_LEN(0), sizeof(int));
    return 0;
}

long passing_on_result(struct task *task, long result)
{
    struct passing *passing = &passings[task->slot];
    enum step done = passing->step++;
    bool gives = !passing->exchange.use;
    if (done == STEP_SOCKET)
        passing->socket = passing->to_close = (int)result;
    else if (done == STEP_CONNECT && result >= 0)
        result = on_connected(passing);
    else if (done == STEP_MESSAGE && result >= 0)
        result = gives ? find_given(task, passing) : use_received(passing);
    if (done < STEP_CONTROL)
        passing->result = result;
    if (result < 0 || (done == STEP_MESSAGE && !gives) ||
        (done == STEP_MOVE && (passing->exchange.flags & O_NOCTTY)))
        passing->step = STEP_CLOSE;
    if (done != STEP_CLOSE && passing->socket >= 0)
        return PROCEED;
    ptrace(PTRACE_SETSIGMASK, task->tid, sizeof passing->mask, &passing->mask);
    close_own_ends(passing);
    task->is_passing = false;
    return passing->result;
}
