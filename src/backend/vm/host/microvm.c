/* The microVM backend, run by the supervisor, with QEMU's microvm machine. The guest gets the outer sandbox's
 * root, read-only, and its /out, over 9p; it has no network device. It is booted once, and saved before it
 * has mounted either share or received a job. */
#include "backend/vm/host/internal.h"

#include "util/cache.h"
#include "util/fd.h"
#include "util/signals.h"
#include "util/units.h"
#include "workspace/workspace.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/utsname.h>

#define KVM_TIMEOUT (5 * SECOND)
#define BOOT_TIMEOUT (180 * SECOND)
#define KERNEL_PATH ENGINE_FOLDER "/kernel"

/* Sizes are rounded up to a step, so that profiles which differ a little share a snapshot. */
enum { GUEST_OWN_MIB = 192, MEMORY_STEP_MIB = 512, QEMU_OWN_MIB = 512, QEMU_THREADS = 256, MOST_CPUS = 64 };
enum { QEMU_OPEN_FILES = 8192, SLOWEST_COPY_MIB_A_SECOND = 4, SLOWEST_FILES_A_SECOND = 25 };

struct machine {
    const struct sandbox_spec *job;
    const struct caller *caller;
    struct kernel kernel;
    unsigned cpus;
    bool has_kvm, kvm_just_failed;
    struct snapshot snapshot;
    int files[IMAGE_FILES];
};

static void add_words(string_list *argv, const char *words)
{
    for (char *rest = arena_string(words), *word; (word = strsep(&rest, " "));)
        PUSH(*argv, word);
}

