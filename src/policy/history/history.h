/* The git objects that a job gets: those that its refs and its index reach, and no others. A repository also
 * keeps what was once staged or stashed, such as a .env that was never committed. */
#pragma once

#include "policy/secrets/tracked.h"

struct history {
    const struct tracked_files *repository;
    const char *objects;         /* its real folder of objects, which holds no link */
    const char *index;           /* its file; NULL if no answer of git's is to be remembered */
    const char *state;           /* all else that decides what a commit reaches, such as the shallow list */
    const char *head;            /* its commit, or NULL before the first */
    string_list tips;            /* the ids of all that the job's refs name, sorted */
    string_list shared_tips;     /* those of remote branches and tags, which are seldom rewritten */
    const struct hiding *hidden; /* the files whose content is left out of every commit; or NULL */
    const char *prefix;          /* the repository's path in the work tree */
    bool is_partial;             /* the job will lack some objects that its index names */
};

/* Folders of objects in the cache, which stay for as long as this process lasts. Fails if there is no cache.
 */
int history_pack_in_cache(const struct history *history, string_list *folders, struct error *error);
/* The same objects, as files for .git/objects/pack. Their targets are bare names. */
int history_pack_once(const struct history *history, input_list *files, struct error *error);
/* The files of a folder of objects, in the same form. */
int history_open_packs(const char *folder, input_list *files, struct error *error);
/* The paths, from the repository's folder, of the Git LFS objects that the job may have. Sorted; one can be
 * there twice, or not have been fetched. */
int history_list_lfs_objects(const struct history *history, string_list *paths, struct error *error);
