/* The lifetime of a forked job, run by its worker. The sandbox is built as for a cold run, but without the
 * code. It distrusts the template: the code and the arguments are handed over only once the fork has been
 * checked, and whatever fails before that makes the run a cold one.
 *
 * On descriptor 3 the fork is sent fields that end with a NUL: the template's job file, the job's, the name
 * of each variable that differs, and an empty one. It answers with an empty line, or with why it cannot stand
 * for a new interpreter. It is then sent those variables' values and the arguments, and at the end of those
 * the job file is ready. */
#include "run/warm/internal.h"

#include "backend/spec_codec.h"
#include "run/run.h"
#include "run/standby.h"
#include "util/fd.h"
#include "util/signals.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define ANSWER_TIMEOUT (10 * SECOND)
enum { TEMPLATE_EXIT_MS = 1000 };

struct forked_run {
    struct request request; /* first, so that a run leads to the whole */
    struct sandbox_spec template_spec;
    struct job_spec template_job;
    struct template_link template;
    struct bytes code;
    string_list names, values; /* what the fork is sent before its check, and after it */
    enum warm_outcome outcome; /* if the run fails now */
    bool is_repeated;
    cpu_set_t own_cores;
};

static struct warm_report warm_report(enum warm_outcome outcome, const char *why)
{
    struct warm_report report = {.outcome = outcome};
    snprintf(report.why, sizeof report.why, "%s", why ? why : "");
    return report;
}

static int give_up(struct run *run, enum warm_outcome outcome, const char *why)
{
    ((struct forked_run *)run->request)->outcome = outcome;
    return fail(&run->error, "%s", why);
}

static int take_offer(struct run *run, struct forked_run *forked, int offers)
{
    struct offer offer;
    int fds[OFFER_FDS];
    if (!readable_unless_cancelled(offers, NEVER))
        return give_up(run, WARM_NOT_TRIED, "cancelled");
    if (peek_with_fds(offers, &offer, sizeof offer, fds, OFFER_FDS) != sizeof offer)
        return give_up(run, WARM_FORK_FAILED, "the template's supervisor was killed");
    if (*offer.failure)
        return give_up(run, WARM_NO_TEMPLATE, offer.failure);
    /* Opened again, because the workers share the position of the descriptor that came. */
    scoped_fd shared = fds[OFFER_SPEC];
    scoped_fd spec = open(arena_format("/proc/self/fd/%d", shared), O_RDONLY | O_CLOEXEC);
    if (spec_read(spec, &forked->template_spec, &forked->template_job) < 0)
        return give_up(run, WARM_FORK_FAILED, "cannot read the template's spec");
    forked->template = (struct template_link){.user_namespace = fds[OFFER_USER_NAMESPACE],
                                              .pid_namespace = fds[OFFER_PID_NAMESPACE],
                                              .requests = fds[OFFER_REQUESTS],
                                              .uid = forked->template_spec.identity.uid};
    run->backend.resources.init = &init_for_fork;
    run->backend.resources.template = &forked->template;

    char sources[SHA256_HEX + 1];
    struct request common = forked->request;
    common.input_paths.count -= common.own_input_count;
    standby_fingerprint(&common, sources);
    if (!same(sources, offer.sources))
        return give_up(run, WARM_OUTDATED, "the template's inputs have changed");
    return 0;
}

static const struct view_entry *entry_at(const view *entries, const char *target)
{
    FOR_EACH (entry, *entries)
        if (same(entry->target, target))
            return entry;
    return NULL;
}

/* The job's view has just been made, so it has the host's files as they are now. */
static bool has_current_mounts(const struct sandbox_spec *template, const struct sandbox_spec *spec)
{
    FOR_EACH (entry, template->view) {
        const struct view_entry *own = entry_at(&spec->view, entry->target);
        struct stat now = {.st_dev = own ? own->device : 0, .st_ino = own ? own->inode : 0};
        if (!own || !has_host_source(own) || !same(own->source, entry->source))
            stat(entry->source, &now);
        if (now.st_dev != entry->device || now.st_ino != entry->inode)
            return false;
    }
    return true;
}

static const char *job_file_of(const struct sandbox_spec *spec)
{
    return path_join(input_folder(spec), spec->job_file);
}

/* Returns false if the template has a variable that the job lacks. */
static bool list_differences(struct forked_run *forked, const struct sandbox_spec *spec,
                             const struct job_spec *job)
{
    const string_list *had = &forked->template_job.environment;
    size_t shared = 0;
    PUSH(forked->names, job_file_of(&forked->template_spec));
    PUSH(forked->names, job_file_of(spec));
    for (const char *const *variable = job->environment.items; *variable; variable++) {
        size_t length = strcspn(*variable, "=");
        const char *const *old = had->items;
        while (*old && strncmp(*old, *variable, length + 1) != 0)
            old++;
        shared += *old != NULL;
        if (*old && same(*old, *variable))
            continue;
        PUSH(forked->names, arena_bytes(*variable, length));
        PUSH(forked->values, *variable + length + 1);
    }
    PUSH(forked->names, "");
    return shared + 1 == had->count;
}

