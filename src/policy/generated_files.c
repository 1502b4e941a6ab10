/* The files that are written for each sandbox. */
#include "policy/internal.h"

#include "util/buffer.h"
#include "util/clock.h"
#include "util/path.h"
#include "util/units.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

static const struct {
    const char *path, *text;
} fixed_files[] = {

    {"/etc/hosts", "127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.1.1 " SANDBOX_NAME "\n"},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
    /* The supervisor listens here. It answers only for allowed hosts. */
    {"/etc/resolv.conf", "nameserver " RESOLVER_ADDRESS "\noptions attempts:1 timeout:1\n"},
};

/* With more cores, their files would leave too little room in the view. */
enum { MAX_DESCRIBED_CORES = 16 };

static void add_cpu_file(struct policy *policy, const char *name, const char *text)
{
    view_add(policy, VIEW_FILE, arena_format("/sys/devices/system/cpu/%s", name), text, "limits.cpus");
}

/* For a file with the same text as another. A link is quicker to make. */
static void add_cpu_link(struct policy *policy, const char *name, const char *other)
{
    view_add(policy, VIEW_LINK, arena_format("/sys/devices/system/cpu/%s", name), other, "limits.cpus");
}

/* Each of the job's CPUs is described as a core of its own, and all as one package. */
static void add_topology(struct policy *policy)
{
    const struct sandbox_spec *spec = &policy->spec;
    for (size_t core = 0, listed = 0; spec->cpu_count <= MAX_DESCRIBED_CORES && listed < spec->cpu_count;
         core++) {
        if (!CPU_ISSET(core, &spec->cpus))
            continue;
        const char *folder = arena_format("cpu%zu/topology", core);
        add_cpu_file(policy, path_join(folder, "core_id"), arena_format("%zu\n", core));
        add_cpu_link(policy, path_join(folder, "thread_siblings_list"), "core_id");
        add_cpu_link(policy, path_join(folder, "core_cpus_list"), "core_id");
        add_cpu_file(policy, path_join(folder, "physical_package_id"), "0\n");
        add_cpu_link(policy, path_join(folder, "core_siblings_list"), "../../online");
        listed++;
    }
}

/* As the kernel prints it: words of 32 bits, the highest first. */
static const char *mask_text(const cpu_set_t *cores)
{
    const char *text = "\n";
    for (size_t first = 0, left = (size_t)CPU_COUNT(cores); left; first += 32) {
        uint32_t word = 0;
        for (size_t bit = 0; bit < 32; bit++)
            word |= (uint32_t) !!CPU_ISSET(first + bit, cores) << bit;
        left -= (size_t)__builtin_popcount(word);
        text = arena_format("%08" PRIx32 "%s%s", word, first ? "," : "", text);
    }
    return text;
}

/* What hwloc and the transports of MPI read. hwloc gives up unless core 0 is described, in use or not. */
void generated_files_add_hardware(struct policy *policy)
{
    const struct sandbox_spec *spec = &policy->spec;
    if (spec->cpu_count > MAX_DESCRIBED_CORES || spec->view.count > MAX_MOUNTS - 4 * MAX_DESCRIBED_CORES)
        return;
    for (size_t core = 0; core < CPU_SETSIZE; core++) {
        if (core && !CPU_ISSET(core, &spec->cpus))
            continue;
        cpu_set_t own = {0};
        CPU_SET(core, &own);
        add_cpu_file(policy, arena_format("cpu%zu/topology/core_cpus", core), mask_text(&own));
        add_cpu_file(policy, arena_format("cpu%zu/topology/package_cpus", core),
                     mask_text(CPU_ISSET(core, &spec->cpus) ? &spec->cpus : &own));
    }
    view_add(policy, VIEW_FILE, "/sys/class/net/lo/mtu", "65536\n", "system");
}

