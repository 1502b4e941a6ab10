/* Which system calls a job may make. Read only by compiler.c.
 *
 * A filter is two programs, an allowlist and the exceptions to it. A call that is in neither gets ENOSYS,
 * so that libc falls back as on an older kernel. That is the fate of clone3, whose flags a filter cannot
 * read; of io_uring, which makes sockets without the socket call; and of vmsplice, which pins pages out of
 * sight. */
#pragma once

#include "core/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>

static const char *const allowed_calls[] = {
    /* Files. The mount namespace decides what they reach. */
    "access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat faccessat2 "
    "fadvise64 "
    "fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat fcntl fdatasync flock fstat fstatfs fsync "
    "ftruncate "
    "futimesat getcwd getdents getdents64 ioctl lchown link linkat lseek lstat mkdir mkdirat mknod mknodat "
    "newfstatat open openat openat2 pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read "
    "readahead "
    "readlink readlinkat readv rename renameat renameat2 rmdir sendfile splice stat statfs statx symlink "
    "symlinkat "
    "sync_file_range tee truncate umask unlink unlinkat utime utimensat utimes write writev",
    "fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr lremovexattr "
    "lsetxattr "
    "removexattr setxattr",
    /* Waiting. */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 futex "
    "futex_waitv "
    "inotify_add_watch inotify_init inotify_init1 inotify_rm_watch pause poll ppoll pselect6 select",
    /* Memory. BLAS libraries set a NUMA policy at start-up. */
    "brk get_mempolicy madvise mbind membarrier memfd_create mincore mlock mlock2 mlockall mmap mprotect "
    "mremap "
    "msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect set_mempolicy",
    /* Processes. The PID namespace decides whom they reach. */
    "arch_prctl clone execve execveat exit exit_group fork get_robust_list getcpu getpgid getpgrp getpid "
    "getppid "
    "getpriority getrlimit getrusage getsid gettid ioprio_get ioprio_set pidfd_open prctl prlimit64 "
    "restart_syscall "
    "rseq "
    "sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam "
    "sched_getscheduler sched_rr_get_interval sched_setparam sched_setscheduler sched_yield set_robust_list "
    "set_tid_address setpgid setpriority setrlimit setsid vfork wait4 waitid",
    /* Identity. There is one uid and no capability, so the kernel refuses any real change. */
    "capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid setgid "
    "setgroups "
    "setregid setresgid setresuid setreuid setuid",
    /* Signals and time. */
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday kill nanosleep "
    "pidfd_send_signal "
    "rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait "
    "rt_tgsigqueueinfo setitimer sigaltstack signalfd signalfd4 tgkill time timer_create timer_delete "
    "timer_getoverrun timer_gettime timer_settime timerfd_create timerfd_gettime timerfd_settime times tkill",
    /* Sockets, once made. The network namespace decides whom they reach. */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg recvmsg "
    "sendmmsg "
    "sendmsg sendto setsockopt shutdown",
    /* The IPC namespace's own. */
    "mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd "
    "semctl "
    "semget semop semtimedop shmat shmctl shmdt shmget",
    /* A job may confine itself further. */
    "landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp",
    "getrandom sysinfo uname",
    NULL,
};

/* Refused and reported by name. */
static const char *const refused_calls[] = {
    /* They change the view. */
    "chroot fsconfig fsmount fsopen fspick mount mount_setattr move_mount open_by_handle_at open_tree "
    "pivot_root "
    "setns umount2 unshare",
    /* They reach into another process. */
    "kcmp migrate_pages move_pages pidfd_getfd process_madvise process_vm_readv process_vm_writev ptrace",
    /* Keyrings have no namespace. */
    "add_key keyctl request_key",
    /* Much kernel code that no ordinary job needs. */
    "bpf fanotify_init modify_ldt perf_event_open userfaultfd",
    /* They belong to the host. */
    "acct adjtimex clock_adjtime clock_settime delete_module finit_module init_module ioperm iopl "
    "kexec_file_load "
    "kexec_load quotactl reboot setdomainname sethostname settimeofday swapoff swapon syslog vhangup",
    /* It would widen limits.cpus. */
    "sched_setaffinity",
    NULL,
};

static const char *const path_calls[] = {"access chdir creat execve lstat mkdir readlink stat", NULL};
static const char *const path_at_calls[] = {
    "faccessat faccessat2 mkdirat newfstatat openat2 readlinkat statx", NULL};

