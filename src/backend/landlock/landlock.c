/* Run by the supervisor: forks the tracer, which then talks as a namespace sandbox's PID 1 does. */
#include "backend/landlock/landlock.h"

#include "backend/landlock/run_folder.h"
#include "backend/namespace/namespace.h"
#include "core/control.h"
#include "core/landlock/landlock.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/remove.h"

#include <stdlib.h>

#ifdef __x86_64__
enum { HAS_TRACER = 1 };
#else
enum { HAS_TRACER = 0 };
#endif

struct state {
    struct tracer_setup given;
    const char *folder; /* NULL in a session's step, which uses the session's */
    int lock;
    pid_t owner;
    uint64_t reported[MAX_NOTED_ATTEMPTS];
};

static int probe(const struct engine_spec *engine, const char **description, struct error *error)
{
    (void)engine;
    int abi = landlock_abi();
    if (!HAS_TRACER)
        return fail(error, "run.isolation = landlock is only offered on x86-64");
    if (abi < OLDEST_LANDLOCK_ABI)
        return fail(error,
                    "run.isolation = landlock needs Landlock ABI %d, and this host has %s; it takes Linux "
                    "5.19 or later, with landlock in the kernel's lsm= list",
                    OLDEST_LANDLOCK_ABI, abi ? "ABI 1" : "no Landlock");
    *description = arena_format("Landlock ABI %d", abi);
    return 0;
}

static int prepare(struct backend *backend, struct error *error)
{
    (void)backend;
    return probe(NULL, &(const char *){NULL}, error);
}

static int find_folders(struct backend *backend, struct state *state, struct error *error)
{
    const char *folder = NULL;
    if (backend->resources.scratch) {
        folder = path_real(arena_format("/proc/self/fd/%d/..", backend->resources.scratch));
        if (!folder || run_folder_remove(path_join(folder, "store/" STORE_RUN)) < 0 ||
            run_folder_remove(path_join(folder, "store/" STORE_PROGRAM)) < 0)
            return fail_errno(error, "cannot use the session's folder");
    } else if ((state->lock = run_folder_create(backend->spec, &folder, error)) < 0) {
        return -1;
    } else {
        state->folder = folder;
    }
    state->given.store = path_join(folder, "store");
    state->given.scratch = path_join(folder, "scratch");
    return 0;
}

static int create(struct backend *backend, struct error *error)
{
    struct sandbox *sandbox = &backend->sandbox;
    struct state *state = backend->state = arena_alloc(sizeof *state);
    struct tracer_setup *given = &state->given;
    state->lock = -1;
    char id[2 * ID_BYTES + 1];
    random_id(id);
    memcpy(given->socket_prefix, id, PORT_PREFIX_BYTES);
    sandbox_clear(sandbox, backend->spec, backend->job, &backend->resources, &given->setup);
    if (identity_drop_groups(&backend->spec->identity, error) < 0 || find_folders(backend, state, error) < 0)
        return -1;
    /* The process that keeps a session's folders has no limiter. */
    given->counts =
        backend->resources.counts ? backend->resources.counts : arena_alloc(sizeof *given->counts);
    pid_t pid = sandbox_open_channels(sandbox, &given->setup) < 0 ? -1 : fork();
    if (pid == 0)
        (sandbox->ops->main ? session_folders_main : tracer_main)(given);
    sandbox->pid = MAX(pid, 0);
    bool has_started = pid > 0 && (sandbox->pidfd = open_pidfd(pid)) >= 0;
    if (!has_started)
        (void)fail_errno(error, "cannot start the tracer");
    setup_close_channels(&given->setup);
    if (!has_started)
        return -1;
    return control_receive(sandbox->control, INIT_HAS_STORAGE, sandbox->storage, STORAGE_FDS, error);
}

