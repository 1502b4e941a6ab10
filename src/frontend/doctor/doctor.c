/* --doctor: builds a real sandbox, and says what this host offers. */
#include "frontend/modes.h"

#include "backend/backend.h"
#include "backend/namespace/diagnose.h"
#include "frontend/cli/messages.h"
#include "frontend/doctor/probe_run.h"
#include "policy/policy.h"
#include "util/fd.h"
#include "util/signals.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

static void print_row(const char *topic, const char *text)
{
    char *rest = arena_string(text);
    for (const char *line; (line = strsep(&rest, "\n")); topic = "")
        printf("%-11s %s\n", topic, shown(line));
}

static void print_enforcement(const json_t *result)
{
    const json_t *by = json_object_get(result, "enforced_by");
    static const char *const ceilings[] = {"memory", "processes", "cpus", "disk"};
    for (size_t i = 0; i < LENGTH(ceilings); i++)
        print_row(ceilings[i], arena_format("enforced by: %s", json_field_text(by, ceilings[i])));
}

static void print_cgroup(const struct cgroup *cgroup, bool has_cgroup)
{
    if (has_cgroup) {
        print_row("cgroup", arena_format("delegated: %s", cgroup->path));
        return;
    }
    print_row(
        "cgroup",
        arena_format("none: %s\nTo have the kernel enforce the limits, on a host with systemd and cgroup "
                     "v2:\n  systemd-run %s--scope -q -p Delegate=yes sbxrun ...\nor name a "
                     "delegated one in limits.cgroup.",
                     cgroup->why_none, geteuid() ? "--user " : ""));
}

/* Only the profile's own engine has been started: a first microVM takes seconds, and leaves a snapshot. */
static void print_engines(const struct profile *profile, const json_t *result)
{
    for (enum isolation isolation = 0; isolation < ISOLATIONS; isolation++) {
        const char *name = isolation_name(isolation), *text,
                   *accelerator = json_field_text(result, "accelerator");
        struct error error;
        if (isolation_describe(profile, isolation, &text, &error) < 0)
            print_row(name, arena_format("not available: %s", error.text));
        else if (!text)
            continue;
        else if (isolation == profile->isolation.value && !result)
            print_row(name, arena_format("found: %s", text));
        else if (isolation == profile->isolation.value)
            print_row(name, arena_format("works%s%s: %s", *accelerator ? ", by " : "", accelerator, text));
        else if (isolation_has_engine(isolation) && !host_allows_namespaces())
            print_row(name, "not available: it needs namespaces, which this host refuses");
        else
            print_row(name, arena_format("found: %s\nTo try it, add: --isolation %s", text, name));
    }
}

static void print_core_dumps(void)
{
    char pattern[256];
    if (read_text_at(AT_FDCWD, "/proc/sys/kernel/core_pattern", pattern, sizeof pattern) > 0 &&
        (pattern[0] == '|' || pattern[0] == '@'))
        print_row("core dumps",
                  "go to a handler on the host, which a job can make run; see sbxrun-security(7)");
}

static void print_interpreters(void)
{
    string_list names = profile_names();
    FOR_EACH (name, names) {
        struct request *request = arena_alloc(sizeof *request);
        struct policy *policy = arena_alloc(sizeof *policy);
        struct error error;
        request->kind = JOB_CODE;
        bool loaded = profile_load(&request->profile, *name, &error) == 0;
        if (loaded && !request->profile.interpreter.value)
            continue;
        if (loaded && request_needs_build(request))
            request_change_for_build(request);
        bool usable = loaded && policy_make(policy, request, false, &error) == 0;
        print_row("profile", arena_format("%s: %s", *name, usable ? policy->job.argv.items[0] : error.text));
    }
    free(names.items);
}

int mode_doctor(const struct options *options)
{
    static struct profile profile;
    struct error error;
    struct cgroup cgroup;
    struct utsname system;
    scoped_fd signals = signals_take_over();
    if (options_load_profile(options, NULL, &profile, &error) < 0 ||
        cgroup_open_for(&cgroup, &profile.limits, &error) < 0)
        return say_error(&error);
    scoped_json result = probe_run(&profile, "start", "");
    bool has_cgroup = cgroup.parent >= 0;
    cgroup_close(&cgroup, &error);
    signals_give_back();

    if (uname(&system) == 0)
        print_row("kernel", arena_format("Linux %s on %s", system.release, system.machine));
    print_row("caller", arena_format("uid %u", geteuid()));
    if (!same(json_field_text(result, "status"), "ok")) {
        print_row("sandbox", arena_format("DOES NOT WORK: %s %s", json_field_text(result, "message"),
                                          json_field_text(result, "stderr")));
        print_engines(&profile, NULL);
        return EXIT_OWN_FAILURE;
    }
    const char *walls = backend_ops_of((enum isolation)profile.isolation.value)->walls;
    print_row("sandbox", arena_format("works: %s, no capabilities, a system call filter",
                                      walls ? walls : "seven namespaces"));
    if (walls)
        print_row("namespace",
                  host_allows_namespaces() ? "allowed here, and stronger" : "refused by this host");
    print_enforcement(result);
    if (!walls)
        print_cgroup(&cgroup, has_cgroup);
    print_engines(&profile, result);
    print_core_dumps();
    print_interpreters();
    return 0;
}
