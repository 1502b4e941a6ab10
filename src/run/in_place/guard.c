/* The guard runs outside the sandbox, with the caller's rights. When the project changes, it forks a child
 * that scans the changed paths and mounts the covers. It outlives a supervisor that is killed, so that it can
 * still move aside what the job made last. */
#include "run/in_place/guard.h"

#include "core/control.h"
#include "limits/sockets.h"
#include "policy/in_place/scan.h"
#include "run/in_place/watches.h"
#include "util/cache.h"
#include "util/fd.h"
#include "util/process_tree.h"
#include "util/signals.h"

#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { SCAN_TIMEOUT_MS = 120000, MAX_CONNECTIONS = 4096, MAX_UNREPORTED = 64, PAUSE_RATIO = 20 };
enum { MAX_CONFIG_EDITS = 1000 }; /* each leaves a cover in memory */
enum { ORDERS, SANDBOX, CHANGES, FIRST_CONNECTION };

/* An editor saves by moving the old file away and making a new one, which must not be taken for the job's. */
#define SAVE_TIME (2 * SECOND)
#define LONGEST_PAUSE (50 * MILLISECOND)
#define SHORT_PAUSE (5 * MILLISECOND) /* after events that needed no scan */

struct guard {
    struct policy *policy;
    int orders, sandbox, state, handles[COVER_FDS];
    pid_t init;
    struct watches watches;
    struct pollfd slots[FIRST_CONNECTION + MAX_CONNECTIONS];
    size_t connections;

    struct buffer last_scan; /* which `covers` points into */
    cover_list covers;
    struct string_set lately_covered, lately_hidden, moved_aside, warnings, alerts, notes;
    struct write_pause write_pause;
    const char *edited_config;
    unsigned config_edits;
    nanoseconds lately_ends, next_scan, next_look, look_interval;
    nanoseconds began, last_complete; /* see project_scan */
    uint64_t activity[2];             /* from before the last update, and the last thorough one */
};

struct scan_process {
    struct project_scan scan;
    const struct guard *guard;
    struct buffer watched;
    string_list unwatched;
    struct error watch_failure; /* the scan goes on, or a job could plant what it had not reached */
};

/* inotify does not say who made a file. But it was not the job, if none of its threads has run. */
static uint64_t read_activity(const struct guard *guard)
{
    return becomes_readable(guard->sandbox, 0) ? 1 : process_tree_activity(guard->init);
}

static bool has_run(const struct guard *guard, uint64_t earlier)
{
    return guard->began != NEVER && (!earlier || earlier != read_activity(guard));
}

static bool has_run_since_last_scan(const struct project_scan *scan)
{
    const struct scan_process *process = (const struct scan_process *)scan;
    return has_run(process->guard, process->guard->activity[scan->is_thorough]);
}

static bool job_has_only_read(const struct project_scan *scan, nanoseconds time)
{
    const struct guard *guard = ((const struct scan_process *)scan)->guard;
    return job_writes_paused_since(guard->watches.writes, &guard->write_pause, time);
}

static bool job_made_fifo(const struct project_scan *scan, const char *path, nanoseconds birth)
{
    const struct guard *guard = ((const struct scan_process *)scan)->guard;
    return job_writes_made_fifo(guard->watches.writes, guard->policy->spec.workspace.top, path, birth);
}

/* Each socket belongs to the network namespace in which it was made. The scan needs no other network. */
static bool job_has_socket(const struct project_scan *scan, const struct stat *file)
{
    const struct scan_process *process = (const struct scan_process *)scan;
    pid_list processes = process_tree_list(process->guard->init);
    scoped_fd diag = -1;
    /* An ordinary user cannot open PID 1's. */
    for (size_t i = 0; diag < 0 && i < processes.count; i++) {
        scoped_fd network = open(arena_format("/proc/%d/ns/net", processes.items[i]), O_RDONLY | O_CLOEXEC);
        if (setns(network, CLONE_NEWNET) == 0)
            diag = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    }
    free(processes.items);
    return diag >= 0 && sockets_has_file(diag, file);
}

static void watch_folder(struct project_scan *scan, const char *folder, bool can_wait)
{
    struct scan_process *process = (struct scan_process *)scan;
    int descriptor = watches_add(&process->guard->watches, folder);
    if (descriptor >= 0) {
        pack_text(&process->watched, folder);
        pack_number(&process->watched, (uint64_t)descriptor * 2 + can_wait);
    } else if (errno == ENOSPC && can_wait) {
        PUSH(process->unwatched, arena_string(folder));
    } else if (errno != ENOENT && errno != ENOTDIR) {
        (void)fail_errno(&process->watch_failure, "cannot watch %s for new secrets%s", folder,
                         errno == ENOSPC ? " (raise fs.inotify.max_user_watches)" : "");
    }
}

