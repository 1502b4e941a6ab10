/* The watcher looks at the files' times, and uses no inotify: a user has only 128 instances, which a batch
 * would take from their other programs. */
#include "run/mount_watcher.h"

#include "core/late_covers.h"
#include "policy/secrets/search.h"
#include "run/lifetime.h"
#include "supervise/steps.h"
#include "util/fd.h"
#include "util/signals.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* Looking takes one part in LOOK_SHARE of a core, and searching what keeps changing one in SEARCH_SHARE. */
enum { LOOK_SHARE = 200, SEARCH_SHARE = 5, SEARCH_TIMEOUT_MS = 120000 };

#define TOOLS_INTERVAL (100 * MILLISECOND)
#define SYSTEM_INTERVAL (2 * SECOND)
#define LONGEST_INTERVAL (10 * SECOND)

static const char *lost_cover(const struct run *run)
{
    return late_covers_missing(&run->backend.sandbox, &run->backend.host->view);
}

/* It fills the arena and changes namespaces, so it needs a process of its own. */
static int search_and_cover(struct run *run, struct error *error)
{
    const struct backend *backend = &run->backend;
    view *covers = arena_alloc(sizeof *covers);
    if (secrets_search_view_again(&run->policy, covers, error) < 0)
        return -1;
    const char *bare = covers->count ? covers->items[0].target : lost_cover(run);
    if (backend->ops->takes_late_covers) {
        FOR_EACH (entry, backend->host->view)
            PUSH(*covers, *entry);
        bare = late_covers_missing(&backend->sandbox, covers);
        if (bare && late_covers_apply(&backend->sandbox, covers, &backend->resources, error) == 0)
            return 0;
    } else {
        (void)fail(error, "this isolation hides files only at its start");
    }
    return bare ? fail_within(error, "the host saved %.300s, which the job must not read", bare) : 0;
}

/* A failure is sent to the supervisor, and ends the watcher. */
static void look(struct run *run, int supervisor, bool is_system, nanoseconds *since)
{
    nanoseconds now = read_clock(CLOCK_REALTIME_COARSE);
    struct error error;
    scoped_fd ours = -1;
    scoped_fd theirs = -1;
    bool has_changed = secrets_view_has_changed(&run->policy, is_system, *since) || lost_cover(run);
    *since = now;
    if (!has_changed)
        return;
    pid_t watcher = getpid(), child = make_socket_pair(SOCK_SEQPACKET, &ours, &theirs) < 0 ? -1 : fork();
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != watcher)
            _exit(1);
        size_t length = search_and_cover(run, &error) < 0 ? sizeof error : 1;
        _exit(send(theirs, &error, length, MSG_NOSIGNAL) < 0);
    }
    close_fd(&theirs);
    ssize_t got =
        child > 0 && becomes_readable(ours, SEARCH_TIMEOUT_MS) ? read_some(ours, &error, sizeof error) : 0;
    kill_and_reap(&child);
    if (got == 1)
        return;
    if (got != sizeof error)
        (void)fail(&error, "the search of the mounted folders could not start, or did not end");
    send(supervisor, &error, sizeof error, MSG_NOSIGNAL);
    _exit(1);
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
            send(supervisor, "", 1, MSG_NOSIGNAL);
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
