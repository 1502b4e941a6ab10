/* Brings a session's work back: for --diff and --apply, and when it ends unasked. Its processes may be
 * running, so /job is first copied to where they cannot change it, and the rules of a single run apply to the
 * copy. */
#include "run/session/files.h"

#include "output/changes/changes.h"
#include "output/live_file.h"
#include "output/output.h"
#include "policy/session_files.h"
#include "run/audit.h"
#include "run/session/live.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/remove.h"

#include <limits.h>
#include <stdlib.h>

#define COPY "job-copy"

struct freezing {
    const struct job_snapshot *originals;
    struct result *result;
    int top;
    uint64_t bytes_left, entries_left, largest;
    string_list untouched;
    stamp_list step_inputs;
};

static int freeze_file(struct freezing *freezing, const struct walk_entry *entry, int parent)
{
    struct stat status;
    scoped_fd file = live_file_open(entry->folder, entry->name, &status);
    if (file < 0)
        return errno == ENOENT ? 0 : -1;
    scoped_fd copy = open_beneath(parent, entry->name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    const struct snapshot_entry *original = job_snapshot_find(freezing->originals, entry->path);
    uint64_t size = (uint64_t)status.st_size;
    bool is_untouched = original && looks_untouched(original, &status);
    if (is_untouched)
        PUSH(freezing->untouched, original->path);
    /* The content of these is never read, or is refused for its size. */
    bool is_hole = (is_untouched && !original->has_content) ||
                   (size > freezing->largest && (!original || size != original->size));
    errno = EFBIG;
    if (!is_hole && size > freezing->bytes_left)
        return -1;
    freezing->bytes_left -= is_hole ? 0 : size;
    int is_whole =
        is_hole ? (ftruncate(copy, status.st_size) < 0 ? -1 : 1) : live_file_copy(file, &status, copy);
    if (is_whole == 0)
        PUSH(freezing->result->unfinished, path_join(JOB_FOLDER, entry->path));
    return is_whole < 0 || fchmod(copy, status.st_mode & 0777) < 0
               ? -1
               : futimens(copy, (struct timespec[]){status.st_atim, status.st_mtim});
}

static int freeze_link(const struct walk_entry *entry, int parent)
{
    char target[PATH_MAX] = "";
    struct stat status;
    if (readlinkat(entry->folder, entry->name, target, sizeof target - 1) < 0 ||
        fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        symlinkat(target, parent, entry->name) < 0)
        return -1;
    return utimensat(parent, entry->name, (struct timespec[]){status.st_atim, status.st_mtim},
                     AT_SYMLINK_NOFOLLOW);
}

static bool is_untouched_input(const struct freezing *freezing, const struct walk_entry *entry)
{
    const struct file_stamp *given = stamps_find(&freezing->step_inputs, entry->path);
    return given && !job_snapshot_find(freezing->originals, entry->path) &&
           stamp_is_current_at(entry->folder, entry->name, given);
}

static int freeze_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    struct freezing *freezing = context;
    if (!freezing->entries_left--)
        return fail(error, "a process that is still running adds to " JOB_FOLDER " faster than it is read");
    if (is_untouched_input(freezing, entry))
        return WALK_SKIP;
    bool is_too_deep = is_too_deep_to_read(entry);
    scoped_fd parent = open_parent_beneath(freezing->top, entry->path, 0700);
    int outcome = is_too_deep             ? mknodat(parent, entry->name, S_IFREG | 0600, 0)
                  : entry->type == DT_REG ? freeze_file(freezing, entry, parent)
                  : entry->type == DT_DIR ? mkdirat(parent, entry->name, 0700)
                  : entry->type == DT_LNK ? freeze_link(entry, parent)
                                          : mknodat(parent, entry->name, S_IFIFO | 0600, 0);
    if (outcome < 0)
        return fail_errno(error, "cannot read " JOB_FOLDER "/%.300s", entry->path);
    if (entry->type != DT_DIR || is_too_deep)
        return WALK_SKIP;
    live_folder_restore_access(entry->folder, entry->name);
    return WALK_ENTER;
}

