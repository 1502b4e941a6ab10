/* The files that are written for each sandbox. */
#include "policy/internal.h"

#include "util/buffer.h"
#include "util/clock.h"

#include <errno.h>
#include <unistd.h>

static const struct {
    const char *path, *text;
} fixed_files[] = {
    {"/etc/passwd",
     "root:x:0:0:root:/root:/bin/sh\n" SANDBOX_NAME ":x:1000:1000:" SANDBOX_NAME ":" HOME_FOLDER ":/bin/sh\n"
     "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n"},
    {"/etc/group", "root:x:0:\n" SANDBOX_NAME ":x:1000:\nnogroup:x:65534:\n"},
    {"/etc/hosts", "127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.1.1 " SANDBOX_NAME "\n"},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
    /* The supervisor listens here, to report the name and refuse it. */
    {"/etc/resolv.conf", "nameserver " RESOLVER_ADDRESS "\noptions attempts:1 timeout:1\n"},
};

/* Runtimes size their pools from these, whatever the affinity says. */
static void add_cpu_files(struct policy *policy)
{
    scoped_buffer online = {0};
    scoped_buffer times = {0};
    size_t highest = 0;
    buffer_add_string(&times, "cpu  0 0 0 0 0 0 0 0 0 0\n");
    for (size_t core = 0, listed = 0; listed < policy->spec.cpu_count; core++)
        if (CPU_ISSET(core, &policy->spec.cpus)) {
            buffer_format(&online, "%zu%s", core, ++listed < policy->spec.cpu_count ? "," : "\n");
            buffer_format(&times, "cpu%zu 0 0 0 0 0 0 0 0 0 0\n", core);
            highest = core;
        }
    buffer_format(&times,
                  "intr 0\nctxt 0\nbtime %lld\nprocesses 0\nprocs_running 1\nprocs_blocked 0\nsoftirq 0\n",
                  (long long)((read_clock(CLOCK_REALTIME) - read_clock(CLOCK_BOOTTIME)) / SECOND));
    view_add(policy, VIEW_FILE, "/sys/devices/system/cpu/online", arena_string(buffer_text(&online)),
             "limits.cpus");
    /* Allocators index by core number, so this one has to reach the highest. */
    view_add(policy, VIEW_FILE, "/sys/devices/system/cpu/possible", arena_format("0-%zu\n", highest),
             "limits.cpus");
    view_add(policy, VIEW_COVER, "/proc/stat", arena_string(buffer_text(&times)), "limits.cpus");
}

static void add_profile_files(struct policy *policy)
{
    const list_setting *lines = &policy->request->profile.file_lines;
    string_list done = {0};
    FOR_EACH (first, *lines) {
        if (list_has(&done, first->label))
            continue;
        PUSH(done, first->label);
        scoped_buffer text = {0};
        FOR_EACH (line, *lines)
            if (same(line->label, first->label))
                buffer_format(&text, "%s\n", line->value);
        view_add(policy, VIEW_FILE, first->label, arena_string(buffer_text(&text)), first->origin.place);
    }
    free_pointer(&done.items);
}

void generated_files_add(struct policy *policy)
{
    for (size_t i = 0; i < LENGTH(fixed_files); i++)
        view_add(policy, VIEW_FILE, fixed_files[i].path, fixed_files[i].text, "system");
    /* It lists the names of the caller's keys. */
    if (access("/proc/keys", F_OK) == 0 || errno != ENOENT)
        view_add(policy, VIEW_COVER, "/proc/keys", "", "system");
    policy->fixed_entries = policy->spec.view.count;
    add_cpu_files(policy);
    add_profile_files(policy);
}
