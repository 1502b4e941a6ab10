/* Which system calls a job may make, and why. Only compiler.c includes this file.
 *
 * A filter is two BPF programs: an allowlist, and the exceptions to it. A call that is in neither gets
 * ENOSYS, so that libc falls back as on an older kernel. Left out on purpose are clone3, whose flags a filter
 * cannot read; io_uring, which makes sockets without calling socket; and vmsplice, which pins pages where
 * they are not counted. */
#pragma once

#include "core/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/fscrypt.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>

static const char *const allowed_calls[] = {
    /* Files. The mount namespace limits what they reach. */
    "access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat faccessat2 "
    "fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat fcntl fdatasync flock fstat "
    "fstatfs fsync ftruncate futimesat getcwd getdents getdents64 ioctl lchown link linkat lseek lstat "
    "mkdir mkdirat mknod mknodat newfstatat open openat openat2 pipe pipe2 pread64 preadv preadv2 pwrite64 "
    "pwritev pwritev2 read readahead readlink readlinkat readv rename renameat renameat2 rmdir sendfile "
    "splice stat statfs statx symlink symlinkat sync_file_range tee truncate umask unlink unlinkat utime "
    "utimensat utimes write writev",
    "fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr lremovexattr "
    "lsetxattr removexattr setxattr",
    /* Waiting on the job's own descriptors and memory. */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 futex "
    "futex_waitv inotify_add_watch inotify_init inotify_init1 inotify_rm_watch pause poll ppoll pselect6 "
    "select",
    /* Memory. BLAS libraries set a NUMA policy at start-up. */
    "brk get_mempolicy madvise mbind membarrier memfd_create mincore mlock mlock2 mlockall mmap mprotect "
    "mremap msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect set_mempolicy",
    /* Processes. The PID namespace limits which ones they reach. */
    "arch_prctl clone execve execveat exit exit_group fork get_robust_list getcpu getpgid getpgrp getpid "
    "getppid getpriority getrlimit getrusage getsid gettid ioprio_get ioprio_set pidfd_open prctl prlimit64 "
    "restart_syscall rseq sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr "
    "sched_getparam sched_getscheduler sched_rr_get_interval sched_setparam sched_setscheduler sched_yield "
    "set_robust_list set_tid_address setpgid setpriority setrlimit setsid vfork wait4 waitid",
    /* Identity. There is one uid and no capability, so the kernel refuses any real change. */
    "capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid setgid "
    "setgroups setregid setresgid setresuid setreuid setuid",
    /* Signals, which the PID namespace confines, and reading clocks and setting timers. */
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday kill nanosleep "
    "pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn rt_sigsuspend "
    "rt_sigtimedwait rt_tgsigqueueinfo setitimer sigaltstack signalfd signalfd4 tgkill time timer_create "
    "timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create timerfd_gettime "
    "timerfd_settime times tkill",
    /* Using a socket (narrow_rules covers making one). The network namespace limits what they reach. */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg recvmsg "
    "sendmmsg sendmsg sendto setsockopt shutdown",
    /* System V IPC and POSIX queues. The IPC namespace keeps them private. */
    "mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd "
    "semctl semget semop semtimedop shmat shmctl shmdt shmget",
    /* A job may confine itself further. */
    "landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp",
    /* Read-only queries that runtimes make at start-up. */
    "getrandom sysinfo uname",
    NULL,
};

/* The supervisor answers these. They are allowed only so that the exceptions' answer applies. */
static const char *const supervised_calls[] = {"sched_setaffinity syncfs", NULL};

