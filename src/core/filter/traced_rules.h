/* Which system calls a job may make where it has no namespaces. Only compiler.c includes this file.
 *
 * The lists do not build on those of rules.h, because most calls there are safe only within a namespace. A
 * call that notifies stops for the tracer (core/landlock/). One that is in no list gets ENOSYS. */
#pragma once

#include "core/filter/rules.h"

#include <asm/termbits.h>

static const char *const untraced_calls[] = {
    /* They use a descriptor as it was opened, and Landlock has decided on that. */
    "close close_range copy_file_range dup dup2 dup3 fadvise64 fchdir fcntl fdatasync flock fstat fstatfs "
    "fsync ftruncate getdents getdents64 lseek pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 "
    "read readahead readv sendfile splice sync_file_range tee umask write writev",
    /* With AT_EMPTY_PATH. Landlock does not mediate them, so the tracer could not make them a wall. */
    "newfstatat statx",
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 futex "
    "futex_waitv inotify_init inotify_init1 inotify_rm_watch pause poll ppoll pselect6 select",
    /* Memory, except the tracer's pages. */
    "brk get_mempolicy madvise mbind membarrier mincore mlock mlock2 mlockall mmap mprotect mremap msync "
    "munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect set_mempolicy",
    /* They reach only the calling process, its children and its session. */
    "arch_prctl clone exit exit_group fork getcpu getpgrp getpid getppid getrlimit getrusage gettid prctl "
    "prlimit64 restart_syscall rseq sched_get_priority_max sched_get_priority_min sched_yield "
    "set_robust_list set_tid_address setpgid setrlimit setsid vfork wait4 waitid",
    "capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid setgid "
    "setgroups setregid setresgid setresuid setreuid setuid",
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday nanosleep rt_sigaction "
    "rt_sigpending rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigtimedwait setitimer sigaltstack signalfd "
    "signalfd4 time timer_create timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create "
    "timerfd_gettime timerfd_settime times",
    /* Every socket is a Unix socket of a connected type, so these ignore an address. */
    "recvfrom recvmmsg recvmsg sendmmsg sendmsg sendto setsockopt shutdown",
    /* Not Landlock's own calls: a rule would keep a deleted file where it is not counted. */
    "seccomp",
    "getrandom sysinfo uname",
    NULL,
};

static const char *const traced_calls[] = {
    /* The tracer translates the path, and Landlock decides. */
    "access chdir creat execve execveat faccessat faccessat2 getcwd link linkat lstat mkdir mkdirat mknod "
    "mknodat open openat readlink readlinkat stat statfs symlink symlinkat",
    /* The tracer makes these changes itself. */
    "chmod chown fchmod fchmodat fchmodat2 fchown fchownat futimesat inotify_add_watch lchown rename "
    "renameat "
    "renameat2 rmdir syncfs truncate unlink unlinkat utime utimensat utimes",
    "accept accept4 bind connect getpeername getsockname getsockopt listen socket socketpair",
    /* They get ENOSYS, and a job that fails is told why. */
    "memfd_create shmget",
    /* They name a process. */
    "getpgid getpriority getsid kill rt_sigqueueinfo rt_tgsigqueueinfo sched_getaffinity "
    "sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval sched_setparam sched_setscheduler "
    "sched_setaffinity setpriority tgkill tkill",
    NULL,
};

/* Landlock does not mediate extended attributes, and fallocate would fill the disk between two samples. */
static const char *const unsupported_calls[] = {
    "fallocate fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr "
    "lremovexattr lsetxattr removexattr setxattr",
    NULL};

/* Other requests change a file's flags, read the host's interfaces, or aim SIGIO at a process. */
static const uint32_t harmless_ioctls[] = {
    FIOCLEX, FIONBIO, FIONCLEX, FIONREAD, TCGETS, TCGETS2, TIOCGPGRP, TIOCGWINSZ, TCSETS, TCSETSF, TCSETSW,
    TIOCOUTQ,
    /* The job has no terminal but its own, and these signal only those who have that one. */
    TCFLSH, TCSBRK, TCSBRKP, TCSETS2, TCSETSF2, TCSETSW2, TCXONC, TIOCGPTLCK, TIOCGPTN, TIOCGSID, TIOCNOTTY,
    TIOCPKT, TIOCSCTTY, TIOCSIG, TIOCSPGRP, TIOCSPTLCK, TIOCSWINSZ};

/* The mask leaves out the upper bits, which a process can have the kernel ignore. */
#define IN_TRACER_PAGES(index) BITS(index, (1ULL << 48) - TRACER_PAGES_END, 0)
#define TRACE(name) NOTIFY(name, CALL_TRACED)

static const struct rule traced_exceptions[] = {
    {TRACE("newfstatat"), .tests = {BITS(3, AT_EMPTY_PATH, 0)}},
    {TRACE("statx"), .tests = {BITS(2, AT_EMPTY_PATH, 0)}},
    /* With an id. */
    {TRACE("prlimit64"), .tests = {{0, SCMP_CMP_NE, 0, 0}}},
    /* With an internet address, which is 16 bytes long. */
    {TRACE("sendto"), .tests = {HAS(5, 16)}},
    {TRACE("mmap"), .tests = {HAS(3, MAP_SHARED | MAP_ANONYMOUS)}},
    /* Nothing may replace or change the pages that hold checked arguments. */
    {TRACE("brk"), .tests = {IN_TRACER_PAGES(0)}},
    {REFUSE("mmap"), .tests = {IN_TRACER_PAGES(0), HAS(3, MAP_FIXED)}},
    {REFUSE("munmap"), .tests = {IN_TRACER_PAGES(0)}},
    {REFUSE("mprotect"), .tests = {IN_TRACER_PAGES(0)}},
    {REFUSE("pkey_mprotect"), .tests = {IN_TRACER_PAGES(0)}},
    {REFUSE("madvise"), .tests = {IN_TRACER_PAGES(0)}},
    {REFUSE("mremap"), .tests = {IN_TRACER_PAGES(0)}},
    {REFUSE("mremap"), .tests = {HAS(3, MREMAP_FIXED), IN_TRACER_PAGES(4)}},
    /* Such a child would outlive the tracer. */
    {REFUSE("clone"), .tests = {HAS(0, CLONE_UNTRACED)}},
    /* The tracer must be able to read the process. */
    {ANSWER("prctl", EPERM), .tests = {INT_IS(0, PR_SET_DUMPABLE), INT_IS(1, 0)}},
    /* They choose the process that gets SIGIO. */
    {TRACE("fcntl"), .tests = {INT_IS(1, F_SETOWN)}},
    {ANSWER("fcntl", EINVAL), .tests = {INT_IS(1, F_SETOWN_EX)}},
    /* A Unix socket that stands for a TCP socket has no such options. */
    {TRACE("setsockopt"), .tests = {INT_IS(1, IPPROTO_IP)}},
    {TRACE("setsockopt"), .tests = {INT_IS(1, IPPROTO_TCP)}},
    {TRACE("setsockopt"), .tests = {INT_IS(1, SOL_SOCKET), INT_IS(2, SO_REUSEPORT)}},
    {ANSWER("sync", 0)},
};
