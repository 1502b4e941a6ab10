/* The recorder is a child of a job's supervisor, with the caller's rights. It outlives a supervisor that is
 * killed, so that the run's entry still ends where the run did, and has none of the person's later edits. */
#include "run/in_place/recorder.h"

#include "policy/in_place/scan.h"
#include "policy/internal.h"
#include "run/in_place/guard.h"
#include "run/lifetime.h"
#include "util/fd.h"
#include "util/signals.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>

#define RECORDER_GONE "the process that saves the project for --undo has ended"

enum { MAX_NOT_SAVED = 2000, JOB_END_MS = 100 };
enum message { WANTS_COVERS, HAS_SAVED, HAS_FAILED };

struct recorder {
    struct undo_project project;
    struct policy *policy;
    pid_t pid;
    int socket, running, connection;
    bool has_begun;
};

static struct recorder recorder;

static void covers_to_hidden(const cover_list *covers, string_list *hidden)
{
    FOR_EACH (cover, *covers)
        if (cover->kind >= COVER_REPLACED && !cover->is_editable)
            PUSH(*hidden, cover->path);
}

static void add_git_folders(const struct policy *policy, struct undo_project *project)
{
    FOR_EACH (entry, policy->spec.view)
        if (entry->is_guarded && !path_within(entry->target, project->top) &&
            !list_has(&project->git_folders, entry->target))
            PUSH(project->git_folders, entry->target);
}

int scan_for_hidden(struct policy *policy, struct undo_project *project, string_list *hidden,
                    struct error *error)
{
    struct project_scan scan;
    if (scan_once(&scan, policy, NULL, error) < 0)
        return -1;
    add_git_folders(policy, project);
    covers_to_hidden(&scan.covers, hidden);
    return 0;
}

/* The supervisor asks the guard for as long as it lives, since it has to pass the guard's warnings on. */
static int find_hidden(struct undo_project *project, string_list *hidden, struct error *error)
{
    struct guard_report report = {0};
    scoped_buffer call = {0};
    struct buffer *answer = arena_alloc(sizeof *answer);
    pack_number(&call, WANTS_COVERS);
    if (message_send(recorder.socket, &call) == 0 && message_receive(recorder.socket, answer) == 0)
        report.covers = covers_unpack(&(struct unpacker){answer->data, answer->length, false});
    else if (!recorder.has_begun)
        return fail(error, "sbxrun has ended");
    else if (guard_update(recorder.connection, NULL, &report, error) < 0)
        report.covers.count = 0;
    /* The guard has failed, or has been killed. */
    if (!answer->length && !report.covers.count)
        return recorder.has_begun ? scan_for_hidden(recorder.policy, project, hidden, error)
                                  : fail(error, "it is not known which files are hidden");
    covers_to_hidden(&report.covers, hidden);
    free(report.covers.items);
    return 0;
}

static void send_outcome(int outcome, const struct error *error, const string_list *not_saved,
                         const struct undo_changes *changes)
{
    scoped_buffer out = {0};
    pack_number(&out, outcome < 0 ? HAS_FAILED : HAS_SAVED);
    pack_text(&out, outcome < 0 ? error->text : "");
    pack_texts(&out, not_saved);
    pack_number(&out, changes->count);
    FOR_EACH (change, changes->listed) {
        pack_text(&out, change->path);
        pack_number(&out, change->kind);
    }
    /* Or the supervisor would wait for ever. */
    if (message_send(recorder.socket, &out) < 0)
        shutdown(recorder.socket, SHUT_WR);
}

static const char *command_of(const struct request *request)
{
    scoped_buffer text = {0};
    if (request->kind == JOB_CODE)
        buffer_add(&text, request->code.data, request->code.length);
    else
        buffer_add_string(&text, request->name ? request->name : "");
    FOR_EACH (arg, request->args)
        buffer_format(&text, " %s", *arg);
    /* An agent puts a long preamble before the command. */
    size_t length = strlen(buffer_text(&text)), head = UNDO_COMMAND_BYTES / 4,
           tail = UNDO_COMMAND_BYTES - head;
    return length <= UNDO_COMMAND_BYTES
               ? arena_string(buffer_text(&text))
               : arena_format("%.*s ... %s", (int)head, text.data, text.data + length - tail);
}

static _Noreturn void record(const struct run *run, const char *id)
{
    struct error error;
    struct undo_changes changes = {0};
    string_list not_saved = {0};
    int kept[] = {recorder.socket, recorder.connection};
    if (setsid() < 0 || close_all_but(kept, LENGTH(kept)) < 0 || fill_standard_fds() < 0 || chdir("/") < 0)
        _exit(EXIT_OWN_FAILURE);
    (void)signal(SIGXFSZ, SIG_IGN);
    undo_take_rights();
    int outcome =
        undo_begin_run(&recorder.project, id, command_of(run->request),
                       run->request->session ? run->request->session->interpreter : 0, &not_saved, &error);
    send_outcome(outcome, &error, &not_saved, &changes);
    if (outcome < 0)
        _exit(0);
    recorder.has_begun = true;
    /* The job's processes end a moment after a supervisor that is killed. */
    if (read_some(recorder.socket, &(char){0}, 1) != 1)
        usleep(JOB_END_MS * 1000);
    outcome = undo_end_run(&recorder.project, id, &changes, &error);
    send_outcome(outcome, &error, &(string_list){0}, &changes);
    _exit(0);
}

