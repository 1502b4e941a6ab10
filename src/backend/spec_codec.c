/* Writes a spec for another process, and reads it back. One list of the spec's fields serves both to write it
 * and to read it, so the two cannot disagree. */
#include "backend/spec_codec.h"

#include "util/fd.h"
#include "util/pack.h"

#include <string.h>

/* One of the two is NULL. Writing changes nothing in the spec. */
struct codec {
    struct buffer *out;
    struct unpacker *in;
};

static void plain(const struct codec *codec, void *field, size_t size)
{
    const char *bytes = codec->in ? unpack_bytes(codec->in, size) : NULL;
    if (codec->out)
        buffer_add(codec->out, field, size);
    else if (bytes)
        memcpy(field, bytes, size);
}

static void text(const struct codec *codec, const char **field)
{
    if (codec->out)
        pack_text(codec->out, *field);
    else
        *field = unpack_optional_text(codec->in);
}

#define PLAIN(field) plain(codec, &(field), sizeof(field))
#define TEXT(field) text(codec, &(field))
#define LIST(list, each) \
    do { \
        if (codec->out) \
            pack_number(codec->out, (list).count); \
        for (size_t left = codec->in ? unpack_count(codec->in) : 0; left; left--) \
            PUSH(list, (__typeof__(*(list).items)){0}); \
        FOR_EACH (item, list) \
            each(codec, item); \
    } while (0)

static void view_entry(const struct codec *codec, struct view_entry *entry)
{
    PLAIN(entry->kind), TEXT(entry->target), TEXT(entry->source), TEXT(entry->reason);
    PLAIN(entry->is_folder), PLAIN(entry->is_lent), PLAIN(entry->device), PLAIN(entry->inode);
    PLAIN(entry->owner), PLAIN(entry->group), PLAIN(entry->is_system), PLAIN(entry->is_private);
    PLAIN(entry->is_asked_for), TEXT(entry->original), TEXT(entry->upper);
    PLAIN(entry->is_java_trust_store), PLAIN(entry->search);
    LIST(entry->masked, text);
}

static void input(const struct codec *codec, struct input *file)
{
    TEXT(file->target), TEXT(file->source), PLAIN(file->size), PLAIN(file->is_folder);
    PLAIN(file->was_listed), PLAIN(file->is_uncounted), PLAIN(file->through_no_link),
        PLAIN(file->bytes.length);
    if (codec->out)
        buffer_add(codec->out, file->bytes.data, file->bytes.length);
    else
        file->bytes.data = unpack_bytes(codec->in, file->bytes.length);
}

static void exclusion(const struct codec *codec, struct exclusion *file)
{
    TEXT(file->path), TEXT(file->credential), PLAIN(file->device), PLAIN(file->inode), PLAIN(file->is_folder);
}

static void network_rule(const struct codec *codec, struct network_rule *rule)
{
    PLAIN(rule->endpoint), PLAIN(rule->is_internal);
}

static void credential(const struct codec *codec, struct credential *one)
{
    TEXT(one->name), TEXT(one->header), TEXT(one->prefix), TEXT(one->variable), TEXT(one->file);
    PLAIN(one->host), PLAIN(one->uses_tls);
}

static void hiding(const struct codec *codec, struct hiding *part)
{
    LIST(part->hide, text);
    LIST(part->show, text);
    LIST(part->built_in_hide, text);
    LIST(part->exempt, text);
    LIST(part->named, text);
    LIST(part->found, text);
}

static void checkout(const struct codec *codec, struct checkout_spec *part)
{
    TEXT(part->path), TEXT(part->common_folder), TEXT(part->config), TEXT(part->own_attributes);
    TEXT(part->user_attributes), PLAIN(part->is_sha256), PLAIN(part->is_sparse), PLAIN(part->has_links);
    PLAIN(part->adds_cr), PLAIN(part->is_given);
    LIST(part->filters, text);
}

