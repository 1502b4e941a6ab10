/* Finds secrets in untrusted text, in one pass over its words. A secret is a token or a key of a known shape,
 * a password in a URL, or a setting whose name and value together score enough. */
#include "policy/secrets/text.h"

#include "policy/secrets/scan.h"

static const struct rule rules[] = {
    [TEXT_SETTINGS] = {4, false, true, VALUE_WORD},
    [TEXT_SETTINGS_IN_CODE] = {4, true, true, VALUE_WORD},
    [TEXT_PROSE] = {5, false, true, VALUE_MIXED},
    [TEXT_EXAMPLE] = {5, false, true, VALUE_MIXED, true},
    [TEXT_CODE] = {5, true, true, VALUE_MIXED, true},
    [TEXT_TEST] = {NEVER_ENOUGH, true, false, VALUE_RANDOM},
    [TEXT_HTTP_CACHE] = {NEVER_ENOUGH, true, false, VALUE_WORD},
};

const char *secret_in_text(struct bytes text, enum text_kind kind)
{
    const struct scan scan = {text.data, text.data + text.length, kind, &rules[kind]};
    if (!text.length)
        return NULL;
    struct bytes first = {text.data, span_until(text.data, " \t\r\n", MAX_VALUE)};
    if (rules[kind].counts_keys && first.length + 2 >= text.length && is_mixed_case_random(first))
        return text.data;
    if (kind == TEXT_PROSE && is_table_of_passwords(text.data))
        return text.data;
    for (const char *at = scan.start; at < scan.end;) {
        if (!is_word_letter(*at++))
            continue;
        const char *start = at - 1;
        while (is_word_letter(*at))
            at++;
        struct bytes word = {start, (size_t)(at - start)};
        if (has_known_shape(&scan, word, at) || is_random_variable(&scan, word, at) ||
            (word.length <= MAX_NAME && scan.rule->least_score < NEVER_ENOUGH && name_has_clue(word) &&
             is_secret_setting(&scan, word, at)))
            return start;
    }
    return NULL;
}

static bool has_open_quote(const char *line, const char *end)
{
    char open = 0;
    for (; line < end; line++)
        if (*line == open)
            open = 0;
        else if (!open && (*line == '"' || *line == '\''))
            open = *line;
    return open;
}

bool add_without_secrets(struct buffer *out, struct bytes settings)
{
    const char *at = settings.data, *end = at + settings.length;
    for (const char *found;
         at < end && (found = secret_in_text((struct bytes){at, (size_t)(end - at)}, TEXT_SETTINGS));) {
        const char *newline = memrchr(at, '\n', (size_t)(found - at)), *line = newline ? newline + 1 : at;
        const char *line_end = strchrnul(found, '\n');
        scoped_buffer alone = {0};
        buffer_add(&alone, line, (size_t)(line_end - line));
        if (line_end[-1] == '\\' || has_open_quote(line, line_end) || strstr(alone.data, "-----BEGIN") ||
            !secret_in_text((struct bytes){alone.data, alone.length}, TEXT_SETTINGS))
            return false;
        /* The name stays, since another line may refer to it. */
        buffer_truncate(&alone, strcspn(alone.data, "=") + 1);
        bool keeps_name = ends_with(alone.data, "=") &&
                          !has_open_quote(alone.data, alone.data + alone.length) &&
                          !secret_in_text((struct bytes){alone.data, alone.length}, TEXT_SETTINGS);
        buffer_add(out, at, (size_t)(line - at) + (keeps_name ? alone.length : 0));
        at = line_end;
    }
    buffer_add(out, at, (size_t)(end - at));
    return true;
}
