/* Picks the backend and the limiter, and finds the engine that a backend needs. */
#include "policy/internal.h"

#include "backend/backend.h"
#include "backend/namespace/diagnose.h"
#include "core/filter.h"
#include "policy/ports.h"
#include "policy/system/system.h"

#include <sys/utsname.h>

static const struct {
    const char *program, *package, *machine;
} engines[ISOLATIONS] = {
    [ISOLATION_GVISOR] = {"runsc", "runsc"},
    [ISOLATION_MICROVM] = {"qemu-system-x86_64", "qemu-system-x86", "x86_64"},
};

/* Neither SBXRUN_ISOLATION nor an option lowers what a profile has named. */
int isolation_resolve_auto(struct profile *profile, const struct number_setting *named, struct error *error)
{
    struct number_setting *isolation = &profile->isolation;
    bool is_binding = named->origin.kind != ORIGIN_BUILT_IN_BASE && named->value < ISOLATION_LANDLOCK;
    if (is_binding && isolation->value == ISOLATION_LANDLOCK)
        return fail(
            error,
            "%s: the profile asks for run.isolation = %s (%s), and landlock is weaker; change the profile",
            isolation->origin.place, isolation_name(named->value), named->origin.place);
    if (isolation->value == ISOLATION_AUTO && is_binding)
        *isolation = *named;
    else if (isolation->value == ISOLATION_AUTO)
        isolation->value = host_allows_namespaces() ? ISOLATION_NAMESPACE : ISOLATION_LANDLOCK;
    return 0;
}

int isolation_check(const struct request *request, struct error *error)
{
    const struct profile *profile = &request->profile;
    uint64_t isolation = profile->isolation.value;
    const char *lacking = NULL;
    bool only_samples = isolation == ISOLATION_GVISOR || isolation == ISOLATION_LANDLOCK;
    bool is_parallel = request->keeps_files && profile->session.parallel.value;
    if (is_parallel && (profile->session.live.value || profile->display.value))
        return fail(
            error,
            "%s: session.parallel cannot go with %s, which takes one step at a time; set one of them to no",
            profile->session.parallel.origin.place,
            profile->session.live.value ? "session.live" : "run.display");
    if (profile->root.value && profile->log.paths.value)
        return fail(error,
                    "%s: log.paths = on reports the host's paths, which mean nothing in an image (run.root); "
                    "set it to off",
                    profile->log.paths.origin.place);
    if (only_samples && profile->limits.enforce.value == ENFORCE_KERNEL)
        lacking = "limits.enforce = kernel, because only the watchdog can limit its memory";
    else if (only_samples && profile->log.paths.value)
        lacking = "log.paths = on";
    else if (profile->root.value && (isolation == ISOLATION_LANDLOCK || isolation == ISOLATION_MICROVM))
        lacking = "--root (run.root)";
    else if (isolation != ISOLATION_NAMESPACE && works_in_place(request))
        lacking = "--in-place";
    else if (isolation == ISOLATION_MICROVM && request->keeps_files)
        lacking = "sessions";
    else if (isolation != ISOLATION_NAMESPACE && is_parallel)
        lacking = "session.parallel";
    else if (isolation == ISOLATION_MICROVM && wants_changes(request))
        lacking = "--diff or --apply";
    else if (isolation != ISOLATION_NAMESPACE && request->loader)
        lacking = "run.preload";
    else if (isolation_has_engine(isolation) && profile->network.publish.count)
        lacking = "--publish (network.publish)";
    if (!lacking)
        return profile->network.publish.count ? ports_choose(profile, &(struct port_plan){0}, error) : 0;
    return fail(error, "%s: run.isolation = %s does not offer %s; do without, or choose another isolation",
                profile->isolation.origin.place, isolation_name(isolation), lacking);
}

static int do_without_listener(struct policy *policy, struct error *error)
{
    static const char cause[] = "a system call filter around sbxrun holds the only seccomp listener";
    struct sandbox_spec *spec = &policy->spec;
    if (spec->reports_paths || policy->request->profile.isolation.value == ISOLATION_GVISOR)
        return fail(error, "%s cannot be had here, because %s; do without it, or see sbxrun-security(7)",
                    spec->reports_paths ? "log.paths = on" : "run.isolation = gvisor", cause);
    spec->filter |= FILTER_NO_LISTENER;
    if (policy->job.output.wants_result || policy->job.output.log_folder)
        PUSH(policy->warnings,
             arena_format("refused system calls and connections are not listed in \"blocked\", because %s",
                          cause));
    return 0;
}

