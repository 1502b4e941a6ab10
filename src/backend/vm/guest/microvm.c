/* Run by a microVM's first process: runs the job in an ordinary namespace sandbox, under a cgroup of the
 * guest's. So the walls and the verdicts are those of the namespace backend. */
#include "backend/vm/guest/internal.h"

#include "core/filter.h"
#include "output/snapshot.h"
#include "supervise/supervisor.h"
#include "util/fd.h"
#include "util/mount.h"
#include "util/path.h"
#include "util/signals.h"
#include "workspace/workspace.h"

#include <stdio.h>

#define OUTER "/outer"

/* The supervisor outside enforces the deadline. The one here is a backup, in case that is stopped. */
enum { BACKUP_DEADLINE_DELAY_MS = 1000, MOST_OPEN_FILES = 1 << 20 };

/* The outer root already has every entry, except devices, /proc and those within a writable folder. */
static int adapt_view(view *entries, struct error *error)
{
    FOR_EACH (entry, *entries) {
        struct stat status;
        bool is_own = entry->kind == VIEW_PROC || entry->kind == VIEW_TERMINALS || entry->kind == VIEW_DEVICE;
        entry->is_in_given_root = !is_own && entry->kind != VIEW_SCRATCH && !scratch_around(entries, entry);
        if (entry->original)
            entry->original = arena_format(OUTER "%s", entry->target);
        if (entry->kind == VIEW_DEVICE)
            entry->source = entry->target;
        if (entry->is_java_trust_store && !entry->is_in_given_root)
            entry->kind = VIEW_BIND; /* its bytes are not in the spec */
        if (entry->kind != VIEW_BIND || entry->is_in_given_root)
            continue;
        if (stat(entry->source = arena_format(OUTER "%s", entry->target), &status) < 0)
            return fail_errno(error, "cannot find %s", entry->target);
        entry->device = status.st_dev;
        entry->inode = status.st_ino;
    }
    return 0;
}

static int clone_read_only(const char *path, int *tree)
{
    *tree = mount_clone(AT_FDCWD, path);
    return *tree < 0 ? -1 : mount_restrict(*tree, MOUNT_READ_ONLY, -1);
}

/* The spec of the sandbox within the guest: the one that was sent, with what only the guest knows. */
static int make_inner_spec(const struct sandbox_spec *sent, struct sandbox_spec *inner, struct error *error)
{
    *inner = *sent;
    if (sched_getaffinity(0, sizeof inner->cpus, &inner->cpus) < 0)
        return fail_errno(error, "cannot prepare for the job");
    inner->identity = (struct identity){.uid = SANDBOX_ID, .gid = SANDBOX_ID, .switched = true};
    inner->cpu_count = (unsigned)CPU_COUNT(&inner->cpus);
    inner->limiter = LIMITER_CGROUP;
    inner->filter &= ~FILTER_WATCHDOG;
    /* The outer sandbox has the work tree, wherever that came from. */
    inner->workspace =
        (struct workspace_spec){.kind = sent->workspace.kind ? WORKSPACE_FOLDER : WORKSPACE_EMPTY,
                                .folder = arena_format(OUTER "%s", sent->job_folder),
                                .new_inputs = STORE_INPUTS,
                                .mounted_inputs = STORE_INPUTS};
    /* The supervisor outside enforces these. */
    inner->limits.timeout_ms += BACKUP_DEADLINE_DELAY_MS;
    inner->limits.millicpus = 1000 * (uint64_t)inner->cpu_count;
    inner->limits.stream = UINT64_MAX;
    inner->limits.input *= 2;
    inner->view = (view){0};
    FOR_EACH (entry, sent->view)
        PUSH(inner->view, *entry);
    return adapt_view(&inner->view, error);
}

static void report(const struct guest *guest, const struct result *result)
{
    for (size_t i = 0; i < result->blocked.count; i++) {
        const struct blocked_attempt *attempt = &result->blocked.attempts[i];
        struct guest_message message = {
            .kind = GUEST_BLOCKED, .status = attempt->kind, .count = attempt->count};
        snprintf(message.text, sizeof message.text, "%s", attempt->detail);
        guest_report(guest, &message);
    }
    guest_report_killed(guest, result);
    bool is_stopped = !status_is_jobs_own(result->status) && result->status != STATUS_CANCELLED;
    int exit_code = result->status == STATUS_ERROR ? result->exit_status : result->exit_code;
    struct guest_message end = {.kind = GUEST_ENDED,
                                .status = is_stopped ? result->status : STATUS_OK,
                                .exit_code = exit_code < 0 ? 0 : (uint32_t)exit_code,
                                .signal = (uint32_t)result->signal,
                                .cpu_ms = result->cpu_ms,
                                .peak_memory = result->peak_memory};
    snprintf(end.text, sizeof end.text, "%s", is_stopped ? result->message : "");
    guest_report(guest, &end);
}

int microvm_run(struct guest *guest, struct error *error)
{
    static struct backend backend;
    static struct limiter limiter;
    static struct workspace workspace;
    static struct job_snapshot snapshot;
    static struct result result = {.exit_code = -1};
    static struct cgroup cgroup = {.setting = "/cgroup", .origin = "the guest"};
    static struct sandbox_spec inner;
    static struct job_spec job;
    const struct sandbox_spec *spec = &inner;
    job = guest->job;
    job.timeout_ms += BACKUP_DEADLINE_DELAY_MS;
    struct caller caller = {
        .stdin_fd = STDIN_FILENO, .signal_fd = signals_take_over(), .hangup_fd = guest->interrupt};
    /* The guest kernel's default limits are lower than a profile may ask for. */
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){MOST_OPEN_FILES, MOST_OPEN_FILES}) < 0 ||
        setrlimit(RLIMIT_NPROC, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) < 0)
        return fail_errno(error, "cannot raise the guest's own limits");
    if (machine_mount_share(SHARE_ROOT, OUTER, error) < 0 || make_inner_spec(&guest->spec, &inner, error) < 0)
        return -1;
    if (caller.signal_fd < 0 || clone_read_only(OUTER, &backend.resources.root) < 0 ||
        clone_read_only(spec->workspace.folder, &backend.resources.copies) < 0)
        return fail_errno(error, "cannot prepare for the job");
    if (cgroup_open(&cgroup, error) < 0 ||
        backend_prepare(&backend, spec, &job, &caller, &result, error) < 0 ||
        limiter_attach(&limiter, spec, &cgroup, &backend.resources, error) < 0 ||
        backend.ops->create(&backend, error) < 0 || workspace_fill(&workspace, &backend.sandbox, error) < 0 ||
        job_snapshot_take(&snapshot, spec, &job.output.collect, backend.sandbox.storage[STORAGE_SCRATCH], -1,
                          error) < 0)
        return -1;
    struct guest_message go = guest_wait_for_go(guest);
    /* To the sandbox, the relay is the proxy. */
    if (machine_renew(&go, error) < 0 || backend.ops->spawn(&backend, guest->listeners, error) < 0)
        return -1;
    limiter.copied_bytes = workspace.bytes;
    supervisor_run_job(supervisor_new(&backend, &limiter, -1));
    report(guest, &result);
    return export_output(guest, &snapshot, backend.sandbox.storage[STORAGE_SCRATCH], error);
}