/* Returns a folder that can stand for the scratch. */
static int freeze(const struct request *request, struct freezing *freezing, struct error *error)
{
    const struct session *session = request->session;
    struct limits limits = limits_of(&request->profile);
    scoped_fd copy = records_make_folder(session, COPY);
    freezing->bytes_left = limits.disk + 2 * limits.input;
    freezing->entries_left = 2 * (MAX_STAGED_ENTRIES + disk_inode_budget(&limits));
    freezing->largest = request->profile.output.max_size.value;
    freezing->step_inputs = stamps_read(session, STEP_INPUTS_RECORD);
    unfinished_recall(session, freezing->result);
    create_as_job(&session->identity);
    live_folder_restore_access(session->scratch, SCRATCH_JOB);
    scoped_fd job = open_beneath(session->scratch, SCRATCH_JOB, O_PATH | O_DIRECTORY, 0);
    scoped_fd top = freezing->top = open_parent_beneath(copy, SCRATCH_JOB "/", 0700);
    int outcome = walk_folder(job, &(struct walk){.visit = freeze_entry, .context = freezing}, error);
    create_as_caller(&session->identity);
    free(freezing->step_inputs.items);
    return outcome < 0 ? -1 : take_fd(&copy);
}

static int bring_back(const struct request *request, struct result *result, struct error *error)
{
    static struct policy policy;
    static struct job_snapshot originals;
    const struct session *session = request->session;
    struct freezing freezing = {.originals = &originals, .result = result};
    scoped_fd lock = records_lock(session);
    if (policy_make_for_session_tree(&policy, request, error) < 0 ||
        changes_check_repository(&policy.spec, error) < 0 || originals_read(session, &originals, error) < 0)
        return -1;
    scoped_fd copy = freeze(request, &freezing, error);
    if (copy >= 0)
        changes_bring_back(&policy.spec, &policy.job, &request->caller, &originals, copy, STATUS_OK, result);
    remove_entry(session->copies, COPY);
    free(freezing.untouched.items);
    return copy < 0 ? -1 : 0;
}

void session_bring_back(const struct request *request, bool is_closing, struct result *result)
{
    static struct limits limits;
    struct error error;
    struct audit_file audit_file = {.folder = -1};
    limits = limits_of(&request->profile);
    result->limits = &limits;
    result->lists_changes = true;
    if (request->session->is_in_place) {
        result_set(result, STATUS_ERROR,
                   "the session works in place, so its changes are in the folder already");
        return;
    }
    if (!request->session->work_tree) {
        result_set(
            result, STATUS_ERROR,
            arena_format("--diff and --apply need a work tree; open the session with -C DIR or --staged%s",
                         request->session->image_start
                             ? ". For the image's working folder, run git diff as a step"
                             : ""));
        return;
    }
    if (audit_file_open(&audit_file, &request->profile.log, &error) < 0)
        result_set_error(result, &error);
    else if (is_closing)
        live_finish(request, result);
    if (result->status == STATUS_OK) {
        host_edits_bring_in(request, result);
        if (bring_back(request, result, &error) < 0)
            result_set_error(result, &error);
    }
    /* What was applied is now the host's version, and no longer a change. */
    if (result->status == STATUS_OK && request->applies)
        host_edits_bring_in(request, result);
    if (audit_file.folder >= 0 && audit_end(&audit_file, request, result, &error) < 0)
        result->log_failure = arena_format("THIS DELIVERY IS NOT LOGGED: %s", error.text);
    close_fd(&audit_file.folder);
}

static void add_notes(struct buffer *notes, const struct result *result)
{
    if (result->message)
        buffer_format(notes, "%s\n", result->message);
    FOR_EACH (warning, result->warnings)
        buffer_format(notes, "%s\n", *warning);
}

