/* What one scan tells the next. These are files that must be looked at again whether or not a change was
 * seen: some do not exist yet, and a write through a hard link is not reported under the file's own name. */
#pragma once

#include "policy/in_place/scan.h"

/* A note is one of these letters, and a text. The capitals last for as long as the sandbox. */
enum note_kind {
    NOTE_RESERVED = 'R',  /* a path that is protected because a link, a setting or the profile leads there */
    NOTE_HOOKS = 'H',     /* a git folder, and a path that it runs things from in each of its work trees */
    NOTE_INCLUDE = 'I',   /* a git folder, and a file that its config includes */
    NOTE_HOSTS = 'P',     /* a protected file's hash or a rebase's command, as the person had it */
    NOTE_CHECKED = 'C',   /* a git folder whose objects have been checked */
    NOTE_TOLD = 'T',      /* an alert that has been given */
    NOTE_REFS = 'f',      /* a git folder, and its refs when they were last checked */
    NOTE_INDEX = 'x',     /* the same, and the hash of its index */
    NOTE_UNCHECKED = 'u', /* a part of a git folder that has changed since */
    NOTE_MARKER = 'm',    /* a .git */
    NOTE_GIT_FOLDER = 'g',
    NOTE_WORK_TREE = 'w', /* a config that is not covered, and its core.worktree */
    NOTE_JOBS = 'j',      /* a file that the job may have made, and may still have open */
    NOTE_JUDGED = '=',    /* a config's hash */
    NOTE_RESTORED = 'r',  /* a protected name that is back as the person had it, and has no cover */
};

/* Returns false if this scan has the note already. */
bool note_add(struct project_scan *scan, enum note_kind kind, const char *text);
bool note_was_made(const struct project_scan *scan, enum note_kind kind, const char *text);
/* The text of the next note of that kind from `*index` on, or NULL. The set may grow between calls. */
const char *note_next(const struct string_set *notes, enum note_kind kind, size_t *index);
/* Adds the earlier notes that last. */
void notes_carry_over(struct project_scan *scan);
/* For a note of two paths, of which the first is tidy. */
const char *note_pair(const char *first, const char *second);
const char *note_split(const char *pair, const char **second);
/* The hash of the text, and the path. */
const char *note_of_content(const char *path, const struct buffer *text);

/* Reads a regular file of up to 16 MiB, through no link. */
int read_project_file(const char *path, struct buffer *text);
/* Whether the path lies in a guarded mount, so that the job can get at it. */
bool is_in_reach(const struct project_scan *scan, const char *path);
/* Whether this scan is about the folder, a part of it or one above it. */
bool has_changed(const struct project_scan *scan, const char *folder);
