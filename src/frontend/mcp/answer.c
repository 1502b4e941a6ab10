/* Turns a run's result into a tool's answer of bounded size. Runs in the MCP server. The streams, file names
 * and file contents in the result come from the job, and are untrusted. */
#include "frontend/mcp/tools.h"

#include "util/text.h"
#include "util/units.h"

enum { BYTES_PER_LIST_ITEM = 128, MAX_NAMED_IMAGES = 32 };

static json_t *text_block(json_t *text)
{
    return json_pack("{ss so}", "type", "text", "text", text);
}

json_t *answer_with_text(const char *text, bool is_error)
{
    return json_pack("{s[o] sb}", "content", text_block(json_text(text)), "isError", is_error);
}

static void add_stream(struct buffer *text, const json_t *result, const char *name)
{
    const json_t *stream = json_object_get(result, name);
    if (!json_string_length(stream))
        return;
    buffer_format(text, "\n%s:\n", name);
    buffer_add(text, json_string_value(stream), json_string_length(stream));
}

static bool is_shown(const json_t *file)
{
    return json_object_get(file, "text") || json_object_get(file, "base64");
}

/* The status comes first, so that nothing the job printed can be mistaken for it. */
static json_t *summary(const json_t *result)
{
    scoped_buffer text = {0};
    size_t index;
    const json_t *item;
    const char *message = json_field_text(result, "message");
    buffer_format(&text, "status: %s%s%s", json_field_text(result, "status"), *message ? ": " : "", message);
    if (json_is_string(json_object_get(result, "value")))
        buffer_format(&text, "\nvalue:\n%s", json_field_text(result, "value"));
    if (json_is_true(json_object_get(result, "state_lost")))
        buffer_add_string(
            &text, "\nthe interpreter ended, so its variables and processes are lost; the files remain");
    if (same(json_field_text(result, "stage"), "build"))
        buffer_add_string(&text, "\nstage: build, so the program did not run");
    json_array_foreach (json_object_get(result, "blocked"), index, item)
        buffer_format(&text, "\nblocked %s: %s", json_field_text(item, "kind"),
                      json_field_text(item, "detail"));
    json_array_foreach (json_object_get(result, "killed"), index, item) {
        buffer_add_string(&text, "\nkilled: ");
        add_escaped(&text, json_field_text(item, "command"));
    }
    json_array_foreach (json_object_get(result, "warnings"), index, item)
        buffer_format(&text, "\nwarning: %s", json_string_value(item));
    json_array_foreach (json_object_get(result, "hints"), index, item)
        buffer_format(&text, "\nhint: %s", json_string_value(item));
    if (json_object_get(result, "output_dir"))
        buffer_format(&text, "\nsaved for the user in: %s", json_field_text(result, "output_dir"));
    json_array_foreach (json_object_get(result, "files"), index, item)
        buffer_format(&text, "\nfile: %s (%s, %lld bytes%s)", json_field_text(item, "path"),
                      json_field_text(item, "type"), json_integer_value(json_object_get(item, "size")),
                      is_shown(item)                          ? ""
                      : json_object_get(result, "output_dir") ? ", not shown"
                                                              : ", not shown and not kept");
    add_stream(&text, result, "stdout");
    add_stream(&text, result, "stderr");
    return text_block(json_bytes(text.data, text.length));
}

static json_t *file_block(const json_t *file)
{
    json_t *image = json_object_get(file, "base64");
    scoped_buffer text = {0};
    if (image)
        return json_pack("{ss sO ss+}", "type", "image", "data", image, "mimeType", "image/",
                         json_field_text(file, "type"));
    buffer_format(&text, "%s:\n%s", json_field_text(file, "path"), json_field_text(file, "text"));
    return json_object_get(file, "text") ? text_block(json_bytes(text.data, text.length)) : NULL;
}

static void warn_of_omitted_images(json_t *warnings, const json_t *files)
{
    scoped_buffer names = {0};
    size_t index, count = 0;
    const json_t *file;
    json_array_foreach (files, index, file) {
        const char *type = json_field_text(file, "type");
        if ((same(type, "png") || same(type, "jpeg")) && !is_shown(file) && ++count <= MAX_NAMED_IMAGES)
            buffer_format(&names, "%s%s", count > 1 ? ", " : "", json_field_text(file, "path"));
    }
    if (count > MAX_NAMED_IMAGES)
        buffer_format(&names, " and %zu more", count - MAX_NAMED_IMAGES);
    if (count)
        json_array_append_new(
            warnings, json_sprintf("a reply holds 8 images of 3M each at most, and 8 MiB in all, so these "
                                   "were left out: %s; make them smaller, or return fewer in a call",
                                   names.data));
}

