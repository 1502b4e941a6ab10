/* Writes a spec for another process, and reads it back. */
#include "backend/spec_codec.h"

#include "util/codec.h"
#include "util/fd.h"

static void view_entry(const struct codec *codec, struct view_entry *entry)
{
    PLAIN(entry->kind), TEXT(entry->target), TEXT(entry->source), TEXT(entry->reason);
    PLAIN(entry->is_folder), PLAIN(entry->is_in_given_root), PLAIN(entry->device), PLAIN(entry->inode);
    PLAIN(entry->owner), PLAIN(entry->group), PLAIN(entry->is_system), PLAIN(entry->is_private);
    PLAIN(entry->is_asked_for), TEXT(entry->original), TEXT(entry->upper);
    PLAIN(entry->is_java_trust_store), PLAIN(entry->search), PLAIN(entry->is_guarded);
    LIST(entry->masked, codec_text);
    LIST(entry->lasting_uppers, codec_text);
    LIST(entry->opened_folders, codec_text);
    PLAIN(entry->is_common), PLAIN(entry->is_cache), PLAIN(entry->lasts);
}

static void input(const struct codec *codec, struct input *file)
{
    TEXT(file->target), TEXT(file->source), PLAIN(file->size), PLAIN(file->is_folder);
    PLAIN(file->is_code), PLAIN(file->was_listed), PLAIN(file->is_uncounted), PLAIN(file->through_no_link);
    codec_bytes(codec, &file->bytes);
}

static void exclusion(const struct codec *codec, struct exclusion *file)
{
    TEXT(file->path), TEXT(file->credential), PLAIN(file->device), PLAIN(file->inode), PLAIN(file->is_folder);
}

static void network_rule(const struct codec *codec, struct network_rule *rule)
{
    PLAIN(rule->endpoint), PLAIN(rule->is_internal), PLAIN(rule->inside);
}

static void listener(const struct codec *codec, struct tcp_address *one)
{
    PLAIN(one->address), PLAIN(one->port);
}

static void credential(const struct codec *codec, struct credential *one)
{
    TEXT(one->name), TEXT(one->header), TEXT(one->prefix), TEXT(one->variable), TEXT(one->file);
    PLAIN(one->host), PLAIN(one->uses_tls);
    LIST(one->allow, codec_text);
}

static void hiding(const struct codec *codec, struct hiding *part)
{
    LIST(part->hide, codec_text);
    LIST(part->show, codec_text);
    LIST(part->built_in_hide, codec_text);
    LIST(part->exempt, codec_text);
    LIST(part->named, codec_text);
    LIST(part->found, codec_text);
}

static void checkout(const struct codec *codec, struct checkout_spec *part)
{
    TEXT(part->path), TEXT(part->common_folder), TEXT(part->config), TEXT(part->own_attributes);
    TEXT(part->user_attributes), PLAIN(part->is_sha256), PLAIN(part->is_sparse), PLAIN(part->has_links);
    PLAIN(part->adds_cr), PLAIN(part->is_given);
    LIST(part->filters, codec_text);
}

static void workspace(const struct codec *codec, struct workspace_spec *part)
{
    PLAIN(part->kind), TEXT(part->folder), TEXT(part->top), TEXT(part->git), PLAIN(part->earlier_bytes);
    PLAIN(part->is_shared), PLAIN(part->is_read_back), TEXT(part->new_inputs), TEXT(part->mounted_inputs);
    TEXT(part->image_folder);
    hiding(codec, &part->hidden);
    hiding(codec, &part->hidden_in_inputs);
    LIST(part->replacements, input);
    LIST(part->with, codec_text);
    LIST(part->submodules, codec_text);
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
    LIST(part->listeners, listener);
    PLAIN(part->has_link);
}

static void output(const struct codec *codec, struct output_spec *part)
{
    TEXT(part->folder), TEXT(part->folder_origin), PLAIN(part->max_size), PLAIN(part->max_files);
    PLAIN(part->overwrite), PLAIN(part->wants_result), PLAIN(part->wants_content), PLAIN(part->has_value),
        PLAIN(part->expects_link);
    TEXT(part->result_path), TEXT(part->patch_path), TEXT(part->log_folder);
    LIST(part->allow, codec_text);
    LIST(part->require, codec_text);
    LIST(part->collect, codec_text);
}

