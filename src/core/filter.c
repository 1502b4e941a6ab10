/* Loads a system call filter, and finds the rule by which a call was reported. */
#include "core/filter.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Linux 5.19: once the supervisor has heard of a call, a signal no longer interrupts it. */
#define WAIT_KILLABLE (1UL << 5)

const struct reported_call *filter_find_rule(int variant, int number, const uint64_t args[6])
{
    for (const struct reported_call *rule = filters[variant].reported; *rule->name; rule++) {
        bool matches = rule->number == number;
        for (size_t i = 0; matches && i < 6; i++)
            matches = (args[i] & rule->tests[i].mask) == rule->tests[i].value;
        if (matches)
            return rule;
    }
    return NULL;
}

bool filter_listener_is_taken(void)
{
    static const struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    static const struct sock_fprog program = {1, (struct sock_filter *)&allow};
    /* With no exit signal, the child is not seen by a handler or a wait that is meant for others. */
    pid_t child = prctl(PR_GET_SECCOMP) > 0 ? (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, NULL) : -1;
    if (child == 0)
        _exit(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program) < 0 &&
              errno == EBUSY);
    int status = 0;
    return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) > 0 && WEXITSTATUS(status);
}

int filter_add_shared(void)
{
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filters[FILTER_SHARED].exceptions);
}

int filter_load(int variant, bool wants_listener)
{
    const struct filter *filter = &filters[variant];
    unsigned long flags = wants_listener ? SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE : 0;
    long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter->exceptions);
    if (listener < 0 && errno == EINVAL && wants_listener)
        listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags & ~WAIT_KILLABLE, &filter->exceptions);
    return listener < 0 || syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter->allowlist) < 0
               ? -1
               : (int)listener;
}
