/* Packs and unpacks a work order, which passes between two processes of the same binary. */
#include "frontend/service/work_order.h"

#include "util/codec.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

static void override(const struct codec *codec, struct override *one)
{
    NAME(one->assignment), NAME(one->option);
}

static void settings(const struct codec *codec, struct options *options, struct service *service)
{
    LIST(options->profiles, codec_text);
    LIST(options->inputs, codec_text);
    LIST(options->overrides, override);
    TEXT(options->workdir), PLAIN(options->input_args), PLAIN(options->staged), PLAIN(options->overwrite);
    PLAIN(options->json), PLAIN(options->quiet), TEXT(options->project);
    profile_codec(codec, &service->profile);
    LIST(service->others_data, codec_text);
    PLAIN(service->wants_content), PLAIN(service->template.slots);
}

static void terms(const struct codec *codec, struct work_order *order)
{
    PLAIN(order->kind), TEXT(order->output_folder), TEXT(order->session);
    PLAIN(order->has_busy_neighbours), PLAIN(order->may_retry);
}

void work_order_pack(const struct service *service, const struct work_order *order, struct buffer *out)
{
    pack_number(out, service != NULL);
    if (service)
        settings(&(struct codec){.out = out}, (struct options *)service->options, (struct service *)service);
    terms(&(struct codec){.out = out}, (struct work_order *)order);

    /* The job's input goes last, as it is. The worker does not touch those pages until it feeds the job, so
     * they are not part of the sandbox's first process. */
    const json_t *input = json_object_get(order->fields, "stdin");
    scoped_json rest = json_copy(order->fields);
    json_object_del(rest, "id");
    if (json_is_string(input))
        json_object_del(rest, "stdin");
    scoped char *text = rest ? json_dumps(rest, JSON_COMPACT) : NULL;
    pack_text(out, text);
    buffer_add(out, json_string_value(input), json_string_length(input));
}

int work_order_unpack(int file, struct service *service, struct work_order *order, struct error *error)
{
    struct stat status;
    const char *bytes = fstat(file, &status) < 0
                            ? MAP_FAILED
                            : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED)
        return fail_errno(error, "cannot read the worker's order");
    struct unpacker in = {.next = bytes, .left = (size_t)status.st_size};
    if (unpack_number(&in)) {
        struct options *options = arena_alloc(sizeof *options);
        *service = (struct service){.options = options};
        settings(&(struct codec){.in = &in}, options, service);
    }
    *order = (struct work_order){0};
    terms(&(struct codec){.in = &in}, order);
    const char *text = unpack_optional_text(&in);
    order->fields = text ? json_loads(text, JSON_ALLOW_NUL, NULL) : NULL;
    order->stdin_bytes = (struct bytes){in.next, in.left};
    return in.failed || (text && !order->fields) ? fail(error, "the worker's order is damaged") : 0;
}
