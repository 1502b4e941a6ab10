/* The watcher looks at the files' times, and uses no inotify: a user has only 128 instances, which a batch
 * would take from their other programs. */
#include "run/mount_watcher.h"

#include "core/late_covers.h"
#include "policy/secrets/search.h"
#include "run/lifetime.h"
#include "supervise/steps.h"
#include "util/fd.h"
#include "util/signals.h"
#include "workspace/path_warning.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* Looking takes one part in LOOK_SHARE of a core, and searching what keeps changing one in SEARCH_SHARE. */
enum { LOOK_SHARE = 200, SEARCH_SHARE = 5, SEARCH_TIMEOUT_MS = 120000 };
enum { MAX_TRIES = 4, SETTLING_MS = 50 };

#define TOOLS_INTERVAL (100 * MILLISECOND)
#define SYSTEM_INTERVAL (2 * SECOND)
#define LONGEST_INTERVAL (10 * SECOND)

static const char *lost_cover(const struct run *run)
{
    return late_covers_missing(&run->backend.sandbox, &run->backend.host->view);
}

/* Before the covers are mounted, or the job could end without it. */
static void warn(const struct run *run, int supervisor, const struct late_secrets *found)
{
    string_list paths = {0}, warnings = {0};
    FOR_EACH (cover, found->covers)
        if (list_has(&found->targets, cover->target) &&
            late_covers_missing(&run->backend.sandbox, &(view){cover, 1}))
            PUSH(paths, cover->target);
    warn_of_paths(&warnings, "secrets that were saved in your tools meanwhile are now kept from the job",
                  paths, "mounts.show shows a name");
    FOR_EACH (text, warnings)
        send(supervisor, *text, MIN(strlen(*text), sizeof(struct error) - 1), MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* It fills the arena and changes namespaces, so it needs a process of its own. */
static int search_and_cover(struct run *run, int supervisor, bool is_last_try, struct error *error)
{
    const struct backend *backend = &run->backend;
    struct late_secrets *found = arena_alloc(sizeof *found);
    nanoseconds began = read_clock(CLOCK_REALTIME_COARSE);
    if (secrets_search_view_again(&run->policy, found, error) < 0)
        return -1;
    /* Half a file of certificates looks like a key, and a cover is for good. */
    if (!is_last_try && found->changed > began - SETTLING_MS * MILLISECOND)
        return fail(error, "a file is still being written");
    const char *bare = found->targets.count ? found->targets.items[0] : lost_cover(run);
    if (backend->ops->takes_late_covers) {
        warn(run, supervisor, found);
        FOR_EACH (entry, backend->host->view)
            PUSH(found->covers, *entry);
        bare = late_covers_missing(&backend->sandbox, &found->covers);
        if (bare && late_covers_apply(&backend->sandbox, &found->covers, &backend->resources, error) == 0)
            return 0;
    } else {
        (void)fail(error, "this isolation hides files only at its start");
    }
    return bare ? fail_within(error, "the host saved %.300s, which the job must not read", bare) : 0;
}

static int search_in_child(struct run *run, int supervisor, bool is_last_try, struct error *error)
{
    scoped_fd ours = -1;
    scoped_fd theirs = -1;
    pid_t watcher = getpid(), child = make_socket_pair(SOCK_SEQPACKET, &ours, &theirs) < 0 ? -1 : fork();
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != watcher)
            _exit(1);
        size_t length = search_and_cover(run, supervisor, is_last_try, error) < 0 ? sizeof *error : 1;
        _exit(send(theirs, error, length, MSG_NOSIGNAL) < 0);
    }
    close_fd(&theirs);
    ssize_t got =
        child > 0 && becomes_readable(ours, SEARCH_TIMEOUT_MS) ? read_some(ours, error, sizeof *error) : 0;
    kill_and_reap(&child);
    return got == 1 ? 0
           : got == sizeof *error
               ? -1
               : fail(error, "the search of the mounted folders could not start, or did not end");
}

/* A folder that is changing can fail a search. A failure that lasts goes to the supervisor, and ends the
 * watcher. */
