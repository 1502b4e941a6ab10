/* Runs the requests of one profile, for --batch and --mcp. */
#include "modes/batch_request.h"

#include "base/text.h"
#include "cli/messages.h"
#include "plan/plan.h"
#include "run/standby.h"

#include <string.h>

int service_open(struct service *service, const struct options *options, const char *name,
                 struct error *error)
{
    *service = (struct service){.options = options, .pool.maker = {batch_request_make, service}};
    if (options_load_profile(options, name, &service->profile, error) < 0 ||
        standby_check(&service->profile, error) < 0)
        return -1;
    mounts_settle(&service->profile);
    PUSH(service->others_data, "/dev/stdin");
    PUSH(service->others_data, "/dev/stdout");
    PUSH(service->others_data, "/dev/stderr");
    PUSH(service->others_data, service->profile.output.dir.value);
    /* With these two, each request has files of its own. */
    service->pool.preloads = service->profile.preload.count && !options->staged && !options->input_args;
    return 0;
}

static bool is_plain(const json_t *fields)
{
    return json_is_string(json_object_get(fields, "code")) &&
           !json_array_size(json_object_get(fields, "inputs")) &&
           !json_object_size(json_object_get(fields, "files"));
}

void service_start(struct service *service, struct worker *worker, json_t *fields, const char *output_folder,
                   const char *session)
{
    scoped_json order = json_pack("{sO ss*}", "fields", fields, "session", session);
    bool is_text = !output_folder || utf8_is_valid(output_folder, strlen(output_folder));
    if (output_folder)
        json_object_set_new(order, "output_folder", json_string_nocheck(output_folder));
    pool_start(&service->pool, worker, order, !session && is_text && is_plain(fields));
}

json_t *service_finish(struct service *service, struct worker *worker)
{
    json_t *result = worker_finish(worker);
    const char *warning = json_string_value(json_array_get(json_object_get(result, "warnings"), 0));
    if (warning && starts_with(warning, PRELOAD_WARNING) && !service->has_said_preload_failed) {
        say("%s", warning);
        service->has_said_preload_failed = true;
    }
    return result;
}