/* These get EPERM, and the result lists them by name. */
static const char *const refused_calls[] = {
    /* They change the job's mounts or namespaces, or bypass them. */
    "chroot fsconfig fsmount fsopen fspick mount mount_setattr move_mount open_by_handle_at open_tree "
    "pivot_root setns umount2 unshare",
    /* They read or change another process. supervise/debuggers.c lets some of the last three proceed. */
    "kcmp migrate_pages move_pages pidfd_getfd process_madvise process_vm_readv process_vm_writev ptrace",
    /* Keyrings have no namespace. */
    "add_key keyctl request_key",
    /* They expose much kernel code, and no ordinary job needs them. */
    "bpf fanotify_init modify_ldt perf_event_open userfaultfd",
    /* They administer the host. */
    "acct adjtimex clock_adjtime clock_settime delete_module finit_module init_module ioperm iopl "
    "kexec_file_load kexec_load quotactl reboot setdomainname sethostname settimeofday swapoff swapon "
    "syslog vhangup",

    NULL,
};

/* Reported with log.paths. The path is the first argument of these, and the second of path_at_calls. */
static const char *const path_calls[] = {"access chdir creat execve lstat mkdir readlink stat", NULL};
static const char *const path_at_calls[] = {
    "faccessat faccessat2 mkdirat newfstatat openat2 readlinkat statx", NULL};

/* An id that is not mapped would get EINVAL, where an ordinary user gets EPERM. The supervisor answers for
 * every id. Where there is none to ask, the filter answers for the two that programs try. */
static const char *const set_id_calls[] = {"setgid setuid", NULL};
static const char *const set_two_ids_calls[] = {"setregid setreuid", NULL};
static const char *const set_three_ids_calls[] = {"setresgid setresuid", NULL};
static const char *const chown_calls[] = {"chown fchown lchown", NULL};
static const char *const chown_at_calls[] = {"fchownat", NULL};
static const uint32_t usual_foreign_ids[] = {0, 65534};

/* The output checker reads one pipe and writes another. Any other call kills it. */
static const char *const checker_calls[] = {"exit_group read write", NULL};

/* The proxy needs sockets, threads and the resolver's files. Its mounts are read-only. */
static const char *const proxy_calls[] = {
    "accept4 bind connect getpeername getsockname getsockopt poll ppoll recvfrom recvmsg sendmmsg "
    "sendmsg sendto setsockopt shutdown epoll_create1 epoll_ctl epoll_pwait epoll_wait",
    "close fcntl fstat lseek newfstatat openat pread64 read readv statx write writev",
    "brk exit exit_group futex madvise mmap mprotect mremap munmap restart_syscall rseq rt_sigaction "
    "rt_sigprocmask rt_sigreturn sched_yield set_robust_list",
    "clock_gettime clock_nanosleep getegid geteuid getgid getpid getrandom gettid gettimeofday getuid "
    "sysinfo uname",
    NULL,
};

/* The publisher opens no file, and binds no address. */
static const char *const publisher_calls[] = {
    "accept4 connect getpeername getsockname getsockopt recvfrom recvmsg sendmsg sendto setsockopt shutdown "
    "socket",
    "brk close exit_group getrandom mmap munmap poll ppoll restart_syscall",
    NULL,
};

/* The unpacker of an image makes files below one folder. */
static const char *const unpacker_calls[] = {
    "faccessat faccessat2 fchmod linkat mkdirat mknodat openat openat2 readlinkat symlinkat unlinkat "
    "utimensat",
    "close fcntl fstat ftruncate getdents64 lseek newfstatat read write",
    "brk exit_group futex mmap mremap munmap restart_syscall",
    NULL,
};

/* The PID 1 of a forked job asks for the fork, reaps and reports. A short filter is quicker to load. */
static const char *const reaper_calls[] = {
    "close close_range fcntl fstat getdents64 newfstatat openat read statx",
    "recvmsg sendmsg setsockopt socketpair eventfd2 ppoll restart_syscall rt_sigprocmask signalfd4",
    "exit_group getrusage kill prctl prlimit64 wait4 waitid",
    "brk clock_gettime getrandom mmap munmap",
    NULL,
};

/* What runsc needs on top of a job's calls, to build its own sandbox and to run the guest's processes. */
static const char *const runsc_calls[] = {"chroot mount pivot_root ptrace setns umount2 unshare", NULL};

/* What a template may do that a job may not: its forks join their sandboxes, and get listeners. */
static const char *const forking_calls[] = {"seccomp", "setns", NULL};