static int spawn(struct backend *backend, int proxy, struct error *error)
{
    struct sandbox *sandbox = &backend->sandbox;
    if (sandbox_launch(sandbox, proxy, error) < 0)
        return -1;
    const struct state *state = backend->state;
    backend->loopback.pid = sandbox->pid;
    memcpy(backend->loopback.prefix, state->given.socket_prefix, PORT_PREFIX_BYTES);
    sandbox->monitors[MONITOR_PROC] =
        open_beneath(sandbox->storage[STORAGE_STORE], STORE_PROCESSES, O_RDONLY, 0);
    return sandbox->monitors[MONITOR_PROC] < 0 ? fail_errno(error, "cannot watch the job's processes") : 0;
}

static long mark_step(struct backend *backend)
{
    return (long)backend->resources.counts->tasks_started;
}

static void interrupt_step(struct backend *backend, long mark)
{
    backend->resources.counts->tasks_before_step = (uint64_t)mark;
    namespace_signal(backend, COMMAND_INTERRUPT_STEP);
}

static bool has_measured_step(struct backend *backend, bool is_first_call)
{
    if (is_first_call) {
        backend->resources.counts->is_step_measured = false;
        namespace_signal(backend, COMMAND_MEASURE_STEP);
    }
    return backend->resources.counts->is_step_measured;
}

/* Adds those that are new since the last call. */
static void report_attempts(struct backend *backend)
{
    struct state *state = backend->state;
    const struct tracer_counts *counts = state->given.counts;
    for (size_t i = 0; i < MAX_NOTED_ATTEMPTS && counts->attempts[i].count; i++) {
        uint64_t fresh = counts->attempts[i].count - state->reported[i];
        state->reported[i] += fresh;
        if (fresh)
            blocked_add_many(
                &backend->result->blocked, counts->attempts[i].is_network ? BLOCKED_NETWORK : BLOCKED_SYSCALL,
                *counts->attempts[i].detail ? counts->attempts[i].detail : BLOCKED_OVERFLOW, fresh);
    }
}

/* Many programs try these and do without, so only a job that has failed is told. */
static void explain_failure(struct backend *backend)
{
    static const char *const names[LACKS] = {[LACKS_UDP] = "UDP",
                                             [LACKS_IPV6] = "IPv6",
                                             [LACKS_DATAGRAMS] = "named datagram sockets",
                                             [LACKS_MEMFDS] = "memfd_create",
                                             [LACKS_INOTIFY] = "inotify on the host's files",
                                             [LACKS_SEGMENTS] = "System V shared memory"};
    scoped_buffer met = {0};
    for (size_t i = 0; i < LACKS; i++)
        if (backend->resources.counts->has_met[i])
            buffer_format(&met, "%s%s", met.length ? ", " : "", names[i]);
    if (met.length)
        PUSH(backend->result->warnings,
             arena_format("the job asked for what run.isolation = landlock does not offer: %s; if it needs "
                          "that, choose another isolation",
                          met.data));
}

static void remove_at_exit(int status, void *context)
{
    const struct state *state = context;
    (void)status;
    if (state->owner == getpid())
        run_folder_remove(state->folder);
}

static void destroy(struct backend *backend)
{
    struct state *state = backend->state;
    namespace_destroy(backend);
    if (!state || !state->folder)
        return;
    if (backend->keeps_inputs && on_exit(remove_at_exit, state) == 0) {
        run_folder_remove(state->given.scratch);
        state->owner = getpid();
        backend->state = NULL;
        return;
    }
    if (run_folder_remove(state->folder) < 0)
        PUSH(backend->result->warnings,
             arena_format("cannot remove the job's files in %s; the next run will try again", state->folder));
    state->folder = NULL;
    close_fd(&state->lock);
}

const struct backend_ops landlock_backend = {.walls = "Landlock, a tracer",
                                             .probe = probe,
                                             .prepare = prepare,
                                             .create = create,
                                             .spawn = spawn,
                                             .next_event = namespace_next_event,
                                             .signal = namespace_signal,
                                             .mark_step = mark_step,
                                             .has_measured_step = has_measured_step,
                                             .interrupt_step = interrupt_step,
                                             .end_step = report_attempts,
                                             .finish = report_attempts,
                                             .explain_failure = explain_failure,
                                             .destroy = destroy,
                                             .confine_proxy = landlock_confine_proxy};
