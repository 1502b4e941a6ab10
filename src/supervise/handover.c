/* A thread can have only one tracer. So before a debugger or LeakSanitizer attaches to a thread that
 * call_restart.c traces, the tracer detaches from it, and attaches again once that debugger has exited. */
#include "supervise/handover.h"

#include "util/process_tree.h"
#include "util/tracee.h"

#include <linux/seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <unistd.h>

struct handover {
    struct attach_call call;
    bool is_awaited, was_traced;
};

static ARRAY(struct handover) handovers;

static void let_proceed(int listener, const struct attach_call *call)
{
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
          &(struct seccomp_notif_resp){.id = call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

static struct handover *find(pid_t thread, bool is_awaited)
{
    FOR_EACH (handover, handovers)
        if (handover->call.thread == thread && handover->is_awaited == is_awaited)
            return handover;
    return NULL;
}

void handover_begin(int listener, struct attach_call call)
{
    /* Only a stopped thread can be detached from. This fails unless the thread is ours. */
    bool is_traced = ptrace(PTRACE_INTERRUPT, call.thread, 0L, 0L) == 0;
    struct handover *earlier = is_traced ? NULL : find(call.thread, false);
    if (earlier)
        earlier->call = call;
    else
        PUSH(handovers, (struct handover){call, is_traced, is_traced && !call.is_threads_own});
    /* A thread cannot stop while its call waits. So it leaves the call, stops, and makes the call again. */
    if (is_traced && call.is_threads_own)
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
              &(struct seccomp_notif_resp){.id = call.id, .error = -ERESTARTNOINTR});
    else if (!is_traced)
        let_proceed(listener, &call);
}

bool handover_awaits(pid_t thread)
{
    return find(thread, true);
}

bool handover_has(pid_t thread)
{
    return find(thread, true) || find(thread, false);
}

/* A thread that has exited (it has no VmSize) will never stop. */
static bool is_free(pid_t thread)
{
    return process_status_field(thread, "\nTracerPid:", 10) != (uint64_t)getpid() ||
           !process_status_field(thread, "\nVmSize:", 10);
}

bool handover_update(int listener, bool (*retrace)(pid_t thread))
{
    for (size_t i = handovers.count; i-- > 0;) {
        struct handover *handover = &handovers.items[i], ended = *handover;
        if (handover->is_awaited && is_free(handover->call.thread)) {
            handover->is_awaited = false;
            if (!handover->call.is_threads_own)
                let_proceed(listener, &handover->call);
        } else if (!handover->is_awaited &&
                   (kill(ended.call.debugger, 0) < 0 || kill(ended.call.thread, 0) < 0)) {
            *handover = handovers.items[--handovers.count];
            if (ended.was_traced)
                retrace(ended.call.thread);
        }
    }
    return handovers.count;
}
