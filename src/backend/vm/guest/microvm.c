/* Runs the job within a microVM: in an ordinary namespace sandbox, under a cgroup of the guest's. So the
 * walls and the verdicts are those of the lowest rung. */
#include "backend/vm/guest/internal.h"

#include "backend/backend.h"
#include "supervise/supervisor.h"
#include "util/fd.h"
#include "util/mount.h"
#include "util/path.h"
#include "util/signals.h"

#include <stdio.h>

#define OUTER "/outer"

/* The supervisor outside keeps the deadline. This is for when someone has stopped it. */
enum { LAST_RESORT_MS = 1000, MOST_OPEN_FILES = 1 << 20 };

/* The outer root has all but what is the guest's own, and what a writable folder of the guest's would hide.
 */
static int adapt_view(view *steps, struct error *error)
{
    const char *writable = NULL;
    FOR_EACH (step, *steps) {
        struct stat status;
        writable = step->kind == VIEW_SCRATCH ? step->target : writable;
        bool is_own = step->kind == VIEW_PROC || step->kind == VIEW_TERMINALS || step->kind == VIEW_DEVICE;
        step->is_lent = !is_own && !(writable && path_within(step->target, writable));
        if (step->kind == VIEW_DEVICE)
            step->source = step->target;
        if (step->kind != VIEW_BIND || step->is_lent)
            continue;
        if (stat(step->source = arena_format(OUTER "%s", step->target), &status) < 0)
            return fail_errno(error, "cannot find %s", step->target);
        step->device = status.st_dev;
        step->inode = status.st_ino;
    }
    return 0;
}

static int lend(const char *path, int *tree)
{
    *tree = mount_clone(AT_FDCWD, path);
    return *tree < 0 ? -1 : mount_restrict(*tree, MOUNT_READ_ONLY, -1);
}

static int complete_order(struct guest *guest, struct error *error)
{
    struct request *request = &guest->order.request;
    struct spec *spec = &guest->order.spec;
    struct limit_settings *limits = &request->profile.limits;
    request->kind = JOB_COMMAND;
    request->workdir = guest->order.has_work_tree ? OUTER JOB_FOLDER : NULL;
    request->stdin_fd = STDIN_FILENO;
    request->signal_fd = signals_take_over();
    request->hangup_fd = guest->interrupt;
    if (request->signal_fd < 0 || sched_getaffinity(0, sizeof spec->cpus, &spec->cpus) < 0 ||
        lend(OUTER, &spec->lent.root) < 0 || lend(OUTER JOB_FOLDER, &spec->lent.copies) < 0)
        return fail_errno(error, "cannot prepare for the job");
    spec->identity = (struct identity){SANDBOX_ID, SANDBOX_ID, true};
    spec->cpu_count = (unsigned)CPU_COUNT(&spec->cpus);
    spec->has_cgroup = true;
    if (guest->order.has_proxy)
        PUSH(spec->network.rules, (struct network_rule){0});
    /* These are kept outside. */
    limits->timeout_ms.value += LAST_RESORT_MS;
    limits->millicpus.value = 1000 * (uint64_t)spec->cpu_count;
    limits->stream.value = UINT64_MAX;
    limits->input.value *= 2;
    limits->cgroup = (struct text_setting){.value = "/cgroup", .origin.place = "the guest"};
    return adapt_view(&spec->view, error);
}

static void report(const struct guest *guest, const struct result *result)
{
    for (size_t i = 0; i < result->blocked.count; i++) {
        const struct blocked_attempt *attempt = &result->blocked.attempts[i];
        struct guest_message note = {.kind = GUEST_BLOCKED, .status = attempt->kind, .count = attempt->count};
        snprintf(note.text, sizeof note.text, "%s", attempt->detail);
        guest_report(guest, &note);
    }
    bool is_stopped = result->status > STATUS_SIGNALED && result->status != STATUS_CANCELLED;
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
    static struct sandbox sandbox;
    static struct result result = {.exit_code = -1};
    static struct cgroup cgroup;
    const struct spec *spec = &guest->order.spec;
    /* To the sandbox, the relay is the proxy. */
    struct proxy_process relay = {.pid = guest->order.has_proxy, .control = guest->listeners};
    /* The guest's kernel starts with lower ones than a profile may ask for. */
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){MOST_OPEN_FILES, MOST_OPEN_FILES}) < 0 ||
        setrlimit(RLIMIT_NPROC, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) < 0)
        return fail_errno(error, "cannot raise the guest's own limits");
    if (machine_mount_share(SHARE_ROOT, OUTER, error) < 0 || complete_order(guest, error) < 0 ||
        cgroup_open(&cgroup, spec->limits, error) < 0 || sandbox_create(&sandbox, spec, &cgroup, error) < 0)
        return -1;
    struct guest_message go = guest_wait_for_go(guest);
    if (machine_renew(&go, error) < 0 || sandbox_launch(&sandbox, &relay, error) < 0)
        return -1;
    supervisor_job(supervisor_begin(&sandbox, &result));
    report(guest, &result);
    return export_output(guest, sandbox.storage[STORAGE_SCRATCH], error);
}