/* Asked to become nobody, the kernel calls the id invalid here. Programs expect the usual "not permitted". */
static const char *const identity_calls[] = {"setgid setregid setresgid setresuid setreuid setuid", NULL};
enum { NOBODY = 65534 };

static const char *const checker_calls[] = {"exit_group read write", NULL};

/* Sockets, threads, and what the resolver needs. Its view is read-only. */
static const char *const proxy_calls[] = {
    "accept4 bind connect getpeername getsockname getsockopt pipe2 poll ppoll recvfrom recvmsg sendmmsg "
    "sendmsg sendto "
    "setsockopt shutdown splice",
    "close fcntl fstat lseek newfstatat openat pread64 read readv statx write writev",
    "brk exit exit_group futex madvise mmap mprotect mremap munmap restart_syscall rseq rt_sigaction "
    "rt_sigprocmask "
    "rt_sigreturn sched_yield set_robust_list",
    "clock_gettime clock_nanosleep getegid geteuid getgid getpid getrandom gettid gettimeofday getuid "
    "sysinfo uname",
    NULL,
};

/* What runsc needs on top of a job's calls, to build its own sandbox and to run the guest's processes. */
static const char *const runsc_calls[] = {"chroot mount pivot_root ptrace setns umount2 unshare", NULL};

struct rule {
    const char *call;
    uint32_t action;
    enum call_meaning meaning;
    int only_with; /* FILTER_* */
    struct scmp_arg_cmp tests[3];
};

/* Masked tests: they ignore the upper half of an int, as the kernel does. */
#define BITS(index, mask, value) \
    { \
        (index), SCMP_CMP_MASKED_EQ, (mask), (value) \
    }
#define INT_IS(index, value) BITS(index, 0xFFFFFFFFU, value)
#define HAS(index, bits) BITS(index, bits, bits)
#define ALLOW(name) .call = (name), .action = SCMP_ACT_ALLOW
#define ANSWER(name, number) .call = (name), .action = SCMP_ACT_ERRNO(number)
#define NOTIFY(name, what) .call = (name), .action = SCMP_ACT_NOTIFY, .meaning = (what)
#define REFUSE(name) NOTIFY(name, CALL_REFUSED)
/* clang-format off */
#define HANDLER_FOR(signal) {NOTIFY("rt_sigaction", CALL_SET_HANDLER), .tests = {INT_IS(0, signal), {1, SCMP_CMP_GT, 0, 0}}}
/* The last is for the real-time signals. */
#define SENDING(name, what, index) \
    {NOTIFY(name, what), .tests = {INT_IS(index, SIGHUP)}}, {NOTIFY(name, what), .tests = {INT_IS(index, SIGINT)}}, \
    {NOTIFY(name, what), .tests = {INT_IS(index, SIGQUIT)}}, {NOTIFY(name, what), .tests = {INT_IS(index, SIGTERM)}}, \
    {NOTIFY(name, what), .tests = {BITS(index, 0xFFFFFFE0U, 32)}}
/* clang-format on */

/* Calls that are allowed for some arguments only. */
static const struct rule narrow_rules[] = {
    /* Other families, such as AF_VSOCK, cross the network namespace, or load kernel modules on demand. So do
     * protocols other than TCP and UDP. Routing sockets are how a program lists its interfaces. */
    {ALLOW("socket"), .tests = {INT_IS(0, AF_UNIX)}},
    {ALLOW("socket"), .tests = {INT_IS(0, AF_INET), BITS(1, 0xF, SOCK_STREAM), INT_IS(2, 0)}},
    {ALLOW("socket"), .tests = {INT_IS(0, AF_INET), BITS(1, 0xF, SOCK_STREAM), INT_IS(2, 6)}},
    {ALLOW("socket"), .tests = {INT_IS(0, AF_INET), BITS(1, 0xF, SOCK_DGRAM), INT_IS(2, 0)}},
    {ALLOW("socket"), .tests = {INT_IS(0, AF_INET), BITS(1, 0xF, SOCK_DGRAM), INT_IS(2, 17)}},
    {ALLOW("socket"), .tests = {INT_IS(0, AF_INET6), BITS(1, 0xF, SOCK_STREAM), INT_IS(2, 0)}},
    {ALLOW("socket"), .tests = {INT_IS(0, AF_INET6), BITS(1, 0xF, SOCK_STREAM), INT_IS(2, 6)}},
    {ALLOW("socket"), .tests = {INT_IS(0, AF_INET6), BITS(1, 0xF, SOCK_DGRAM), INT_IS(2, 0)}},
    {ALLOW("socket"), .tests = {INT_IS(0, AF_INET6), BITS(1, 0xF, SOCK_DGRAM), INT_IS(2, 17)}},
    {ALLOW("socket"), .tests = {INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_ROUTE)}},
    {ALLOW("socketpair"), .tests = {INT_IS(0, AF_UNIX)}},
    /* Asking, and the default with or without a random layout. */
    {ALLOW("personality"), .tests = {INT_IS(0, 0xFFFFFFFFU)}},
    {ALLOW("personality"), .tests = {BITS(0, 0xFFFBFFFFU, 0)}},
    /* They would flush the host's disks, and the job has nothing there. */
    {ANSWER("sync", 0)},
    {ANSWER("syncfs", 0)},
};

