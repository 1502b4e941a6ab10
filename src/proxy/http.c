/* Run by the proxy: parses HTTP/1 heads from the job and from servers, and trusts neither. It refuses
 * anything that two parsers could read differently. */
#include "proxy/http.h"

#include "util/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { HTTP_PORT = 80, MAX_LENGTH_DIGITS = 18, MAX_CHUNK_DIGITS = 15 };

static int fold_letter(char letter)
{
    return letter == '_' ? '-' : tolower((unsigned char)letter);
}

bool http_same_name(const char *a, const char *b)
{
    while (*a && fold_letter(*a) == fold_letter(*b))
        a++, b++;
    return !*a && !*b;
}

const char *http_header(const struct http_head *head, const char *name)
{
    for (size_t i = 0; i < head->count; i++)
        if (strcasecmp(head->headers[i].name, name) == 0)
            return head->headers[i].value;
    return NULL;
}

static bool is_in_list(const char *list, const char *name)
{
    for (size_t length; *(list += strspn(list, ", \t")); list += length)
        if ((length = strcspn(list, ", \t")) == strlen(name) && strncasecmp(list, name, length) == 0)
            return true;
    return false;
}

bool http_connection_has(const struct http_head *head, const char *option)
{
    for (size_t i = 0; i < head->count; i++)
        if (strcasecmp(head->headers[i].name, "connection") == 0 &&
            is_in_list(head->headers[i].value, option))
            return true;
    return false;
}

bool http_is_hop_header(const struct http_head *head, const char *name)
{
    static const char *const names[] = {"connection", "content-length",      "expect",           "host",
                                        "keep-alive", "proxy-authorization", "proxy-connection", "te",
                                        "trailer",    "transfer-encoding",   "upgrade"};
    for (size_t i = 0; i < LENGTH(names); i++)
        if (http_same_name(name, names[i]))
            return true;
    return http_connection_has(head, name);
}

static bool is_number(const char *text)
{
    return *text && !text[strspn(text, "0123456789")];
}

int64_t http_max_forwards(const struct http_request *request)
{
    const char *value = http_header(&request->head, "max-forwards");
    bool applies = same(request->method, "OPTIONS") || same(request->method, "TRACE");
    return applies && value && is_number(value) ? strtoll(value, NULL, 10) : -1;
}

void http_add_framing(struct buffer *out, const struct http_head *head, bool as_chunks)
{
    if (as_chunks)
        buffer_add_string(out, "Transfer-Encoding: chunked\r\n");
    else if (http_header(head, "content-length"))
        buffer_format(out, "Content-Length: %" PRIu64 "\r\n", head->length);
}

static int check_bytes(const char *text, size_t length, struct error *error)
{
    if (length < 4 || memcmp(text + length - 4, "\r\n\r\n", 4) != 0)
        return fail(error, "the head does not end with an empty line");
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '\r' && text[i + 1] == '\n')
            i++;
        else if (((unsigned char)text[i] < ' ' && text[i] != '\t') || text[i] == 0x7F)
            return fail(error, "a control character, or a line that does not end with CRLF");
    }
    return 0;
}

static char *next_line(char **rest)
{
    char *line = strsep(rest, "\r");
    ++*rest;
    return line;
}

static bool is_forbidden_repeat(const struct http_head *head, const char *name)
{
    bool is_single = strcasecmp(name, "host") == 0 || strcasecmp(name, "content-length") == 0 ||
                     strcasecmp(name, "transfer-encoding") == 0;
    return is_single && http_header(head, name);
}

static void trim_end(char *text)
{
    for (size_t end = strlen(text); end && strchr(" \t", text[end - 1]);)
        text[--end] = '\0';
}

/* Space before a colon is refused in a request, and removed from a response (RFC 9112, 5.1). */
static int parse_headers(char *rest, bool is_response, struct http_head *head, struct error *error)
{
    head->count = 0;
    for (char *value; *(value = next_line(&rest));) {
        char *name = strsep(&value, ":");
        if (is_response)
            trim_end(name);
        if (!value || !is_http_token(name, strlen(name)))
            return fail(error, "a header line is not NAME: VALUE");
        if (head->count == MAX_HEADERS)
            return fail(error, "more than %d headers", MAX_HEADERS);
        if (is_forbidden_repeat(head, name))
            return fail(error, "%s is repeated", name);
        value += strspn(value, " \t");
        trim_end(value);
        head->headers[head->count++] = (struct http_header){name, value};
    }
    return *rest ? fail(error, "text follows the head") : 0;
}

