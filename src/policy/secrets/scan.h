/* What the parts of the search in a text share. Each looks only a bounded way from the word at hand. */
#pragma once

#include "policy/secrets/text.h"
#include "policy/secrets/words.h"
#include "util/memory.h"

#include <ctype.h>
#include <string.h>

/* Code as short as this was typed in, and not generated. */
enum { MAX_SNIPPET = 2048 };
/* Nothing looks further than this from a word. */
enum { MAX_NAME = 100, MAX_VALUE = 256, MAX_URL_USER = 2048, MIN_TOKEN = 20, NEVER_ENOUGH = 7 };

struct rule {
    unsigned least_score;
    bool needs_quotes; /* a bare value is an expression */
    bool counts_keys;  /* private keys, signed tokens and password hashes */
    enum value_score least_password;
    bool has_examples; /* so a password such as "test123" does not count */
};

struct scan {
    const char *start, *end;
    enum text_kind kind;
    const struct rule *rule;
};

/* shapes.c */
bool has_known_shape(const struct scan *scan, struct bytes word, const char *at);
bool is_table_of_passwords(const char *text);
/* named_values.c */
bool is_secret_setting(const struct scan *scan, struct bytes name, const char *at);
bool is_random_variable(const struct scan *scan, struct bytes name, const char *at);

static inline size_t span(const char *at, const char *letters, size_t most)
{
    size_t length = 0;
    while (length < most && at[length] && strchr(letters, at[length]))
        length++;
    return length;
}

static inline size_t span_until(const char *at, const char *letters, size_t most)
{
    size_t length = 0;
    while (length < most && !strchr(letters, at[length]))
        length++;
    return length;
}

static inline const char *skip(const char *at, const char *letters)
{
    return at + span(at, letters, MAX_VALUE);
}

static inline bool has_prefix(const char *at, const char *prefix)
{
    return strncasecmp(at, prefix, strlen(prefix)) == 0;
}

static inline bool is_word_letter(char letter)
{
    return (unsigned char)((letter | 0x20) - 'a') < 26 || (unsigned char)(letter - '0') < 10 ||
           letter == '_' || letter == '-' || letter == '.';
}

static inline size_t base64_span(const char *at, size_t most)
{
    size_t length = 0;
    while (length < most && (is_word_letter(at[length]) || at[length] == '+' || at[length] == '/'))
        length++;
    return length;
}

/* The last letter before `at` that is not a blank or a quote; a newline at the start of the text. */
static inline char letter_before(const struct scan *scan, const char *at)
{
    for (size_t left = MAX_VALUE; at > scan->start && left; left--)
        if (!*--at || !strchr(" \t\"'", *at))
            return *at;
    return '\n';
}

static inline bool is_at_line_end(const char *at)
{
    return strchr("\r\n#;", *skip(at, " \t"));
}

static inline bool is_snippet(const struct scan *scan)
{
    return scan->kind == TEXT_CODE && scan->end - scan->start <= MAX_SNIPPET;
}