static void add_devices(string_list *argv, const struct machine *machine)
{
    uint64_t mib = machine->snapshot.memory_bytes / MIB;
    add_words(
        argv,
        "-M microvm,acpi=on,rtc=on,memory-backend=ram -nodefaults -no-user-config -nic none -display none "
        "-no-reboot -serial stdio "
        "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    /* Nehalem is x86-64-v2, which today's wheels assume. AVX would be emulated more slowly than what it
     * replaces. The job has no use for nested virtualisation, which is much of KVM's code. */
    add_words(argv, machine->has_kvm ? "-accel kvm -cpu host,vmx=off,svm=off"
                                     : "-accel tcg,tb-size=128 -cpu Nehalem-v1,+rdrand");
    add_words(argv,
              arena_format("-smp %u -m %" PRIu64 " -object memory-backend-file,id=ram,size=%" PRIu64
                           "M,mem-path=/proc/self/fd/%d,share=on "
                           "-chardev socket,id=monitor,fd=%d -mon monitor,mode=control -device "
                           "virtio-serial-device,max_ports=2 "
                           "-chardev socket,id=wire,fd=%d -device virtserialport,chardev=wire,nr=1",
                           machine->cpus, mib, mib, ENGINE_MEMORY_FD, ENGINE_MONITOR_FD, ENGINE_MUX_FD));
    add_words(argv,
              "-fsdev local,id=root,path=/,security_model=none,multidevs=remap,readonly=on -device "
              "virtio-9p-device,fsdev=root,mount_tag=" SHARE_ROOT " -fsdev local,id=out,path=" OUT_FOLDER
              ",security_model=none -device virtio-9p-device,fsdev=out,mount_tag=" SHARE_OUT);
}

static struct sandbox_spec *prepare_qemu(struct backend *backend, const struct machine *machine)
{
    struct vm *vm = vm_prepare(backend, "microvm", FILTER_SILENT);
    if (machine->has_kvm)
        PUSH(vm->outer.view,
             (struct view_entry){.kind = VIEW_DEVICE, .target = "/dev/kvm", .source = "/dev/kvm"});
    add_devices(&vm->argv, machine);
    vm->outer.limits.processes = QEMU_THREADS;
    vm->outer.limits.open_files = QEMU_OPEN_FILES;
    backend->keeps_cpu_time = true; /* the guest's cgroup counts it, without QEMU's own */
    vm->is_qemu = true;
    vm->accelerator = machine->has_kvm ? "kvm" : "emulation";
    memcpy(backend->resources.files, machine->files, sizeof machine->files);
    return &vm->outer;
}

/* Under emulation the guest reads the host's time stamp counter, and often hangs while calibrating it. */
static const char *clock_arguments(void)
{
#ifdef __x86_64__
    nanoseconds started = read_clock(CLOCK_MONOTONIC_RAW);
    uint64_t first = __builtin_ia32_rdtsc();
    becomes_readable(-1, 100);
    uint64_t ticks = __builtin_ia32_rdtsc() - first;
    return arena_format("tsc_early_khz=%" PRIu64 " tsc=reliable no_timer_check",
                        ticks * MILLISECOND / (uint64_t)(read_clock(CLOCK_MONOTONIC_RAW) - started));
#else
    return "";
#endif
}

static int prepare_boot(struct backend *backend, const struct machine *machine,
                        const struct buffer *initramfs, struct error *error)
{
    struct sandbox_spec *outer = prepare_qemu(backend, machine);
    struct vm *vm = backend->state;
    outer->workspace = (struct workspace_spec){.new_inputs = STORE_INPUTS, .mounted_inputs = STORE_INPUTS};
    outer->network = (struct network_spec){0};
    outer->bounds_kernel_memory = true; /* the boot has no cgroup, even if the job has one */
    outer->limits.input = initramfs->length;
    outer->inputs = (input_list){0};
    FOR_EACH (entry, outer->view)
        entry->original = NULL; /* the boot sees no file of the job's */
    size_t kept = 0;
    FOR_EACH (entry, outer->view)
        if (entry->kind != VIEW_PROGRAM)
            outer->view.items[kept++] = *entry;
    outer->view.count = kept;
    PUSH(outer->inputs,
         (struct input){.target = ".initramfs", .bytes = {initramfs->data, initramfs->length}});
    if (view_bind(&outer->view, machine->kernel.image, KERNEL_PATH, "the guest's kernel", error) < 0)
        return -1;
    add_words(&vm->argv, "-kernel " KERNEL_PATH " -initrd " JOB_FOLDER "/.initramfs -append");
    /* The guest holds nothing but the job, so side channels within it reveal nothing. */
    PUSH(vm->argv, arena_format("console=ttyS0 loglevel=1 panic=-1 reboot=t mitigations=off "
                                "cryptomgr.notests %s rdinit=/" GUEST_PROGRAM " -- microvm",
                                machine->has_kvm ? "" : clock_arguments()));
    PUSH(vm->argv, NULL);
    return 0;
}

static int await_boot(const struct sandbox *sandbox, nanoseconds timeout, struct error *error)
{
    struct guest_message message = {0};
    if (!readable_unless_cancelled(sandbox->channel, clock_now() + timeout))
        return fail(error, "the microVM did not boot within %s",
                    format_duration((uint64_t)(timeout / MILLISECOND)).text);
    if (read(sandbox->channel, &message, sizeof message) == sizeof message && message.kind == GUEST_DONE)
        return 0;
    return fail(error, "cannot boot the microVM: %.*s", (int)sizeof message.text - 1,
                *message.text ? message.text : "its shim died");
}

/* No job runs in this sandbox. */
static int boot(const struct machine *machine, struct error *error)
{
    struct backend backend = {.spec = machine->job};
    scoped_buffer initramfs = {0};
    bool is_up = initramfs_make(&machine->kernel, &initramfs, error) == 0 &&
                 prepare_boot(&backend, machine, &initramfs, error) == 0 &&
                 namespace_create(&backend, error) == 0 &&
                 workspace_fill(&(struct workspace){0}, &backend.sandbox, error) == 0 &&
                 namespace_spawn(&backend, -1, error) == 0 &&
                 await_boot(&backend.sandbox, machine->has_kvm ? KVM_TIMEOUT : BOOT_TIMEOUT, error) == 0;
    namespace_destroy(&backend);
    return is_up ? 0 : -1;
}

static void hash_file_facts(struct sha256 *hash, const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    int64_t facts[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                       status.st_ctim.tv_nsec};
    sha256_add(hash, facts, sizeof facts);
}

/* A snapshot made with KVM depends on the processor's model and features. */
static void hash_processor(struct sha256 *hash)
{
    static const char *const labels[] = {"\nmodel name", "\nstepping", "\nflags"};
    char text[8192] = "";
    read_text_at(AT_FDCWD, "/proc/cpuinfo", text, sizeof text);
    for (size_t i = 0; i < LENGTH(labels); i++) {
        const char *line = strstr(text, labels[i]);
        if (line)
            sha256_add(hash, line, 1 + strcspn(line + 1, "\n"));
    }
}

/* The host is hashed too, since hosts with different processors may share a cache. */
static const char *hash_sources(const struct machine *machine, bool with_files)
{
    char *hex = arena_alloc(SHA256_HEX + 1);
    struct sha256 hash;
    struct utsname host = {0};
    uname(&host);
    sha256_start(&hash);
    sha256_add(&hash, machine->kernel.image, strlen(machine->kernel.image));
    if (with_files) {
        sha256_add(&hash, &host, sizeof host);
        hash_processor(&hash);
        hash_file_facts(&hash, "/proc/self/exe");
        hash_file_facts(&hash, machine->job->engine.program);
        hash_file_facts(&hash, machine->kernel.image);
        FOR_EACH (module, machine->kernel.modules)
            hash_file_facts(&hash, *module);
    }
    sha256_end(&hash, hex);
    return hex;
}

#define NO_KVM_RECORD "no-kvm"

/* The record holds the release of the host's kernel, so that a new one gets a new try. */
static const char *host_release(void)
{
    struct utsname host = {0};
    uname(&host);
    return arena_format("%s %s\n", host.nodename, host.release);
}

static bool load(struct machine *machine)
{
    struct snapshot *snapshot = &machine->snapshot;
    struct stat device;
    char record[256];
    bool can_open = stat("/dev/kvm", &device) == 0 &&
                    (machine->job->identity.switched ? (device.st_mode & 06) == 06
                                                     : access("/dev/kvm", R_OK | W_OK) == 0);
    bool failed_before = read_text_at(snapshot->folder, NO_KVM_RECORD, record, sizeof record) > 0 &&
                         same(record, host_release());
    machine->has_kvm = can_open && !machine->kvm_just_failed && !failed_before;
    snapshot->name =
        arena_format("microvm-%.8s-%" PRIu64 "M-%ucpu-%s", hash_sources(machine, false),
                     snapshot->memory_bytes / MIB, machine->cpus, machine->has_kvm ? "kvm" : "emulated");
    return snapshot_load(snapshot, machine->files);
}

static int give_up_on_kvm(struct machine *machine, struct error *error)
{
    machine->kvm_just_failed = true;
    for (size_t i = 0; i < IMAGE_FILES; i++)
        close_fd(&machine->files[i]);
    if (image_create(machine->snapshot.memory_bytes, machine->files) < 0)
        return fail_errno(error, "cannot make the guest's memory");
    return 0;
}

/* Call this only after emulation has worked, which shows that KVM was at fault. If the write fails, KVM is
 * tried again next time. */
static void remember_kvm_failed(const struct machine *machine)
{
    scoped_fd record =
        open_beneath(machine->snapshot.folder, NO_KVM_RECORD, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    write_all(record, host_release(), strlen(host_release()));
}

static int make_snapshot(struct machine *machine, struct error *error)
{
    void (*say)(const char *, ...) = machine->caller->say;
    scoped_fd lock = cache_lock(machine->snapshot.folder, error);
    /* Another run may have made it while we waited. */
    while (lock >= 0 && !load(machine)) {
        nanoseconds started = clock_now();
        if (say)
            say("booting the microVM %s, once, to make its snapshot...",
                machine->has_kvm ? "with KVM" : "under emulation");
        if (boot(machine, error) == 0) {
            if (say)
                say("booted in %.1fs", (double)(clock_now() - started) / SECOND);
            return snapshot_store(&machine->snapshot, machine->files, error);
        }
        if (!machine->has_kvm || signals_pending_cancel() || give_up_on_kvm(machine, error) < 0)
            return -1;
    }
    return lock < 0 ? -1 : 0;
}

/* The guest holds the job's writable folders in its own memory, and a work tree with them. */
static uint64_t memory_for(const struct sandbox_spec *job)
{
    const struct limits *limits = &job->limits;
    bool has_copies = job->workspace.top;
    FOR_EACH (entry, job->view)
        has_copies |= entry->original != NULL;
    uint64_t bytes = limits->memory + limits->disk + (has_copies ? limits->input : 0);
    return roundup(bytes + bytes / 12 + GUEST_OWN_MIB * MIB, MEMORY_STEP_MIB * MIB);
}

static int prepare(struct backend *backend, struct error *error)
{
    const struct sandbox_spec *job = backend->spec;
    struct machine machine = {.job = job,
                              .caller = backend->caller,
                              .cpus = MIN(job->cpu_count, MOST_CPUS),
                              .snapshot.memory_bytes = memory_for(job)};
    const struct output_spec *output = &backend->job->output;
    if (kernel_find(&job->engine, &machine.kernel, error) < 0)
        return -1;
    scoped_fd cache = machine.snapshot.folder = cache_open("", true, error);
    if (cache < 0)
        return -1;
    if (image_create(machine.snapshot.memory_bytes, machine.files) < 0)
        return fail_errno(error, "cannot make the guest's memory");
    memcpy(machine.snapshot.fingerprint, hash_sources(&machine, true), SHA256_HEX);
    if (!load(&machine) && make_snapshot(&machine, error) < 0)
        return -1;
    struct sandbox_spec *outer = prepare_qemu(backend, &machine);
    struct limits *limits = &outer->limits;
    if (machine.kvm_just_failed)
        remember_kvm_failed(&machine);
    string_list *argv = &((struct vm *)backend->state)->argv;
    add_words(argv, "-incoming defer");
    PUSH(*argv, NULL);

    backend->kill_loses_output = backend->exports_job = true;
    backend->delivery_time =
        SECOND * (nanoseconds)(5 + MIN(output->max_size, limits->disk) / MIB / SLOWEST_COPY_MIB_A_SECOND +
                               MIN(output->max_files, disk_inode_budget(limits)) / SLOWEST_FILES_A_SECOND);
    limits->memory = machine.snapshot.memory_bytes + QEMU_OWN_MIB * MIB;
    limits->disk += output->max_size;
    vm_set_job(backend, machine.has_kvm ? 0 : SECOND, 3 * SECOND);
    return 0;
}

static int probe(const struct engine_spec *engine, const char **description, struct error *error)
{
    struct kernel kernel;
    if (kernel_find(engine, &kernel, error) < 0)
        return -1;
    *description = arena_format("%s, with the kernel %s", engine->program, kernel.image);
    return 0;
}

static void finish(struct backend *backend)
{
    const struct vm *vm = backend->state;
    struct result *result = backend->result;
    result->memory_by = result->processes_by = "guest-cgroup";
    result->disk_by = "guest-tmpfs";
    result->accelerator = vm->guest.is_ready ? vm->accelerator : NULL;
    result->peak_memory = vm->guest.peak_memory;
    backend->lost_output = !vm->guest.is_done;
    if (vm->guest.has_ended)
        result->cpu_ms = vm->guest.cpu_ms;
}

const struct backend_ops microvm_backend = {.probe = probe,
                                            .prepare = prepare,
                                            .create = namespace_create,
                                            .spawn = vm_spawn,
                                            .begin = vm_begin,
                                            .next_event = vm_next_event,
                                            .signal = vm_signal,
                                            .finish = finish,
                                            .destroy = namespace_destroy};