/* No Unix sockets: in the host's network namespace, they would reach its abstract ones. */
static const struct rule proxy_rules[] = {
    {ALLOW("socket"), .tests = {INT_IS(0, AF_INET)}},
    {ALLOW("socket"), .tests = {INT_IS(0, AF_INET6)}},
    {ALLOW("socket"), .tests = {INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_ROUTE)}},
    {ALLOW("clone"), .tests = {HAS(0, CLONE_THREAD)}},
    {ALLOW("ioctl"), .tests = {INT_IS(1, FIONREAD)}},
};

/* Exceptions to the lists. Two rules that give one call different answers fail the build. */
static const struct rule exceptions[] = {
    /* The usual "not here" for what runtimes try at start-up, so that it is not reported as an attempt. */
    {ANSWER("socket", EAFNOSUPPORT), .tests = {INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_AUDIT)}},
    /* A user namespace is the way to every other namespace, and to much kernel code meant for root. */
    {REFUSE("clone"), .tests = {HAS(0, CLONE_NEWUSER)}},
    /* They type into a terminal. The job has none of the caller's; this is the second wall. */
    {REFUSE("ioctl"), .tests = {INT_IS(1, TIOCSTI)}},
    {REFUSE("ioctl"), .tests = {INT_IS(1, TIOCLINUX)}},
    /* Line disciplines are modules, loaded on demand. */
    {REFUSE("ioctl"), .tests = {INT_IS(1, TIOCSETD)}},
    /* It would let the job answer in the supervisor's place. */
    {REFUSE("seccomp"),
     .tests = {INT_IS(0, SECCOMP_SET_MODE_FILTER), HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)}},
    /* PID 1 shares the job's uid, and has to keep working. */
    {REFUSE("prlimit64"), .tests = {INT_IS(0, 1)}},
    {REFUSE("sched_setscheduler"), .tests = {INT_IS(0, 1)}},
    /* A lease on a mounted file would stall the host's programs that open it. */
    {ANSWER("fcntl", EINVAL), .tests = {INT_IS(1, F_SETLEASE)}},
    {REFUSE("socket"), .tests = {INT_IS(0, AF_VSOCK)}},
    {REFUSE("socket"), .tests = {INT_IS(0, AF_PACKET)}},
    {REFUSE("socket"), .tests = {INT_IS(0, AF_ALG)}},
    {REFUSE("socket"), .tests = {INT_IS(0, AF_INET), BITS(1, 0xF, SOCK_RAW)}},
    {REFUSE("socket"), .tests = {INT_IS(0, AF_INET6), BITS(1, 0xF, SOCK_RAW)}},

    /* The watchdog reads one descriptor table for each process, so a thread may not have its own. */
    {ANSWER("close_range", EINVAL), .only_with = FILTER_WATCHDOG, .tests = {HAS(2, CLOSE_RANGE_UNSHARE)}},
    {REFUSE("clone"), .only_with = FILTER_WATCHDOG,
     .tests = {BITS(0, CLONE_THREAD | CLONE_FILES, CLONE_THREAD)}},
    /* The watchdog cannot see what these hold. */
    {REFUSE("msgget"), .only_with = FILTER_WATCHDOG},
    {REFUSE("semget"), .only_with = FILTER_WATCHDOG},
    /* PID 1 has turned huge pages off. */
    {ANSWER("prctl", EINVAL), .only_with = FILTER_WATCHDOG, .tests = {INT_IS(0, PR_SET_THP_DISABLE)}},
    /* Buffers keep the default size, which is what the watchdog assumes of one that it cannot see. */
    {ANSWER("setsockopt", 0), .only_with = FILTER_WATCHDOG,
     .tests = {INT_IS(1, SOL_SOCKET), INT_IS(2, SO_SNDBUF)}},
    {ANSWER("setsockopt", 0), .only_with = FILTER_WATCHDOG,
     .tests = {INT_IS(1, SOL_SOCKET), INT_IS(2, SO_RCVBUF)}},
    /* Nor may a pipe pass its default. This one test is not masked, so at worst it refuses too much. */
    {ANSWER("fcntl", EPERM), .only_with = FILTER_WATCHDOG,
     .tests = {INT_IS(1, F_SETPIPE_SZ), {2, SCMP_CMP_GT, 65536, 0}}},
};

