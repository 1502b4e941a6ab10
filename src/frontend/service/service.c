/* Runs the requests of one profile, for --batch and --mcp. */
#include "frontend/service/work_order.h"

#include "frontend/cli/messages.h"
#include "frontend/service/fields.h"
#include "policy/policy.h"
#include "run/standby.h"

const char *early_start_obstacle(const struct options *options)
{
    if (options->project)
        return "with --in-place, no code may run in the project before its request";
    return options->staged || options->input_args
               ? "with --staged or --input-args, each request has files of its own"
               : NULL;
}

int service_open(struct service *service, const struct options *options, const char *name,
                 struct error *error)
{
    *service = (struct service){.options = options};
    if (options_load_profile(options, name, &service->profile, error) < 0 ||
        standby_check(&service->profile, error) < 0)
        return -1;
    mounts_expand_patterns(&service->profile);
    PUSH(service->others_data, "/dev/stdin");
    PUSH(service->others_data, "/dev/stdout");
    PUSH(service->others_data, "/dev/stderr");
    PUSH(service->others_data, service->profile.output.dir.value);
    const char *obstacle = service->profile.network.publish.count
                               ? "a standby would hold the ports of network.publish"
                               : early_start_obstacle(options);
    service->preloads = service->profile.preload.count && !obstacle;
    if (service->profile.preload.count && !service->preloads && !options->quiet)
        say("%s: run.preload has no effect: %s", service->profile.name, obstacle);
    template_open(service);
    return 0;
}

void service_start(struct service *service, struct worker *worker, const struct work_order *order)
{
    scoped_buffer packed = {0};
    bool is_run = order->kind == ORDER_RUN, is_warm = is_run && !order->session && template_ensure(service);
    int offers = is_warm ? service->template.current.orders : -1;
    /* Whether a standby fits is known only once the request has a spec, so its worker decides. */
    bool tries_standby = is_run && !order->session && !is_warm && !field_value(order->fields, "cases");
    if (!is_run || (tries_standby && service->pool.count) || !spawner_give(service, worker, order, offers)) {
        work_order_pack(service, order, &packed);
        if (!tries_standby || !pool_give(&service->pool, worker, &packed))
            worker_start(worker, &packed, offers);
    }
    worker->template_generation = is_warm ? service->template.generation : 0;
}

void service_fill_standbys(struct service *service, size_t free_slots)
{
    scoped_buffer packed = {0};
    if (template_ensure(service) || !service->preloads)
        return;
    work_order_pack(service, &(struct work_order){.kind = ORDER_STAND_BY}, &packed);
    pool_fill(&service->pool, free_slots, &packed);
}

json_t *service_finish(struct service *service, struct worker *worker)
{
    json_t *result = worker_finish(worker);
    template_hear(service, worker);
    /* A spawner's forks share its address layout, so no job may have a second try at guessing that. */
    if (worker->was_killed)
        spawner_close(&service->spawner);
    const char *warning = json_string_value(json_array_get(json_object_get(result, "warnings"), 0));
    if (warning && worker->preload_failed && !service->has_said_preload_failed) {
        say("%s", warning);
        service->has_said_preload_failed = true;
    }
    return result;
}
