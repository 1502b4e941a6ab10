/* Delivers from an /out that lasts, and whose writers may still be running. What has changed and is closed is
 * copied to where no job can reach it, and collected from there. Nothing is checked here: the copy has only
 * to get the verdict that the original would. */
#include "run/session/live.h"

#include "output/live_file.h"
#include "output/output.h"
#include "run/session/files.h"
#include "run/unfinished.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/remove.h"
#include "workspace/path_warning.h"

#include <stdlib.h>
#include <sys/statfs.h>

#define COPY "out-copy"
#define SEEN_RECORD "out-stamps"
#define DELIVERED_RECORD "delivered"

/* What became of one version of an entry. A file that was NOT_DELIVERED fails no later step, and is tried
 * again when the session closes. */
enum { JUDGED, NOT_WANTED, STILL_OPEN, NOT_DELIVERED };

struct taking {
    const struct output_spec *contract;
    bool is_wanted, has_lost_writers, is_cancelled, is_closing;
    bool may_retry; /* the step has run to its end, so its files are whole */
    int top;
    uint64_t bytes_left, entries_left;
    stamp_list before, now, of_lost_steps;
    string_list open, killed, lasting;
};

/* Returns 1 if the copy is whole. A hole breaks a rule as well as the content would. */
static int copy_whole(struct taking *taking, const struct walk_entry *entry, int file,
                      const struct stat *status)
{
    if (live_file_has_writer(file))
        return 0;
    scoped_fd parent = open_parent_beneath(taking->top, entry->path, 0700);
    scoped_fd copy = open_beneath(parent, entry->name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (copy < 0 || (uint64_t)status->st_size > taking->bytes_left ||
        output_screen(taking->contract, entry, false).why || !output_allows(taking->contract, entry))
        return ftruncate(copy, (off_t)taking->contract->max_size + 1) < 0 ? -1 : 1;
    int is_whole = live_file_copy(file, status, copy);
    if (is_whole == 0)
        unlinkat(parent, entry->name, 0);
    else
        taking->bytes_left -= (uint64_t)status->st_size;
    return is_whole;
}

static int copy_other(const struct taking *taking, const struct walk_entry *entry)
{
    scoped_fd parent = open_parent_beneath(taking->top, entry->path, 0700);
    int outcome = entry->type == DT_DIR ? mkdirat(parent, entry->name, 0700)
                  : entry->type == DT_LNK
                      ? symlinkat(".", parent, entry->name)
                      : mknodat(parent, entry->name, entry->type == DT_SOCK ? S_IFSOCK : S_IFIFO, 0);
    return outcome < 0 && errno != EEXIST ? -1 : 1;
}

static int take_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    struct taking *taking = context;
    struct stat status;
    if (!taking->entries_left--)
        return fail(error, "a process that is still running adds to it faster than it is collected");
    struct screening screening = output_screen(taking->contract, entry, false);
    if (entry->type == DT_DIR && !screening.why && !screening.is_too_deep) {
        live_folder_restore_access(entry->folder, entry->name);
        return WALK_ENTER;
    }
    scoped_fd file = entry->type == DT_REG ? live_file_open(entry->folder, entry->name, &status) : -1;
    if (entry->type == DT_REG ? file < 0
                              : fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? WALK_SKIP : fail_errno(error, "cannot read %s", entry->path);
    struct file_stamp stamp = stamp_of(arena_string(entry->path), &status);
    const struct file_stamp *old = stamps_find(&taking->before, stamp.path);
    bool is_same = old && stamps_match(old, &stamp), was_open = old && old->mark == STILL_OPEN;
    stamp.mark = taking->is_wanted ? JUDGED : NOT_WANTED;
    if ((was_open && taking->has_lost_writers && old->inode == stamp.inode) ||
        ((!is_same || was_open) && stamps_match(stamps_find(&taking->of_lost_steps, stamp.path), &stamp))) {
        stamp.mark = JUDGED;
        PUSH(taking->killed, stamp.path);
    } else if (is_same && (old->mark == JUDGED || old->mark == stamp.mark || taking->is_cancelled ||
                           (old->mark == NOT_DELIVERED && !taking->is_closing))) {
        stamp.mark = old->mark;
        PUSH(taking->lasting, stamp.path);
    } else {
        int is_whole = file >= 0 ? copy_whole(taking, entry, file, &status) : copy_other(taking, entry);
        if (is_whole < 0)
            return fail_errno(error, "cannot read %s", entry->path);
        if (!is_whole)
            stamp.mark = STILL_OPEN;
        else if (taking->is_wanted && taking->may_retry && file >= 0 && !screening.why)
            stamp.mark = NOT_DELIVERED;
        if (!is_whole && !was_open && taking->is_wanted && !screening.why)
            PUSH(taking->open, stamp.path);
    }
    /* The value belongs to one step. */
    if (taking->contract->has_value && same(entry->path, VALUE_FILE))
        unlinkat(entry->folder, entry->name, 0);
    else
        PUSH(taking->now, stamp);
    return WALK_SKIP;
}

static int take(struct taking *taking, const struct session *session, int copy, struct error *error)
{
    struct statfs disk;
    live_folder_restore_access(session->scratch, SCRATCH_OUT);
    scoped_fd out = open_beneath(session->scratch, SCRATCH_OUT, O_PATH | O_DIRECTORY, 0);
    scoped_fd top = taking->top = open_parent_beneath(copy, SCRATCH_OUT "/", 0700);
    if (top < 0 || fstatfs(session->scratch, &disk) < 0)
        return fail_errno(error, "cannot make room for the output");
    /* Only a process that keeps adding entries can make the walk longer than this. */
    taking->entries_left = 2 * disk.f_files;
    return walk_folder(out, &(struct walk){.visit = take_entry, .context = taking}, error) < 0
               ? fail_within(error, "cannot collect " OUT_FOLDER)
               : 0;
}

/* A later version may replace what this session delivered, and nothing else. */
static void collect(struct run *run, int copy, const string_list *lasting)
{
    const struct session *session = run->request->session;
    struct baseline delivered = {0};
    struct unpacker record = record_read(session, DELIVERED_RECORD);
    scoped_buffer extended = {0};
    buffer_add(&extended, record.next, record.left);
    baseline_unpack(&delivered, &record);
    run->snapshot.delivered = &delivered;
    run->snapshot.lasting = *lasting;
    run_collect(run, copy);
    run->snapshot.delivered = NULL;
    free(delivered.files.items);
    if (run->destination < 0 || !run->result->files.count)
        return;
    scoped_fd out = open_beneath(copy, SCRATCH_OUT, O_PATH | O_DIRECTORY, 0);
    FOR_EACH (file, run->result->files)
        baseline_pack(&extended, out, file->path, file->path, NULL);
    record_write(session, DELIVERED_RECORD, &extended);
}

/* Most steps leave nothing in /out but their value, and then no copy has to be made. */
static bool is_empty_without_value(struct run *run, const struct output_spec *contract)
{
    int scratch = run->request->session->scratch;
    if (contract->has_value)
        output_take_value(scratch, run->policy.spec.limits.kept_stdout, run->result);
    scoped_dir out = open_listing(scratch, SCRATCH_OUT);
    return out && !next_entry(out) && !errno;
}

void step_collect(struct run *run)
{
    const struct session *session = run->request->session;
    const struct output_spec *contract = &run->policy.job.output;
    struct result *result = run->result;
    struct error error;
    scoped_fd lock = records_lock(session);
    struct taking taking = {.contract = contract,
                            .is_wanted = run->destination >= 0 || contract->wants_content,
                            .has_lost_writers = result->state_lost,
                            .is_cancelled = result->status == STATUS_CANCELLED,
                            .may_retry = !result->state_lost &&
                                         (result->status == STATUS_OK || result->status == STATUS_FAILED),
                            .is_closing = run->request->kind == JOB_NONE,
                            .bytes_left = contract->max_size,
                            .before = stamps_read(session, SEEN_RECORD)};
    if (!taking.is_cancelled && is_empty_without_value(run, contract) && !taking.before.count &&
        !contract->require.count) {
        unfinished_allow_delivery(contract, result);
        return;
    }
    taking.of_lost_steps = unfinished_in_out(session);
    scoped_fd copy = records_make_folder(session, COPY);
    create_as_job(&session->identity);
    int outcome = take(&taking, session, copy, &error);
    create_as_caller(&session->identity);
    if (taking.is_cancelled)
        outcome = 0;
    else if (outcome == 0)
        collect(run, copy, &taking.lasting);
    stamps_sort(&taking.now);
    FOR_EACH (file, result->files) {
        struct file_stamp *delivered = stamps_find(&taking.now, file->path);
        if (delivered && taking.is_wanted)
            delivered->mark = JUDGED;
    }
    if (outcome == 0 && (taking.now.count || taking.before.count) &&
        stamps_write(session, SEEN_RECORD, &taking.now) < 0)
        outcome = fail_errno(&error, "cannot keep the session's records");
    if (outcome < 0 && result->status == STATUS_OK)
        result_set_error(result, &error);
    else if (outcome < 0)
        PUSH(result->warnings, arena_string(error.text));
    result->lost_files |= taking.killed.count > 0;
    warn_of_paths(&result->warnings, "still open for writing in " OUT_FOLDER, taking.open,
                  "a file is delivered by the step after which it is closed");
    warn_of_paths(&result->warnings, "not delivered, since the writer was killed", taking.killed,
                  "it may be unfinished; write it again");
    remove_entry(session->copies, COPY);
    free(taking.before.items);
    free(taking.now.items);
    free(taking.of_lost_steps.items);
    free(taking.lasting.items);
}