static int parse_framing(struct http_head *head, const char *version, enum framing otherwise,
                         struct error *error)
{
    const char *length = http_header(head, "content-length"),
               *coding = http_header(head, "transfer-encoding");
    if (coding && (length || strcasecmp(coding, "chunked") != 0))
        return fail(error, "Transfer-Encoding may only be chunked, and with no Content-Length");
    if (coding && same(version, "HTTP/1.0"))
        return fail(error, "HTTP/1.0 has no Transfer-Encoding");
    if (length && (!is_number(length) || strlen(length) > MAX_LENGTH_DIGITS))
        return fail(error, "Content-Length is not a number");
    head->length = length ? strtoull(length, NULL, 10) : 0;
    head->framing = coding ? BODY_CHUNKED : length ? BODY_LENGTH : otherwise;
    return 0;
}

static int parse_target(const char *target, const struct endpoint *tunnel, struct http_request *request,
                        struct error *error)
{
    request->path = NULL;
    if (strpbrk(target, "#\t"))
        return fail(error, "the target holds a '#' or a tab");
    if (same(request->method, "CONNECT")) {
        if (tunnel || request->head.length || request->head.framing == BODY_CHUNKED)
            return fail(error, "CONNECT can have no body, and cannot be made within a tunnel");
        return endpoint_parse(target, strlen(target), 0, &request->target, error);
    }
    if (tunnel) {
        request->target = *tunnel;
        bool is_for_whole_server = same(request->method, "OPTIONS") && same(target, "*");
        request->path = is_for_whole_server ? "" : target;
        return is_for_whole_server || target[0] == '/'
                   ? 0
                   : fail(error, "within a tunnel, the target must start with '/'");
    }
    if (strncasecmp(target, "http://", strlen("http://")) != 0)
        return fail(error, "the target must be an http:// URL; use CONNECT for https");
    target += strlen("http://");
    request->path = target + strcspn(target, "/?");
    return endpoint_parse(target, (size_t)(request->path - target), HTTP_PORT, &request->target, error);
}

int http_parse_request(char *text, size_t length, const struct endpoint *tunnel, struct http_request *request,
                       struct error *error)
{
    if (check_bytes(text, length, error) < 0)
        return -1;
    char *line = next_line(&text);
    request->method = strsep(&line, " ");
    const char *target = strsep(&line, " ");
    request->version = line;
    if (!line || !is_http_token(request->method, strlen(request->method)) ||
        (!same(line, "HTTP/1.1") && !same(line, "HTTP/1.0")))
        return fail(error, "the first line is not METHOD TARGET HTTP/1.1");
    if (parse_headers(text, false, &request->head, error) < 0 ||
        parse_framing(&request->head, request->version, BODY_NONE, error) < 0 ||
        parse_target(target, tunnel, request, error) < 0)
        return -1;
    return request->target.is_wildcard ? fail(error, "the host is a pattern") : 0;
}

int http_parse_response(char *text, size_t length, const char *method, struct http_response *response,
                        struct error *error)
{
    if (check_bytes(text, length, error) < 0)
        return -1;
    char *line = next_line(&text);
    const char *version = response->version = strsep(&line, " "), *code = strsep(&line, " \t");
    if (!starts_with(version, "HTTP/1.") || strlen(version) != strlen("HTTP/1.1") ||
        !is_number(version + strlen("HTTP/1.")) || !code || strlen(code) != 3 || !is_number(code) ||
        code[0] == '0')
        return fail(error, "the first line is not HTTP/1.1 STATUS");
    response->status = (int)strtol(code, NULL, 10);
    response->reason = line ? line : "";
    if (parse_headers(text, true, &response->head, error) < 0)
        return -1;
    /* A tunnel starts right after the head, whatever the head says of a body (RFC 9112, 6.3). */
    bool opens_tunnel = same(method, "CONNECT") && response->status / 100 == 2;
    if (!opens_tunnel && parse_framing(&response->head, version, BODY_TO_THE_END, error) < 0)
        return -1;
    if (opens_tunnel || same(method, "HEAD") || response->status < 200 || response->status == 204 ||
        response->status == 304)
        response->head.framing = BODY_NONE;
    return 0;
}

bool http_parse_chunk_size(const char *line, size_t length, uint64_t *size)
{
    size_t digits = 0;
    for (*size = 0; digits < length && digits < MAX_CHUNK_DIGITS && isxdigit((unsigned char)line[digits]);
         digits++)
        *size = *size << 4 | (uint64_t)((line[digits] & 15) + (line[digits] > '9' ? 9 : 0));
    size_t end = digits;
    while (end < length && (line[end] == ' ' || line[end] == '\t'))
        end++;
    return digits > 0 && (end == length || line[end] == ';');
}