static const struct rule runsc_exceptions[] = {
    {ANSWER("socket", EAFNOSUPPORT), .tests = {INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_AUDIT)}},
    {ANSWER("ioctl", EPERM), .tests = {INT_IS(1, TIOCSTI)}},
    {ANSWER("ioctl", EPERM), .tests = {INT_IS(1, TIOCSETD)}},
    {ANSWER("fcntl", EINVAL), .tests = {INT_IS(1, F_SETLEASE)}},
    /* As on a kernel that lacks it. runsc's systrap platform asks, and gives up on any other answer. */
    {ANSWER("seccomp", EINVAL),
     .tests = {INT_IS(0, SECCOMP_SET_MODE_FILTER), HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)}},
    /* The guest's memory is one memfd, which is how it is counted. The sealed ones are small, and runsc's
       own. */
    {NOTIFY("memfd_create", CALL_MEMFD), .tests = {BITS(1, MFD_ALLOW_SEALING, 0)}},
};

/* Calls that the supervisor hears of and then lets go ahead. A refusal of the same call wins. */
static const struct rule observations[] = {
    /* Heard only to be reported: the namespace is what stops them. An address has a length of 16 to 31. */
    {NOTIFY("connect", CALL_CONNECT)},
    {NOTIFY("sendto", CALL_SENDTO), .tests = {HAS(5, 16)}},
    {NOTIFY("sendmsg", CALL_SENDMSG), .tests = {BITS(2, MSG_EOR, 0)}},

    {NOTIFY("open", CALL_OPEN), .only_with = FILTER_PATHS},
    {NOTIFY("openat", CALL_OPEN_AT), .only_with = FILTER_PATHS},

    {NOTIFY("mmap", CALL_SHARED_MAPPING), .only_with = FILTER_WATCHDOG,
     .tests = {HAS(3, MAP_SHARED | MAP_ANONYMOUS)}},
    {NOTIFY("memfd_create", CALL_MEMFD), .only_with = FILTER_WATCHDOG},
    /* Threads can come and go between two samples. libc blocks signals while it makes one. */
    {NOTIFY("clone", CALL_THREAD), .only_with = FILTER_WATCHDOG,
     .tests = {HAS(0, CLONE_THREAD | CLONE_FILES)}},

    /* A signal handler can make any of the above fail, so these tell watch/restart.c whom to follow. Few
     * handlers are heard of, because posix_spawn resets every one. */
    HANDLER_FOR(SIGALRM),
    HANDLER_FOR(SIGCHLD),
    HANDLER_FOR(SIGIO),
    HANDLER_FOR(SIGUSR1),
    HANDLER_FOR(SIGUSR2),
    {NOTIFY("setitimer", CALL_SET_TIMER), .tests = {INT_IS(0, ITIMER_VIRTUAL)}},
    {NOTIFY("setitimer", CALL_SET_TIMER), .tests = {INT_IS(0, ITIMER_PROF)}},
    {NOTIFY("timer_create", CALL_SET_TIMER)},
    SENDING("kill", CALL_SEND_SIGNAL, 1),
    SENDING("pidfd_send_signal", CALL_SEND_SIGNAL, 1),
    SENDING("rt_sigqueueinfo", CALL_SEND_SIGNAL, 1),
    SENDING("tgkill", CALL_SEND_SIGNAL_TO_THREAD, 2),
};
