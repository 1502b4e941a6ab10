/* Unpacks one tar file in a child, the unpacker. It has an empty root, no capability and no network. It holds
 * the file, and the folder as a mount of its own, above which no path leads. */
#include "image/internal.h"

#include "core/filter.h"
#include "core/internal.h"
#include "util/fd.h"
#include "util/mount.h"
#include "util/signals.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { PROGRESS_MS = 200 };
#define MAX_UNPACKER_MEMORY (2 * GIB)

/* In memory that the two processes share. */
struct report {
    struct usage usage;
    struct error error;
    bool is_done;
};

static int confine(int file, int *folder, pid_t parent)
{
    forget_caller("sbxrun unpacker");
    umask(0);
    signal(SIGXFSZ, SIG_IGN);
    /* It fails only if the caller's limit is lower. */
    setrlimit(RLIMIT_DATA, &(struct rlimit){MAX_UNPACKER_MEMORY, MAX_UNPACKER_MEMORY});
    /* The current folder is carried into the new mount namespace, as a descriptor is not. */
    if ((*folder >= 0 && fchdir(*folder) < 0) || unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) < 0)
        return -1;
    if (*folder >= 0 && ((*folder = mount_clone(AT_FDCWD, ".")) < 0 ||
                         mount_restrict(*folder, MOUNT_WRITABLE | MOUNT_ATTR_NOEXEC, -1) < 0))
        return -1;
    int empty = mount_create("tmpfs", (const char *[]){NULL}, MOUNT_READ_ONLY);
    if (empty < 0 || fchdir(empty) < 0 || chroot(".") < 0 || close_all_but((int[]){file, *folder}, 2) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || capabilities_drop() < 0 ||
        prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        return -1;
    return filter_load(FILTER_UNPACKER, false);
}

/* The two processes share the file's offset. */
static void wait_showing_progress(int child, int file, const char *title)
{
    struct stat status;
    bool shows = isatty(STDERR_FILENO) && fstat(file, &status) == 0, has_shown = false;
    while (!becomes_readable(child, PROGRESS_MS))
        if (signals_pending_cancel())
            kill_pidfd(child);
        else if (shows)
            has_shown |= fprintf(stderr, "\rsbxrun: %s, %d%%\x1B[K", title,
                                 (int)(100 * lseek(file, 0, SEEK_CUR) / MAX(status.st_size, 1))) > 0;
    if (has_shown)
        fputs("\r\x1B[K", stderr);
}

static int supervise(int file, const struct layer *layer, int folder, struct report *report,
                     const char *title, struct error *error)
{
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        report->is_done =
            (confine(file, &folder, parent) < 0
                 ? fail_errno(&report->error, "cannot make a sandbox to unpack it in (see --doctor)")
                 : tar_unpack(file, layer, folder, &report->usage, &report->error)) == 0;
        _exit(0);
    }
    scoped_fd pidfd = child < 0 ? -1 : open_pidfd(child);
    if (pidfd >= 0)
        wait_showing_progress(pidfd, file, title);
    kill_and_reap(&child);
    if (pidfd < 0)
        return fail_errno(error, "cannot start a process to unpack it");
    if (report->is_done)
        return 0;
    if (report->error.number == ENOSPC || report->error.number == EDQUOT)
        return fail(error, "the disk that holds the cache is full; make room, or set XDG_CACHE_HOME");
    return *report->error.text ? fail(error, "%.1000s", report->error.text)
                               : fail(error, "the process that unpacks it was killed, or ran out of memory");
}

int unpack_confined(int file, const struct layer *layer, int folder, struct usage *usage, const char *title,
                    struct error *error)
{
    if (tar_load_library(error) < 0)
        return -1;
    struct report *report =
        mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (report == MAP_FAILED)
        out_of_memory();
    report->usage = *usage;
    int outcome = supervise(file, layer, folder, report, title, error);
    *usage = report->usage;
    munmap(report, sizeof *report);
    return outcome;
}