static _Noreturn void scan_and_cover(struct guard *guard, bool is_thorough, const string_list *too_large,
                                     int reply)
{
    struct scan_process process = {.scan = {.policy = guard->policy,
                                            .changed = guard->watches.urgent.added,
                                            .earlier = &guard->covers,
                                            .lately_covered = &guard->lately_covered.added,
                                            .lately_hidden = guard->lately_hidden.added,
                                            .job_has_run = has_run_since_last_scan,
                                            .job_has_socket = job_has_socket,
                                            .began = guard->began,
                                            .last_complete = guard->last_complete,
                                            .is_thorough = is_thorough,
                                            .earlier_notes = &guard->notes,
                                            .watch = watch_folder},
                                   .guard = guard};
    struct project_scan *scan = &process.scan;
    struct error error, later;
    struct buffer out = {0};
    for (size_t i = 0; is_thorough && i < guard->watches.waiting.added.count; i++)
        PUSH(scan->changed, guard->watches.waiting.added.items[i]);
    scan->state = guard->state;
    scan->sandbox_root = guard->handles[COVER_ROOT];
    scan->edited_config = guard->edited_config;
    if (guard->watches.writes) {
        scan->job_has_only_read = job_has_only_read;
        scan->job_made_fifo = job_made_fifo;
    }
    if (!guard->policy->spec.identity.switched)
        covers_take_rights(guard->handles);
    int outcome = project_scan_run(scan, too_large, &error);
    if (outcome == 0 && *process.watch_failure.text)
        outcome = fail(&error, "%s", process.watch_failure.text);
    /* The covers of a scan that failed are incomplete, so none is taken off. */
    outcome |= covers_apply(guard->handles, outcome ? &(cover_list){0} : &guard->covers, &scan->covers,
                            outcome ? &later : &error);
    pack_text(&out, outcome ? error.text : NULL);
    pack_texts(&out, &scan->moved_aside);
    pack_texts(&out, &scan->warnings);
    pack_texts(&out, &scan->alerts);
    pack_texts(&out, &process.unwatched);
    pack_texts(&out, &scan->notes.added);
    covers_pack(&out, &scan->covers);
    buffer_add(&out, process.watched.data, process.watched.length);
    _exit(message_send(reply, &out) < 0);
}

static void note_texts(struct string_set *set, struct unpacker *in, size_t most)
{
    string_list texts = unpack_texts(in);
    FOR_EACH (text, texts)
        if (set->added.count < most)
            watches_note(set, *text);
    free(texts.items);
}

static int take_outcome(struct guard *guard, struct buffer *outcome, struct error *error)
{
    struct unpacker in = {outcome->data, outcome->length, false};
    const char *failure = unpack_optional_text(&in);
    note_texts(&guard->moved_aside, &in, MAX_UNREPORTED);
    note_texts(&guard->warnings, &in, MAX_UNREPORTED);
    note_texts(&guard->alerts, &in, MAX_UNREPORTED);
    note_texts(&guard->watches.waiting, &in, SIZE_MAX);
    if (!failure)
        watches_clear(&guard->notes);
    note_texts(&guard->notes, &in, SIZE_MAX);
    cover_list covers = covers_unpack(&in);
    while (in.left && !in.failed) {
        const char *folder = unpack_text(&in);
        uint64_t number = unpack_number(&in);
        watches_remember(&guard->watches, (int)(number / 2), folder, number % 2);
    }
    if (failure) {
        free(covers.items);
        return fail(error, "%s", failure);
    }
    FOR_EACH (cover, guard->covers)
        if (cover->cause != FOR_OTHER_COVER && !cover_find(&covers, cover->path)) {
            watches_note(cover->proof == PROVES_HOSTS ? &guard->lately_covered : &guard->lately_hidden,
                         cover->path);
            guard->lately_ends = clock_now() + SAVE_TIME;
        }
    free(guard->covers.items);
    buffer_free(&guard->last_scan);
    guard->covers = covers;
    guard->last_scan = *outcome;
    *outcome = (struct buffer){0};
    return 0;
}

