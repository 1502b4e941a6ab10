/* Run by the supervisor: decides which of the paths that a job asks for are reported as blocked. The paths
 * are untrusted, and are only compared or looked up. */
#include "supervise/seccomp_notify.h"

#include "util/path.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/* What libc and the shipped runtimes look for by themselves, and do without. */
static const char *const routine_probes[] = {
    "/sys/*",
    "/dev/*",
    "/var/run/nscd/*",
    "/etc/ld.so.*",
    "/etc/host.conf",
    "/etc/gai.conf",
    "/etc/timezone",
    "/etc/selinux*",
    "/selinux",
    "/etc/gcrypt/*",
    "/etc/gnutls/*",
    "/etc/ssl/cert.pem",
    "/etc/zoneinfo*",
    "/etc/perl*",
    "/etc/python3*",
    "/etc/gitconfig",
    "/etc/gitattributes",
    "/etc/debian_version",
    "/etc/*-release",
    "/etc/httpd/*mime.types",
    "/etc/apache*/mime.types",
    "/etc/inputrc",
    "/etc/terminfo*",
    "/var/cache",
    "/var/cache/fontconfig*",
    "/etc/sbxrun/*",
    "*/lib/python*.zip",
    "/var/lib/gems*",
    "/var/lib/texmf*",
    "*/glibc-hwcaps*",
    "*/pyvenv.cfg",
    "*/pybuilddir.txt",
    "*/package.json",
    "*/node_modules*",
    "*/Modules/Setup.local",
};

bool path_is_outside_view(const struct sandbox_spec *spec, const char *path)
{
    FOR_EACH (entry, spec->view)
        if (path_within(path, entry->target) || path_within(entry->target, path))
            return false;
    for (size_t i = 0; i < LENGTH(routine_probes); i++)
        if (fnmatch(routine_probes[i], path, 0) == 0)
            return false;
    return true;
}

/* By name, since libc and many libraries try other sockets in every run. */
bool socket_is_hosts_service(const struct sandbox_spec *spec, const char *path)
{
    static const char services[] =
        "/*/@(.s.PGSQL.*|@(mysql|maria|redis|valkey|mongo|memcached|docker|podman)*.sock)";
    return fnmatch(services, path, FNM_EXTMATCH) == 0 && path_is_outside_view(spec, path);
}

bool path_is_hosts_temporary(const struct sandbox *sandbox, const char *path)
{
    if (!starts_with(path, "/tmp/"))
        return false;
    char first[NAME_MAX + sizeof SCRATCH_TMP + 1];
    path += strlen("/tmp/");
    snprintf(first, sizeof first, SCRATCH_TMP "/%.*s", (int)strcspn(path, "/"), path);
    return faccessat(sandbox->storage[STORAGE_SCRATCH], first, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
           errno == ENOENT;
}
