/* Run by the proxy on the job's requests, which it distrusts, and by the policy on the profile's rules. A
 * request that a server could take for another one matches no rule. */
#include "proxy/request_rule.h"

#include "util/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* The byte at `*at`, which moves past it and its percent-encoding. -1 if that encoding is malformed. */
static int next_byte(const char **at, const char *end)
{
    const char *start = (*at)++;
    if (*start != '%')
        return (unsigned char)*start;
    if (end - start < 3 || !isxdigit((unsigned char)start[1]) || !isxdigit((unsigned char)start[2]))
        return -1;
    *at += 2;
    return (int)strtol((char[]){start[1], start[2], 0}, NULL, 16);
}

/* Unicode's compatibility forms, or Windows' code pages, turn these into one of . / \ ; % ? # */
static bool resembles_delimiter(uint32_t code_point)
{
    static const uint32_t ranges[][2] = {
        {0xA5, 0xA5},     {0x37E, 0x37E},   {0x2024, 0x2026}, {0x2044, 0x2044}, {0x2047, 0x2049},
        {0x20A9, 0x20A9}, {0x2100, 0x2101}, {0x2105, 0x2106}, {0x2215, 0x2216}, {0xFE10, 0xFE19},
        {0xFE30, 0xFE30}, {0xFE50, 0xFE6B}, {0xFF03, 0xFF05}, {0xFF0E, 0xFF0F}, {0xFF1B, 0xFF1B},
        {0xFF1F, 0xFF1F}, {0xFF3C, 0xFF3C}};
    for (size_t i = 0; i < LENGTH(ranges); i++)
        if (code_point >= ranges[i][0] && code_point <= ranges[i][1])
            return true;
    return false;
}

static int check_decoded(const struct buffer *segment, struct error *error)
{
    for (size_t at = 0; at < segment->length;) {
        uint32_t code_point;
        int size = utf8_decode(segment->data + at, segment->length - at, &code_point);
        if (size <= 0 || is_control(code_point) || resembles_delimiter(code_point))
            return fail(error,
                        "the path has a control character, invalid UTF-8 or a look-alike of a delimiter");
        at += (size_t)size;
    }
    /* Some servers trim these, which would leave "..", or nothing. */
    return segment->length && strspn(segment->data, ". +") == segment->length
               ? fail(error, "a part of the path has only dots and spaces")
               : 0;
}

static int add_segment(const char *at, const char *end, struct buffer *out, struct error *error)
{
    scoped_buffer decoded = {0};
    while (at < end) {
        bool is_encoded = *at == '%';
        int byte = next_byte(&at, end);
        if (byte < 0)
            return fail(error, "the path has a '%%' without two hexadecimal digits");
        if (byte && strchr(is_encoded ? "./\\;%?#" : "\\;?#", byte))
            return fail(error, "the path has %s'%c'", is_encoded ? "an encoded " : "a ", byte);
        buffer_add(&decoded, &(char){(char)byte}, 1);
        if ((byte < 0x80 && isalnum(byte)) || (byte && strchr(is_encoded ? "-_~" : "-_~.!$&'()*+,=:@", byte)))
            buffer_add(out, &(char){(char)byte}, 1);
        else
            buffer_format(out, "%%%02X", (unsigned)byte);
    }
    return check_decoded(&decoded, error);
}

int request_path_normalise(const char *path, size_t length, struct buffer *out, struct error *error)
{
    if (!length || *path != '/')
        return fail(error, "the path does not start with '/'");
    for (const char *at = path, *end = path + length, *next; at < end; at = next) {
        at++;
        next = memchr(at, '/', (size_t)(end - at));
        next = next ? next : end;
        size_t size = (size_t)(next - at);
        if (!size && next < end)
            return fail(error, "the path has '//'");
        bool is_dots = size && size <= 2 && memcmp(at, "..", size) == 0;
        if (is_dots && size == 2 && out->length)
            buffer_truncate(out, (size_t)(strrchr(out->data, '/') - out->data));
        if (!is_dots || next == end)
            buffer_add_string(out, "/");
        if (!is_dots && add_segment(at, next, out, error) < 0)
            return -1;
    }
    return 0;
}