static json_t *build_answer(json_t *original, bool was_shortened)
{
    size_t index;
    json_t *file, *block, *result = json_copy(original), *files = json_object_get(original, "files");
    json_t *warnings = json_copy(json_object_get(original, "warnings"));
    json_object_set_new(result, "warnings", warnings);
    if (was_shortened)
        json_array_append_new(warnings, json_string("the streams or the lists of this result were shortened, "
                                                    "to keep the reply under 8 MiB"));
    warn_of_omitted_images(warnings, files);
    if (json_array_size(files) && !json_object_get(result, "output_dir"))
        json_array_append_new(warnings, json_string("the files in " OUT_FOLDER " were not kept, and the "
                                                    "user has only what is shown here; to keep them, the "
                                                    "operator must start sbxrun --mcp with -o DIR"));

    json_t *content = json_pack("[o]", summary(result)), *listed = json_array();
    json_array_foreach (files, index, file) {
        if ((block = file_block(file)))
            json_array_append_new(content, block);
        /* Keep a file's text here: some clients show the model only the structured content. */
        json_t *copy = json_copy(file);
        json_object_del(copy, "base64");
        json_array_append_new(listed, copy);
    }
    json_object_set_new(result, "files", listed);
    bool is_error = !same(json_field_text(result, "status"), "ok");
    return json_pack("{so so sb}", "content", content, "structuredContent", result, "isError", is_error);
}

/* Drops images, last first, until `bytes` are saved. Returns whether it dropped any. */
static bool drop_images(const json_t *files, size_t bytes)
{
    size_t dropped = 0;
    for (size_t i = json_array_size(files); i-- > 0 && dropped < bytes;) {
        dropped += json_string_length(json_object_get(json_array_get(files, i), "base64"));
        json_object_del(json_array_get(files, i), "base64");
    }
    return dropped > 0;
}

/* `names` are the result's fields for the stream's text, its total length and its clipped flag. */
static bool clip_stream(json_t *result, const char *const names[3], size_t keep)
{
    const json_t *stream = json_object_get(result, names[0]);
    struct capture capture = {.keep = keep};
    scoped_buffer text = {0};
    if (json_string_length(stream) <= keep)
        return false;
    capture_add(&capture, json_string_value(stream), json_string_length(stream));
    capture.total = MAX(capture.total, (uint64_t)json_integer_value(json_object_get(result, names[1])));
    capture_render(&capture, &text);
    capture_restart(&capture);
    json_object_set_new(result, names[0], json_bytes(buffer_text(&text), text.length));
    json_object_set_new(result, names[2], json_true());
    return true;
}

/* Cuts each stream, file text and list down to about `keep` bytes. Returns whether anything was cut. */
static bool shorten(json_t *result, size_t keep)
{
    static const char *const lists[] = {"files", "blocked", "network", "warnings", "killed"};
    bool has_cut =
        clip_stream(result, (const char *const[]){"stdout", "stdout_bytes", "stdout_clipped"}, keep);
    has_cut |= clip_stream(result, (const char *const[]){"stderr", "stderr_bytes", "stderr_clipped"}, keep);
    for (size_t i = 0; i < LENGTH(lists); i++)
        for (json_t *list = json_object_get(result, lists[i]);
             json_array_size(list) > keep / BYTES_PER_LIST_ITEM; has_cut = true)
            json_array_remove(list, json_array_size(list) - 1);
    size_t index;
    json_t *file;
    json_array_foreach (json_object_get(result, "files"), index, file)
        if (json_string_length(json_object_get(file, "text")) > keep)
            has_cut |= json_object_del(file, "text") == 0;
    return has_cut;
}

size_t json_line_length(const json_t *value)
{
    scoped_buffer line = {0};
    json_add_line(&line, value);
    return line.length;
}

json_t *answer_from_transfer(const json_t *result, bool is_in_new_session, size_t room)
{
    json_t *block = json_object_get(result, "block");
    json_t *answer = block ? json_pack("{s[O] sb}", "content", block, "isError", false)
                           : answer_with_text(json_field_text(result, "message"), true);
    if (is_in_new_session)
        json_array_append_new(json_object_get(answer, "content"),
                              text_block(json_string("warning: " SESSION_REPLACED)));
    const json_t *warnings = json_object_get(result, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        json_array_append_new(
            json_object_get(answer, "content"),
            text_block(json_sprintf("warning: %s", json_string_value(json_array_get(warnings, i)))));
    if (json_line_length(answer) <= room)
        return answer;
    json_decref(answer);
    return answer_with_text("the file does not fit in the reply to this array of calls; ask for it alone",
                            true);
}

json_t *answer_from_result(json_t *result, size_t room)
{
    /* Each stream is sent twice: as text, and in the structured content. */
    size_t keep = room / 2;
    for (bool was_shortened = shorten(result, keep);;) {
        json_t *answer = build_answer(result, was_shortened);
        size_t over = excess(json_line_length(answer), room);
        if (!over || !keep)
            return answer;
        json_decref(answer);
        if (drop_images(json_object_get(result, "files"), over))
            continue;
        while (!shorten(result, keep /= 2) && keep)
            continue;
        was_shortened = true;
    }
}