static void changes(const struct codec *codec, struct changes_spec *part)
{
    PLAIN(part->is_wanted), PLAIN(part->applies), PLAIN(part->has_repository);
    PLAIN(part->undo_size), PLAIN(part->undo_retain_ms);
    LIST(part->apply, codec_text);
    LIST(part->tracked, codec_text);
    LIST(part->ignored, codec_text);
}

/* Field by field, since the padding of equal structures may differ. */
static void identity(const struct codec *codec, struct identity *part)
{
    PLAIN(part->uid), PLAIN(part->gid), PLAIN(part->switched), PLAIN(part->first_fork_id),
        PLAIN(part->fork_ids);
}

static void limits(const struct codec *codec, struct limits *part)
{
    codec_plain(codec, part, offsetof(struct limits, are_for_build));
    PLAIN(part->are_for_build);
}

static void whole_spec(const struct codec *codec, struct sandbox_spec *spec)
{
    PLAIN(spec->isolation), PLAIN(spec->limiter);
    identity(codec, &spec->identity);
    limits(codec, &spec->limits);
    PLAIN(spec->cpus), PLAIN(spec->cpu_count), PLAIN(spec->filter), TEXT(spec->job_file);
    PLAIN(spec->job_file_is_in_tree), PLAIN(spec->links_out), PLAIN(spec->shares_files),
        PLAIN(spec->starts_later);
    PLAIN(spec->stdin_kind), PLAIN(spec->shares_streams), PLAIN(spec->reports_paths),
        PLAIN(spec->allows_tracing), PLAIN(spec->bounds_kernel_memory);
    PLAIN(spec->has_writable_proc), PLAIN(spec->has_foreign_listener), PLAIN(spec->has_busy_neighbours);
    TEXT(spec->engine.program), TEXT(spec->engine.kernel), TEXT(spec->engine.kernel_origin);
    PLAIN(spec->terminal), TEXT(spec->job_folder);
    TEXT(spec->start_folder), PLAIN(spec->has_writable_root);
    LIST(spec->engine.view, view_entry);
    LIST(spec->view, view_entry);
    LIST(spec->inputs, input);
    LIST(spec->earlier_inputs, input);
    workspace(codec, &spec->workspace);
    network(codec, &spec->network);
    changes(codec, &spec->changes);
}

/* The rest is only for a job that joins a sandbox (core/job_order.c). */
static void job_terms(const struct codec *codec, struct job_spec *job)
{
    PLAIN(job->timeout_ms), PLAIN(job->cpu_time_ms), PLAIN(job->ends_with_main);
    LIST(job->argv, codec_text);
    LIST(job->environment, codec_text);
    codec_bytes(codec, &job->code);
    output(codec, &job->output);
}

void spec_pack(const struct sandbox_spec *spec, const struct job_spec *job, struct buffer *out)
{
    scoped_buffer fields = {0};
    whole_spec(&(struct codec){.out = &fields}, (struct sandbox_spec *)spec);
    job_terms(&(struct codec){.out = &fields}, (struct job_spec *)job);
    pack_number(out, fields.length);
    buffer_add(out, fields.data, fields.length);
}

bool spec_fits(const struct sandbox_spec *started, const struct sandbox_spec *wanted)
{
    scoped_buffer ours = {0};
    scoped_buffer theirs = {0};
    struct sandbox_spec longer = *wanted;
    longer.limits.timeout_ms = MAX(wanted->limits.timeout_ms, started->limits.timeout_ms);
    longer.limits.cpu_time_ms = started->limits.cpu_time_ms;
    whole_spec(&(struct codec){.out = &ours}, (struct sandbox_spec *)started);
    whole_spec(&(struct codec){.out = &theirs}, &longer);
    return ours.length == theirs.length && memcmp(ours.data, theirs.data, ours.length) == 0;
}

int spec_read(int fd, struct sandbox_spec *spec, struct job_spec *job)
{
    uint64_t length;
    char *bytes = NULL;
    if (read_exactly(fd, &length, sizeof length) < 0 ||
        read_exactly(fd, bytes = arena_alloc(length), length) < 0)
        return -1;
    struct unpacker in = {bytes, length, false};
    *spec = (struct sandbox_spec){0};
    whole_spec(&(struct codec){.in = &in}, spec);
    *job = (struct job_spec){0};
    job_terms(&(struct codec){.in = &in}, job);
    errno = EPROTO;
    return unpacked_whole(&in) ? 0 : -1;
}
