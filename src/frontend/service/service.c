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
    work_order_pack(service, order, &packed);
    if (order->kind == ORDER_RUN && !order->session && template_ensure(service)) {
        worker_start_warm(worker, &packed, service->template.current.orders);
        worker->template_generation = service->template.generation;
        return;
    }
    pool_start(&service->pool, worker, &packed, !order->session && fields_leave_sandbox_alone(order->fields));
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
    const char *warning = json_string_value(json_array_get(json_object_get(result, "warnings"), 0));
    if (warning && worker->preload_failed && !service->has_said_preload_failed) {
        say("%s", warning);
        service->has_said_preload_failed = true;
    }
    return result;
}
