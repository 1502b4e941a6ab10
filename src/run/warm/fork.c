/* The lifetime of a forked job, run by its worker. The sandbox is built as for a cold run, but with an empty
 * job file. It distrusts the template: the code and the arguments are handed over only once the fork has been
 * checked, and whatever fails before that makes the run a cold one.
 *
 * On descriptor 3 the fork answers with an empty line, or with why it cannot stand for a new interpreter. It
 * is then sent each argument with a NUL after it, and at the end of those the job file is ready. */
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
    struct spec template_spec;
    struct template_link template;
    struct bytes code;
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
    if (spec_read(spec, &forked->template_spec, &(struct job_spec){0}) < 0)
        return give_up(run, WARM_FORK_FAILED, "cannot read the template's spec");
    forked->template = (struct template_link){.user_namespace = fds[OFFER_USER_NAMESPACE],
                                              .pid_namespace = fds[OFFER_PID_NAMESPACE],
                                              .requests = fds[OFFER_REQUESTS],
                                              .uid = forked->template_spec.identity.uid};
    run->backend.resources.template = &forked->template;

    char sources[SHA256_HEX + 1];
    struct request common = forked->request;
    common.input_paths.count -= common.own_input_count;
    standby_fingerprint(&common, sources);
    if (!same(sources, offer.sources) || !standby_has_current_mounts(&forked->template_spec))
        return give_up(run, WARM_OUTDATED, "the template's inputs have changed");
    return 0;
}

/* Both lists end with NULL. */
static bool is_prefix(const string_list *start, const string_list *whole)
{
    for (size_t i = 0; i + 1 < start->count; i++)
        if (i + 1 >= whole->count || !same(start->items[i], whole->items[i]))
            return false;
    return true;
}

static int prepare(struct run *run)
{
    struct forked_run *forked = (struct forked_run *)run->request;
    const struct spec *template = &forked->template_spec;
    const struct spec *spec = &run->policy.spec;
    if (spec->isolation != template->isolation || !is_prefix(&template->argv, &spec->argv) ||
        template->argv.count + run->request->args.count != spec->argv.count ||
        !is_prefix(&template->environment, &spec->environment) ||
        template->environment.count != spec->environment.count)
        return give_up(run, WARM_UNFIT, "its command or its environment is not the template's");
    /* The room for the stack, and the size of each thread's, were fixed when the template started. */
    if (spec->limits.stack != template->limits.stack)
        return give_up(run, WARM_UNFIT, "its limits.stack is not the template's");
    if (run->request->kind != JOB_CODE)
        return give_up(run, WARM_UNFIT, "its code is not in the request");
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
    const struct request *request = run->request;
    struct sandbox *sandbox = &run->backend.sandbox;
    pid_t pid;
    forked->request.code = forked->code;
    if (request->code.length + run->workspace.bytes > run->policy.spec.limits.input)
        return give_up(run, WARM_NOT_TRIED, "the cold run reports this");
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
    return standby_hand_over(run, request) ? 0 : give_up(run, WARM_UNFIT, "its arguments are too long");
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
    forked->code = request->code;
    forked->request.fork_role = ROLE_FORK;
    /* So PID 1 starts no thread, which a small cgroup might refuse while the helpers that made it are there.
     */
    forked->request.has_busy_neighbours = true;
    forked->request.profile.loader = request->profile.fork_loader;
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
