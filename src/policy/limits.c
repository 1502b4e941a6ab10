/* The limits that are really in force. A job cannot have more than the caller could give it. */
#include "policy/policy.h"

#include "util/units.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>

/* A built-in profile's limit is an allowance, which nobody asked for. */
static void lower(struct number_setting *limit, uint64_t most, const char *reason)
{
    if (most < limit->value)
        *limit = (struct number_setting){MAX(most, 1),
                                         {.place = reason, .kind = ORIGIN_HOST},
                                         is_built_in(limit->origin.kind) ? 0 : limit->value};
}

static uint64_t hard_stack_limit(void)
{
    struct rlimit own;
    return getrlimit(RLIMIT_STACK, &own) == 0 ? own.rlim_max : RLIM_INFINITY;
}

/* glibc reserves as much for each thread, and the kernel refuses a mapping as large as the host's memory. */
static uint64_t largest_usable_stack(void)
{
    struct sysinfo host;
    return sysinfo(&host) == 0 ? host.totalram * host.mem_unit / 2 / MIB * MIB : UINT64_MAX;
}

/* A compiled program gets what judges give it. Interpreters keep the size that their own limits assume. */
static uint64_t stack_of(const struct profile *profile)
{
    const struct limit_settings *limits = &profile->limits;
    if (limits->stack.value != SETTING_AUTO)
        return limits->stack.value;
    uint64_t wanted = profile_runs_product(profile) ? MIN(limits->memory.value, largest_usable_stack()) : 0;
    return MIN(MAX(wanted, USUAL_STACK), hard_stack_limit());
}

void limits_fit_to_caller(struct limit_settings *limits)
{
    struct rlimit own;
    cpu_set_t cores;
    if (getrlimit(RLIMIT_NOFILE, &own) == 0)
        lower(&limits->open_files, own.rlim_max, "the caller's ulimit -Hn");
    /* A user namespace keeps its maker's soft limit, which does not bind root. Two places are sbxrun's. */
    if (getrlimit(RLIMIT_NPROC, &own) == 0)
        lower(&limits->processes, MAX(geteuid() ? own.rlim_cur : own.rlim_max, 2) - 2,
              "the caller's ulimit -u");
    if (limits->stack.value != SETTING_AUTO) {
        lower(&limits->stack, largest_usable_stack(), "half of the host's memory");
        lower(&limits->stack, hard_stack_limit(), "the caller's ulimit -Hs");
    }
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        lower(&limits->millicpus, 1000 * (uint64_t)CPU_COUNT(&cores), "the caller's cores");
}

/* A limit that is made tight for the program must not stop its compiler. */
void request_change_for_build(struct request *request)
{
    struct limit_settings *limits = &request->profile.limits;
    request->is_build = true;
    request->profile.display.value = false;
    request->profile.terminal.value = TERMINAL_NO;
    limits->timeout_ms = limits->build_timeout_ms;
    limits->memory = limits->build_memory;
    limits->cpu_time_ms.value = SETTING_OFF;
    if (limits->stack.value == SETTING_AUTO || limits->stack.value < USUAL_STACK)
        limits->stack.value = USUAL_STACK;
    limits->processes.value = MAX(limits->processes.value, 128);
    limits->disk.value = MAX(limits->disk.value, 512 * MIB);
    limits->stream.value = MAX(limits->stream.value, MIB);
    limits->open_files.value = MAX(limits->open_files.value, 1024);
    limits_fit_to_caller(limits);
}

struct limits limits_of(const struct profile *profile)
{
    const struct limit_settings *from = &profile->limits;
    return (struct limits){.timeout_ms = MIN(from->timeout_ms.value, NO_TIMEOUT),
                           .cpu_time_ms =
                               from->cpu_time_ms.value == SETTING_OFF ? 0 : from->cpu_time_ms.value,
                           .memory = from->memory.value,
                           .stack = stack_of(profile),
                           .grace_ms = from->grace_ms.value,
                           .processes = from->processes.value,
                           .millicpus = from->millicpus.value,
                           .disk = from->disk.value,
                           .input = from->input.value,
                           .stream = from->stream.value,
                           .open_files = from->open_files.value,
                           .kept_stdout = from->kept_stdout.value,
                           .kept_stderr = from->kept_stderr.value,
                           .has_publisher = profile->network.publish.count};
}

int cgroup_open_for(struct cgroup *cgroup, const struct limit_settings *limits, struct error *error)
{
    *cgroup = (struct cgroup){.setting = limits->cgroup.value,
                              .origin = limits->cgroup.origin.place,
                              .is_required = limits->enforce.value == ENFORCE_KERNEL,
                              .needs_quota = limits->millicpus.value % 1000};
    return cgroup_open(cgroup, error);
}
