/* Run by PID 1 and the proxy: drops the caller's uid and all capabilities. PID 1 also loads the system call
 * filter. All of this happens before the job exists, so the job inherits no privilege. */
#include "core/internal.h"

#include "core/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

void privileges_become_job_user(const struct identity *identity)
{
    /* Capabilities survive this, because the namespace has no uid 0 to change from. The calls are raw so that
     * they change only this thread. */
    if (identity->switched) {
        must(syscall(SYS_setresgid, SANDBOX_ID, SANDBOX_ID, SANDBOX_ID), "leave root's group");
        must(syscall(SYS_setresuid, SANDBOX_ID, SANDBOX_ID, SANDBOX_ID), "leave root's uid");
    }
}

int capabilities_drop(void)
{
    unsigned long capability = 0;
    while (prctl(PR_CAPBSET_DROP, capability) == 0)
        capability++;
    /* Confirm that the loop reached the last capability, and did not stop at a failed drop. */
    if (errno != EINVAL || capability <= CAP_AUDIT_READ || prctl(PR_CAPBSET_READ, capability) >= 0)
        return -1;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return (int)syscall(SYS_capset, &header, none);
}

void privileges_drop(void)
{
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
    must(capabilities_drop(), "drop all capabilities");
}

void privileges_protect_process(void)
{
    /* The job has our uid. This keeps it out of our memory, our descriptors and our binary. */
    must(prctl(PR_SET_DUMPABLE, 0), "protect PID 1 from the job");
}

int privileges_load_variant(int variant)
{
    bool reports = *filters[variant].reported->name;
    int listener = filter_load(variant, reports);
    /* The supervisor is given a descriptor that never has anything to read. */
    return listener < 0 || reports ? listener : eventfd(0, EFD_CLOEXEC);
}

int privileges_load_filter(int variant)
{
    int listener = must(privileges_load_variant(variant), "load the system call filter");

    /* One call for each of the filter's two programs. Unfiltered, both fail with EBADF. */
    bool is_filtered =
        fcntl(-1, F_SETLEASE, 0) < 0 && errno == EINVAL && vmsplice(-1, NULL, 0, 0) < 0 && errno == ENOSYS;
    must(is_filtered ? 0 : -1, "confirm that the system call filter is in force");
    return listener;
}