/* How a template is refused the rest. With no tracer the call fails with ENOSYS. A notification outranks this
 * answer, and an errno would not, so a fork's own filter still gets to report the call. */
#define REFUSE_WEAKLY SCMP_ACT_TRACE(0)

struct rule {
    const char *call;
    uint32_t action;
    enum call_meaning meaning;
    int only_with; /* FILTER_* */
    struct scmp_arg_cmp tests[3];
};

/* clang-format off */
/* The tests are masked so that they ignore the upper half of an int argument, as the kernel does. */
#define BITS(index, mask, value) {(index), SCMP_CMP_MASKED_EQ, (mask), (value)}
#define INT_IS(index, value) BITS(index, 0xFFFFFFFFU, value)
#define HAS(index, bits) BITS(index, bits, bits)
#define ALLOW(name) .call = (name), .action = SCMP_ACT_ALLOW
#define ANSWER(name, number) .call = (name), .action = SCMP_ACT_ERRNO(number)
#define NOTIFY(name, what) .call = (name), .action = SCMP_ACT_NOTIFY, .meaning = (what)
#define REFUSE(name) NOTIFY(name, CALL_REFUSED)
#define HANDLER_FOR(signal) {NOTIFY("rt_sigaction", CALL_SET_HANDLER), .tests = {INT_IS(0, signal), {1, SCMP_CMP_GT, 0, 0}}}
/* A protocol of 0 means the default for the type. */
#define IP_SOCKET(family, type, protocol) \
    {ALLOW("socket"), .tests = {INT_IS(0, family), BITS(1, 0xF, type), INT_IS(2, 0)}}, \
    {ALLOW("socket"), .tests = {INT_IS(0, family), BITS(1, 0xF, type), INT_IS(2, protocol)}}
/* clang-format on */

/* Calls that are allowed for some arguments only. */
static const struct rule narrow_rules[] = {
    /* Only Unix, TCP, UDP and routing sockets (with which a program lists its interfaces). Other families and
     * protocols load kernel modules on demand, or cross the network namespace, as AF_VSOCK does. */
    {ALLOW("socket"), .tests = {INT_IS(0, AF_UNIX)}},
    IP_SOCKET(AF_INET, SOCK_STREAM, IPPROTO_TCP),
    IP_SOCKET(AF_INET, SOCK_DGRAM, IPPROTO_UDP),
    IP_SOCKET(AF_INET6, SOCK_STREAM, IPPROTO_TCP),
    IP_SOCKET(AF_INET6, SOCK_DGRAM, IPPROTO_UDP),
    {ALLOW("socket"), .tests = {INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_ROUTE)}},
    {ALLOW("socketpair"), .tests = {INT_IS(0, AF_UNIX)}},
    /* Only querying, and the default personality with ADDR_NO_RANDOMIZE or READ_IMPLIES_EXEC. Lisp systems
     * need those to load their images, and they give nothing that mmap and mprotect do not. */
    {ALLOW("personality"), .tests = {INT_IS(0, 0xFFFFFFFFU)}},
    {ALLOW("personality"), .tests = {BITS(0, 0xFFBBFFFFU, 0)}},
    /* All that the job has written is in memory, so there is nothing to flush but the host's disks. */
    {ANSWER("sync", 0)},
};

/* No Unix sockets: the proxy is in the host's network namespace, and could reach its abstract sockets. */
static const struct rule proxy_rules[] = {
    {ALLOW("socket"), .tests = {INT_IS(0, AF_INET)}},
    {ALLOW("socket"), .tests = {INT_IS(0, AF_INET6)}},
    {ALLOW("socket"), .tests = {INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_ROUTE)}},
    /* Threads but no processes, and the one ioctl that the resolver uses. */
    {ALLOW("clone"), .tests = {HAS(0, CLONE_THREAD)}},
    {ALLOW("ioctl"), .tests = {INT_IS(1, FIONREAD)}},
};

