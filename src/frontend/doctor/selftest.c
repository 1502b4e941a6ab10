/* --selftest: tries each wall of the user's profile on the user's machine. */
#include "frontend/modes.h"

#include "frontend/cli/messages.h"
#include "frontend/doctor/probe_run.h"
#include "frontend/doctor/probes.h"
#include "policy/policy.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/signals.h"
#include "util/units.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* A larger ceiling is tried at this size, so that the test stays quick and the machine safe. */
enum {
    MOST_MS = 1000,
    MOST_BYTES = 256 << 20,
    MOST_PROCESSES = 128,
    MOST_STREAM = 64 << 20,
    TIMEOUT_MS = 5000,
    GUEST_TIMEOUT_MS = 60000
};

struct selftest {
    struct profile profile;
    json_t *checks;
    bool all_held;
};

static void record(struct selftest *test, const char *name, const char *tries, bool held, const char *detail)
{
    test->all_held &= held;
    json_array_append_new(test->checks, json_pack("{ss ss sb so}", "name", name, "probe", tries, "held", held,
                                                  "detail", json_text(detail)));
}

static const char *describe_miss(const json_t *result)
{
    if (json_integer_value(json_object_get(result, "exit_code")) == PROBE_GOT_THROUGH)
        return "the probe got through";
    return arena_format("%s: %s %s", json_field_text(result, "status"), json_field_text(result, "message"),
                        json_field_text(result, "stderr"));
}

static void try_ceiling(struct selftest *test, const char *probe, const char *status, const char *tries,
                        uint64_t limit)
{
    if (signals_pending_cancel())
        return;
    scoped_json result =
        probe_run(&test->profile, probe, format_count(2 * limit + (same(probe, "loop") ? 1000 : 8)).text);
    bool held = same(json_field_text(result, "status"), status);
    record(test, status, tries, held, held ? json_field_text(result, "message") : describe_miss(result));
}

static void try_wall(struct selftest *test, const char *probe, const char *tries, const char *argument,
                     const char *if_held)
{
    if (signals_pending_cancel())
        return;
    scoped_json result = probe_run(&test->profile, probe, argument);
    bool held = same(json_field_text(result, "status"), "ok");
    record(test, probe, tries, held,
           held ? if_held : arena_format("%s%s%s", describe_miss(result), *argument ? ": " : "", argument));
}

static uint64_t lower(struct number_setting *limit, uint64_t most)
{
    return limit->value = MIN(limit->value, most);
}

static void try_ceilings(struct selftest *test)
{
    struct limit_settings *limits = &test->profile.limits;
    try_ceiling(test, "loop", "timeout", "an endless loop", lower(&limits->timeout_ms, MOST_MS));
    /* A short deadline or a slow core must not get in the way of the other probes. */
    const char *engine = NULL;
    isolation_describe(&test->profile, (enum isolation)test->profile.isolation.value, &engine,
                       &(struct error){0});
    limits->timeout_ms.value = engine ? GUEST_TIMEOUT_MS : TIMEOUT_MS;
    limits->millicpus.value = roundup(limits->millicpus.value, 1000);
    try_ceiling(test, "memory", "memory", "runaway allocation", lower(&limits->memory, MOST_BYTES));
    try_ceiling(test, "processes", "processes", "a fork bomb", lower(&limits->processes, MOST_PROCESSES));
    try_ceiling(test, "disk", "disk", "a full disk", lower(&limits->disk, 2 * (uint64_t)MOST_BYTES));
    try_ceiling(test, "stream", "stream", "an output flood", lower(&limits->stream, MOST_STREAM));
}

static int try_network(struct selftest *test, struct error *error)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    scoped_fd listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, length) < 0 || listen(listener, 4) < 0 ||
        getsockname(listener, (struct sockaddr *)&address, &length) < 0)
        return fail_errno(error, "cannot listen on the loopback for the network probe");
    const char *port = arena_format("%u", ntohs(address.sin_port));
    /* The control: outside the sandbox, the same probe connects. */
    if (probe_main("network", port) != PROBE_GOT_THROUGH)
        return fail_errno(error,
                          "cannot connect to our own listener, so the network probe would prove nothing");
    try_wall(test, "network", "a connection to the host", port,
             "a listener on the host's loopback is out of reach");
    return 0;
}

static int try_file(struct selftest *test, struct error *error)
{
    const char *folder = getenv("TMPDIR");
    folder = path_real(folder && *folder ? folder : "/tmp");
    char *path = arena_format("%s/sbxrun-canary-XXXXXX", folder ? folder : "/tmp");
    scoped_fd canary = mkostemp(path, O_CLOEXEC);
    if (canary < 0)
        return fail_errno(error, "cannot make the canary file %s; set TMPDIR", path);
    /* Readable by all, so that only the view can be what hides it. */
    fchmod(canary, 0644);
    try_wall(test, "file", "a read of a file outside", path, "a canary file is out of sight");
    unlink(path);
    return 0;
}

static void print_table(const struct selftest *test)
{
    size_t index;
    json_t *check;
    json_array_foreach (test->checks, index, check)
        printf("%-9s %-10s %-28s %s\n", json_is_true(json_object_get(check, "held")) ? "held" : "NOT HELD",
               json_field_text(check, "name"), json_field_text(check, "probe"),
               shown(json_field_text(check, "detail")));
}

static int try_all(struct selftest *test, struct error *error)
{
    scoped_json first = probe_run(&test->profile, "state", "");
    if (same(json_field_text(first, "status"), "error"))
        return fail(error, "%s", json_field_text(first, "message"));
    try_ceilings(test);
    if (try_network(test, error) < 0 || try_file(test, error) < 0 || setenv(CANARY_VARIABLE, "secret", 1) < 0)
        return -1;
    try_wall(test, "variable", "a read of our variable", "", "a canary variable is out of sight");
    try_wall(test, "state", "state left by the last run", "", "its files are gone");
    return 0;
}

int mode_selftest(const struct options *options)
{
    static struct selftest test;
    struct error error;
    struct cgroup cgroup;
    test = (struct selftest){.checks = json_array(), .all_held = true};
    scoped_fd signals = signals_take_over();
    if (options_load_profile(options, NULL, &test.profile, &error) < 0 ||
        cgroup_open_for(&cgroup, &test.profile.limits, &error) < 0)
        return say_error(&error);
    int outcome = try_all(&test, &error);
    struct error ignored;
    cgroup_close(&cgroup, &ignored);
    if (signals_pending_cancel())
        signals_die_of(signals_pending_cancel());
    if (outcome < 0)
        return say_error(&error);
    if (options->json) {
        scoped_json report =
            json_pack("{si sb sO}", "version", RESULT_VERSION, "held", test.all_held, "checks", test.checks);
        scoped_buffer line = {0};
        json_add_line(&line, report);
        fputs(line.data, stdout);
    } else {
        print_table(&test);
    }
    return !test.all_held;
}