static void take_changes(struct result *result, struct unpacker *in)
{
    uint64_t count = unpack_number(in);
    while (in->left && !in->failed) {
        const char *path = unpack_text(in);
        PUSH(result->changes, (struct changed_file){path, (enum change_kind)unpack_number(in), true});
    }
    result->unlisted_changes = count - MIN(count, MAX_LISTED_CHANGES);
}

/* Answers the recorder until it has taken its snapshot. The covers are up to date on entry. */
static int serve(struct run *run, string_list *not_saved, struct error *error)
{
    for (bool is_first = true;; is_first = false) {
        struct buffer *message = arena_alloc(sizeof *message);
        scoped_buffer reply = {0};
        if (!recorder.has_begun && !readable_unless_cancelled(recorder.socket, NEVER))
            return fail(error, "cancelled");
        if (message_receive(recorder.socket, message) < 0)
            return fail(error, RECORDER_GONE);
        struct unpacker in = {message->data, message->length, false};
        uint64_t kind = unpack_number(&in);
        if (kind != WANTS_COVERS) {
            const char *failure = unpack_text(&in);
            *not_saved = unpack_texts(&in);
            take_changes(run->result, &in);
            return kind == HAS_SAVED ? 0 : fail(error, "%s", failure);
        }
        if (!is_first && in_place_update(run, NULL, error) < 0)
            return -1;
        if (run->in_place.has_all_covers)
            covers_pack(&reply, &run->in_place.covers);
        if (message_send(recorder.socket, &reply) < 0)
            return fail(error, RECORDER_GONE);
    }
}

static int protect_not_saved(struct run *run, const string_list *paths)
{
    size_t covered = 0, earlier = 0;
    if (paths->count > MAX_NOT_SAVED)
        return fail(
            &run->error,
            "%zu files, such as %.300s, do not fit in the undo store; raise workdir.undo_size, or name "
            "their folder in workdir.unsaved",
            paths->count, paths->items[0]);
    FOR_EACH (cover, run->in_place.covers)
        earlier += cover->cause == FOR_SIZE;
    string_list new_paths = {0};
    FOR_EACH (path, *paths) {
        const struct cover *cover = cover_find(&run->in_place.covers, *path);
        covered += cover && cover->cause == FOR_SIZE;
        if (!cover || cover->kind == COVER_PINNED)
            PUSH(new_paths, *path);
    }
    bool is_due = new_paths.count || covered != earlier;
    free(new_paths.items);
    return is_due ? in_place_update(run, paths, &run->error) : 0;
}

static void stop(void)
{
    kill_and_reap(&recorder.pid);
    close_fd(&recorder.socket);
    close_fd(&recorder.running);
    recorder.has_begun = false;
}

int recorder_begin(struct run *run)
{
    const struct workdir_settings *settings = &run->request->profile.workdir;
    const char *id = arena_string(run->result->id), *top = run->policy.spec.workspace.top;
    scoped_fd theirs = -1;
    string_list not_saved = {0};
    recorder = (struct recorder){.project = {top,
                                             {values_of(&settings->unsaved), settings->undo_size.value,
                                              settings->undo_retain_ms.value},
                                             .find_hidden = find_hidden},
                                 .policy = &run->policy,
                                 .socket = -1,
                                 .running = undo_mark_running(top, id, &run->error),
                                 .connection = run->in_place.connection};
    add_git_folders(&run->policy, &recorder.project);
    if (recorder.running >= 0 &&
        (make_socket_pair(SOCK_SEQPACKET, &recorder.socket, &theirs) < 0 || (recorder.pid = fork()) < 0))
        (void)fail_errno(&run->error, "cannot start a process");
    else if (recorder.running >= 0 && recorder.pid == 0)
        recorder.socket = theirs, record(run, id);
    close_fd(&theirs);
    if (recorder.pid <= 0 || serve(run, &not_saved, &run->error) < 0) {
        stop();
        return fail_within(&run->error, "the job did not run, since it could not have been undone");
    }
    recorder.has_begun = run->result->lists_changes = true;
    int outcome = protect_not_saved(run, &not_saved);
    free(not_saved.items);
    return outcome;
}

void recorder_end(struct run *run)
{
    struct error error;
    if (!recorder.has_begun)
        return;
    if ((send_with_fds(recorder.socket, "", 1, NULL, 0) < 0 ? fail(&error, RECORDER_GONE)
                                                            : serve(run, &(string_list){0}, &error)) < 0) {
        PUSH(run->result->warnings,
             arena_format(
                 "this run's changes are not listed, and the next command or --undo will record them: %s",
                 error.text));
        run->result->lists_changes = false;
        run->result->lost_data = true;
    }
    stop();
}
