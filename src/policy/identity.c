/* Chooses the job's uid on the host. The job runs as the caller, unless the caller is root: uid 0 owns root's
 * files and ignores RLIMIT_NPROC whatever capabilities it has lost. */
#include "policy/internal.h"

#include "util/fd.h"

#include <stdlib.h>
#include <sys/stat.h>

/* A range that neither useradd nor container managers hand out. Adding our pid keeps runs from sharing the
 * kernel's per-user allowances. */
enum { SPARE_IDS = 0x70000000, MAX_PIDS = 1 << 22, NOBODY = 65534 };

static bool is_mapped(char *map, unsigned long id)
{
    for (char *at = map;;) {
        unsigned long first = strtoul(at, &at, 10);
        (void)strtoul(at, &at, 10);
        unsigned long count = strtoul(at, &at, 10);
        if (count == 0)
            return false;
        if (id >= first && id - first < count)
            return true;
    }
}

int identity_choose(struct identity *identity, bool is_template, struct error *error)
{
    *identity = (struct identity){.uid = geteuid(), .gid = getegid()};
    /* The host's root owns /proc, so this sees through a user namespace that gives root another number. */
    struct stat proc;
    if (stat("/proc/self/..", &proc) < 0)
        return fail_errno(error, "/proc must be mounted, for this process's own PID namespace");
    bool is_host_root = proc.st_uid == identity->uid && identity->uid != NOBODY;
    if (identity->uid != 0 && !is_host_root)
        return 0;

    char uids[4096], gids[4096];
    if (read_text_at(AT_FDCWD, "/proc/self/uid_map", uids, sizeof uids) < 0 ||
        read_text_at(AT_FDCWD, "/proc/self/gid_map", gids, sizeof gids) < 0)
        return fail_errno(
            error, "cannot read /proc/self/uid_map to choose the job's uid; the kernel needs CONFIG_USER_NS");
    /* A template's own id lies beyond those of its forks. */
    const unsigned candidates[] = {SPARE_IDS + (is_template ? MAX_PIDS : 0U) + (unsigned)getpid(), NOBODY};
    for (size_t i = 0; identity->uid == 0 && i < LENGTH(candidates); i++)
        if (is_mapped(uids, candidates[i]) && is_mapped(gids, candidates[i])) {
            *identity = (struct identity){candidates[i], candidates[i], true, SPARE_IDS,
                                          is_template && candidates[i] != NOBODY ? MAX_PIDS : 0};
            return 0;
        }
    if (is_host_root)
        return fail(
            error,
            "the caller is the host's root, in a user namespace with no other uid to give the job; map "
            "uid and gid %d there, or run sbxrun as an ordinary user",
            NOBODY);
    return 0;
}
