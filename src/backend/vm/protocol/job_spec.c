#include "backend/vm/protocol/job_spec.h"

#include "util/fd.h"

#include <string.h>

#define SETTING(field) offsetof(struct profile, field)

static const size_t numbers[] = {
    SETTING(limits.timeout_ms), SETTING(limits.memory),    SETTING(limits.processes),
    SETTING(limits.disk),       SETTING(limits.input),     SETTING(limits.open_files),
    SETTING(output.max_size),   SETTING(output.max_files), SETTING(log.paths)};

static struct number_setting *number_in(const struct profile *profile, size_t index)
{
    return (struct number_setting *)((const char *)profile + numbers[index]);
}

static void pack_patterns(struct buffer *out, const list_setting *patterns)
{
    pack_number(out, patterns->count);
    FOR_EACH (pattern, *patterns)
        pack_text(out, pattern->value);
}

static list_setting unpack_patterns(struct unpacker *in)
{
    list_setting patterns = {0};
    for (size_t left = unpack_count(in); left; left--)
        PUSH(patterns, (struct text_setting){.value = unpack_text(in)});
    return patterns;
}

static void pack_files(struct buffer *out, const struct spec *job)
{
    pack_number(out, job->view.count);
    FOR_EACH (step, job->view) {
        pack_number(out, step->kind);
        pack_number(out, step->is_folder);
        pack_text(out, step->target);
        pack_text(out, step->kind == VIEW_BIND ? NULL : step->source);
    }
    pack_number(out, job->inputs.count);
    FOR_EACH (input, job->inputs) {
        pack_number(out, input->is_folder);
        pack_text(out, input->target);
    }
}

static void unpack_files(struct unpacker *in, struct spec *spec)
{
    for (size_t left = unpack_count(in); left; left--) {
        struct view_entry step = {.kind = (enum view_kind)unpack_number(in), .reason = "the guest"};
        step.is_folder = unpack_number(in);
        step.target = unpack_text(in);
        step.source = unpack_optional_text(in);
        PUSH(spec->view, step);
    }
    for (size_t left = unpack_count(in); left; left--) {
        struct input input = {.is_folder = unpack_number(in)};
        input.target = unpack_text(in);
        PUSH(spec->earlier_inputs, input);
    }
}

void order_pack(const struct spec *job, nanoseconds grace, bool shares_streams, struct buffer *out)
{
    const struct request *request = job->request;
    const struct output_settings *output = &request->profile.output;
    pack_number(out, 0);
    for (size_t i = 0; i < LENGTH(numbers); i++)
        pack_number(out, number_in(&request->profile, i)->value);
    pack_number(out, (uint64_t)grace);
    pack_number(out, job->links_out);
    pack_number(out, job->network.rules.count);
    pack_number(out, shares_streams);
    pack_number(out, has_work_tree(request));
    pack_number(out,
                output->dir.value || output->allow.count || output->require.count || request->wants_content);
    pack_patterns(out, &output->allow);
    pack_patterns(out, &output->require);
    pack_texts(out, &job->argv);
    pack_texts(out, &job->environment);
    pack_files(out, job);
    memcpy(out->data, &(uint64_t){out->length - sizeof(uint64_t)}, sizeof(uint64_t));
}

int order_read(int fd, struct order *order)
{
    uint64_t length;
    char *bytes = NULL;
    if (read_exactly(fd, &length, sizeof length) < 0 ||
        read_exactly(fd, bytes = arena_alloc(length), length) < 0)
        return -1;
    struct unpacker in = {bytes, length, false};
    struct spec *spec = &order->spec;
    *order = (struct order){.spec = {.request = &order->request, .limits = &order->request.profile.limits}};
    for (size_t i = 0; i < LENGTH(numbers); i++)
        number_in(&order->request.profile, i)->value = unpack_number(&in);
    spec->grace = (nanoseconds)unpack_number(&in);
    spec->links_out = unpack_number(&in);
    order->has_proxy = unpack_number(&in);
    order->shares_streams = unpack_number(&in);
    order->has_work_tree = unpack_number(&in);
    order->wants_output = unpack_number(&in);
    order->request.profile.output.allow = unpack_patterns(&in);
    order->request.profile.output.require = unpack_patterns(&in);
    spec->argv = unpack_texts(&in);
    spec->environment = unpack_texts(&in);
    unpack_files(&in, spec);
    errno = EPROTO;
    return unpacked_whole(&in) ? 0 : -1;
}
