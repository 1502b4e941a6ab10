/* Works around a bug in gVisor before 2023: stat refuses AT_NO_AUTOMOUNT, so `ls -l` fails on every file. The
 * guest's first process traces the job, and clears that flag in those calls. Containment does not depend on
 * this. */
#include "backend/vm/guest/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))

bool stat_fixup_is_needed(void)
{
#ifdef __x86_64__
    return fstatat(AT_FDCWD, "/", &(struct stat){0}, AT_NO_AUTOMOUNT) < 0 && errno == EINVAL;
#else
    return false;
#endif
}

int stat_fixup_load_filter(void)
{
    struct sock_filter program[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_statx, 0, 2),
        LOAD(args[2]),
        BPF_STMT(BPF_JMP | BPF_JA, 2),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_newfstatat, 0, 3),
        LOAD(args[3]),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, AT_NO_AUTOMOUNT, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(program), program});
}

int stat_fixup_attach(pid_t job)
{
    return (int)ptrace(
        PTRACE_SEIZE, job, 0L,
        (long)(PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE));
}

static void clear_flag(pid_t thread)
{
#ifdef __x86_64__
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, thread, 0L, &registers) < 0)
        return;
    *(registers.orig_rax == SYS_statx ? &registers.rdx : &registers.r10) &=
        ~(unsigned long long)AT_NO_AUTOMOUNT;
    ptrace(PTRACE_SETREGS, thread, 0L, &registers);
#else
    (void)thread;
#endif
}

void stat_fixup_resume(pid_t thread, int wait_status)
{
    int event = wait_status >> 16, signal = WSTOPSIG(wait_status);
    if (event == PTRACE_EVENT_SECCOMP)
        clear_flag(thread);
    if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
        ptrace(PTRACE_LISTEN, thread, 0L, 0L);
    else
        ptrace(PTRACE_CONT, thread, 0L, event ? 0L : (long)signal);
}