/* They act on the host through a file that is open only for reading, so no mount or Landlock rule stops them.
 * The filters of jobs and of engines all have these, and answer as a kernel without the feature would. */
static const struct rule host_file_exceptions[] = {
    /* A lease or a delegation stalls the host's programs that use the file. The second rule matches
     * F_SETDELEG, the newest command, and the 15 numbers that the kernel will give out next. */
    {ANSWER("fcntl", EINVAL), .tests = {INT_IS(1, F_SETLEASE)}},
    {ANSWER("fcntl", EINVAL), .tests = {BITS(1, 0xFFFFFFF0U, F_SETLEASE + 16)}},
    /* The hint stays on the inode, for everyone who writes to it. */
    {ANSWER("fcntl", EINVAL), .tests = {INT_IS(1, F_SET_RW_HINT)}},
    /* These keys belong to the whole file system. Removing one locks the caller's encrypted folders. */
    {ANSWER("ioctl", ENOTTY), .tests = {INT_IS(1, FS_IOC_ADD_ENCRYPTION_KEY)}},
    {ANSWER("ioctl", ENOTTY), .tests = {INT_IS(1, FS_IOC_REMOVE_ENCRYPTION_KEY)}},
};

/* Exceptions to the lists above. The build fails if two rules give one call different answers. */
static const struct rule exceptions[] = {
    /* Programs try this at start-up. Answer as a kernel without audit would, and do not report a denial. */
    {ANSWER("socket", EAFNOSUPPORT), .tests = {INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_AUDIT)}},
    /* A user namespace would give access to every other namespace, and to kernel code meant for root. */
    {REFUSE("clone"), .tests = {HAS(0, CLONE_NEWUSER)}},
    /* They inject terminal input. A second defence: the job never has the caller's terminal. */
    {REFUSE("ioctl"), .tests = {INT_IS(1, TIOCSTI)}},
    {REFUSE("ioctl"), .tests = {INT_IS(1, TIOCLINUX)}},
    /* Setting a line discipline can load a kernel module. */
    {REFUSE("ioctl"), .tests = {INT_IS(1, TIOCSETD)}},
    /* With a listener of its own, the job could answer notifications in the supervisor's place. */
    {REFUSE("seccomp"),
     .tests = {INT_IS(0, SECCOMP_SET_MODE_FILTER), HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)}},
    /* PID 1 has the job's uid, so the job could otherwise starve it of resources or CPU time. */
    {REFUSE("prlimit64"), .tests = {INT_IS(0, 1)}},
    {REFUSE("sched_setscheduler"), .tests = {INT_IS(0, 1)}},
    /* narrow_rules already excludes these sockets. They are listed so that the result reports them. */
    {REFUSE("socket"), .tests = {INT_IS(0, AF_VSOCK)}},
    {REFUSE("socket"), .tests = {INT_IS(0, AF_PACKET)}},
    {REFUSE("socket"), .tests = {INT_IS(0, AF_ALG)}},
    {REFUSE("socket"), .tests = {INT_IS(0, AF_INET), BITS(1, 0xF, SOCK_RAW)}},
    {REFUSE("socket"), .tests = {INT_IS(0, AF_INET6), BITS(1, 0xF, SOCK_RAW)}},

    /* The watchdog reads one descriptor table for each process, so a thread may not have its own. */
    {ANSWER("close_range", EINVAL), .only_with = FILTER_WATCHDOG, .tests = {HAS(2, CLOSE_RANGE_UNSHARE)}},
    {REFUSE("clone"), .only_with = FILTER_WATCHDOG,
     .tests = {BITS(0, CLONE_THREAD | CLONE_FILES, CLONE_THREAD)}},
    /* The watchdog cannot see the memory in System V queues and semaphores. */
    {REFUSE("msgget"), .only_with = FILTER_WATCHDOG},
    {REFUSE("semget"), .only_with = FILTER_WATCHDOG},
    /* PID 1 turned huge pages off, because they fill memory faster than the watchdog samples it. */
    {ANSWER("prctl", EINVAL), .only_with = FILTER_WATCHDOG,
     .tests = {INT_IS(0, PR_SET_THP_DISABLE), INT_IS(1, 0)}},
    {ANSWER("prctl", EINVAL), .only_with = FILTER_WATCHDOG,
     .tests = {INT_IS(0, PR_SET_THP_DISABLE), {2, SCMP_CMP_NE, 0, 0}}},
    /* The watchdog assumes at most the default buffer size for a socket that it cannot list. */
    {NOTIFY("setsockopt", CALL_SET_BUFFER_SIZE), .only_with = FILTER_WATCHDOG,
     .tests = {INT_IS(1, SOL_SOCKET), INT_IS(2, SO_SNDBUF)}},
    {NOTIFY("setsockopt", CALL_SET_BUFFER_SIZE), .only_with = FILTER_WATCHDOG,
     .tests = {INT_IS(1, SOL_SOCKET), INT_IS(2, SO_RCVBUF)}},
    /* It assumes the default size for pipes too. The size test is unmasked, so at worst it refuses more. */
    {ANSWER("fcntl", EPERM), .only_with = FILTER_WATCHDOG,
     .tests = {INT_IS(1, F_SETPIPE_SZ), {2, SCMP_CMP_GT, 65536, 0}}},
};