static int prepare(struct run *run)
{
    struct forked_run *forked = (struct forked_run *)run->request;
    const struct sandbox_spec *template = &forked->template_spec;
    const struct sandbox_spec *spec = &run->policy.spec;
    struct job_spec *job = &run->policy.job;
    if (!has_current_mounts(template, spec))
        return give_up(run, WARM_OUTDATED, "the template's inputs have changed");
    forked->names.count = forked->values.count = 0; /* this may be a second try */
    bool has_variables = list_differences(forked, spec, job);
    struct job_spec renamed = {0};
    FOR_EACH (word, forked->template_job.argv)
        PUSH(renamed.argv, *word && same(*word, forked->names.items[0]) ? forked->names.items[1] : *word);
    if (spec->isolation != template->isolation || !has_variables ||
        !standby_has_command(&renamed, job, run->request->args.count))
        return give_up(run, WARM_UNFIT, "its command or its environment is not the template's");
    FOR_EACH (arg, run->request->args)
        PUSH(forked->values, *arg);
    forked->code = job->code;
    job->code.length = 0;
    /* The room for the stack, and the size of each thread's, were fixed when the template started. */
    if (spec->limits.stack != template->limits.stack)
        return give_up(run, WARM_UNFIT, "its limits.stack is not the template's");
    /* The processes of the set-up take turns, and the job's core is free. Waking another one each time is
     * slow. */
    if (!spec->network.has_proxy)
        sched_setaffinity(0, sizeof spec->cpus, &spec->cpus);
    return 0;
}

static void leave_jobs_cores(const struct forked_run *forked)
{
    sched_setaffinity(0, sizeof forked->own_cores, &forked->own_cores);
}

static int await_answer(struct run *run)
{
    char answer[256];
    int channel = run->backend.sandbox.channel;
    ssize_t got = supervisor_wait(run->supervisor, channel, ANSWER_TIMEOUT, "it took too long")
                      ? recv(channel, answer, sizeof answer - 1, MSG_DONTWAIT)
                      : 0;
    if (got <= 0)
        return give_up(run, run->result->status == STATUS_MEMORY ? WARM_UNFIT : WARM_FORK_FAILED,
                       run->result->message ? run->result->message : "the fork did not answer");
    answer[got] = '\0';
    return answer[0] == '\n' ? 0 : give_up(run, WARM_UNFIT, arena_bytes(answer, strcspn(answer, "\n")));
}

static int start(struct run *run)
{
    struct forked_run *forked = (struct forked_run *)run->request;
    struct sandbox *sandbox = &run->backend.sandbox;
    pid_t pid;
    if (forked->code.length + run->workspace.bytes > run->policy.spec.limits.input)
        return give_up(run, WARM_NOT_TRIED, "the cold run reports this");
    if (!standby_hand_over(run, (struct bytes){0}, &forked->names))
        return give_up(run, WARM_UNFIT, "it has too many variables");
    forked->outcome = WARM_FORK_FAILED;
    int outcome = run_spawn(run);
    leave_jobs_cores(forked);
    if (outcome < 0 || await_answer(run) < 0 || find_main_process(sandbox, &pid, &run->error) < 0)
        return -1;
    if (run->cgroup.folder >= 0 &&
        write_text_at(run->cgroup.folder, "cgroup.procs", arena_format("%d", pid)) < 0)
        return fail_errno(&run->error, "cannot move the fork into its cgroup");
    if (check_fork(sandbox, pid, &run->error) < 0)
        return -1;
    for (size_t i = 0; i < LENGTH(sandbox->fork_fds); i++)
        close_fd(&sandbox->fork_fds[i]);
    return standby_hand_over(run, forked->code, &forked->values)
               ? 0
               : give_up(run, WARM_UNFIT, "its arguments and variables are too long");
}

/* A sandbox ends with the template's PID namespace. With no network, the job has then left no trace. */
static bool is_repeated(struct run *run)
{
    struct forked_run *forked = (struct forked_run *)run->request;
    struct result *result = run->result;
    forked->is_repeated = result->status == STATUS_ERROR && result->signal == SIGKILL &&
                          !run->policy.spec.network.has_proxy &&
                          becomes_readable(forked->template.requests, TEMPLATE_EXIT_MS);
    if (forked->is_repeated)
        result->message = "the template's sandbox was killed, so the job is started again as a new run";
    return forked->is_repeated;
}

struct warm_report warm_run(const struct request *request, int offers, struct result *result)
{
    static const struct lifetime forked_from_template = {
        .prepare = prepare, .start = start, .is_repeated = is_repeated};
    /* A request can have another profile than the server's. */
    const char *obstacle = isolation_fork_obstacle(&request->profile);
    if (obstacle) {
        run(request, result);
        return warm_report(WARM_UNFIT, obstacle);
    }
    struct forked_run *forked = arena_alloc(sizeof *forked);
    forked->request = *request;
    /* So PID 1 starts no thread, which a small cgroup might refuse while the helpers that made it are there.
     */
    forked->request.has_busy_neighbours = true;
    forked->request.loader = &request->profile.fork_loader;
    struct run *attempt = standby_new_run(&forked_from_template, &forked->request, result);
    sched_getaffinity(0, sizeof forked->own_cores, &forked->own_cores);
    bool has_fork = take_offer(attempt, forked, offers) == 0 && run_start(attempt) == 0;
    /* Any other failure to build the sandbox is the cold run's to report. */
    struct warm_report report = warm_report(
        attempt->error.detail == STAGE_NEST ? WARM_FORK_FAILED : forked->outcome, attempt->error.text);
    run_close(attempt, has_fork ? standby_start_job(attempt) : 0);
    if (has_fork && !forked->is_repeated)
        return warm_report(WARM_FORKED, NULL);
    if (has_fork)
        report = warm_report(WARM_FORK_FAILED, "the template's sandbox was killed");
    /* The supervisor has taken the signal, and the cold run has to see it. */
    if (result->cancel_signal)
        raise(result->cancel_signal);
    result_init(result);
    leave_jobs_cores(forked);
    cpus_release();
    run(request, result);
    return report;
}
