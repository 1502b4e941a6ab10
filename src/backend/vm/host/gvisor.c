/* The guest's root is the outer sandbox's, and its writable folders are the outer ones, so limits.disk, the
 * output and sessions work as they do with no engine. */
#include "backend/vm/host/internal.h"

#include "backend/backend.h"
#include "backend/vm/protocol/job_spec.h"
#include "result/json.h"
#include "util/path.h"
#include "util/units.h"

#include <sys/param.h>

#define AGENT_PATH "/etc/sbxrun/" AGENT_PROGRAM
#define JOB_GRACE (200 * MILLISECOND)

/* Each of the guest's processes is one on the host, with a thread for each of runsc's that has run it. */
enum {
    OWN_THREADS = 512,
    THREADS_PER_PROCESS = 64,
    MOST_THREADS = 65536,
    OWN_MEMORY_MIB = 256,
    OWN_OPEN_FILES = 1 << 20
};

static const char *describe_bundle(const struct spec *job)
{
    json_t *mounts = json_array();
    /* The others come with the root. These two runsc would cover with its own. */
    FOR_EACH (step, job->view)
        if (same(step->target, "/tmp") || same(step->target, "/dev/shm"))
            json_array_append_new(mounts, json_pack("{ss ss ss s[ss]}", "destination", step->target, "source",
                                                    step->target, "type", "bind", "options", "rbind", "rw"));
    /* The agent's: to stand apart from the job's uid, to map that, to close /dev to it, to mend its calls,
     * and to listen for the proxy. */
    scoped_json rights = json_pack("[sssss]", "CAP_SETUID", "CAP_CHOWN", "CAP_SYS_PTRACE", "CAP_SETFCAP",
                                   "CAP_NET_BIND_SERVICE");
    /* The root is read-only already. If runsc were asked to make it so, it would try to clear flags that are
     * locked. */
    scoped_json bundle = json_pack(
        "{ss ss s{ss sb} so s{s[ss] ss s{si si} sb s{sO sO sO}} s{s[{ss} {ss} {ss} {ss}]}}", "ociVersion",
        "1.0.0", "hostname", SANDBOX_NAME, "root", "path", "/", "readonly", false, "mounts", mounts,
        "process", "args", AGENT_PATH, "gvisor", "cwd", "/", "user", "uid", 0, "gid", 0, "noNewPrivileges",
        true, "capabilities", "bounding", rights, "permitted", rights, "effective", rights, "linux",
        "namespaces", "type", "pid", "type", "mount", "type", "ipc", "type", "uts");
    scoped_buffer text = {0};
    json_add_line(&text, bundle);
    return arena_string(text.data);
}

int gvisor_spec(struct spec *outer, const struct spec *job, const char *program,
                struct limit_settings *limits, struct error *error)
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
    struct view_entry extras[] = {
        {.kind = VIEW_BIND, .target = AGENT_PATH, .source = self, .reason = "the guest's agent"},
        {.kind = VIEW_FILE, .target = ENGINE_FOLDER "/config.json", .source = describe_bundle(job)},
        {.kind = VIEW_ENGINE_STATE, .target = ENGINE_FOLDER "/state", .is_folder = true},
    };
    if (spec_make_for_engine(outer, job, program, &(view){extras, LENGTH(extras)}, error) < 0)
        return -1;
    for (size_t i = 0; i < LENGTH(words); i++)
        PUSH(outer->argv, words[i]);
    order_pack(job, JOB_GRACE, streams_can_share(job->request), &outer->guest.order);
    outer->guest.drive = vm_shim_main;
    outer->guest.delivery_time = SECOND;
    outer->grace = 3 * JOB_GRACE;
    limits->memory.value += OWN_MEMORY_MIB * MIB;
    limits->processes.value = MIN(OWN_THREADS + THREADS_PER_PROCESS * limits->processes.value, MOST_THREADS);
    limits->open_files.value = OWN_OPEN_FILES;
    return 0;
}