/* For a job that writes to the host's disk. */
static const struct rule shared_exceptions[] = {
    /* They would fill it between two samples. Programs write zeros instead, as on a file system that lacks
     * them. The ioctls are the older form, from XFS. */
    {ANSWER("fallocate", EOPNOTSUPP), .tests = {BITS(1, FALLOC_FL_PUNCH_HOLE, 0)}},
    {ANSWER("ioctl", ENOTTY), .tests = {BITS(1, 0xFFFFFF00U, _IOW('X', 0, char[48]))}},
    /* On the host, such a file would give the owner's rights to any user. Folders need the set-group-ID bit,
     * so the guard takes that off files. A filter cannot read the mode that openat2 is given. */
    {ANSWER("chmod", EPERM), .tests = {HAS(1, S_ISUID)}},
    {ANSWER("fchmod", EPERM), .tests = {HAS(1, S_ISUID)}},
    {ANSWER("fchmodat", EPERM), .tests = {HAS(2, S_ISUID)}},
    {ANSWER("fchmodat2", EPERM), .tests = {HAS(2, S_ISUID)}},
    {ANSWER("creat", EPERM), .tests = {HAS(1, S_ISUID)}},
    {ANSWER("mknod", EPERM), .tests = {HAS(1, S_ISUID)}},
    {ANSWER("mknodat", EPERM), .tests = {HAS(2, S_ISUID)}},
    {ANSWER("open", EPERM), .tests = {HAS(1, O_CREAT), HAS(2, S_ISUID)}},
    {ANSWER("open", EPERM), .tests = {HAS(1, O_TMPFILE & ~O_DIRECTORY), HAS(2, S_ISUID)}},
    {ANSWER("openat", EPERM), .tests = {HAS(2, O_CREAT), HAS(3, S_ISUID)}},
    {ANSWER("openat", EPERM), .tests = {HAS(2, O_TMPFILE & ~O_DIRECTORY), HAS(3, S_ISUID)}},
    {ANSWER("openat2", ENOSYS)},
};

/* By this answer PID 1 confirms that its exceptions are in force. */
static const struct rule reaper_exception = {ANSWER("fcntl", EINVAL), .tests = {INT_IS(1, F_SETLEASE)}};

static const struct rule runsc_exceptions[] = {
    {ANSWER("syncfs", 0)},
    /* The reasons for these four are as in `exceptions`. */
    {ANSWER("socket", EAFNOSUPPORT), .tests = {INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_AUDIT)}},
    {ANSWER("ioctl", EPERM), .tests = {INT_IS(1, TIOCSTI)}},
    {ANSWER("ioctl", EPERM), .tests = {INT_IS(1, TIOCLINUX)}},
    {ANSWER("ioctl", EPERM), .tests = {INT_IS(1, TIOCSETD)}},
    /* Answer as a kernel without listeners would. runsc's systrap platform gives up on any other error. */
    {ANSWER("seccomp", EINVAL),
     .tests = {INT_IS(0, SECCOMP_SET_MODE_FILTER), HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)}},
    /* The guest's memory is one memfd, which the supervisor counts. Sealed ones are small and runsc's own. */
    {NOTIFY("memfd_create", CALL_MEMFD), .tests = {BITS(1, MFD_ALLOW_SEALING, 0)}},
};

