/* Run by the supervisor: finds the files to deliver, and checks them against the rules of [output]. All of
 * /out and /job is the job's work: names, modes, links and sizes are untrusted. With every process of the job
 * dead, it cannot change during the walk. */
#include "output/internal.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/path_pattern.h"
#include "util/text.h"
#include "util/units.h"
#include "util/walk.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct scan {
    const struct caller *caller;
    const struct output_spec *contract;
    struct result *result;
    const struct job_snapshot *snapshot;
    const struct baseline *baseline; /* only for the whole of a session's /job */
    int out, job, destination;
    string_list skipped; /* sorted */
    bool is_in_job;      /* the walk is of /job, for output.collect */
    bool *has_matched;   /* for each of its globs */
    string_list stale;
    bool is_partial, rejected;
    ARRAY(struct output_file) files;
    uint64_t bytes;
};

int output_open_destination(const struct output_spec *contract, int *folder, struct error *error)
{
    const char *path = contract->folder;
    if (path &&
        ((*folder = open_or_make_folder(path, 0777)) < 0 || faccessat(*folder, ".", W_OK, AT_EACCESS) < 0))
        return fail_errno(error, "%s: cannot use %s as the output folder", contract->folder_origin, path);
    return 0;
}

static int leave_behind(struct scan *scan, const char *path, const char *why)
{
    scoped_buffer detail = {0};
    buffer_format(&detail, "%.180s: %s", path, why);
    blocked_add(&scan->result->blocked, BLOCKED_OUTPUT, detail.data);
    return WALK_SKIP;
}

/* One file's fault spoils a successful job's whole delivery, but only that file of a failed job's. */
static int breach(struct scan *scan, const char *path, const char *why, struct error *error)
{
    leave_behind(scan, path, why);
    scan->rejected = !scan->is_partial;
    return scan->is_partial ? WALK_SKIP : fail(error, "%.300s %s", path, why);
}

/* A pattern with no '/' matches a name in any folder. */
bool output_allows(const struct output_spec *contract, const struct walk_entry *entry)
{
    FOR_EACH (pattern, contract->allow)
        if (fnmatch(*pattern, strchr(*pattern, '/') ? entry->path : entry->name, FNM_PATHNAME) == 0)
            return true;
    FOR_EACH (pattern, contract->require)
        if (fnmatch(*pattern, entry->path, FNM_PATHNAME) == 0)
            return true;
    return !contract->allow.count;
}

const char *output_why_too_many(const struct output_spec *contract)
{
    static char why[80];
    snprintf(why, sizeof why, "takes the output past %" PRIu64 " files (output.max_files)",
             contract->max_files);
    return why;
}

static int add_file(struct scan *scan, const struct walk_entry *entry, uint64_t size, struct error *error)
{
    const struct output_spec *contract = scan->contract;
    if (!output_allows(contract, entry))
        return breach(scan, entry->path, "is not an allowed name (output.allow)", error);
    if (size > contract->max_size - scan->bytes) {
        const char *why =
            arena_format("takes the output past %s (output.max_size)", format_size(contract->max_size).text);
        return breach(scan, entry->path, why, error);
    }
    if (scan->files.count == contract->max_files)
        return breach(scan, entry->path, output_why_too_many(contract), error);
    scan->bytes += size;
    PUSH(scan->files, (struct output_file){
                          .path = arena_string(entry->path), .is_from_job = scan->is_in_job, .size = size});
    return WALK_SKIP;
}