static bool is_any_segments(const char *glob)
{
    return starts_with(glob, "/**") && (!glob[3] || glob[3] == '/');
}

int request_rule_parse(const char *text, struct buffer *out, struct error *error)
{
    scoped_buffer glob = {0};
    size_t method = *text == '*' ? 1 : strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-");
    const char *path = text + method + strspn(text + method, " \t");
    if (!method || path == text + method || *path != '/' || strpbrk(path, " \t"))
        return fail(error, "write one method in capitals, or *, and one path, as in 'POST /v1/messages'");
    if (strpbrk(path, "?[]{}"))
        return fail(error, "the only wildcards are * and **, and the query is not compared; remove the rest");
    if (request_path_normalise(path, strlen(path), &glob, error) < 0)
        return fail_within(error, "no request could match it");
    for (const char *stars = buffer_text(&glob); (stars = strstr(stars, "**")); stars++)
        if (!is_any_segments(stars - 1))
            return fail(error, "** must be a whole part of the path, as in /repos/**");
    buffer_format(out, "%.*s %s", (int)method, text, glob.data);
    return out->length > MAX_RULE_BYTES ? fail(error, "it is over %d bytes", MAX_RULE_BYTES) : 0;
}

static const char *next_segment(const char *slash)
{
    return strchrnul(slash + 1, '/');
}

/* Each starts at its '/'. An empty segment matches no '*': to many servers, "/items/" means all the items. */
static bool segment_matches(const char *glob, const char *path)
{
    const char *glob_end = next_segment(glob++), *end = next_segment(path++), *star = NULL, *resume = NULL;
    if (path == end)
        return glob == glob_end;
    while (path < end)
        if (glob < glob_end && *glob == '*')
            star = ++glob, resume = path;
        else if (glob < glob_end && *glob == *path)
            glob++, path++;
        else if (star)
            glob = star, path = resume += *resume == '%' ? 3 : 1;
        else
            return false;
    return glob + strspn(glob, "*") == glob_end;
}

bool request_rule_matches(const char *rule, const char *method, const char *path)
{
    const char *glob = strchr(rule, '/'), *stars = NULL, *resume = NULL;
    size_t length = (size_t)(glob - 1 - rule);
    if (*rule != '*' && (strlen(method) != length || memcmp(rule, method, length) != 0))
        return false;
    while (*path)
        if (is_any_segments(glob)) {
            stars = glob = next_segment(glob), resume = path;
            if (!*glob)
                return true;
        } else if (*glob && segment_matches(glob, path))
            glob = next_segment(glob), path = next_segment(path);
        else if (stars)
            glob = stars, path = resume = next_segment(resume);
        else
            return false;
    return !*glob;
}

/* Compares only the letters, since servers decode names, and rewrite their case and punctuation. */
static bool is_override(const char *name, size_t length, bool is_header)
{
    static const char *const parts[] = {"httpmethod",  "methodoverride", "originalmethod", "forwardedmethod",
                                        "originalurl", "originaluri",    "originalpath",   "rewriteurl",
                                        "overrideurl", "forwardeduri",   "forwardedpath",  "forwardedprefix"};
    scoped_buffer letters = {0};
    for (const char *at = name; at < name + length;) {
        int byte = next_byte(&at, name + length);
        if (byte > 0 && byte < 0x80 && isalpha(byte))
            buffer_add(&letters, &(char){(char)tolower(byte)}, 1);
    }
    /* In a query, only the first two have such a meaning, and so has "_method". */
    for (size_t i = 0; i < (is_header ? LENGTH(parts) : 2); i++)
        if (strstr(buffer_text(&letters), parts[i]))
            return true;
    return same(buffer_text(&letters), "method") && length > letters.length;
}

int request_check_overrides(const struct http_head *head, const char *query, struct error *error)
{
    for (size_t i = 0; i < head->count; i++)
        if (is_override(head->headers[i].name, strlen(head->headers[i].name), true))
            return fail(error, "the header %.60s could change the method or the path", head->headers[i].name);
    for (; *query; query += 1 + strcspn(query + 1, "&;"))
        if (is_override(query + 1, strcspn(query + 1, "=&;"), false))
            return fail(error, "a parameter such as _method could change the method");
    return 0;
}
