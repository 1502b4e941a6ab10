/* Sends a probe to a worker and, in the worker, makes the request that runs it. */
#include "frontend/doctor/probe_run.h"

#include "frontend/cli/messages.h"
#include "frontend/doctor/probes.h"
#include "frontend/service/work_order.h"
#include "util/base64.h"

#include <string.h>
#include <unistd.h>

void probe_make_request(const struct profile *profile, const json_t *fields, struct request *request)
{
    *request = (struct request){.profile = *profile,
                                .kind = JOB_COMMAND,
                                .name = "./" PROBE_PROGRAM,
                                .caller.stdin_fd = -1,
                                .caller.say = isatty(STDERR_FILENO) ? say : NULL};
    request->profile.output = (struct output_settings){0};
    PUSH(request->inline_files, (struct input){.target = PROBE_PROGRAM, .source = "/proc/self/exe"});
    PUSH(request->args, json_field_text(fields, "probe"));
    struct buffer *argument = arena_alloc(sizeof *argument);
    const json_t *encoded = json_object_get(fields, "argument");
    base64_decode(argument, json_string_value(encoded), json_string_length(encoded));
    PUSH(request->args, buffer_text(argument));
    request->profile.limits.input.value += 64 << 20; /* the probe is not the user's input */
}

json_t *probe_run(const struct profile *profile, const char *probe, const char *argument)
{
    scoped_buffer encoded = {0};
    scoped_buffer order = {0};
    struct worker worker;
    base64_encode(&encoded, argument, strlen(argument)); /* it may be a path that is not UTF-8 */
    scoped_json fields = json_pack("{ss ss}", "probe", probe, "argument", buffer_text(&encoded));
    work_order_pack(&(struct service){.options = &(struct options){0}, .profile = *profile},
                    &(struct work_order){.kind = ORDER_PROBE, .fields = fields}, &order);
    worker_start(&worker, &order, -1);
    return worker_wait(&worker);
}
