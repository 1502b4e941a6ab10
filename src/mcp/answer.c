#include "mcp/tools.h"

static json_t *text_block(const struct buffer *text)
{
    return json_pack("{ss so}", "type", "text", "text", json_bytes(buffer_text(text), text->length));
}

json_t *answer_with_text(const char *text, bool is_error)
{
    return json_pack("{s[{ss so}] sb}", "content", "type", "text", "text", json_text(text), "isError",
                     is_error);
}

static void add_stream(struct buffer *text, const json_t *result, const char *name)
{
    const json_t *stream = json_object_get(result, name);
    if (!json_string_length(stream))
        return;
    buffer_format(text, "\n%s:\n", name);
    buffer_add(text, json_string_value(stream), json_string_length(stream));
}

/* The verdict comes first, where nothing that the job printed can pass for it. */
static json_t *summary(const json_t *result)
{
    scoped_buffer text = {0};
    size_t index;
    const json_t *item;
    const char *message = json_field_text(result, "message");
    buffer_format(&text, "status: %s%s%s", json_field_text(result, "status"), *message ? ": " : "", message);
    json_array_foreach (json_object_get(result, "blocked"), index, item)
        buffer_format(&text, "\nblocked %s: %s", json_field_text(item, "kind"),
                      json_field_text(item, "detail"));
    json_array_foreach (json_object_get(result, "warnings"), index, item)
        buffer_format(&text, "\nwarning: %s", json_string_value(item));
    if (json_object_get(result, "output_dir"))
        buffer_format(&text, "\nsaved for the user in: %s", json_field_text(result, "output_dir"));
    json_array_foreach (json_object_get(result, "files"), index, item)
        buffer_format(&text, "\nfile: %s (%s, %lld bytes%s)", json_field_text(item, "path"),
                      json_field_text(item, "type"), json_integer_value(json_object_get(item, "size")),
                      json_object_get(item, "text") || json_object_get(item, "base64") ? "" : ", not shown");
    add_stream(&text, result, "stdout");
    add_stream(&text, result, "stderr");
    return text_block(&text);
}

static json_t *file_block(const json_t *file)
{
    json_t *image = json_object_get(file, "base64");
    scoped_buffer text = {0};
    if (image)
        return json_pack("{ss sO ss+}", "type", "image", "data", image, "mimeType", "image/",
                         json_field_text(file, "type"));
    buffer_format(&text, "%s:\n%s", json_field_text(file, "path"), json_field_text(file, "text"));
    return json_object_get(file, "text") ? text_block(&text) : NULL;
}

json_t *answer_from_result(json_t *result)
{
    size_t index;
    json_t *file, *block, *content = json_pack("[o]", summary(result));
    json_array_foreach (json_object_get(result, "files"), index, file) {
        if ((block = file_block(file)))
            json_array_append_new(content, block);
        /* The text stays, since some clients show the model the structured form in place of the text blocks.
         */
        json_object_del(file, "base64");
    }
    bool is_error = !same(json_field_text(result, "status"), "ok");
    return json_pack("{so so sb}", "content", content, "structuredContent", result, "isError", is_error);
}
