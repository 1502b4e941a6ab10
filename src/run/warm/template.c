/* The lifetime of a template, run by its worker, which never gets a request. It distrusts the interpreter,
 * which is in a sandbox with a job's view and limits.
 *
 * run.fork_loader holds the interpreter back. On descriptor 3 it is sent the modules' names and answers, as
 * for a standby. It then serves descriptor 4 with the shared object that it was given as descriptor 5. */
#include "run/warm/internal.h"

#include "backend/spec_codec.h"
#include "run/standby.h"
#include "util/fd.h"
#include "util/signals.h"

#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

static struct job_spec job_for_forks;

static int make_file(const char *name, const void *bytes, size_t length)
{
    scoped_fd file = memfd_create(name, MFD_CLOEXEC);
    return file < 0 || write_all(file, bytes, length) < 0 ? -1 : take_fd(&file);
}

/* The forker notes which variables are read, so it is loaded first of all. The loader takes it off the list.
 */
static void preload_forker(struct job_spec *job)
{
    const char *setting = "LD_PRELOAD=", *others = "";
    string_list variables = {0};
    for (const char *const *variable = job->environment.items; *variable; variable++)
        if (starts_with(*variable, setting))
            others = arena_format("%s:", *variable + strlen(setting));
        else
            PUSH(variables, *variable);
    PUSH(variables, arena_format("%s%s/proc/self/fd/%d", setting, others, CHANNEL_FD + 2));
    PUSH(variables, NULL);
    job->environment = variables;
}

static int prepare(struct run *run)
{
    /* A module may read the certificates as it is imported. */
    if (run->policy.spec.network.opens_tls)
        return fail(&run->error, "with a credential over TLS, each run has certificates of its own");
    run->backend.resources.init = &init_for_template;
    job_for_forks = run->policy.job;
    preload_forker(&run->policy.job);
    return 0;
}

/* Only what a fork's supervisor compares, since each has to read it. */
static void pack_for_forks(const struct sandbox_spec *whole, struct buffer *out)
{
    struct sandbox_spec part = {.isolation = whole->isolation,
                                .identity = whole->identity,
                                .limits = whole->limits,
                                .job_folder = whole->job_folder,
                                .job_file = whole->job_file};
    FOR_EACH (entry, whole->view)
        if (has_host_source(entry))
            PUSH(part.view, *entry);
    spec_pack(&part, &job_for_forks, out);
}

static int start(struct run *run, int *fds)
{
    int *given = run->backend.resources.files;
    if (make_socket_pair(SOCK_SEQPACKET, &fds[OFFER_REQUESTS], &given[0]) < 0 ||
        (given[1] = make_file("sbxrun-forker", forker_object, forker_object_size)) < 0)
        return fail_errno(&run->error, "cannot prepare the template");
    int outcome = run_start(run);
    close_fd(&given[0]);
    close_fd(&given[1]);
    const char *failure = outcome < 0 ? NULL : standby_preload(run);
    return failure ? fail(&run->error, "the interpreter did not start with run.preload: %s", failure)
                   : outcome;
}

static int open_for_forks(struct run *run, int *fds)
{
    pid_t pid;
    cpu_set_t ours;
    scoped_buffer spec = {0};
    if (find_main_process(&run->backend.sandbox, &pid, &run->error) < 0 ||
        check_template(pid, &run->error) < 0)
        return -1;
    /* It may have been paused for limits.cpus just as it answered, and nothing watches it from here on. */
    run->backend.ops->signal(&run->backend, COMMAND_RESUME);
    proxy_stop(&run->proxy, run->result);
    /* The modules have counted a job's cores. From now on it should fork on any that is free. */
    if (sched_getaffinity(0, sizeof ours, &ours) == 0)
        sched_setaffinity(pid, sizeof ours, &ours);
    cpus_release();
    pack_for_forks(&run->policy.spec, &spec);
    if ((fds[OFFER_USER_NAMESPACE] = open(arena_format("/proc/%d/ns/user", pid), O_RDONLY | O_CLOEXEC)) < 0 ||
        (fds[OFFER_PID_NAMESPACE] = open(arena_format("/proc/%d/ns/pid", pid), O_RDONLY | O_CLOEXEC)) < 0 ||
        (fds[OFFER_SPEC] = make_file("spec", spec.data, spec.length)) < 0)
        return fail_errno(&run->error, "cannot open the template's namespaces");
    return 0;
}

static struct request request_for_template(const struct request *blank, size_t slots)
{
    struct request request = *blank;
    struct limit_settings *limits = &request.profile.limits;
    request.is_template = true;
    request.loader = &blank->profile.fork_loader;
    /* The kernel counts every job's processes against the template's limit too. */
    limits->processes.value = (limits->processes.value + 4) * (slots + 1);
    /* A fork starts in the template's cgroup, so one with limits would make the jobs depend on each other.
     * The watchdog keeps the limits while the modules are imported. */
    limits->cgroup.value = "off";
    limits->enforce.value = ENFORCE_BEST;
    return request;
}

void template_serve(const struct request *blank, size_t slots, int offers)
{
    static const struct lifetime template = {.prepare = prepare, .start = run_spawn};
    static struct request request;
    static struct result result;
    struct offer offer = {0};
    int fds[OFFER_FDS];
    request = request_for_template(blank, slots);
    result_init(&result);
    standby_fingerprint(blank, offer.sources);
    struct run *run = standby_new_run(&template, &request, &result);
    bool is_ready = start(run, fds) == 0 && open_for_forks(run, fds) == 0;
    if (!is_ready)
        snprintf(offer.failure, sizeof offer.failure, "%.500s", run->error.text);
    /* Its PID namespace holds the jobs' own, so it stays until they have ended, even if the interpreter dies.
     */
    if (send_with_fds(offers, &offer, sizeof offer, fds, is_ready ? OFFER_FDS : 0) == 0 && is_ready) {
        struct pollfd any[] = {{offers, POLLIN, 0}, {blank->caller.signal_fd, POLLIN, 0}};
        while (TEMP_FAILURE_RETRY(poll(any, LENGTH(any), -1)) > 0 && !any[0].revents &&
               !signals_next_cancel(any[1].fd))
            continue;
    }
    run_close(run, 0);
}
