/* Run by --batch and --mcp: keeps a profile's template. No request waits on a decision here: a worker that
 * cannot fork runs its job cold, and says why. */
#include "frontend/service/work_order.h"

#include "frontend/cli/messages.h"
#include "policy/policy.h"
#include "run/warm/warm.h"
#include "util/fd.h"

enum { MAX_FAILURES = 3 };

static void give_up(struct service *service, const char *why)
{
    service->template.is_wanted = false;
    if (!service->options->quiet)
        say("%s: run.warm has no effect, and jobs start %s: %s", service->profile.name,
            service->preloads ? "from standbys" : "cold", why);
}

void template_open(struct service *service)
{
    if (!service->profile.warm.value)
        return;
    service->template.is_wanted = true;
    service->template.slots = options_job_count(service->options);
    const char *obstacle = early_start_obstacle(service->options);
    obstacle = obstacle ? obstacle : isolation_fork_obstacle(&service->profile);
    if (obstacle)
        give_up(service, obstacle);
}

bool template_ensure(struct service *service)
{
    struct template_state *templates = &service->template;
    if (!templates->is_wanted || templates->current.pid > 0)
        return templates->is_wanted;
    scoped_buffer packed = {0};
    work_order_pack(service, &(struct work_order){.kind = ORDER_TEMPLATE}, &packed);
    worker_stand_by(&templates->current, &packed);
    templates->generation++;
    if (templates->current.reply_pipe < 0)
        json_decref(worker_finish(&templates->current));
    return templates->current.pid > 0;
}

static void retire(struct template_state *templates)
{
    if (templates->current.pid <= 0)
        return;
    close_fd(&templates->current.orders);
    PUSH(templates->retired, templates->current);
    templates->current.pid = 0;
}

static void reap_retired(struct template_state *templates)
{
    for (size_t i = templates->retired.count; i-- > 0;)
        if (becomes_readable(templates->retired.items[i].reply_pipe, 0)) {
            json_decref(worker_wait(&templates->retired.items[i]));
            templates->retired.items[i] = templates->retired.items[--templates->retired.count];
        }
}

void template_hear(struct service *service, const struct worker *worker)
{
    struct template_state *templates = &service->template;
    enum warm_outcome outcome = worker->warm.outcome;
    reap_retired(templates);
    if (outcome == WARM_FORKED)
        templates->failures = 0;
    if (outcome == WARM_UNFIT && !templates->has_said_unfit && !service->options->quiet) {
        say("%s: a job was started cold in spite of run.warm, as any like it will be: %s",
            service->profile.name, worker->warm.why);
        templates->has_said_unfit = true;
    }
    bool is_unusable = outcome == WARM_OUTDATED || outcome == WARM_FORK_FAILED || outcome == WARM_NO_TEMPLATE;
    if (!is_unusable || worker->template_generation != templates->generation || templates->current.pid <= 0)
        return;
    retire(templates);
    if (outcome == WARM_NO_TEMPLATE || (outcome == WARM_FORK_FAILED && ++templates->failures == MAX_FAILURES))
        give_up(service, worker->warm.why);
}

void template_close(struct template_state *templates)
{
    retire(templates);
    FOR_EACH (worker, templates->retired)
        worker_cancel(worker);
    while (templates->retired.count)
        json_decref(worker_wait(&templates->retired.items[--templates->retired.count]));
}
