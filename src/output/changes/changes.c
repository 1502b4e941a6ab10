/* Run by the supervisor: decides which of a job's changes may come back, and says what became of the rest.
 * All of /job is untrusted. */
#include "output/changes/internal.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/path_pattern.h"
#include "util/signals.h"
#include "util/units.h"
#include "workspace/exclusions.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *what;
    bool is_loss; /* and not the usual leavings of a tool */
} omissions[OMISSIONS] = {
    [OMITTED_GIT] = {"changes to git's own files never come back", true},
    [OMITTED_HIDDEN] = {"changes to hidden names never come back (mounts.hide)", true},
    [OMITTED_SPECIAL] = {"sockets, FIFOs and devices never come back", true},
    [OMITTED_DEEP] = {"these paths are too long or too deep to come back", true},
    [OMITTED_IGNORED] = {"changes that git ignores do not come back (workdir.apply)", false},
    [OMITTED_LAYER] = {"changes within a layer do not come back (workdir.apply)", false},
    [UNAPPLIED_MODE] = {"these files stay executable, although the job's copies are not", true},
};

void note_omission(struct changes *changes, enum omission omission, const char *path)
{
    struct omitted *omitted = &changes->omitted[omission];
    if (omitted->count < MAX_OMITTED_NAMES)
        omitted->names[omitted->count] = arena_format("%.200s", path);
    omitted->count++;
}

static void warn_of_omissions(const struct changes *changes)
{
    for (size_t kind = 0; kind < OMISSIONS; kind++) {
        const struct omitted *omitted = &changes->omitted[kind];
        scoped_buffer names = {0};
        for (size_t i = 0; i < MIN(omitted->count, MAX_OMITTED_NAMES); i++)
            buffer_format(&names, "%s%s", i ? ", " : "", omitted->names[i]);
        if (omitted->count > MAX_OMITTED_NAMES)
            buffer_format(&names, " and %zu more", omitted->count - MAX_OMITTED_NAMES);
        if (omitted->count)
            PUSH(changes->result->warnings, arena_format("%s: %s", omissions[kind].what, names.data));
        changes->result->lost_files |= omitted->count && omissions[kind].is_loss;
    }
}

static void note_written_layers(struct changes *changes, int scratch)
{
    FOR_EACH (entry, changes->spec->view) {
        const char *path = below_job_folder(changes->spec, entry->target);
        if (entry->kind != VIEW_LAYER || !path)
            continue;
        scoped_dir writes = open_listing(scratch, path_join(entry->upper, "upper"));
        if (writes && next_entry(writes))
            note_omission(changes, OMITTED_LAYER, path);
    }
}

bool is_named(const struct changes *changes, const struct change *change)
{
    return patterns_match(&changes->spec->changes.apply, change->path) & PATTERN_COVERS;
}

static enum omission judge(const struct changes *changes, const struct change *change)
{
    if (is_in_cache(changes, change))
        return OMITTED_CACHE;
    if (is_git_path(change->path) || (S_ISLNK(change->mode) && is_gitmodules_path(change->path)))
        return OMITTED_GIT;
    if (tree_path_is_excluded(changes->spec, change->path, &(struct error){0}))
        return OMITTED_HIDDEN;
    return change->before && !change->before->has_content ? OMITTED_IGNORED : OMITTED_NOT;
}

/* In a repository, only the refs lead to work. Many commands write to the rest in passing. */
static bool is_needed(const struct changes *changes, const struct change *change)
{
    if (change->omission == OMITTED_GIT)
        return !within_git_folder(change->path) || changes_a_ref(changes, change);
    return change->omission == OMITTED_HIDDEN;
}

/* Even git status writes the index. */
static bool is_git_index(const char *path)
{
    return same(path, ".git/index") || ends_with(path, "/.git/index");
}

static int check_limits(struct changes *changes)
{
    const struct output_spec *contract = changes->output;
    uint64_t bytes = 0;
    if (changes->list.count > contract->max_files)
        return refuse_changes(changes,
                              "the job changed %zu files, which is more than %" PRIu64 " (output.max_files)",
                              changes->list.count, contract->max_files);
    FOR_EACH (change, changes->list) {
        if (change->size > contract->max_size - bytes)
            return refuse_changes(changes, "%.300s takes the changed files past %s (output.max_size)",
                                  change->path, format_size(contract->max_size).text);
        bytes += change->size;
    }
    return 0;
}

