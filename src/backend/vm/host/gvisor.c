/* The gVisor backend, on the host. The guest's root and writable folders are the outer sandbox's, so
 * limits.disk, the output and sessions work as they do with no engine. */
#include "backend/vm/host/internal.h"

#include "result/json.h"
#include "util/path.h"
#include "util/process_tree.h"
#include "util/units.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#define GUEST_PATH "/etc/sbxrun/" GUEST_PROGRAM
#define GUEST_LIBRARIES "/etc/sbxrun/lib"
#define JOB_GRACE (200 * MILLISECOND)
#define SPREAD_INTERVAL (4 * MILLISECOND)

enum { PIN_TRIES = 16 };

/* Each guest process is also a host process, with a thread for each runsc thread that has run it. */
enum {
    OWN_THREADS = 512,
    THREADS_PER_PROCESS = 64,
    MOST_THREADS = 65536,
    OWN_MEMORY_MIB = 256,
    OWN_OPEN_FILES = 1 << 20
};

static int add_file(view *entries, const char *source, const char *target, struct error *error)
{
    return view_bind(entries, source, target, "the guest's first process", error);
}

/* An image has other libraries than this binary needs, or none. */
static int add_guest_program(struct sandbox_spec *outer, const char *self, string_list *words,
                             struct error *error)
{
    Dl_info loader;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (!image_of(outer) || !getauxval(AT_BASE) || !dladdr((void *)getauxval(AT_BASE), &loader)) {
        PUSH(*words, GUEST_PATH);
        return add_file(&outer->view, self, GUEST_PATH, error);
    }
    string_list libraries = own_libraries();
    int outcome = add_file(&outer->view, self, GUEST_LIBRARIES "/" GUEST_PROGRAM, error);
    FOR_EACH (path, libraries)
        outcome = outcome < 0
                      ? -1
                      : add_file(&outer->view, *path, path_join(GUEST_LIBRARIES, path_name(*path)), error);
    free_pointer(&libraries.items);
    PUSH(outer->view, (struct view_entry){.kind = VIEW_LINK,
                                          .target = GUEST_LIBRARIES "/loader",
                                          .source = path_name(loader.dli_fname)});
    PUSH(*words, GUEST_LIBRARIES "/loader");
    PUSH(*words, "--library-path");
    PUSH(*words, GUEST_LIBRARIES);
    PUSH(*words, GUEST_LIBRARIES "/" GUEST_PROGRAM);
    return outcome;
}

static const char *describe_bundle(const struct sandbox_spec *job, const string_list *words)
{
    json_t *args = json_array();
    FOR_EACH (word, *words)
        json_array_append_new(args, json_string(*word));
    json_array_append_new(args, json_string("gvisor"));
    json_t *mounts = json_array();
    /* The other mounts come with the root. runsc would cover these two with its own. */
    FOR_EACH (entry, job->view)
        if (same(entry->target, "/tmp") || same(entry->target, "/dev/shm"))
            json_array_append_new(mounts,
                                  json_pack("{ss ss ss s[ss]}", "destination", entry->target, "source",
                                            entry->target, "type", "bind", "options", "rbind", "rw"));
    /* The guest's first process needs these to change uid, protect /dev, trace the job, map the job's uid and
     * listen on the proxy's port. */
    scoped_json rights = json_pack("[sssss]", "CAP_SETUID", "CAP_CHOWN", "CAP_SYS_PTRACE", "CAP_SETFCAP",
                                   "CAP_NET_BIND_SERVICE");
    /* The root is read-only already. If runsc were asked to make it so, it would try to clear flags that are
     * locked. */
    scoped_json bundle = json_pack(
        "{ss ss s{ss sb} so s{so ss s{si si} sb s{sO sO sO}} s{s[{ss} {ss} {ss} {ss}]}}", "ociVersion",
        "1.0.0", "hostname", SANDBOX_NAME, "root", "path", "/", "readonly", false, "mounts", mounts,
        "process", "args", args, "cwd", "/", "user", "uid", 0, "gid", 0, "noNewPrivileges", true,
        "capabilities", "bounding", rights, "permitted", rights, "effective", rights, "linux", "namespaces",
        "type", "pid", "type", "mount", "type", "ipc", "type", "uts");
    scoped_buffer text = {0};
    json_add_line(&text, bundle);
    return arena_string(text.data);
}

