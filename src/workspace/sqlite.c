/* Run by the supervisor. It reads a database as another connection would, under SQLite's own locks, so that a
 * busy writer waits and the copy holds whole transactions. The bytes that are locked are those of SQLite's
 * "Database File Format" and "WAL-mode File Format". */
#include "workspace/sqlite.h"

#include "util/fd.h"
#include "util/path.h"

#include <string.h>

#define LOCK_WAIT (500 * MILLISECOND)

enum { PENDING_BYTE = 1 << 30, RESERVED_BYTE, SHARED_FIRST, SHARED_BYTES = 510 };
/* In the -shm file. A checkpoint needs the first, and a restart of the log needs the second. */
enum { CHECKPOINT_BYTE = 121, READER_BYTE = 124 };

static const char *const suffixes[] = {"-wal", "-journal", "-shm"};

enum sqlite_mode sqlite_mode_of(int file)
{
    enum { READ_VERSION_AT = 19, WAL_VERSION = 2 };
    char header[READ_VERSION_AT + 1];
    if (pread(file, header, sizeof header, 0) != sizeof header ||
        memcmp(header, "SQLite format 3", sizeof "SQLite format 3") != 0)
        return NOT_SQLITE;
    return header[READ_VERSION_AT] == WAL_VERSION ? SQLITE_WAL : SQLITE_ROLLBACK;
}

static enum sqlite_mode mode_at(int folder, const char *path)
{
    struct stat status;
    scoped_fd file = open_beneath(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    return file >= 0 && fstat(file, &status) == 0 && sqlite_may_be(&status) ? sqlite_mode_of(file)
                                                                            : NOT_SQLITE;
}

bool is_sqlite_journal(int folder, const char *name)
{
    for (size_t i = 0; i < LENGTH(suffixes); i++)
        if (ends_with(name, suffixes[i]))
            return mode_at(folder, arena_bytes(name, strlen(name) - strlen(suffixes[i]))) != NOT_SQLITE;
    return false;
}

static bool set_lock(int file, short type, off_t start, off_t length)
{
    return fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = type, .l_start = start, .l_len = length}) == 0;
}

static bool wait_for_lock(int file, off_t start, off_t length, nanoseconds end)
{
    while (!set_lock(file, F_RDLCK, start, length)) {
        if ((errno != EAGAIN && errno != EACCES) || clock_now() > end)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
    }
    return true;
}

static bool has_open_transaction(int database)
{
    struct flock lock = {.l_type = F_RDLCK, .l_start = RESERVED_BYTE, .l_len = 1};
    return fcntl(database, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static int open_journal(const char *database, const char *suffix, struct stat *status)
{
    scoped_fd file = open(arena_format("%s%s", database, suffix),
                          O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, status) < 0)
        return -1;
    errno = ENOENT;
    return S_ISREG(status->st_mode) ? take_fd(&file) : -1;
}

/* If the locks cannot be had, a copy during which neither file changed is what a crash would have left, from
 * which SQLite recovers. */
static int copy_under_lock(struct copier *copier, const char *path, int source, struct error *error)
{
    nanoseconds end = clock_now() + LOCK_WAIT;
    const char *host = real_path_of(source);
    struct stat before, after, journal_before, journal_after;
    bool is_locked = wait_for_lock(source, SHARED_FIRST, SHARED_BYTES, end),
         is_wal = sqlite_mode_of(source) == SQLITE_WAL;
    scoped_fd index = is_wal ? open_journal(host, "-shm", &before) : -1;
    if (is_wal)
        is_locked = is_locked && index >= 0 && wait_for_lock(index, CHECKPOINT_BYTE, 1, end) &&
                    wait_for_lock(index, READER_BYTE, 1, end);
    const char *suffix = is_wal ? "-wal" : "-journal", *journal_path = arena_format("%s%s", path, suffix);
    if (fstat(source, &before) < 0)
        return fail_errno(error, "cannot read %s", path);
    /* Under our lock, an open transaction has not touched the database, so its journal is not needed. */
    bool needs_journal = is_wal || !is_locked || !has_open_transaction(source);
    scoped_fd journal = needs_journal ? open_journal(host, suffix, &journal_before) : -1;
    if (needs_journal && journal < 0 && errno != ENOENT && errno != ELOOP)
        return fail_errno(error, "cannot read %s", journal_path);
    if (!is_wal && is_locked && has_open_transaction(source))
        close_fd(&journal);
    if (copy_file_once(copier, path, source, &before, error) < 0)
        return -1;
    if (journal >= 0 && copy_file_once(copier, journal_path, journal, &journal_before, error) < 0 &&
        error->number != EEXIST)
        return -1;
    if (fstat(source, &after) == 0 && is_unchanged(&before, &after) &&
        (journal < 0 || (is_wal && is_locked) ||
         (fstat(journal, &journal_after) == 0 && is_unchanged(&journal_before, &journal_after))))
        return 1;
    copy_take_back(copier, path);
    copy_take_back(copier, journal_path);
    return 0;
}

int sqlite_copy(struct copier *copier, const char *path, int source, struct error *error)
{
    int outcome = copy_under_lock(copier, path, source, error);
    set_lock(source, F_UNLCK, SHARED_FIRST, SHARED_BYTES);
    return outcome;
}

static int make_if_missing(struct copier *copier, const char *path, struct error *error)
{
    return copy_bytes(copier, path, (struct bytes){0}, error) < 0 && error->number != EEXIST ? -1 : 0;
}

int sqlite_make_readable(struct copier *copier, const char *path, struct error *error)
{
    return make_if_missing(copier, arena_format("%s-wal", path), error) < 0
               ? -1
               : make_if_missing(copier, arena_format("%s-shm", path), error);
}

int sqlite_complete_journal(struct copier *copier, const char *path, struct error *error)
{
    if (!is_sqlite_journal(copier->top, path))
        return 0;
    return make_if_missing(copier, path, error) < 0 ? -1 : 1;
}

/* An input that is one file is mounted alone, so its journal has to be an input too. */
int sqlite_check_journal(const struct copier *copier, const struct input *database, struct error *error)
{
    const char *journal = arena_format(
        "%s%s", database->target, mode_at(copier->top, database->target) == SQLITE_WAL ? "-wal" : "-journal");
    struct stat status;
    if (fstatat(copier->top, journal, &status, 0) < 0 || !status.st_size)
        return 0;
    FOR_EACH (input, copier->spec->inputs)
        if (same(input->target, journal))
            return 0;
    errno = ESTALE;
    return fail_errno(error, "%s appeared while its database was copied", journal);
}
