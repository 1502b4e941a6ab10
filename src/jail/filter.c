#include "jail/filter.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Linux 5.19: once the supervisor has heard of a call, a signal no longer interrupts it. */
#define WAIT_KILLABLE (1UL << 5)

int filter_load(int variant, bool wants_listener)
{
    const struct sock_fprog *program = &filter_programs[variant];
    unsigned long flags = wants_listener ? SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE : 0;
    long outcome = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, program);
    if (outcome < 0 && errno == EINVAL && wants_listener)
        outcome = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags & ~WAIT_KILLABLE, program);
    return (int)outcome;
}