static void workspace(const struct codec *codec, struct workspace_spec *part)
{
    PLAIN(part->kind), TEXT(part->folder), TEXT(part->top), TEXT(part->git), PLAIN(part->earlier_bytes);
    PLAIN(part->is_read_back), TEXT(part->new_inputs), TEXT(part->mounted_inputs);
    hiding(codec, &part->hidden);
    hiding(codec, &part->hidden_in_inputs);
    LIST(part->replacements, input);
    LIST(part->with, text);
    LIST(part->submodules, text);
    LIST(part->repository, input);
    LIST(part->exclusions, exclusion);
    LIST(part->checkouts, checkout);
}

static void network(const struct codec *codec, struct network_spec *part)
{
    PLAIN(part->has_proxy), PLAIN(part->upstream), TEXT(part->authorities), PLAIN(part->opens_tls);
    PLAIN(part->max_bytes), PLAIN(part->max_requests), PLAIN(part->used_bytes), PLAIN(part->used_requests);
    LIST(part->rules, network_rule);
    LIST(part->credentials, credential);
    LIST(part->proxy_view, view_entry);
}

static void output(const struct codec *codec, struct output_spec *part)
{
    TEXT(part->folder), TEXT(part->folder_origin), PLAIN(part->max_size), PLAIN(part->max_files);
    PLAIN(part->overwrite), PLAIN(part->wants_result), PLAIN(part->wants_content), PLAIN(part->has_value),
        PLAIN(part->expects_link);
    TEXT(part->result_path), TEXT(part->patch_path), TEXT(part->log_folder);
    LIST(part->allow, text);
    LIST(part->require, text);
    LIST(part->collect, text);
}

static void changes(const struct codec *codec, struct changes_spec *part)
{
    PLAIN(part->is_wanted), PLAIN(part->applies), PLAIN(part->has_repository);
    LIST(part->apply, text);
    LIST(part->tracked, text);
    LIST(part->ignored, text);
}

static void whole_spec(const struct codec *codec, struct spec *spec)
{
    PLAIN(spec->isolation), PLAIN(spec->limiter), PLAIN(spec->identity), PLAIN(spec->limits);
    PLAIN(spec->cpus), PLAIN(spec->cpu_count), PLAIN(spec->filter), TEXT(spec->job_file);
    PLAIN(spec->job_file_is_in_tree), PLAIN(spec->links_out), PLAIN(spec->runs_steps),
        PLAIN(spec->starts_later);
    PLAIN(spec->stdin_kind), PLAIN(spec->shares_streams), PLAIN(spec->reports_paths),
        PLAIN(spec->allows_tracing), PLAIN(spec->bounds_kernel_memory);
    PLAIN(spec->has_writable_proc), PLAIN(spec->has_foreign_listener), PLAIN(spec->has_busy_neighbours);
    TEXT(spec->engine.program), TEXT(spec->engine.kernel), TEXT(spec->engine.kernel_origin);
    PLAIN(spec->serves_jobs), PLAIN(spec->terminal), PLAIN(spec->fork_role), TEXT(spec->job_folder);
    LIST(spec->engine.view, view_entry);
    LIST(spec->view, view_entry);
    LIST(spec->inputs, input);
    LIST(spec->earlier_inputs, input);
    LIST(spec->argv, text);
    LIST(spec->environment, text);
    workspace(codec, &spec->workspace);
    network(codec, &spec->network);
    output(codec, &spec->output);
    changes(codec, &spec->changes);
}

void spec_pack(const struct spec *spec, struct buffer *out)
{
    scoped_buffer fields = {0};
    whole_spec(&(struct codec){.out = &fields}, (struct spec *)spec);
    pack_number(out, fields.length);
    buffer_add(out, fields.data, fields.length);
}

int spec_read(int fd, struct spec *spec)
{
    uint64_t length;
    char *bytes = NULL;
    if (read_exactly(fd, &length, sizeof length) < 0 ||
        read_exactly(fd, bytes = arena_alloc(length), length) < 0)
        return -1;
    struct unpacker in = {bytes, length, false};
    *spec = (struct spec){0};
    whole_spec(&(struct codec){.in = &in}, spec);
    errno = EPROTO;
    return unpacked_whole(&in) ? 0 : -1;
}
