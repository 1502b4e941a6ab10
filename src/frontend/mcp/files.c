/* Run by a worker: carries out write_file or read_file. The fields are the client's, and a file is the job's.
 */
#include "frontend/mcp/files.h"

#include "frontend/service/fields.h"
#include "run/session/session.h"
#include "run/session/transfer.h"
#include "util/base64.h"
#include "util/path.h"

#include <ctype.h>
#include <string.h>

enum { MAX_IMAGE_BYTES = 3 << 20 };

static bool begins_with(const struct buffer *content, const char *signature)
{
    return starts_with(buffer_text(content), signature);
}

static const char *media_type(const char *path, const struct buffer *content, bool is_text)
{
#define OFFICE "application/vnd.openxmlformats-officedocument."
    static const struct {
        const char *signature, *suffix, *type;
    } known[] = {{"\x89PNG\r\n\x1a\n", NULL, "image/png"},
                 {"\xff\xd8\xff", NULL, "image/jpeg"},
                 {"%PDF-", NULL, "application/pdf"},
                 {"PK\3\4", ".xlsx", OFFICE "spreadsheetml.sheet"},
                 {"PK\3\4", ".docx", OFFICE "wordprocessingml.document"},
                 {"PK\3\4", ".pptx", OFFICE "presentationml.presentation"},
                 {"PK\3\4", NULL, "application/zip"}};
    for (size_t i = 0; i < LENGTH(known); i++)
        if (begins_with(content, known[i].signature) &&
            (!known[i].suffix || strcasecmp(path_suffix(path), known[i].suffix) == 0))
            return known[i].type;
    return is_text ? "text/plain" : "application/octet-stream";
}

/* The scheme is not `file`, which a client could take for a path of its own machine. */
static void add_uri(struct buffer *uri, const char *path)
{
    buffer_add_string(uri, "sbxrun://sandbox");
    for (const char *at = path_tidy(path_join(JOB_FOLDER, path)); *at; at++)
        buffer_format(uri, isalnum((unsigned char)*at) || strchr("/-._~", *at) ? "%c" : "%%%02X",
                      (unsigned char)*at);
}

static json_t *block_for(const char *path, const struct buffer *content)
{
    scoped_buffer encoded = {0};
    scoped_buffer uri = {0};
    /* NULL unless it is UTF-8. */
    scoped_json text = json_stringn(buffer_text(content), content->length);
    const char *type = media_type(path, content, text && strlen(buffer_text(content)) == content->length);
    if (same(type, "text/plain") && content->length <= MAX_READ_TEXT_BYTES)
        return json_pack("{ss sO}", "type", "text", "text", text);
    base64_encode(&encoded, buffer_text(content), content->length);
    if (starts_with(type, "image/") && content->length <= MAX_IMAGE_BYTES)
        return json_pack("{ss ss ss}", "type", "image", "data", buffer_text(&encoded), "mimeType", type);
    add_uri(&uri, path);
    return json_pack("{ss s{ss ss ss}}", "type", "resource", "resource", "uri", uri.data, "mimeType", type,
                     "blob", buffer_text(&encoded));
}

json_t *files_transfer(const char *session, const json_t *fields, struct request *request,
                       struct result *result, struct error *error)
{
    const char *path = json_field_text(fields, "path");
    struct bytes text = {0}, encoded = {0};
    scoped_buffer content = {0};
    request->kind = request->in_place ? JOB_COMMAND : JOB_NONE; /* in place it takes a step */
    if (field_bytes(fields, "text", &text, error) < 0 || field_bytes(fields, "base64", &encoded, error) < 0 ||
        (encoded.data && !base64_decode(&content, encoded.data, encoded.length) &&
         fail(error, "\"base64\" is not base64") < 0) ||
        session_join(session, request, error) < 0)
        return NULL;
    host_edits_bring_in(request, result);
    if (!text.data && !encoded.data) {
        content.limit = MAX_READ_BYTES;
        return session_read_file(request, path, &content, result, error) < 0 ? NULL
                                                                             : block_for(path, &content);
    }
    struct bytes bytes = text.data ? text : (struct bytes){content.data, content.length};
    return session_write_file(request, path, bytes, result, error) < 0
               ? NULL
               : json_pack("{ss so}", "type", "text", "text", json_sprintf("wrote %zu bytes", bytes.length));
}
