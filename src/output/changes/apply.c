/* Run by the supervisor: checks the changes that --apply writes to the caller's tree, and hands them to the
 * output writer, which makes all of them or none. The changes are untrusted, and the tree may have changed
 * since it was copied. */
#include "output/changes/internal.h"

#include "output/undo/undo.h"
#include "util/fd.h"
#include "workspace/hiding.h"
#include "workspace/lfs.h"

#include <stdlib.h>

/* As when the same fix was applied before, but not staged. */
static bool is_already_made(const struct changes *changes, int tree, const struct change *change)
{
    if (!change->has_new_content)
        return false;
    if (!change->mode) {
        scoped_fd existing = open_beneath(tree, change->path, O_PATH | O_NOFOLLOW, 0);
        return existing < 0 && errno == ENOENT;
    }
    struct stat status;
    scoped_content content = map_new_content(changes, change);
    scoped_fd file = open_regular(tree, change->path, &status);
    return file >= 0 && content.length == change->size &&
           (status.st_mode & S_IXUSR) >= (change->mode & S_IXUSR) &&
           file_compare(tree, change->path, content) == 0;
}

/* The writer checks again, as it replaces each file. This can say more of the reason. */
static int check_host_file(struct changes *changes, int tree, const struct candidate *candidate)
{
    const char *path = candidate->file.path;
    bool is_staged = !changes->spec->workspace.folder;
    struct stat status;
    scoped_fd file = open_regular(tree, path, &status);
    if (file < 0 && !means_no_regular_file(errno))
        return fail_errno(&changes->error, "cannot read %.300s", path);
    if (!candidate->original.data)
        return file < 0 ? 0
                        : refuse_changes(changes,
                                         "%.300s is in the work tree, and the job did not start with it%s",
                                         path, is_staged ? "; git add it, or name it with --with" : "");
    int differs = file < 0 ? 1 : file_compare(tree, path, candidate->original);
    if (differs < 0)
        return fail_errno(&changes->error, "cannot read %.300s", path);
    if (differs)
        return refuse_changes(changes, "%.300s %s", path,
                              is_staged
                                  ? "is not the same in the work tree as the job got it from the index; "
                                    "stage or stash its changes, or use -C"
                                  : CHANGED_MEANWHILE "; run the job again. If it has a hidden name, the job "
                                                      "gets it as it is staged (mounts.show)");
    if (status.st_mode & (S_ISUID | S_ISGID))
        return refuse_changes(changes, "%.300s is set-user-ID or set-group-ID", path);
    return 0;
}

/* As when git restores a file, and the job has no git-lfs. */
static bool becomes_lfs_pointer(const struct changes *changes, const struct change *change)
{
    scoped_content content = map_new_content(changes, change);
    return change->before && is_lfs_pointer(content) && !is_lfs_pointer(old_content(changes, change));
}

static int fill_delivery(struct changes *changes, struct delivery *delivery)
{
    FOR_EACH (change, changes->list)
        change->is_already_made = is_already_made(changes, delivery->destination, change);
    if (changes_check_whole(changes) < 0)
        return -1;
    FOR_EACH (change, changes->list) {
        change->is_applied = true;
        if (change->is_already_made)
            continue;
        if (becomes_lfs_pointer(changes, change))
            return refuse_changes(changes,
                                  "%.300s would be replaced by its Git LFS pointer; have the job run git lfs "
                                  "checkout, or use --diff",
                                  change->path);
        if (change->before && change->mode && (change->before->mode & ~change->mode & S_IXUSR))
            note_omission(changes, UNAPPLIED_MODE, change->path);
        struct candidate *candidate = &delivery->candidates[delivery->count++];
        *candidate =
            (struct candidate){.file = {.path = change->path, .size = change->size, .is_from_job = true},
                               .deletes = !change->mode};
        if (change->before)
            candidate->original = job_snapshot_content(changes->snapshot, change->before);
        if (check_host_file(changes, delivery->destination, candidate) < 0)
            return -1;
    }
    return 0;
}

/* After a failure, only what could not be undone is applied. Both lists are in the same order. */
static void record_failure(struct changes *changes, const struct delivery *delivery)
{
    size_t next = 0;
    FOR_EACH (change, changes->list) {
        bool is_candidate = next < delivery->count && delivery->candidates[next].file.path == change->path;
        change->is_applied = is_candidate && delivery->candidates[next].is_left;
        next += is_candidate;
    }
}

/* A store that cannot be used does not stop --apply, which the caller asked for by name. */
static int write_and_record(struct changes *changes, struct delivery *delivery)
{
    const struct sandbox_spec *spec = changes->spec;
    struct undo_project project = {
        .top = spec->workspace.top,
        .settings = {.size = spec->changes.undo_size, .retain_ms = spec->changes.undo_retain_ms}};
    struct error error;
    string_list paths = {0};
    scoped_buffer command = {.limit = UNDO_COMMAND_BYTES};
    for (size_t i = 0; i < delivery->count; i++)
        PUSH(paths, delivery->candidates[i].file.path);
    SORT(paths, compare_paths);
    FOR_EACH (word, *changes->command)
        if (*word)
            buffer_format(&command, "%s%s", command.length ? " " : "", *word);
    struct undo_store *store = undo_begin_apply(&project, &paths, &error);
    int outcome = writer_run(delivery, changes->result);
    if ((!store || undo_end_apply(store, changes->result->id, buffer_text(&command), &error) < 0) &&
        outcome == 0)
        PUSH(changes->result->warnings, arena_format("--undo cannot take this back: %s", error.text));
    free(paths.items);
    return outcome;
}

int changes_apply(struct changes *changes)
{
    const struct sandbox_spec *spec = changes->spec;
    const struct output_spec contract = {.result_path = changes->output->result_path,
                                         .patch_path = changes->output->patch_path,
                                         .log_folder = changes->output->log_folder};
    scoped_fd root = open("/", O_PATH | O_CLOEXEC);
    scoped_fd tree = open_beneath(root, spec->workspace.top + 1, O_PATH | O_DIRECTORY, 0);
    if (tree < 0)
        return fail_errno(&changes->error, "cannot open %s", spec->workspace.top);
    struct delivery *delivery = delivery_new(changes->list.count, changes->result);
    if (!delivery)
        return fail_errno(&changes->error, "cannot list the changes");
    delivery->contract = &contract;
    delivery->caller = changes->caller;
    delivery->place = "the work tree";
    delivery->job = changes->job;
    delivery->destination = tree;
    int outcome = fill_delivery(changes, delivery);
    if (outcome == 0 && delivery->count && (outcome = write_and_record(changes, delivery)) < 0) {
        changes->error = delivery->error;
        changes->is_refused = delivery->rejected;
    }
    if (outcome < 0)
        record_failure(changes, delivery);
    delivery_free(delivery);
    return outcome;
}
