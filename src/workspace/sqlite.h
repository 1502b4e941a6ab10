/* Recognises an SQLite database, which is more than one file while it is in use. */
#pragma once

#include <string.h>
#include <unistd.h>

enum sqlite_mode { NOT_SQLITE, SQLITE_ROLLBACK, SQLITE_WAL };

static inline enum sqlite_mode sqlite_mode_of(int file)
{
    enum { READ_VERSION_AT = 19, WAL_VERSION = 2 };
    char header[READ_VERSION_AT + 1];
    if (pread(file, header, sizeof header, 0) != sizeof header ||
        memcmp(header, "SQLite format 3", sizeof "SQLite format 3") != 0)
        return NOT_SQLITE;
    return header[READ_VERSION_AT] == WAL_VERSION ? SQLITE_WAL : SQLITE_ROLLBACK;
}
