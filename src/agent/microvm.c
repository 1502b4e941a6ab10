/* Runs the job within a microVM: in an ordinary namespace sandbox, under a cgroup of the guest's. So the
 * walls and the verdicts are those of the lowest rung. */
#include "agent/parts.h"

#include "base/fd.h"
#include "base/mount.h"
#include "base/path.h"
#include "base/signals.h"
#include "engine/engine.h"
#include "watch/watch.h"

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
        writable = step->kind == STEP_SCRATCH ? step->target : writable;
        bool is_own = step->kind == STEP_PROC || step->kind == STEP_TERMINALS || step->kind == STEP_DEVICE;
        step->is_lent = !is_own && !(writable && path_within(step->target, writable));
        if (step->kind == STEP_DEVICE)
            step->source = step->target;
        if (step->kind != STEP_BIND || step->is_lent)
            continue;
        if (stat(step->source = keep_format(OUTER "%s", step->target), &status) < 0)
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

static int complete_order(struct agent *agent, struct error *error)
{
    struct request *request = &agent->order.request;
    struct plan *plan = &agent->order.plan;
    struct limits *limits = &request->profile.limits;
    request->kind = JOB_COMMAND;
    request->workdir = agent->order.has_work_tree ? OUTER JOB_FOLDER : NULL;
    request->stdin_fd = STDIN_FILENO;
    request->signal_fd = signals_take_over();
    request->hangup_fd = agent->interrupt;
    if (request->signal_fd < 0 || sched_getaffinity(0, sizeof plan->cpus, &plan->cpus) < 0 ||
        lend(OUTER, &plan->lent.root) < 0 || lend(OUTER JOB_FOLDER, &plan->lent.copies) < 0)
        return fail_errno(error, "cannot prepare for the job");
    plan->identity = (struct identity){SANDBOX_ID, SANDBOX_ID, true};
    plan->cpu_count = (unsigned)CPU_COUNT(&plan->cpus);
    plan->has_cgroup = true;
    if (agent->order.has_proxy)
        PUSH(plan->network.rules, (struct network_rule){0});
    /* These are kept outside. */
    limits->timeout_ms.value += LAST_RESORT_MS;
    limits->millicpus.value = 1000 * (uint64_t)plan->cpu_count;
    limits->stream.value = UINT64_MAX;
    limits->input.value *= 2;
    limits->cgroup = (struct text_setting){.value = "/cgroup", .origin.place = "the guest"};
    return adapt_view(&plan->view, error);
}

static void report(const struct agent *agent, const struct result *result)
{
    for (size_t i = 0; i < result->blocked.count; i++) {
        const struct blocked_attempt *attempt = &result->blocked.attempts[i];
        struct note note = {.kind = NOTE_BLOCKED, .status = attempt->kind, .count = attempt->count};
        snprintf(note.text, sizeof note.text, "%s", attempt->detail);
        agent_tell(agent, &note);
    }
    bool is_stopped = result->status > STATUS_SIGNALED && result->status != STATUS_CANCELLED;
    int exit_code = result->status == STATUS_ERROR ? result->exit_status : result->exit_code;
    struct note end = {.kind = NOTE_ENDED,
                       .status = is_stopped ? result->status : STATUS_OK,
                       .exit_code = exit_code < 0 ? 0 : (uint32_t)exit_code,
                       .signal = (uint32_t)result->signal,
                       .cpu_ms = result->cpu_ms,
                       .peak_memory = result->peak_memory};
    snprintf(end.text, sizeof end.text, "%s", is_stopped ? result->message : "");
    agent_tell(agent, &end);
}

int microvm_run(struct agent *agent, struct error *error)
{
    static struct sandbox sandbox;
    static struct result result = {.exit_code = -1};
    static struct cgroup cgroup;
    const struct plan *plan = &agent->order.plan;
    /* To the sandbox, the relay is the proxy. */
    struct egress relay = {.pid = agent->order.has_proxy, .control = agent->listeners};
    /* The guest's kernel starts with lower ones than a profile may ask for. */
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){MOST_OPEN_FILES, MOST_OPEN_FILES}) < 0 ||
        setrlimit(RLIMIT_NPROC, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) < 0)
        return fail_errno(error, "cannot raise the guest's own limits");
    if (machine_mount_share(SHARE_ROOT, OUTER, error) < 0 || complete_order(agent, error) < 0 ||
        cgroup_open(&cgroup, plan->limits, error) < 0 || sandbox_create(&sandbox, plan, &cgroup, error) < 0)
        return -1;
    struct note go = agent_await_go(agent);
    if (machine_renew(&go, error) < 0 || sandbox_launch(&sandbox, &relay, error) < 0)
        return -1;
    watch_job(watch_begin(&sandbox, &result));
    report(agent, &result);
    return export_output(agent, sandbox.storage[STORAGE_SCRATCH], error);
}