static void look(struct run *run, int supervisor, bool is_system, nanoseconds *since)
{
    nanoseconds now = read_clock(CLOCK_REALTIME_COARSE);
    struct error error = {0};
    bool has_changed = secrets_view_has_changed(&run->policy, is_system, *since) || lost_cover(run);
    *since = now;
    for (int tries = 1; has_changed && search_in_child(run, supervisor, tries == MAX_TRIES, &error) < 0;
         tries++) {
        if (tries == MAX_TRIES) {
            send(supervisor, &error, sizeof error, MSG_NOSIGNAL);
            _exit(1);
        }
        poll(NULL, 0, SETTLING_MS);
    }
}

static _Noreturn void watch(struct run *run, int supervisor)
{
    struct {
        nanoseconds interval, since, due;
    } parts[] = {{TOOLS_INTERVAL, run->policy.searched_at, 0},
                 {SYSTEM_INTERVAL, run->policy.searched_at, clock_now() + SYSTEM_INTERVAL}},
      *tools = &parts[0], *system = &parts[1];
    if (!secrets_view_has_tools(&run->policy))
        tools->interval = SYSTEM_INTERVAL;
    for (;;) {
        nanoseconds left = MAX(MIN(tools->due, system->due) - clock_now(), 0);
        bool is_asked = becomes_readable(supervisor, (int)howmany(left, MILLISECOND));
        if (is_asked && read_some(supervisor, &(char){0}, 1) != 1)
            _exit(0);
        size_t which = !is_asked && system->due < tools->due;
        nanoseconds start = clock_now(), cpu = read_clock(CLOCK_THREAD_CPUTIME_ID);
        look(run, supervisor, which, &parts[which].since);
        nanoseconds pause = MAX((read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu) * LOOK_SHARE,
                                (clock_now() - start) * SEARCH_SHARE);
        parts[which].due = clock_now() + MIN(MAX(pause, parts[which].interval), LONGEST_INTERVAL);
        if (is_asked)
            send_or_hang_up(supervisor, "", 1, NULL, 0);
    }
}

static int start(struct run *run)
{
    struct mount_watcher *watcher = &run->mount_watcher;
    scoped_fd ours = -1;
    scoped_fd theirs = -1;
    if (watcher->pid)
        return 0;
    pid_t supervisor = getpid(), pid = make_socket_pair(SOCK_SEQPACKET, &ours, &theirs) < 0 ? -1 : fork();
    if (pid == 0) {
        prctl(PR_SET_NAME, "sbxrun watcher");
        int kept[] = {theirs, run->backend.sandbox.monitors[MONITOR_PROC]};
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != supervisor ||
            close_all_but(kept, LENGTH(kept)) < 0 || fill_standard_fds() < 0)
            _exit(EXIT_OWN_FAILURE);
        watch(run, theirs);
    }
    if (pid < 0)
        return -1;
    *watcher = (struct mount_watcher){pid, take_fd(&ours)};
    supervisor_watch_mounts(run->supervisor, watcher->socket);
    return 0;
}

static nanoseconds start_when_due(void *context, const char **failure)
{
    if (start(context) < 0)
        *failure = arena_format("cannot start a process to watch for new secrets: %s", strerror(errno));
    return NEVER;
}

void mount_watcher_schedule(struct run *run)
{
    nanoseconds delay = secrets_view_has_tools(&run->policy) ? TOOLS_INTERVAL : SYSTEM_INTERVAL;
    supervisor_add_observer(run->supervisor,
                            (struct observer){start_when_due, .context = run, .due = clock_now() + delay});
}

bool mount_watcher_catch_up(struct run *run)
{
    const char *failure = NULL;
    if (!secrets_view_has_tools(&run->policy) && !lost_cover(run))
        return true;
    start_when_due(run, &failure);
    if (!failure)
        return supervisor_ask_mount_watcher(run->supervisor);
    supervisor_kill(run->supervisor, STATUS_ERROR, failure);
    return false;
}

void mount_watcher_stop(struct run *run)
{
    if (run->mount_watcher.pid)
        close_fd(&run->mount_watcher.socket);
    kill_and_reap(&run->mount_watcher.pid);
}