int examine_as_owner(int folder, const char *name, struct stat *status)
{
    if (fstatat(folder, name, status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    mode_t needed = S_ISDIR(status->st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    return (status->st_mode & needed) == needed ? 0 : fchmodat(folder, name, status->st_mode | needed, 0);
}

bool is_listed(const string_list *sorted, const char *path)
{
    return sorted->count && bsearch(&path, sorted->items, sorted->count, sizeof path, compare_strings);
}

static const char *why_left_behind(const struct walk_entry *entry, bool is_named)
{
    if (!is_plain_text(entry->name))
        return "the name has control characters or is not UTF-8";
    if (entry->name[0] == '.' && !is_named)
        return "a dotfile";
    if (is_named && is_git_path(entry->name))
        return "one of git's own files";
    if (entry->type == DT_REG || entry->type == DT_DIR)
        return NULL;
    return entry->type == DT_LNK    ? "a link"
           : entry->type == DT_FIFO ? "a FIFO"
           : entry->type == DT_SOCK ? "a socket"
                                    : "a device";
}

static bool is_link_to_out(const struct walk_entry *entry)
{
    char target[sizeof OUT_FOLDER + 1] = "";
    return same(entry->path, "out") &&
           readlinkat(entry->folder, entry->name, target, sizeof target - 1) > 0 && same(target, OUT_FOLDER);
}

struct screening output_screen(const struct output_spec *contract, const struct walk_entry *entry,
                               bool is_in_job)
{
    unsigned match = is_in_job ? patterns_match(&contract->collect, entry->path) : PATTERN_NAMES_ABOVE;
    bool is_searched = entry->type == DT_DIR && (match & PATTERN_MAY_NAME_BELOW);
    const char *why = why_left_behind(entry, is_searched || (match & PATTERN_NAMES_IT));
    /* A folder that is only searched breaks no rule. */
    if (!(match & PATTERN_COVERS))
        return (struct screening){.is_wanted = is_searched && !why && !is_too_deep_to_read(entry)};
    return (struct screening){!is_in_job || !is_link_to_out(entry), why,
                              entry->depth > MAX_OUTPUT_DEPTH || strlen(entry->path) > MAX_OUTPUT_PATH};
}

static int add_job_file(struct scan *scan, const struct walk_entry *entry, const struct stat *status,
                        struct error *error)
{
    const string_list *globs = &scan->contract->collect;
    const struct snapshot_entry *before = job_snapshot_find(scan->snapshot, entry->path);
    scoped_fd namesake = open_beneath(scan->out, entry->path, O_PATH | O_NOFOLLOW, 0);
    for (size_t i = 0; i < globs->count; i++)
        scan->has_matched[i] |= (pattern_match(globs->items[i], entry->path) & PATTERN_COVERS) != 0;
    if (namesake >= 0)
        return breach(scan, entry->path, "is in both " OUT_FOLDER " and " JOB_FOLDER " (output.collect)",
                      error);
    if (before && (scan->snapshot->is_exported ? !status->st_mtime : looks_untouched(before, status))) {
        PUSH(scan->stale, before->path);
        /* It would undo the caller's own edits. */
        if (is_work_tree(scan->snapshot->work_tree, scan->destination))
            return WALK_SKIP;
    }
    return add_file(scan, entry, (uint64_t)status->st_size, error);
}

static int visit(const struct walk_entry *entry, void *context, struct error *error)
{
    struct scan *scan = context;
    if (await_cancel(scan->caller, -1, scan->result))
        return fail(error, "cancelled");
    struct screening screening = output_screen(scan->contract, entry, scan->is_in_job);
    if (!screening.is_wanted || is_listed(&scan->skipped, entry->path))
        return WALK_SKIP;
    if (scan->baseline && entry->type == DT_REG &&
        baseline_says_skip(scan->baseline, scan->out, scan->destination, entry->path))
        return WALK_SKIP;
    if (screening.why)
        return leave_behind(scan, entry->path, screening.why);
    if (screening.is_too_deep)
        return breach(scan, entry->path, "is past the limit of 16 levels, or of 1024 bytes in a path", error);

    struct stat status;
    if (examine_as_owner(entry->folder, entry->name, &status) < 0)
        return fail_errno(error, "cannot make %s readable", entry->path);
    return entry->type == DT_DIR ? WALK_ENTER
           : scan->is_in_job     ? add_job_file(scan, entry, &status, error)
                                 : add_file(scan, entry, (uint64_t)status.st_size, error);
}

/* A report that is missing, or is left from an earlier run, must not pass for this job's. */
static void warn_of_globs(struct scan *scan)
{
    const string_list *globs = &scan->contract->collect;
    struct result *result = scan->result;
    size_t earlier = result->warnings.count, stale = scan->stale.count;
    for (size_t i = 0; i < globs->count; i++)
        if (!scan->has_matched[i])
            PUSH(result->warnings,
                 arena_format("no file in " JOB_FOLDER " matches %s (output.collect)", globs->items[i]));
    SORT(scan->stale, compare_strings);
    if (stale)
        PUSH(result->warnings,
             arena_format("the job did not write %.200s%s, which it started with (output.collect)",
                          scan->stale.items[0], stale > 1 ? arena_format(" and %zu more", stale - 1) : ""));
    result->lost_files |= result->warnings.count > earlier;
}

static int scan_job(struct scan *scan, struct error *error)
{
    size_t count = scan->contract->collect.count;
    scoped bool *has_matched = scan->has_matched = memset(resize(NULL, count), 0, count);
    scan->is_in_job = true;
    scan->skipped = scan->snapshot->mount_points;
    int outcome = walk_folder(scan->job, &(struct walk){.visit = visit, .context = scan}, error);
    if (outcome == 0)
        warn_of_globs(scan);
    free(scan->stale.items);
    return outcome;
}

static int check_required(struct scan *scan, struct error *error)
{
    FOR_EACH (pattern, scan->contract->require) {
        bool found = false;
        FOR_EACH (file, scan->files)
            found = found || fnmatch(*pattern, file->path, FNM_PATHNAME) == 0;
        FOR_EACH (path, scan->snapshot->lasting)
            found = found || fnmatch(*pattern, *path, FNM_PATHNAME) == 0;
        if (!found && !scan->is_partial)
            return breach(scan, *pattern, "is missing from " OUT_FOLDER " (output.require)", error);
    }
    return 0;
}

int compare_files(const void *a, const void *b)
{
    return strcmp(((const struct output_file *)a)->path, ((const struct output_file *)b)->path);
}

static int add_candidates(struct scan *scan, struct delivery *delivery)
{
    bool is_to_tree = !scan->baseline && is_work_tree(scan->snapshot->work_tree, scan->destination);
    SORT(scan->files, compare_files);
    FOR_EACH (file, scan->files) {
        struct candidate *candidate = &delivery->candidates[delivery->count++];
        scoped_fd old = is_to_tree && file->is_from_job
                            ? open_regular(scan->destination, file->path, &(struct stat){0})
                            : -1;
        *candidate = (struct candidate){.file = *file, .keeps_attributes = old >= 0};
        if (!scan->baseline && scan->snapshot->delivered)
            baseline_allow_replacing(scan->snapshot->delivered, scan->destination, candidate);
        if (scan->baseline && baseline_check_place(scan->baseline, delivery, candidate) < 0)
            return -1;
    }
    return 0;
}

static int deliver(struct scan *scan, struct error *error)
{
    int destination = scan->destination;
    const struct output_spec *contract = scan->contract;
    struct delivery *delivery = delivery_new(scan->files.count, scan->result);
    if (!delivery)
        return fail_errno(error, "cannot list the output");
    delivery->contract = contract;
    delivery->caller = scan->caller;
    delivery->place = "the output folder";
    delivery->out = scan->out;
    delivery->job = scan->job;
    delivery->destination = destination;
    delivery->is_partial = scan->is_partial;
    int outcome = add_candidates(scan, delivery) < 0 ? -1 : writer_run(delivery, scan->result);
    for (const struct candidate *one = delivery->candidates; one < delivery->candidates + delivery->count;
         one++)
        if (*one->problem)
            leave_behind(scan, one->file.path, one->problem);
        else if (one->is_left || (outcome == 0 && (destination >= 0 || contract->wants_content)))
            PUSH(scan->result->files, one->file);
    scan->rejected = delivery->rejected;
    *error = delivery->error;
    delivery_free(delivery);
    return outcome;
}

static bool holds_anything(int folder)
{
    scoped_dir listing = open_listing(folder, ".");
    return listing && next_entry(listing);
}

/* `rm -rf out; mkdir out` is a common start to a script. */
static void warn_of_lost_link(int scratch, struct result *result)
{
    scoped_fd folder = open_beneath(scratch, SCRATCH_JOB "/out", O_PATH | O_DIRECTORY, 0);
    result->lost_files = folder >= 0 && holds_anything(folder);
    if (result->lost_files)
        PUSH(result->warnings, "out is a folder of its own here, not the link to " OUT_FOLDER
                               ", so its files are not collected; write them to " OUT_FOLDER);
}

/* It is a mount point to the job, so it cannot have been replaced. */
int open_top(int scratch, const char *name)
{
    if (examine_as_owner(scratch, name, &(struct stat){0}) < 0)
        return -1;
    return open_beneath(scratch, name, O_PATH | O_DIRECTORY, 0);
}

static void report_failure(const struct scan *scan, const struct error *error)
{
    struct result *result = scan->result;
    const char *left =
        result->files.count
            ? arena_format(
                  "%zu of the files, from %s to %s, could not be taken back out of the output folder",
                  result->files.count, result->files.items[0].path,
                  result->files.items[result->files.count - 1].path)
        : scan->baseline ? "no file of " JOB_FOLDER " is delivered"
                         : "no file is delivered";
    const char *message =
        arena_format("%s, %s %s: %s", scan->rejected ? "the output is rejected" : "delivery failed",
                     result->files.count ? "and" : "so", left, error->text);
    report_delivery_failure(result, scan->rejected, left, message);
}

static void collect(struct scan *scan)
{
    struct result *result = scan->result;
    struct error error;
    bool delivered = walk_folder(scan->out, &(struct walk){.visit = visit, .context = scan}, &error) == 0 &&
                     (scan->baseline || !scan->contract->collect.count || scan_job(scan, &error) == 0) &&
                     (scan->baseline || check_required(scan, &error) == 0) &&
                     (!scan->files.count || deliver(scan, &error) == 0);
    free(scan->files.items);
    if (delivered && scan->contract->wants_content)
        attach_content(scan->out, scan->job, result);
    if (!delivered)
        report_failure(scan, &error);
    result->lost_files |= (scan->destination >= 0 || scan->contract->wants_content) &&
                          (!delivered || result->blocked.of_kind[BLOCKED_OUTPUT]);
}

void output_collect(const struct output_spec *contract, const struct caller *caller,
                    const struct job_snapshot *snapshot, int scratch, int destination, struct result *result)
{
    scoped_fd out = open_top(scratch, SCRATCH_OUT);
    bool is_wanted = destination >= 0 || contract->wants_content;
    if (!is_wanted && holds_anything(out))
        PUSH(result->warnings, snapshot->delivered ? "the job left files in " OUT_FOLDER
                                                     ", which stay in the session; take them with -o DIR"
                                                   : "the job left files in " OUT_FOLDER
                                                     ", which are thrown away; keep them with -o DIR");
    if (!is_wanted && contract->collect.count)
        PUSH(result->warnings,
             "the files that --collect (output.collect) names are thrown away; keep them with -o DIR");
    if (is_wanted && contract->expects_link && !holds_anything(out))
        warn_of_lost_link(scratch, result);
    if (!is_wanted && !contract->allow.count && !contract->require.count)
        return;

    scoped_fd job = !contract->collect.count ? -1
                    : snapshot->is_exported  ? open_top(out, EXPORTED_JOB)
                                             : job_snapshot_open(snapshot, scratch);
    struct scan scan = {.caller = caller,
                        .contract = contract,
                        .result = result,
                        .snapshot = snapshot,
                        .out = out,
                        .job = job,
                        .destination = destination,
                        .is_partial = result->status != STATUS_OK};
    scan.skipped = (string_list){(const char *[]){EXPORTED_JOB}, snapshot->is_exported};
    collect(&scan);
}

void output_collect_job(const struct output_spec *contract, const struct caller *caller, int scratch,
                        const string_list *skipped, const struct baseline *baseline, int destination,
                        struct result *result)
{
    scoped_fd job = open_top(scratch, SCRATCH_JOB);
    struct scan scan = {.caller = caller,
                        .contract = contract,
                        .baseline = baseline,
                        .result = result,
                        .out = job,
                        .job = -1,
                        .destination = destination,
                        .is_partial = result->status != STATUS_OK,
                        .skipped = *skipped};
    collect(&scan);
}
