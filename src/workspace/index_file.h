/* A git index in full: read through git, and written in the format of gitformat-index(5). */
#pragma once

#include "core/spec.h"
#include "workspace/git.h"

#include <nettle/nettle-meta.h>
#include <sys/stat.h>

struct index_record {
    struct index_entry entry;
    unsigned stage;
    bool is_skipped, is_assumed_unchanged, is_only_named /* by git add -N */;
    /* Of the file in the work tree, when git last looked. */
    struct timespec changed, modified;
    uint32_t size;
    bool is_refreshed; /* these are now of the job's copy */
};

typedef ARRAY(struct index_record) index_records;

struct repository repository_of(const struct workspace_spec *workspace, const struct checkout_spec *checkout);
const struct nettle_hash *object_hash_of(const struct checkout_spec *checkout);

/* They come in the order of strcmp. A sparse or split index is listed whole. */
int index_list(const struct repository *repository, index_records *records, struct error *error);
void index_encode(const struct checkout_spec *checkout, const index_records *records, struct buffer *file);

/* Records that this file is the entry's checkout. */
void index_record_refresh(struct index_record *record, const struct stat *file);
bool index_record_is_fresh(const struct index_record *record, const struct stat *file);
