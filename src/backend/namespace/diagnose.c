/* Finds why a host refuses to build a sandbox, from its sysctls, mounts and kernel version. */
#include "backend/namespace/diagnose.h"

#include "core/landlock/landlock.h"
#include "util/buffer.h"
#include "util/fd.h"
#include "util/memory.h"
#include "util/mount.h"
#include "util/path.h"
#include "util/units.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>

enum { OLDEST_MAJOR = 5, OLDEST_MINOR = 14 };

static bool sysctl_is(const char *path, const char *value)
{
    char text[32];
    return read_text_at(AT_FDCWD, path_join("/proc/sys", path), text, sizeof text) > 0 &&
           same(text, arena_format("%s\n", value));
}

static const char *old_kernel(void)
{
    struct utsname system;
    if (uname(&system) < 0)
        return NULL;
    char *rest;
    long major = strtol(system.release, &rest, 10), minor = *rest ? strtol(rest + 1, NULL, 10) : 0;
    if (major > OLDEST_MAJOR || (major == OLDEST_MAJOR && minor >= OLDEST_MINOR))
        return NULL;
    return arena_format("This kernel is Linux %s. Upgrade it to %d.%d or later.", system.release,
                        OLDEST_MAJOR, OLDEST_MINOR);
}

/* The kind of namespace that the host allows none of, or NULL. */
static const char *forbidden_kind(void)
{
    static const char *const kinds[] = {"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"};
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (sysctl_is(arena_format("user/max_%s_namespaces", kinds[i]), "0"))
            return kinds[i];
    return NULL;
}

static const char *namespace_quota(void)
{
    const char *kind = forbidden_kind();
    if (kind)
        return arena_format(
            "The sysctl user.max_%s_namespaces is 0. As root, run: sysctl -w user.max_%s_namespaces=15000",
            kind, kind);
    return "A limit on namespaces is used up, or they nest too deeply. See: sysctl user";
}

static const char *apparmor(void)
{
    if (!sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1"))
        return NULL;
    const char *binary = path_real("/proc/self/exe");
    return arena_format(
        "AppArmor restricts user namespaces here. To allow them for this binary alone, save these "
        "lines as /etc/apparmor.d/sbxrun and run: sudo apparmor_parser -r /etc/apparmor.d/sbxrun\n"
        "  abi <abi/4.0>,\n  profile sbxrun \"%s\" flags=(unconfined) {\n    userns,\n  }",
        binary ? binary : "/usr/bin/sbxrun");
}

static const char *outer_filter(enum setup_stage stage)
{
    /* The kernel itself would call these flags invalid. */
    if (stage == STAGE_CLONE
            ? syscall(SYS_clone, CLONE_NEWUSER | CLONE_FS, NULL, NULL, NULL, NULL) < 0 && errno == EINVAL
            : prctl(PR_GET_SECCOMP) == 0)
        return NULL;
    return "A seccomp filter around sbxrun refuses what namespaces need, as Docker's default one does. Start "
           "the "
           "container with --security-opt seccomp=docker-seccomp.json, which is installed in share/sbxrun, "
           "and "
           "--security-opt systempaths=unconfined --security-opt apparmor=unconfined. It does not need "
           "--privileged.";
}

static const char *masked_proc(void)
{
    scoped_buffer mounts = {.limit = 16 * MIB};
    buffer_read_file(&mounts, AT_FDCWD, "/proc/self/mounts");
    const char *mask = buffer_text(&mounts);
    while ((mask = strstr(mask + !!*mask, " /proc/")) && starts_with(mask, " /proc/sys/fs/binfmt_misc"))
        continue;
    if (!mask)
        return NULL;
    return arena_format("Part of /proc is masked (%.*s), and the kernel then refuses a new one. Start the "
                        "container with --security-opt systempaths=unconfined (Docker), --security-opt "
                        "unmask=ALL (Podman) or procMount: Unmasked (Kubernetes).",
                        (int)strcspn(mask + 1, " "), mask + 1);
}

static const char *refusal(enum setup_stage stage)
{
    const char *cause = stage == STAGE_PROC ? masked_proc() : NULL;
    if (!cause && stage == STAGE_CLONE && sysctl_is("kernel/unprivileged_userns_clone", "0"))
        cause = "The sysctl kernel.unprivileged_userns_clone is 0. As root, run: sysctl -w "
                "kernel.unprivileged_userns_clone=1";
    cause = cause || stage != STAGE_CLONE ? cause : outer_filter(stage);
    cause = cause ? cause : apparmor();
    cause = cause || stage == STAGE_CLONE ? cause : outer_filter(stage);
    if (!cause && stage == STAGE_CLONE)
        cause = "The kernel also refuses user namespaces inside a chroot; run sbxrun outside it.";
    return cause;
}

/* Hosts refuse at different steps: a container's filter at the clone, AppArmor at the first use of a
 * capability, and a masked /proc at its mount. */
bool host_allows_namespaces(void)
{
    enum {
        ALL = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |
              CLONE_NEWCGROUP
    };
    pid_t child = (pid_t)syscall(SYS_clone, ALL, NULL, NULL, NULL, NULL);
    if (child == 0)
        _exit(mount_make_private("/") < 0 || mount_create("proc", (const char *const[]){NULL},
                                                          MOUNT_WRITABLE | MOUNT_ATTR_NOEXEC) < 0
                  ? errno
                  : 0);
    int status = 0, cause = errno;
    if (child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) > 0)
        cause = WEXITSTATUS(status);
    /* A passing shortage is no reason for weaker walls. */
    return cause == ENOSPC ? !forbidden_kind()
                           : cause != EPERM && cause != EACCES && cause != EINVAL && cause != ENOSYS;
}

int diagnose(struct error *error)
{
    enum setup_stage stage = (enum setup_stage)error->detail;
    int error_number = error->number;
    if (stage == STAGE_UNKNOWN || (error_number == ENOSPC && stage != STAGE_CLONE && stage != STAGE_UNSHARE))
        return -1;
    const char *cause = old_kernel();
    if (!cause && error_number == ENOSPC)
        cause = namespace_quota();
    if (!cause && (error_number == EPERM || error_number == EACCES))
        cause = refusal(stage);
    if (!cause && stage == STAGE_CLONE && error_number == EINVAL)
        cause = "This kernel was built without one of the namespaces; it needs CONFIG_USER_NS and the rest.";
    size_t used = strlen(error->text);
    if (cause)
        snprintf(error->text + used, sizeof error->text - used, ". %s%s", cause,
                 landlock_abi() < OLDEST_LANDLOCK_ABI
                     ? ""
                     : "\n  Or do without namespaces, with the weaker protection that sbxrun-isolation(7) "
                       "describes: add --isolation auto, or set SBXRUN_ISOLATION=auto.");
    return -1;
}
