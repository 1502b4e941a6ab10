/* Reads as much of TOML as it takes to find versions in the files of mise and rustup. */
#include "policy/tools/toml.h"

#include "util/buffer.h"

#include <string.h>

enum { MAX_NESTING = 8, MAX_VALUES = 4096 };

/* The table or array that is being read. */
struct scope {
    const char *keys[TOML_MAX_KEYS];
    size_t key_count; /* above TOML_MAX_KEYS, its values are dropped */
    bool is_array;
};

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, " \t");
}

static const char *skip_separators(const char *at)
{
    while (*(at += strspn(at, " \t\r\n,")) == '#')
        at += strcspn(at, "\n");
    return at;
}

/* An escape stands for the character after the backslash, which is right for all that a version or a path
 * needs. */
static const char *read_string(const char **at)
{
    const char *start = *at, *end;
    size_t quotes = start[1] == *start && start[2] == *start ? 3 : 1;
    scoped_buffer text = {0};
    for (end = start + quotes; *end && strncmp(end, start, quotes) != 0; end++) {
        end += *start == '"' && *end == '\\' && end[1];
        buffer_add(&text, end, 1);
    }
    *at = *end ? end + quotes : end;
    return arena_string(buffer_text(&text));
}

static const char *read_word(const char **at, const char *ends)
{
    if (**at == '"' || **at == '\'')
        return read_string(at);
    size_t length = strcspn(*at, ends);
    *at += length;
    return length ? arena_bytes(*at - length, length) : "";
}

static void read_keys(const char **at, struct scope *scope)
{
    for (bool has_more = true; has_more; *at += has_more) {
        *at = skip_blanks(*at);
        const char *key = read_word(at, " \t\r\n.=]");
        if (scope->key_count++ < TOML_MAX_KEYS)
            scope->keys[scope->key_count - 1] = key;
        *at = skip_blanks(*at);
        has_more = **at == '.';
    }
}

static void add_value(toml *values, const struct scope *scope, const char *text)
{
    struct toml_value value = {.text = text};
    for (size_t i = 0; i < TOML_MAX_KEYS; i++)
        value.keys[i] = i < scope->key_count ? scope->keys[i] : "";
    if (scope->key_count <= TOML_MAX_KEYS)
        PUSH(*values, value);
}

toml toml_parse(const char *text)
{
    toml values = {0};
    struct scope scopes[MAX_NESTING] = {0};
    size_t depth = 0;
    for (const char *at = text ? text : ""; *(at = skip_separators(at)) && values.count < MAX_VALUES;) {
        if (*at == ']' || *at == '}') {
            depth -= depth > 0;
            at++;
            continue;
        }
        if (*at == '[' && depth == 0) {
            at += strspn(at, "[");
            scopes[0] = (struct scope){0};
            read_keys(&at, &scopes[0]);
            continue;
        }
        struct scope scope = scopes[depth];
        if (!scope.is_array) {
            read_keys(&at, &scope);
            if (*at != '=') {
                at += strcspn(at, "\n");
                continue;
            }
            at = skip_blanks(at + 1);
        }
        if (*at != '[' && *at != '{') {
            add_value(&values, &scope, read_word(&at, " \t\r\n,]}#"));
        } else if (++depth < MAX_NESTING) {
            scope.is_array = *at++ == '[';
            scopes[depth] = scope;
        } else {
            break;
        }
    }
    return values;
}

const char *toml_find(const toml *values, const char *first, const char *second)
{
    FOR_EACH (value, *values)
        if (same(value->keys[0], first) && same(value->keys[1], second) && !*value->keys[2])
            return value->text;
    return NULL;
}
