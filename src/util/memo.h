/* Keeps what was learned from some of the host's files, for later runs, until one of those files changes. */
#pragma once

#include "util/buffer.h"
#include "util/memory.h"

/* Starts as zeros. */
struct memo {
    struct buffer key, watched;
    bool is_unreliable; /* a file may change again, and look the same */
};

#define scoped_memo __attribute__((cleanup(memo_free))) struct memo

/* The key is all that the answer depends on, other than the watched files, the user and this program. */
void memo_add_key(struct memo *memo, const char *text);
void memo_add_keys(struct memo *memo, const string_list *texts);
/* Returns whether an answer was kept that still holds. If so, it adds it to `answer`. */
bool memo_recall(const struct memo *memo, string_list *answer);

/* For a run that looks at the watched files while its sandbox is being made. After memo_defer_checks,
 * memo_recall_early leaves that to memo_confirm. At other times it is memo_recall. */
void memo_defer_checks(void);
bool memo_recall_early(const struct memo *memo, string_list *answer);
/* Makes those checks, and defers no more. If it returns false, all that was built on the answers
 * has to be thrown away. */
bool memo_confirm(void);

/* Call it before the file is read, or the folder is listed. A link is followed, and the path need not exist.
 */
void memo_watch(struct memo *memo, const char *path);
/* The same for all that a folder holds too. */
void memo_watch_tree(struct memo *memo, const char *path);
/* Does nothing if there is no place for it. */
void memo_keep(const struct memo *memo, const string_list *answer);
void memo_free(struct memo *memo);

/* Where memos and images go while the caller has no cache. Like the cache, it must be kept from every job. */
const char *memo_spare_path(void);
/* Returns -1 unless it is the caller's alone. */
int memo_open_spare(bool makes_it);

/* For one who knows in another way that files are unchanged. If set, it may replace the stamps that are about
 * to be checked with fewer. */
extern void (*memo_shortcut)(struct bytes *stamps);
void memo_keep_stamps(struct bytes stamps, bool (*is_kept)(const char *path), struct buffer *kept);
bool memo_stamps_hold(struct bytes stamps);