static int run_scan(struct guard *guard, bool is_thorough, const string_list *too_large, struct error *error)
{
    scoped_fd ours = -1;
    scoped_fd theirs = -1;
    scoped_buffer outcome = {0};
    pid_t child = make_socket_pair(SOCK_SEQPACKET, &ours, &theirs) < 0 ? -1 : fork();
    if (child == 0 && setpgid(0, 0) == 0)
        scan_and_cover(guard, is_thorough, too_large, theirs);
    if (child == 0)
        _exit(1);
    if (child < 0)
        return fail_errno(error, "cannot start a process to check the project's files");
    close_fd(&theirs);
    bool has_answered = becomes_readable(ours, SCAN_TIMEOUT_MS) && message_receive(ours, &outcome) == 0;
    kill(-child, SIGKILL);
    kill_and_reap(&child);
    watches_clear(&guard->watches.urgent);
    if (is_thorough)
        watches_clear(&guard->watches.waiting);
    return has_answered ? take_outcome(guard, &outcome, error)
                        : fail(error, "the check of the project's files was killed, or did not end in time");
}

/* A build must keep most of the processor. */
static void pause_after(struct guard *guard, nanoseconds start, bool has_scanned)
{
    nanoseconds now = clock_now();
    guard->next_scan =
        now + (has_scanned ? MIN(now - start, LONGEST_PAUSE) : MIN((now - start) * PAUSE_RATIO, SHORT_PAUSE));
}

static int update(struct guard *guard, bool is_thorough, const string_list *too_large, struct error *error)
{
    nanoseconds start = clock_now(), file_time = read_clock(CLOCK_REALTIME_COARSE);
    /* Before the events, so that this scan has all that the job did until now. */
    uint64_t activity = read_activity(guard);
    if (guard->watches.writes)
        job_writes_look(guard->watches.writes, &guard->write_pause, guard->init);
    if (start > guard->lately_ends) {
        watches_clear(&guard->lately_covered);
        watches_clear(&guard->lately_hidden);
    }
    watches_read(&guard->watches);
    bool is_due =
        too_large || guard->watches.urgent.added.count || (is_thorough && guard->watches.waiting.added.count);
    /* What the notes name can change with no event, so the job's part in that must not be forgotten. */
    if (!is_due && has_run(guard, guard->activity[is_thorough])) {
        if (!is_thorough && start < guard->next_look) {
            pause_after(guard, start, false);
            return 0;
        }
        is_due = true;
    }
    if (is_due && run_scan(guard, is_thorough, too_large, error) < 0) {
        send_with_fds(guard->orders, error, sizeof *error, NULL, 0);
        watches_note_all(&guard->watches);
        guard->next_scan = NEVER;
        return -1;
    }
    guard->activity[0] = guard->activity[is_thorough] = activity;
    guard->last_complete = is_thorough ? file_time : guard->last_complete;
    pause_after(guard, start, is_due);
    return 0;
}

/* Returns false once the job's supervisor has hung up. */
static bool answer(struct guard *guard, int connection)
{
    scoped_buffer call = {0};
    scoped_buffer reply = {0};
    struct error error;
    if (message_receive(connection, &call) < 0)
        return false;
    string_list too_large = unpack_texts(&(struct unpacker){call.data, call.length, false});
    pack_text(&reply, update(guard, true, call.length ? &too_large : NULL, &error) < 0 ? error.text : NULL);
    free(too_large.items);
    guard->next_look = guard->look_interval = 0;
    guard->began = MIN(guard->began, read_clock(CLOCK_REALTIME_COARSE));
    pack_texts(&reply, &guard->moved_aside.added);
    pack_texts(&reply, &guard->warnings.added);
    pack_texts(&reply, &guard->alerts.added);
    covers_pack(&reply, &guard->covers);
    if (message_send(connection, &reply) < 0)
        return false;
    watches_clear(&guard->moved_aside);
    watches_clear(&guard->warnings);
    watches_clear(&guard->alerts);
    return true;
}

