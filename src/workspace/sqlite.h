/* Copies an SQLite database, which is more than one file while it is in use. */
#pragma once

#include "workspace/copy.h"

enum sqlite_mode { NOT_SQLITE, SQLITE_ROLLBACK, SQLITE_WAL };

/* A database is a whole number of pages. */
static inline bool sqlite_may_be(const struct stat *file)
{
    return file->st_size && file->st_size % 512 == 0;
}

enum sqlite_mode sqlite_mode_of(int file);
/* Whether it is the -wal, -shm or -journal of a database in that folder. Those come with their database. */
bool is_sqlite_journal(int folder, const char *name);

/* Returns 1, or 0 if the database changed and nothing is copied, or -1. */
int sqlite_copy(struct copier *copier, const char *path, int source, struct error *error);
/* For a copy in a read-only folder, where SQLite could not make the files that WAL mode needs. */
int sqlite_make_readable(struct copier *copier, const char *path, struct error *error);
/* For an input. Returns 1 if it is the journal of a database that has been copied, and so is there now. */
int sqlite_complete_journal(struct copier *copier, const char *path, struct error *error);
/* Fails with ESTALE if the input has gained a journal that is not among the inputs. */
int sqlite_check_journal(const struct copier *copier, const struct input *database, struct error *error);