static int prepare(struct backend *backend, struct error *error)
{
    static const char *const words[] = {"--root=" ENGINE_FOLDER "/state",
                                        "--rootless",
                                        "--ignore-cgroups",
                                        "--network=none",
                                        "--overlay2=none",
                                        "run",
                                        "--bundle=" ENGINE_FOLDER,
                                        "job",
                                        NULL};
    const char *self = path_real("/proc/self/exe");
    if (!self)
        return fail(
            error,
            "sbxrun's own file has been replaced or deleted, and the guest needs it; start sbxrun again");
    struct vm *vm = vm_prepare(backend, "gvisor", FILTER_RUNSC);
    struct sandbox_spec *outer = &vm->outer;
    string_list command = {0};
    if (add_guest_program(outer, self, &command, error) < 0)
        return -1;
    PUSH(outer->view, (struct view_entry){.kind = VIEW_FILE,
                                          .target = ENGINE_FOLDER "/config.json",
                                          .source = describe_bundle(backend->spec, &command)});
    free_pointer(&command.items);
    PUSH(outer->view,
         (struct view_entry){.kind = VIEW_ENGINE_STATE, .target = ENGINE_FOLDER "/state", .is_folder = true});
    if (outer->shares_files) {
        PUSH(vm->argv, "--file-access=shared");
        /* A cached file stays open on the host, where it would look as if it still had a writer. */
        PUSH(vm->argv, "--dcache=0");
    }
    for (size_t i = 0; i < LENGTH(words); i++)
        PUSH(vm->argv, words[i]);
    outer->has_writable_proc = true;
    outer->limits.memory += OWN_MEMORY_MIB * MIB;
    outer->limits.processes = MIN(OWN_THREADS + THREADS_PER_PROCESS * outer->limits.processes, MOST_THREADS);
    outer->limits.open_files = OWN_OPEN_FILES;
    backend->delivery_time = SECOND;
    backend->wake_at = clock_now() + SPREAD_INTERVAL;
    vm_set_job(backend, JOB_GRACE, 2 * JOB_GRACE);
    return 0;
}

/* runsc starts as two programs, and takes a fifth longer if they share a core. So its file server is moved to
 * other cores until the job begins. Returns false if that has not started yet. */
static bool spread_over_cores(const struct sandbox *sandbox)
{
    cpu_set_t ours, others;
    if (sched_getaffinity(0, sizeof ours, &ours) < 0 || sandbox->spec->cpu_count > 1 || CPU_COUNT(&ours) == 1)
        return true;
    CPU_XOR(&others, &ours, &sandbox->spec->cpus);
    return process_tree_move(sandbox->pid, "runsc-gofer", &others) != 0;
}

static struct event next_event(struct backend *backend)
{
    if (backend->wake_at && clock_now() >= backend->wake_at)
        backend->wake_at = spread_over_cores(&backend->sandbox) ? NEVER : clock_now() + SPREAD_INTERVAL;
    return vm_next_event(backend);
}

static void begin(struct backend *backend, struct limiter *limiter)
{
    struct vm *vm = backend->state;
    vm->has_begun = true;
    /* Repeated until no thread has to be moved, since one may have made another meanwhile. */
    int moved = 1;
    for (int tries = 0; moved > 0 && tries < PIN_TRIES; tries++)
        moved = process_tree_move(backend->sandbox.pid, NULL, &backend->spec->cpus);
    if (moved)
        limiter_set_breach(limiter, STATUS_ERROR);
    backend->wake_at = backend->wake_at ? NEVER : 0; /* 0 means that the sandbox's end is waiting */
    limiter_discount_engine(limiter);
    vm_begin(backend, limiter);
}

static void release_files(struct backend *backend)
{
    struct vm *vm = backend->state;
    vm->unanswered_releases++;
    backend->is_releasing_files = true;
    send_to_guest(backend->sandbox.channel, GUEST_RELEASE_FILES);
}

static void finish(struct backend *backend)
{
    backend->result->memory_by = "watchdog";
    backend->result->processes_by = "guest-rlimit";
}

const struct backend_ops gvisor_backend = {.prepare = prepare,
                                           .create = namespace_create,
                                           .spawn = vm_spawn,
                                           .begin = begin,
                                           .next_event = next_event,
                                           .signal = gvisor_signal,
                                           .interrupt_step = vm_interrupt_step,
                                           .release_files = release_files,
                                           .finish = finish,
                                           .destroy = namespace_destroy};
