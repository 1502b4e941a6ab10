/* What /job held just before the job started, by which its work is told from what it was given. */
#pragma once

#include "core/spec.h"
#include "output/baseline.h"
#include "output/image_git.h"
#include "util/walk.h"

struct snapshot_entry {
    const char *path;
    mode_t mode;
    uint64_t size;
    struct timespec modified;
    bool has_content;
    uint64_t offset; /* of the content, or of a link's target */
};

struct job_snapshot {
    ARRAY(struct snapshot_entry) entries; /* files and links, sorted by path */
    string_list mount_points;             /* sorted; what the job saw there is not in the scratch */
    const char *work_tree;                /* or NULL */
    const char *contents;
    const char *image_folder; /* it stands for /job; or NULL */
    int image;                /* the root folder that holds it */
    struct image_git git;     /* of that folder */
    bool is_exported;         /* afterwards, EXPORTED_JOB stands for /job */

    /* Where /out lasts: what earlier steps delivered, or NULL; and the files that have not changed since. */
    const struct baseline *delivered;
    string_list lasting;
};

/* Does nothing unless something of /job is to come back. */
int job_snapshot_take(struct job_snapshot *snapshot, const struct sandbox_spec *spec,
                      const string_list *collect, int scratch, int image, struct error *error);
/* The same, but the content goes to an empty file, and is not mapped. */
int job_snapshot_take_into(struct job_snapshot *snapshot, const struct sandbox_spec *spec,
                           const string_list *collect, int scratch, int contents, struct error *error);
/* Fails if changes are wanted, and it is not known what git ignores. */
int changes_check_repository(const struct sandbox_spec *spec, struct error *error);
/* The folder that the snapshot is of, as it is now. */
int job_snapshot_open(const struct job_snapshot *snapshot, int scratch);
void job_snapshot_sort(struct job_snapshot *snapshot);
const struct snapshot_entry *job_snapshot_find(const struct job_snapshot *snapshot, const char *path);
struct bytes job_snapshot_content(const struct job_snapshot *snapshot, const struct snapshot_entry *entry);

/* By size and time alone, which a job can fake. */
bool looks_untouched(const struct snapshot_entry *entry, const struct stat *now);
/* Whether it is too deep to be opened by its path, or to be walked. */
bool is_too_deep_to_read(const struct walk_entry *entry);