/* Nobody can try again, so what may be unfinished is saved too. */
static void save_patch(struct request request, const struct job_snapshot *originals, int copy, int folder,
                       const char *name, struct buffer *notes)
{
    static struct policy policy;
    static struct result result;
    struct error error;
    result_init(&result);
    scoped_fd patch = request.caller.patch_fd = open_beneath(folder, name, O_WRONLY | O_CREAT | O_EXCL, 0666);
    request.patch_path = arena_format("/proc/self/fd/%d", patch);
    if (policy_make_for_session_tree(&policy, &request, &error) < 0 ||
        changes_check_repository(&policy.spec, &error) < 0)
        result_set_error(&result, &error);
    else
        changes_bring_back(&policy.spec, &policy.job, &request.caller, originals, copy, STATUS_OK, &result);
    if (patch >= 0 && lseek(patch, 0, SEEK_END) == 0)
        unlinkat(folder, name, 0);
    add_notes(notes, &result);
}

/* A file that breaks a rule is left out and spoils nothing, as for a failed job. */
static void save_files(const struct request *request, const string_list *skipped, int copy, int folder,
                       const char *name, struct buffer *notes)
{
    static struct result result;
    struct output_spec contract = output_spec_of(request);
    result_init(&result);
    result.status = STATUS_FAILED;
    scoped_fd destination = open_parent_beneath(folder, arena_format("%s/", name), 0777);
    output_collect_job(&contract, &request->caller, copy, skipped, &(struct baseline){0}, destination,
                       &result);
    deliver_rest_of_out(request, destination, &result);
    unlinkat(folder, name, AT_REMOVEDIR);
    add_notes(notes, &result);
    if (result.blocked.of_kind[BLOCKED_OUTPUT] > !request->session->work_tree)
        buffer_format(notes, "dotfiles, links and files past the limits of [output] are not in %s\n", name);
}

static void save(const struct request *request, int folder, const char *name, struct buffer *notes)
{
    static struct result result;
    static struct job_snapshot originals;
    struct freezing freezing = {.originals = &originals, .result = &result};
    struct error error;
    result_init(&result);
    int lock = records_lock(request->session);
    scoped_fd copy =
        originals_read(request->session, &originals, &error) < 0 ? -1 : freeze(request, &freezing, &error);
    close_fd(&lock);
    if (copy < 0) {
        buffer_format(notes, "no file is saved: %s\n", error.text);
        return;
    }
    FOR_EACH (path, originals.mount_points)
        PUSH(freezing.untouched, *path);
    SORT(freezing.untouched, compare_strings);
    FOR_EACH (path, result.unfinished)
        buffer_format(notes, "%s may be unfinished, because its writer was killed\n", *path);
    name = arena_format("%s%s", name, result.unfinished.count ? "-unfinished" : "");
    if (request->session->work_tree)
        save_patch(*request, &originals, copy, folder, arena_format("%s.patch", name), notes);
    save_files(request, &freezing.untouched, copy, folder, name, notes);
}

void session_save(const struct request *opening, const struct server_answer *state,
                  const int mounts[STORAGE_FDS])
{
    static struct session session;
    static struct request request;
    struct error error;
    session = (struct session){.server = -1,
                               .scratch = mounts[STORAGE_SCRATCH],
                               .copies = mounts[STORAGE_STORE],
                               .image_root = mounts[STORAGE_ROOT],
                               .identity = state->identity};
    request = (struct request){.kind = JOB_NONE,
                               .session = &session,
                               .others_data = opening->others_data,
                               .caller = {.stdin_fd = -1, .signal_fd = -1, .hangup_fd = -1}};
    const char *place = opening->profile.output.dir.value,
               *name = arena_format("session-%s", state->facts.id);
    scoped_fd folder = place ? open_or_make_folder(place, 0777) : -1;
    scoped_buffer notes = {0};
    if (folder < 0 || records_read(&request, &error) < 0 || session.is_in_place)
        return;
    save(&request, folder, name, &notes);
    scoped_fd file =
        notes.length ? open_beneath(folder, arena_format("%s.txt", name), O_WRONLY | O_CREAT | O_EXCL, 0666)
                     : -1;
    if (file >= 0)
        write_all(file, notes.data, notes.length);
}