/* A rename that proceeds meets the cover, if there is one. */
static void answer_config_call(struct guard *guard, const struct config_call *call, int listener)
{
    struct seccomp_notif_resp response = {.id = call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    const struct cover *cover = cover_find(&guard->covers, call->path);
    if (cover && cover->is_editable && guard->config_edits++ < MAX_CONFIG_EDITS) {
        scoped_buffer lock = {0};
        buffer_format(&lock, "%s.lock", call->path);
        guard->edited_config = call->path;
        watches_note(&guard->watches.urgent, call->path);
        if (update(guard, false, NULL, &(struct error){0}) == 0 && access(lock.data, F_OK) < 0)
            response.flags = 0;
        guard->edited_config = NULL;
    }
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
    /* The caller slept, so a look has taken its call for ended. It is only now that it can rename anything.
     */
    guard->write_pause.since = NEVER;
    guard->write_pause.needs_sleep = true;
}

static void serve_connections(struct guard *guard)
{
    struct pollfd *slots = guard->slots + FIRST_CONNECTION;
    for (size_t i = guard->connections; i-- > 0;)
        if (slots[i].revents && !answer(guard, slots[i].fd)) {
            close(slots[i].fd);
            slots[i] = slots[--guard->connections];
            guard->next_look = guard->look_interval = 0;
        }
    scoped_fd connection = -1;
    struct config_call call;
    ssize_t length = guard->slots[ORDERS].revents
                         ? receive_with_fds(guard->orders, &call, sizeof call, &connection, 1)
                         : 1;
    if (length <= 0)
        guard->slots[ORDERS].fd = -1;
    if (length == sizeof call)
        answer_config_call(guard, &call, connection);
    else if (connection >= 0 && guard->connections < MAX_CONNECTIONS)
        slots[guard->connections++] = (struct pollfd){take_fd(&connection), POLLIN, 0};
}

static _Noreturn void serve(struct guard *guard)
{
    struct pollfd *slots = guard->slots;
    struct error error;
    slots[ORDERS] = (struct pollfd){guard->orders, POLLIN, 0};
    slots[SANDBOX] = (struct pollfd){guard->sandbox, POLLIN, 0};
    watches_note_all(&guard->watches);
    while (slots[ORDERS].fd >= 0 || slots[SANDBOX].fd >= 0 || guard->connections) {
        bool pauses = clock_now() < guard->next_scan;
        nanoseconds wake = pauses || guard->watches.urgent.added.count ? guard->next_scan : guard->next_look;
        struct timespec left = time_until(wake);
        slots[CHANGES] = (struct pollfd){pauses ? -1 : guard->watches.inotify, POLLIN, 0};
        ppoll(slots, FIRST_CONNECTION + guard->connections, wake == NEVER ? NULL : &left, NULL);
        slots[SANDBOX].fd = slots[SANDBOX].revents ? -1 : slots[SANDBOX].fd;
        serve_connections(guard);
        if (clock_now() < guard->next_scan)
            continue;
        /* Between jobs, a process that one of them left running can still read and write. */
        bool looks = clock_now() >= guard->next_look;
        if (!looks && !slots[CHANGES].revents && !guard->watches.urgent.added.count)
            continue;
        /* The scan before the first job must be thorough, and this may be the only one. */
        update(guard,
               guard->began == NEVER || (looks && !guard->connections && has_run(guard, guard->activity[1])),
               NULL, &error);
        if (looks) {
            guard->look_interval =
                MIN(guard->look_interval * 2 + MILLISECOND, guard->connections ? SECOND / 4 : SECOND);
            guard->next_look = clock_now() + guard->look_interval;
        }
    }
    _exit(has_run(guard, guard->activity[1]) && update(guard, true, NULL, &error) < 0);
}

int guard_start(struct policy *policy, const struct sandbox *sandbox, struct job_writes *writes, pid_t *pid,
                struct error *error)
{
    static struct guard guard;
    scoped_fd ours = -1;
    scoped_fd theirs = -1;
    scoped_fd inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    int handles[COVER_FDS] = {-1, -1, -1};
    if (inotify < 0)
        return fail_errno(error,
                          "cannot watch the project for new secrets (see fs.inotify.max_user_instances)");
    scoped_fd state = state_open(error);
    if (state < 0 || control_receive(sandbox->control, INIT_HAS_PROJECT, handles, COVER_FDS, error) < 0)
        return -1;
    *pid = make_socket_pair(SOCK_SEQPACKET, &ours, &theirs) < 0 ? -1 : fork();
    if (*pid == 0) {
        guard.policy = policy;
        guard.began = NEVER;
        guard.orders = theirs;
        guard.state = state;
        guard.sandbox = sandbox->pidfd;
        guard.init = sandbox->pid;
        guard.watches = (struct watches){.policy = policy, .writes = writes, .inotify = inotify};
        guard.write_pause.since = NEVER;
        memcpy(guard.handles, handles, sizeof handles);
        int kept[] = {theirs, inotify, state, sandbox->pidfd, handles[0], handles[1], handles[2]};
        if (setsid() < 0 || close_all_but(kept, LENGTH(kept)) < 0 || fill_standard_fds() < 0 ||
            chdir("/") < 0)
            _exit(EXIT_OWN_FAILURE);
        serve(&guard);
    }
    int outcome = *pid < 0 ? fail_errno(error, "cannot start the project's guard") : take_fd(&ours);
    for (size_t i = 0; i < COVER_FDS; i++)
        close_fd(&handles[i]);
    return outcome;
}
