/* Run by the supervisor. All of /out is the job's work: names, modes, links and sizes are untrusted. With
 * every process of the job dead, it cannot change during the walk. */
#include "output/internal.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/text.h"
#include "util/units.h"
#include "util/walk.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct scan {
    const struct caller *caller;
    const struct output_spec *contract;
    struct result *result;
    string_list skipped; /* sorted */
    bool is_whole_job, is_partial, rejected;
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
    PUSH(scan->files, (struct output_file){.path = arena_string(entry->path), .size = size});
    return WALK_SKIP;
}

/* The job may have taken away its own permissions. */
static int reopen_to_owner(int folder, const char *name, const struct stat *status)
{
    mode_t needed = S_ISDIR(status->st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    return (status->st_mode & needed) == needed ? 0 : fchmodat(folder, name, S_IRWXU, 0);
}

const char *output_why_left_behind(const struct walk_entry *entry)
{
    if (!is_plain_text(entry->name))
        return "the name has control characters or is not UTF-8";
    if (entry->name[0] == '.')
        return "a dotfile";
    if (entry->type == DT_REG || entry->type == DT_DIR)
        return NULL;
    return entry->type == DT_LNK    ? "a link"
           : entry->type == DT_FIFO ? "a FIFO"
           : entry->type == DT_SOCK ? "a socket"
                                    : "a device";
}

static int visit(const struct walk_entry *entry, void *context, struct error *error)
{
    struct scan *scan = context;
    if (await_cancel(scan->caller, -1, scan->result))
        return fail(error, "cancelled");
    if (scan->skipped.count &&
        bsearch(&entry->path, scan->skipped.items, scan->skipped.count, sizeof entry->path, compare_strings))
        return WALK_SKIP;
    const char *why = output_why_left_behind(entry);
    if (why)
        return leave_behind(scan, entry->path, why);
    if (entry->depth > MAX_OUTPUT_DEPTH || strlen(entry->path) > MAX_OUTPUT_PATH)
        return breach(scan, entry->path, "is past the limit of 16 levels, or of 1024 bytes in a path", error);

    struct stat status;
    if (fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "cannot examine %s", entry->path);
    if (reopen_to_owner(entry->folder, entry->name, &status) < 0)
        return fail_errno(error, "cannot make %s readable", entry->path);
    return entry->type == DT_DIR ? WALK_ENTER : add_file(scan, entry, (uint64_t)status.st_size, error);
}

static int check_required(struct scan *scan, struct error *error)
{
    FOR_EACH (pattern, scan->contract->require) {
        bool found = false;
        FOR_EACH (file, scan->files)
            found = found || fnmatch(*pattern, file->path, FNM_PATHNAME) == 0;
        if (!found && !scan->is_partial)
            return breach(scan, *pattern, "is missing from " OUT_FOLDER " (output.require)", error);
    }
    return 0;
}

int compare_files(const void *a, const void *b)
{
    return strcmp(((const struct output_file *)a)->path, ((const struct output_file *)b)->path);
}

static int deliver(struct scan *scan, int out, int destination, struct error *error)
{
    const struct output_spec *contract = scan->contract;
    size_t size = sizeof(struct delivery) + scan->files.count * sizeof(struct candidate);
    struct delivery *delivery = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (delivery == MAP_FAILED)
        return fail_errno(error, "cannot list the output");
    *delivery = (struct delivery){.contract = contract,
                                  .caller = scan->caller,
                                  .staging_name = arena_format(".sbxrun-%s", scan->result->id),
                                  .out = out,
                                  .destination = destination,
                                  .is_partial = scan->is_partial};
    SORT(scan->files, compare_files);
    FOR_EACH (file, scan->files)
        delivery->candidates[delivery->count++].file = *file;

    int outcome = writer_run(delivery, scan->result);
    for (const struct candidate *one = delivery->candidates; one < delivery->candidates + delivery->count;
         one++)
        if (*one->problem)
            leave_behind(scan, one->file.path, one->problem);
        else if (one->is_left || (outcome == 0 && (destination >= 0 || contract->wants_content)))
            PUSH(scan->result->files, one->file);
    if (delivery->staging_is_left)
        PUSH(scan->result->warnings,
             arena_format("%s remains in the output folder%s", delivery->staging_name,
                          delivery->staging_holds_originals ? ", with the files that could not be put back"
                                                            : ""));
    scan->rejected = delivery->rejected;
    *error = delivery->error;
    munmap(delivery, size);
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
static int open_top(int scratch, const char *name)
{
    struct stat status;
    if (fstatat(scratch, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        reopen_to_owner(scratch, name, &status) < 0)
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
            : "no file is delivered";
    const char *message =
        arena_format("%s, %s %s: %s", scan->rejected ? "the output is rejected" : "delivery failed",
                     result->files.count ? "and" : "so", left, error->text);
    if (result->cancel_signal) {
        result_set_cancelled(result, result->cancel_signal);
        PUSH(result->warnings, arena_format("the delivery was stopped, and %s", left));
    } else if (result->status == STATUS_OK) {
        result_set(result, scan->rejected ? STATUS_OUTPUT_REJECTED : STATUS_ERROR, message);
    } else {
        PUSH(result->warnings, message);
    }
}

static void collect(struct scan *scan, int top, int destination)
{
    struct result *result = scan->result;
    struct error error;
    bool delivered = walk_folder(top, &(struct walk){.visit = visit, .context = scan}, &error) == 0 &&
                     (scan->is_whole_job || check_required(scan, &error) == 0) &&
                     (!scan->files.count || deliver(scan, top, destination, &error) == 0);
    free(scan->files.items);
    if (delivered && scan->contract->wants_content)
        attach_content(top, result);
    if (!delivered)
        report_failure(scan, &error);
    result->lost_files |= (destination >= 0 || scan->contract->wants_content) &&
                          (!delivered || result->blocked.of_kind[BLOCKED_OUTPUT]);
}

void output_collect(const struct output_spec *contract, const struct caller *caller, int scratch,
                    int destination, struct result *result)
{
    scoped_fd out = open_top(scratch, SCRATCH_OUT);
    bool is_wanted = destination >= 0 || contract->wants_content;
    if (!is_wanted && holds_anything(out))
        PUSH(result->warnings,
             "the job left files in " OUT_FOLDER ", which are thrown away; keep them with -o DIR");
    if (is_wanted && contract->expects_link && !holds_anything(out))
        warn_of_lost_link(scratch, result);
    if (!is_wanted && !contract->allow.count && !contract->require.count)
        return;

    struct scan scan = {
        .caller = caller, .contract = contract, .result = result, .is_partial = result->status != STATUS_OK};
    collect(&scan, out, destination);
}

void output_collect_job(const struct output_spec *contract, const struct caller *caller, int scratch,
                        const string_list *skipped, int destination, struct result *result)
{
    scoped_fd job = open_top(scratch, SCRATCH_JOB);
    struct scan scan = {
        .caller = caller, .contract = contract, .is_whole_job = true, .result = result, .skipped = *skipped};
    collect(&scan, job, destination);
}
