/* Packs and unpacks a work order, which passes between two processes of the same binary. */
#include "frontend/service/work_order.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

static void pack_options(struct buffer *out, const struct options *options)
{
    pack_texts(out, &options->profiles);
    pack_texts(out, &options->inputs);
    pack_number(out, options->overrides.count);
    FOR_EACH (override, options->overrides) {
        pack_text(out, override->assignment);
        pack_text(out, override->option);
    }
    pack_text(out, options->workdir);
    bool flags[] = {options->input_args, options->staged, options->overwrite, options->json, options->quiet};
    for (size_t i = 0; i < LENGTH(flags); i++)
        pack_number(out, flags[i]);
}

static const struct options *unpack_options(struct unpacker *in)
{
    struct options *options = arena_alloc(sizeof *options);
    options->profiles = unpack_texts(in);
    options->inputs = unpack_texts(in);
    for (size_t left = unpack_count(in); left; left--) {
        const char *assignment = unpack_text(in);
        PUSH(options->overrides, (struct override){assignment, unpack_text(in)});
    }
    options->workdir = unpack_optional_text(in);
    bool *flags[] = {&options->input_args, &options->staged, &options->overwrite, &options->json,
                     &options->quiet};
    for (size_t i = 0; i < LENGTH(flags); i++)
        *flags[i] = unpack_number(in);
    return options;
}

void work_order_pack(const struct service *service, const struct work_order *order, struct buffer *out)
{
    pack_options(out, service->options);
    profile_pack(&service->profile, out);
    pack_texts(out, &service->others_data);
    pack_number(out, service->wants_content);
    pack_number(out, service->template.slots);
    pack_number(out, order->kind);
    pack_text(out, order->output_folder);
    pack_text(out, order->session);
    pack_number(out, order->has_busy_neighbours);
    pack_number(out, order->may_retry);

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
    *service = (struct service){.options = unpack_options(&in)};
    profile_unpack(&service->profile, &in);
    service->others_data = unpack_texts(&in);
    service->wants_content = unpack_number(&in);
    service->template.slots = unpack_number(&in);
    *order = (struct work_order){.kind = (enum order_kind)unpack_number(&in)};
    order->output_folder = unpack_optional_text(&in);
    order->session = unpack_optional_text(&in);
    order->has_busy_neighbours = unpack_number(&in);
    order->may_retry = unpack_number(&in);
    const char *text = unpack_optional_text(&in);
    order->fields = text ? json_loads(text, JSON_ALLOW_NUL, NULL) : NULL;
    order->stdin_bytes = (struct bytes){in.next, in.left};
    return in.failed || (text && !order->fields) ? fail(error, "the worker's order is damaged") : 0;
}
