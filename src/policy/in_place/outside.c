/* The entries of a project through which a job could act on something outside it. */
#include "policy/in_place/scan.h"

#include "util/fd.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

/* No process can bind a socket's file a second time. This sends nothing, and a listener does not notice it.
 */
static bool is_bound(int file)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    scoped_fd probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
    return connect(probe, (struct sockaddr *)&address, sizeof address) == 0 || errno != ECONNREFUSED;
}

static bool is_hosts_socket(const struct project_scan *scan, int folder, const char *name)
{
    struct stat status;
    scoped_fd file = open_beneath(folder, name, O_PATH, 0);
    /* In this order, since the job may close its own meanwhile. */
    return file >= 0 && fstat(file, &status) == 0 && !scan->job_has_socket(scan, &status) && is_bound(file);
}

/* What an earlier scan took for the job's stays so. */
static bool may_be_jobs(const struct project_scan *scan, const char *path, struct statx_timestamp time)
{
    nanoseconds made = time.tv_sec * SECOND + time.tv_nsec;
    return made >= scan->began && !cover_find(scan->earlier, path) &&
           (made < scan->last_complete || scan_is_jobs(scan, path));
}

static bool is_jobs_fifo(const struct project_scan *scan, const char *path, const struct statx *file)
{
    if (!scan->job_made_fifo || !(file->stx_mask & STATX_BTIME))
        return may_be_jobs(scan, path, file->stx_mask & STATX_BTIME ? file->stx_btime : file->stx_ctime);
    return !cover_find(scan->earlier, path) &&
           scan->job_made_fifo(scan, path, file->stx_btime.tv_sec * SECOND + file->stx_btime.tv_nsec);
}

static int clear_set_id(int folder, const char *name)
{
    struct stat status;
    scoped_fd file = open_beneath(folder, name, O_PATH, 0);
    return file < 0 || fstat(file, &status) < 0
               ? -1
               : chmod(arena_format("/proc/self/fd/%d", file), status.st_mode & ACCESSPERMS);
}

bool scan_for_outside(struct project_scan *scan, int folder, const char *path, linked_files *linked)
{
    const char *name = path_name(path);
    struct statx file;
    if (statx(folder, name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &file) < 0)
        return false;
    if (S_ISSOCK(file.stx_mode) ? is_hosts_socket(scan, folder, name)
                                : S_ISFIFO(file.stx_mode) && !is_jobs_fifo(scan, path, &file)) {
        scan_cover(scan, path, COVER_HIDDEN, FOR_OUTSIDE);
        return true;
    }
    /* A write through a mapping would keep the bit, so the host's own is read-only. */
    bool keeps_set_id = S_ISREG(file.stx_mode) && file.stx_mode & (S_ISUID | S_ISGID) &&
                        (file.stx_mode & S_ISUID || !may_be_jobs(scan, path, file.stx_ctime) ||
                         clear_set_id(folder, name) < 0);
    if (keeps_set_id || file.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        scan_cover(scan, path, COVER_READ_ONLY, FOR_OUTSIDE);
    else if (S_ISREG(file.stx_mode) && file.stx_nlink > 1)
        PUSH(*linked,
             (struct linked_file){arena_string(path), makedev(file.stx_dev_major, file.stx_dev_minor),
                                  file.stx_ino, file.stx_nlink});
    return false;
}