/* Runtimes size their heaps and caches from these. They do not follow what the job uses. */
static void add_memory_files(struct policy *policy)
{
    const struct limits *limits = &policy->spec.limits;
    struct sysinfo host = {0};
    sysinfo(&host);
    uint64_t total = MIN(limits->memory, (uint64_t)host.totalram * host.mem_unit) / KIB,
             available = total - total / 16;
    view_add(policy, VIEW_COVER, "/proc/meminfo",
             arena_format("MemTotal: %14" PRIu64 " kB\nMemFree: %15" PRIu64 " kB\nMemAvailable: %10" PRIu64
                          " kB\n"
                          "Buffers: 0 kB\nCached: 0 kB\nActive: 0 kB\nInactive: 0 kB\nSwapTotal: 0 "
                          "kB\nSwapFree: 0 kB\nShmem: 0 kB\nSlab: 0 kB\nSReclaimable: 0 kB\n",
                          total, available, available),
             "limits.memory");
    view_add(policy, VIEW_FILE, "/sys/fs/cgroup/memory.max", arena_format("%" PRIu64 "\n", limits->memory),
             "limits.memory");
    view_add(policy, VIEW_FILE, "/sys/fs/cgroup/cpu.max",
             arena_format("%" PRIu64 " 100000\n", limits->millicpus * 100), "limits.cpus");
}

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
    add_cpu_file(policy, "online", arena_string(buffer_text(&online)));
    add_cpu_link(policy, "present", "online");
    /* Allocators index by core number, so these have to reach the highest. */
    add_cpu_file(policy, "possible", arena_format("0-%zu\n", highest));
    add_cpu_file(policy, "kernel_max", arena_format("%d\n", CPU_SETSIZE - 1));
    add_topology(policy);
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
        size_t length = 0;
        FOR_EACH (line, *lines)
            length += same(line->label, first->label) ? strlen(line->value) + 1 : 0;
        char *text = arena_alloc(length + 1), *end = text;
        FOR_EACH (line, *lines)
            if (same(line->label, first->label))
                end = stpcpy(stpcpy(end, line->value), "\n");
        view_add(policy, VIEW_FILE, first->label, text, first->origin.place);
    }
    free_pointer(&done.items);
}

/* With no user namespace, the job sees its real ids. */
static struct identity seen_identity(const struct sandbox_spec *spec)
{
    return spec->isolation == ISOLATION_LANDLOCK ? spec->identity
                                                 : (struct identity){.uid = SANDBOX_ID, .gid = SANDBOX_ID};
}

static const char *passwd_text(const struct sandbox_spec *spec, const char *home)
{
    return arena_format("root:x:0:0:root:/root:/bin/sh\n" SANDBOX_NAME ":x:%u:%u:" SANDBOX_NAME
                        ":%s:/bin/sh\n"
                        "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
                        seen_identity(spec).uid, seen_identity(spec).gid, home);
}

static void add_user_files(struct policy *policy)
{
    view_add(policy, VIEW_FILE, "/etc/passwd", passwd_text(&policy->spec, HOME_FOLDER), "system");
    view_add(policy, VIEW_FILE, "/etc/group",
             arena_format("root:x:0:\n" SANDBOX_NAME ":x:%u:\nnogroup:x:65534:\n",
                          seen_identity(&policy->spec).gid),
             "system");
}

void generated_files_set_home(struct policy *policy, const char *home)
{
    for (size_t i = 0; i < policy->fixed_entries; i++)
        if (same(policy->spec.view.items[i].target, "/etc/passwd"))
            policy->spec.view.items[i].source = passwd_text(&policy->spec, home);
}

void generated_files_add_host(struct policy *policy, const struct in6_addr *address, const char *name)
{
    const uint8_t *v4 = address->s6_addr + 12;
    for (size_t i = 0; i < policy->fixed_entries; i++) {
        struct view_entry *entry = &policy->spec.view.items[i];
        if (same(entry->target, "/etc/hosts"))
            entry->source =
                arena_format("%s%u.%u.%u.%u %s\n", entry->source, v4[0], v4[1], v4[2], v4[3], name);
    }
}

void generated_files_add(struct policy *policy)
{
    add_user_files(policy);
    for (size_t i = 0; i < LENGTH(fixed_files); i++)
        view_add(policy, VIEW_FILE, fixed_files[i].path, fixed_files[i].text, "system");
    /* It lists the names of the caller's keys. */
    if (access("/proc/keys", F_OK) == 0 || errno != ENOENT)
        view_add(policy, VIEW_COVER, "/proc/keys", "", "system");
    policy->fixed_entries = policy->spec.view.count;
    add_cpu_files(policy);
    add_memory_files(policy);
    add_profile_files(policy);
}