/* Calls that notify the supervisor and then proceed. A refusal of the same call takes priority. */
static const struct rule observations[] = {
    /* Only for reporting: the network namespace is what blocks them. An IP address is 16 to 31 bytes long.
     * sbxrun's own messages set MSG_EOR, because they may be sent before the supervisor has the listener. */
    {NOTIFY("connect", CALL_CONNECT)},
    {NOTIFY("sendto", CALL_SENDTO), .tests = {HAS(5, 16)}},
    {NOTIFY("sendmsg", CALL_SENDMSG), .tests = {BITS(2, MSG_EOR, 0)}},

    /* The kernel refuses these for a layer's top folder, so supervise/layer_tops.c does them. */
    {NOTIFY("rename", CALL_RENAME), .only_with = FILTER_LAYERS},
    {NOTIFY("renameat", CALL_RENAME_AT), .only_with = FILTER_LAYERS},
    {NOTIFY("renameat2", CALL_RENAME_AT_WITH_FLAGS), .only_with = FILTER_LAYERS},
    {NOTIFY("rmdir", CALL_RMDIR), .only_with = FILTER_LAYERS},
    {NOTIFY("unlinkat", CALL_RMDIR_AT), .only_with = FILTER_LAYERS, .tests = {HAS(2, AT_REMOVEDIR)}},

    /* The supervisor does this one itself, and keeps the job within limits.cpus. It never proceeds. */
    {NOTIFY("sched_setaffinity", CALL_SET_AFFINITY)},
    /* It would flush the host's disks, so the supervisor only checks the descriptor. */
    {NOTIFY("syncfs", CALL_SYNC_FILE_SYSTEM)},

    /* For log.paths. */
    {NOTIFY("open", CALL_OPEN), .only_with = FILTER_PATHS},
    {NOTIFY("openat", CALL_OPEN_AT), .only_with = FILTER_PATHS},

    /* For supervise/job_writes.c, which must hear of every way to make a file. FILTER_SHARED refuses openat2.
     */
    {NOTIFY("rename", CALL_RENAME), .only_with = FILTER_WRITES},
    {NOTIFY("renameat", CALL_RENAME_AT), .only_with = FILTER_WRITES},
    {NOTIFY("renameat2", CALL_RENAME_AT_WITH_FLAGS), .only_with = FILTER_WRITES},
    {NOTIFY("creat", CALL_PATH), .only_with = FILTER_WRITES},
    {NOTIFY("mkdir", CALL_PATH), .only_with = FILTER_WRITES},
    {NOTIFY("mkdirat", CALL_PATH_AT), .only_with = FILTER_WRITES},
    {NOTIFY("link", CALL_LINK), .only_with = FILTER_WRITES},
    {NOTIFY("linkat", CALL_LINK), .only_with = FILTER_WRITES},
    {NOTIFY("symlink", CALL_LINK), .only_with = FILTER_WRITES},
    {NOTIFY("symlinkat", CALL_LINK), .only_with = FILTER_WRITES},
    {NOTIFY("mknod", CALL_MKNOD), .only_with = FILTER_WRITES},
    {NOTIFY("mknodat", CALL_MKNOD_AT), .only_with = FILTER_WRITES},
    {NOTIFY("open", CALL_OPEN), .only_with = FILTER_WRITES, .tests = {HAS(1, O_CREAT)}},
    {NOTIFY("open", CALL_OPEN), .only_with = FILTER_WRITES, .tests = {HAS(1, O_WRONLY)}},
    {NOTIFY("open", CALL_OPEN), .only_with = FILTER_WRITES, .tests = {HAS(1, O_RDWR)}},
    {NOTIFY("openat", CALL_OPEN_AT), .only_with = FILTER_WRITES, .tests = {HAS(2, O_CREAT)}},
    {NOTIFY("openat", CALL_OPEN_AT), .only_with = FILTER_WRITES, .tests = {HAS(2, O_WRONLY)}},
    {NOTIFY("openat", CALL_OPEN_AT), .only_with = FILTER_WRITES, .tests = {HAS(2, O_RDWR)}},

    /* The watchdog must learn of shared memory as it is made, since /proc may not show it later. */
    {NOTIFY("mmap", CALL_SHARED_MAPPING), .only_with = FILTER_WATCHDOG,
     .tests = {HAS(3, MAP_SHARED | MAP_ANONYMOUS)}},
    {NOTIFY("memfd_create", CALL_MEMFD), .only_with = FILTER_WATCHDOG},
    /* A thread can start and end between two samples. libc blocks signals here, so EINTR is no risk. */
    {NOTIFY("clone", CALL_THREAD), .only_with = FILTER_WATCHDOG,
     .tests = {HAS(0, CLONE_THREAD | CLONE_FILES)}},

    /* A signal handler can make any call above fail with EINTR, so these tell supervise/call_restart.c which
     * processes to trace. Only a few signals' handlers are observed, because posix_spawn resets every
     * handler: those that the kernel or PID 1 sends, and those that runtimes send all the time. */
    HANDLER_FOR(SIGALRM),
    HANDLER_FOR(SIGCHLD),
    HANDLER_FOR(SIGCONT),
    HANDLER_FOR(SIGIO),
    HANDLER_FOR(SIGPWR),
    HANDLER_FOR(SIGURG),
    HANDLER_FOR(SIGUSR1),
    HANDLER_FOR(SIGUSR2),
    HANDLER_FOR(SIGXCPU),
    /* The other signals are observed when the kernel is asked for them, or when they are sent. */
    {NOTIFY("setitimer", CALL_ASK_FOR_SIGNAL), .tests = {INT_IS(0, ITIMER_VIRTUAL)}},
    {NOTIFY("setitimer", CALL_ASK_FOR_SIGNAL), .tests = {INT_IS(0, ITIMER_PROF)}},
    {NOTIFY("timer_create", CALL_ASK_FOR_SIGNAL)},
    {NOTIFY("mq_notify", CALL_ASK_FOR_SIGNAL)},
    {NOTIFY("fcntl", CALL_ASK_FOR_SIGNAL), .tests = {INT_IS(1, F_SETSIG)}},
    {NOTIFY("ioctl", CALL_OPEN_TERMINAL), .tests = {INT_IS(1, TIOCSPTLCK)}},
    {NOTIFY("ioctl", CALL_RESIZE_TERMINAL), .tests = {INT_IS(1, TIOCSWINSZ)}},
    {NOTIFY("pidfd_send_signal", CALL_SEND_SIGNAL)},
    {NOTIFY("rt_sigqueueinfo", CALL_SEND_SIGNAL)},
    {NOTIFY("tkill", CALL_SEND_SIGNAL)},
    {NOTIFY("rt_tgsigqueueinfo", CALL_SEND_SIGNAL_TO_THREAD)},
};

/* kill and tgkill are observed for each signal that can have a handler, unless that is observed above. Each
 * range is one masked test, so its length is a power of two that divides its start. */
static const struct {
    uint32_t first, count;
} sent_signals[] = {{SIGHUP, 1},   {SIGINT, 2},    {SIGILL, 4},  {SIGFPE, 1},  {SIGSEGV, 1}, {SIGPIPE, 1},
                    {SIGTERM, 1},  {SIGSTKFLT, 1}, {SIGTSTP, 2}, {SIGTTOU, 1}, {SIGXFSZ, 1}, {SIGVTALRM, 2},
                    {SIGWINCH, 1}, {SIGSYS, 1},    {32, 32},     {64, 1}};