int isolation_choose(struct policy *policy, bool has_cgroup, struct error *error)
{
    struct sandbox_spec *spec = &policy->spec;
    const struct profile *profile = &policy->request->profile;
    spec->has_foreign_listener = filter_listener_is_taken();
    if (profile->isolation.value == ISOLATION_LANDLOCK) {
        spec->isolation = ISOLATION_LANDLOCK;
        spec->limiter = LIMITER_TRACER;
        spec->filter = FILTER_TRACED;
        spec->bounds_kernel_memory = true;
        return isolation_check(policy->request, error);
    }
    /* A session's files are held in a namespace sandbox, even if its steps run in an engine. */
    spec->isolation =
        policy->request->keeps_files ? ISOLATION_NAMESPACE : (enum isolation)profile->isolation.value;
    if (engines[spec->isolation].program)
        spec->limiter = has_cgroup ? LIMITER_ENGINE_CGROUP : LIMITER_ENGINE_WATCHDOG;
    else
        spec->limiter = has_cgroup ? LIMITER_CGROUP : LIMITER_WATCHDOG;
    spec->bounds_kernel_memory = !has_cgroup;
    spec->reports_paths = profile->log.paths.value;
    spec->allows_tracing = profile->debug.value;
    spec->filter = (has_cgroup ? 0 : FILTER_WATCHDOG) | (spec->reports_paths ? FILTER_PATHS : 0) |
                   (works_in_place(policy->request) ? FILTER_WRITES : 0);
    if (spec->has_foreign_listener && do_without_listener(policy, error) < 0)
        return -1;
    return isolation_check(policy->request, error);
}

const char *isolation_fork_obstacle(const struct profile *profile)
{
    if (!profile->fork_loader.value)
        return "only Python can be forked, and this profile has no run.fork_loader";
    if (profile->build.value && *profile->build.value)
        return "the profile has run.build";
    if (profile->network.publish.count)
        return "the profile has network.publish";
    if (profile->isolation.value != ISOLATION_NAMESPACE)
        return arena_format("run.isolation = %s cannot fork an interpreter",
                            isolation_name(profile->isolation.value));
    return NULL;
}

const char *isolation_tracing_obstacle(const struct sandbox_spec *spec)
{
    /* Only a supervisor that hears of the job's calls can let ptrace proceed. */
    if (spec->isolation == ISOLATION_GVISOR || spec->isolation == ISOLATION_LANDLOCK)
        return arena_format("with run.isolation = %s", isolation_name(spec->isolation));
    bool lacks_listener = spec->filter & FILTER_NO_LISTENER;
    return lacks_listener ? "where the host holds the only seccomp listener" : NULL;
}

static int find_engine(const struct profile *profile, enum isolation isolation, struct engine_spec *engine,
                       struct error *error)
{
    const char *name = engines[isolation].program, *machine = engines[isolation].machine;
    struct utsname host;
    *engine =
        (struct engine_spec){.kernel = profile->kernel.value, .kernel_origin = profile->kernel.origin.place};
    if (machine && (uname(&host) < 0 || !same(host.machine, machine)))
        return fail(error, "run.isolation = %s is only offered on x86-64; choose gvisor",
                    isolation_name(isolation));
    if (name && program_find(name, &engine->program, error) < 0)
        return fail(error, "run.isolation = %s needs %s, which is not on PATH; install the package %s",
                    isolation_name(isolation), name, engines[isolation].package);
    return 0;
}

int policy_add_engine(struct policy *policy, struct error *error)
{
    struct engine_spec *engine = &policy->spec.engine;
    if (find_engine(&policy->request->profile, policy->spec.isolation, engine, error) < 0)
        return -1;
    if (!engine->program)
        return 0;
    struct policy outer = *policy;
    outer.spec.view = (view){0};
    outer.spec.workspace.top = NULL; /* the engine must never be a program of the job's */
    FOR_EACH (entry, policy->spec.view)
        PUSH(outer.spec.view, *entry);
    if (system_of(policy)->expose_engine(&outer, &engine->program, error) < 0 ||
        view_finish(&outer, error) < 0)
        return -1;
    engine->view = outer.spec.view;
    return 0;
}

int isolation_describe(const struct profile *profile, enum isolation isolation, const char **engine,
                       struct error *error)
{
    const struct backend_ops *backend = backend_ops_of(isolation);
    struct engine_spec found;
    if (find_engine(profile, isolation, &found, error) < 0)
        return -1;
    *engine = found.program;
    return backend->probe ? backend->probe(&found, engine, error) : 0;
}

bool isolation_has_engine(enum isolation isolation)
{
    return engines[isolation].program;
}