/* A list that is full may have left out the one that matters. */
static int check_finished(struct changes *changes)
{
    const string_list *unfinished = &changes->result->unfinished;
    FOR_EACH (change, changes->list)
        if (unfinished->count == MAX_UNFINISHED ||
            (unfinished->count && list_has(unfinished, path_join(JOB_FOLDER, change->path))))
            return refuse_changes(changes,
                                  "%.300s may be half written; make the job wait for its writer, or in a "
                                  "session stop the writer, and write the file again or touch it",
                                  change->path);
    return 0;
}

/* Leaves in the list only what may come back. */
static int select_changes(struct changes *changes)
{
    size_t kept = 0;
    if (changes_find(changes) < 0)
        return -1;
    FOR_EACH (change, changes->list)
        if (!change->omission) {
            change->omission = judge(changes, change);
            change->is_needed = is_needed(changes, change);
        }
    if (changes_ask_git(changes) < 0)
        return -1;
    FOR_EACH (change, changes->list)
        if (!change->omission)
            changes->list.items[kept++] = *change;
        else if (change->omission != OMITTED_CACHE && !is_git_index(change->path))
            PUSH(changes->left_out, *change);
    changes->list.count = kept;
    FOR_EACH (change, changes->left_out)
        note_omission(changes, change->omission, change->path);
    return check_finished(changes) < 0 ? -1 : check_limits(changes);
}

static void report_failure(struct changes *changes, const char *consequence)
{
    struct result *result = changes->result;
    await_cancel(changes->caller, -1, result);
    result->lost_files = true;
    report_delivery_failure(result, changes->is_refused, consequence,
                            arena_format("%s: %s", consequence, changes->error.text));
}

static void apply(struct changes *changes)
{
    size_t left = 0;
    if (changes_apply(changes) == 0)
        return;
    FOR_EACH (change, changes->list)
        left += change->is_applied;
    report_failure(
        changes, left ? arena_format("%zu of the changes could not be taken back out of the work tree", left)
                      : "no change is applied");
}

/* Why a file may be half written, or NULL. */
static const char *why_unfinished(const struct changes *changes, enum run_status job_status)
{
    FOR_EACH (change, changes->list) {
        if (job_status != STATUS_OK && job_status != STATUS_FAILED)
            return "the job was cut short, so a file may be half written";
        if (job_status == STATUS_FAILED && (change->mode || is_named(changes, change)) &&
            looks_half_written(changes, change))
            return arena_format("the job failed, and %.200s has lost its end, so it may be half written",
                                change->path);
    }
    return NULL;
}

static void report_unfinished(struct changes *changes, const char *why)
{
    struct result *result = changes->result;
    const char *consequence = changes->spec->changes.applies ? "; no change is applied" : " in the patch";
    /* A fixer's own status would say that it has fixed the file. */
    if (changes->spec->changes.applies && result->status == STATUS_FAILED) {
        result->exit_status = EXIT_OUTPUT_REJECTED;
        consequence =
            "; no change is applied. If the change is right, use --diff, or make the command exit 0";
    }
    PUSH(result->warnings, arena_format("%s%s", why, consequence));
    result->lost_files = true;
}

static void deliver(struct changes *changes, enum run_status job_status)
{
    const struct sandbox_spec *spec = changes->spec;
    const char *unfinished = why_unfinished(changes, job_status);
    if (unfinished)
        report_unfinished(changes, unfinished);
    if (changes->output->patch_path && changes_write_patch(changes) < 0)
        report_failure(changes, spec->changes.applies ? "no patch is written, and no change is applied"
                                                      : "no patch is written");
    else if (spec->changes.applies && !unfinished)
        apply(changes);
    FOR_EACH (change, changes->list)
        PUSH(changes->result->changes, (struct changed_file){change->path,
                                                             !change->before ? CHANGE_ADDED
                                                             : change->mode  ? CHANGE_MODIFIED
                                                                             : CHANGE_DELETED,
                                                             change->is_applied});
}

void changes_bring_back(const struct sandbox_spec *spec, const struct job_spec *job_spec,
                        const struct caller *caller, const struct job_snapshot *snapshot, int scratch,
                        enum run_status job_status, struct result *result)
{
    if (!spec->changes.is_wanted || result->status == STATUS_CANCELLED)
        return;
    scoped_fd job = job_snapshot_open(snapshot, scratch);
    struct changes changes = {.spec = spec,
                              .command = &job_spec->argv,
                              .output = &job_spec->output,
                              .caller = caller,
                              .snapshot = snapshot,
                              .result = result,
                              .job = job,
                              .prefix = "",
                              .object_format = "sha1"};
    note_written_layers(&changes, scratch);
    if (select_changes(&changes) < 0)
        report_failure(&changes, "no change comes back");
    else
        deliver(&changes, job_status);
    warn_of_omissions(&changes);
    free(changes.list.items);
    free(changes.left_out.items);
}
