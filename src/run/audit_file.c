/* Appends records to the audit log under a lock, and deletes expired log files. */
#include "run/audit_file.h"

#include "util/clock.h"
#include "util/fd.h"
#include "util/path.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#define NAME_FORMAT "sbxrun-%Y-%m-%d.jsonl"
#define NAME_PATTERN "sbxrun-[0-9][0-9][0-9][0-9]-[01][0-9]-[0-3][0-9].jsonl"
#define LOCK_TIMEOUT (10 * SECOND)

enum { NAME_BYTES = 64 };

int audit_file_open(struct audit_file *audit, const struct log_settings *settings, struct error *error)
{
    *audit = (struct audit_file){-1, settings->dir.value, settings->retain_ms.value};
    if (audit->path && (audit->folder = open_or_make_folder(audit->path, 0700)) < 0)
        return fail_errno(error, "%s: cannot use %s for the audit log, so the job is not run",
                          settings->dir.origin.place, audit->path);
    return 0;
}

static void file_name_for(time_t moment, char name[NAME_BYTES])
{
    struct tm day;
    strftime(name, NAME_BYTES, NAME_FORMAT, gmtime_r(&moment, &day));
}

static bool is_own_file(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_uid == geteuid();
}

/* A file expires when the end of its day is older than `retain`. */
void audit_file_expire(const struct audit_file *audit)
{
    char oldest_kept[NAME_BYTES];
    file_name_for(time(NULL) - (time_t)(audit->retain_ms / 1000), oldest_kept);
    scoped_dir listing = open_listing(audit->folder, ".");
    for (struct dirent *entry; listing && (entry = next_entry(listing));) {
        const char *name = entry->d_name;
        struct stat status;
        if (strcmp(name, oldest_kept) < 0 && fnmatch(NAME_PATTERN, name, 0) == 0 &&
            fstatat(audit->folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && is_own_file(&status))
            unlinkat(audit->folder, name, 0);
    }
}

/* Gives up after a time, because the process that holds the lock may have been stopped. */
static int lock_file(int file)
{
    nanoseconds give_up = clock_now() + LOCK_TIMEOUT;
    while (flock(file, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || clock_now() > give_up)
            return -1;
        nanosleep(&(struct timespec){.tv_nsec = 200 * MICROSECOND}, NULL);
    }
    return 0;
}

static int append(int file, const struct buffer *line)
{
    char last = '\n';
    off_t size = lock_file(file) < 0 ? -1 : lseek(file, 0, SEEK_END);
    if (size < 0 || (size > 0 && pread(file, &last, 1, size - 1) < 0))
        return -1;
    /* A writer that was killed may have left half a line. */
    if ((last == '\n' || write_all(file, "\n", 1) == 0) && write_all(file, line->data, line->length) == 0)
        return 0;
    int cause = errno;
    if (ftruncate(file, size) == 0)
        errno = cause;
    return -1;
}

int audit_file_append(const struct audit_file *audit, const json_t *record, struct error *error)
{
    char name[NAME_BYTES];
    file_name_for(time(NULL), name);
    scoped_buffer line = {0};
    json_add_line(&line, record);

    struct stat status;
    int flags = O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    scoped_fd file = openat(audit->folder, name, flags, 0600);
    if (file < 0 || fstat(file, &status) < 0)
        return fail_errno(error, "cannot open the audit log %s/%s", audit->path, name);
    if (!is_own_file(&status) || status.st_nlink != 1)
        return fail(
            error,
            "the audit log %s/%s is not a plain file of this user's; give each user a folder (log.dir)",
            audit->path, name);
    if ((status.st_mode & 077 && fchmod(file, 0600) < 0) || append(file, &line) < 0)
        return fail_errno(error, "cannot write the audit log %s/%s", audit->path, name);
    return 0;
}
