/* Keeps a session's work tree as the host last gave it: one file of contents, and a record that indexes it.
 */
#include "run/session/files.h"

#include "util/fd.h"

#include <stdlib.h>
#include <sys/mman.h>

#define INDEX_RECORD "originals"
#define CONTENTS "contents"

static int open_contents(const struct session *session)
{
    create_as_job(&session->identity);
    int contents = open_beneath(session->copies, CONTENTS, O_RDWR | O_CREAT, 0600);
    create_as_caller(&session->identity);
    return contents;
}

static int write_index(const struct session *session, const struct job_snapshot *originals)
{
    scoped_buffer out = {0};
    FOR_EACH (entry, originals->entries) {
        pack_text(&out, entry->path);
        pack_number(&out, entry->mode);
        pack_number(&out, entry->size);
        pack_number(&out, (uint64_t)entry->modified.tv_sec);
        pack_number(&out, (uint64_t)entry->modified.tv_nsec);
        pack_number(&out, entry->has_content);
        pack_number(&out, entry->offset);
    }
    return record_write(session, INDEX_RECORD, &out);
}

int originals_create(const struct session *session, const struct sandbox_spec *spec, struct error *error)
{
    struct job_snapshot originals = {0};
    struct sandbox_spec wanting = *spec;
    wanting.changes.is_wanted = true;
    scoped_fd contents = open_contents(session);
    int outcome =
        job_snapshot_take_into(&originals, &wanting, &(string_list){0}, session->scratch, contents, error);
    if (outcome == 0 && write_index(session, &originals) < 0)
        outcome = fail_errno(error, "cannot record what " JOB_FOLDER " starts with");
    free(originals.entries.items);
    free(originals.mount_points.items);
    return outcome;
}

int originals_read(const struct session *session, struct job_snapshot *originals, struct error *error)
{
    struct stat status;
    struct unpacker in = record_read(session, INDEX_RECORD);
    *originals = (struct job_snapshot){.work_tree = session->work_tree, .contents = ""};
    while (in.left && !in.failed) {
        struct snapshot_entry entry = {.path = unpack_text(&in)};
        entry.mode = (mode_t)unpack_number(&in);
        entry.size = unpack_number(&in);
        entry.modified.tv_sec = (time_t)unpack_number(&in);
        entry.modified.tv_nsec = (long)unpack_number(&in);
        entry.has_content = unpack_number(&in);
        entry.offset = unpack_number(&in);
        PUSH(originals->entries, entry);
    }
    scoped_fd contents = open_contents(session);
    if (in.failed || fstat(contents, &status) < 0 ||
        (status.st_size && (originals->contents = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE,
                                                       contents, 0)) == MAP_FAILED))
        return fail_errno(error, "cannot read the session's records");
    int outcome = records_list_mount_points(session, &originals->mount_points, error);
    SORT(originals->mount_points, compare_strings);
    return outcome;
}

int originals_add(const struct session *session, struct snapshot_entry *entry, struct bytes content)
{
    scoped_fd contents = open_contents(session);
    off_t end = lseek(contents, 0, SEEK_END);
    entry->offset = (uint64_t)end;
    entry->has_content = true;
    return end < 0 ? -1 : write_all(contents, content.data, content.length);
}

int originals_update(const struct session *session, const struct job_snapshot *originals,
                     struct job_snapshot *updates)
{
    struct job_snapshot merged = {0};
    job_snapshot_sort(updates);
    FOR_EACH (entry, originals->entries)
        if (!job_snapshot_find(updates, entry->path))
            PUSH(merged.entries, *entry);
    FOR_EACH (entry, updates->entries)
        if (entry->mode)
            PUSH(merged.entries, *entry);
    job_snapshot_sort(&merged);
    int outcome = write_index(session, &merged);
    free(merged.entries.items);
    scoped_fd contents = outcome < 0 ? -1 : open_contents(session);
    FOR_EACH (entry, updates->entries) {
        const struct snapshot_entry *old = job_snapshot_find(originals, entry->path);
        if (contents >= 0 && old && old->has_content)
            fallocate(contents, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)old->offset,
                      (off_t)old->size);
    }
    return outcome;
}
