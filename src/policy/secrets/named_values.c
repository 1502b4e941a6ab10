/* Reads the value that follows a name, in any syntax, and scores the two together. */
#include "policy/secrets/scan.h"

enum separator { NO_SEPARATOR, BY_BLANK, BY_COLON, BY_SIGN };

/* As in name="token" value="...", or a property list. */
static const char *skip_to_value_field(const char *at)
{
    at = skip(at + (has_prefix(at, "</key>") ? 6 : has_prefix(at, "</name>") ? 7 : 0), " \t\r\n,\"'");
    if (has_prefix(at, "<string>") || has_prefix(at, "<value>"))
        return strchr(at, '>') + 1;
    const char *after = has_prefix(at, "value") ? skip(at + 5, "\"' ") : "";
    return *after == '=' || *after == ':' ? after + 1 : NULL;
}

/* Moves `*at` from the end of a name to its value. */
static enum separator pass_separator(const struct scan *scan, struct bytes name, const char **at)
{
    const char *field = skip_to_value_field(*at), *closed = skip(*at, "\\\"']"), *next = skip(closed, " \t");
    char before = letter_before(scan, name.data);
    size_t sign = span(next, ":?+", 1) + 1;
    if (field)
        return *at = field, BY_SIGN;
    if (next[sign - 1] == '=')
        return *at = next + sign + (next[sign] == '>'), next[sign] == '=' ? NO_SEPARATOR : BY_SIGN;
    /* A declaration with a type, as in `key: String = "value"`. */
    if (*next == ':' && scan->rule->needs_quotes) {
        const char *type = skip(next + 1, " &"), *after = skip(type + base64_span(type, MAX_NAME), " ?");
        if (after > type && after[0] == '=' && after[1] == ' ')
            return *at = after + 1, BY_SIGN;
    }
    if (*next == ':')
        return *at = next + 1, next[1] == ':' ? NO_SEPARATOR : BY_COLON;
    if (starts_with(next, "<-"))
        return *at = next + 2, BY_SIGN;
    /* An element of XML, after any attributes; or a call such as define('NAME', 'value'). */
    next += before == '<' ? span_until(next, "<>\n", MAX_NAME) : 0;
    if ((*next == '>' && before == '<') || (*next == ',' && before == '(' && closed > *at))
        return *at = next + 1, BY_SIGN;
    bool has_blank = closed == *at && next > closed;
    *at = next;
    return has_blank ? BY_BLANK : NO_SEPARATOR;
}

struct value {
    struct bytes text;
    bool is_quoted;
    const char *rest; /* of the line */
};

static struct value read_value(const char *at)
{
    at = skip(at, " \t");
    /* YAML may have the value on the next line. */
    if ((*at == '>' || *at == '|') && *skip(at + 1, "-\r") == '\n')
        at = skip(at + 1, "-\r\n ");
    at += strchr("\\bru", *at) && *at && (at[1] == '"' || at[1] == '\'');
    bool is_quoted = *at == '"' || *at == '\'';
    const char ends[] = {*at, '\r', '\n', '\0'};
    at += is_quoted;
    /* The credential follows the name of its scheme. */
    if (has_prefix(at, "bearer ") || has_prefix(at, "basic ") || has_prefix(at, "token "))
        at = strchr(at, ' ') + 1;
    size_t length = span_until(at, is_quoted ? ends : " \t\r\n;,&<\"'", MAX_VALUE);
    return (struct value){{at, length}, is_quoted, at + length + (is_quoted && at[length])};
}

static bool has_letter(struct bytes text, int (*is_of_kind)(int))
{
    for (size_t i = 0; i < text.length; i++)
        if (is_of_kind((unsigned char)text.data[i]))
            return true;
    return false;
}

static bool is_app_password(const char *at)
{
    for (int group = 0; group < 4; group++, at += 5)
        if (span(at, "abcdefghijklmnopqrstuvwxyz", 5) != 4 || !strchr(group < 3 ? " " : "\"'\r\n", at[4]) ||
            (group < 3 && !at[4]))
            return false;
    return true;
}

static bool is_expression(struct value value)
{
    return !value.is_quoted && span_until(value.text.data, "([{", value.text.length) < value.text.length &&
           (strchr(")]}([{", value.text.data[value.text.length - 1]) || !is_at_line_end(value.rest));
}

/* Whether one word comes before `at` on its line, as in "SetEnv NAME". */
static bool follows_one_word(const struct scan *scan, const char *at)
{
    size_t back = MIN((size_t)(at - scan->start), MAX_NAME);
    const char *newline = memrchr(at - back, '\n', back),
               *word = skip(newline ? newline + 1 : at - back, " \t");
    return word < at && skip(word + base64_span(word, MAX_NAME), " \t") == at;
}

bool is_secret_setting(const struct scan *scan, struct bytes name, const char *at)
{
    unsigned name_score = score_name(name);
    char before = letter_before(scan, name.data);
    bool is_name_quoted = *at == '"', is_variable = !has_letter(name, islower);
    enum separator separator = name_score ? pass_separator(scan, name, &at) : NO_SEPARATOR;
    if (!separator)
        return false;
    struct value value = read_value(at);
    bool repeats_name =
        value.text.length == name.length && strncasecmp(value.text.data, name.data, name.length) == 0;
    /* A URL or a connection string has bare values, even in code. */
    bool is_in_string = name.data > scan->start && name.data[name.length] == '=' && !is_made_up(value.text) &&
                        strchr(*value.rest == '"' || *value.rest == '\'' ? "?&; " : "?&", name.data[-1]);
    /* In JSON, "key" names the field of a record. */
    if ((scan->rule->needs_quotes && !value.is_quoted && !is_in_string) || is_expression(value) ||
        repeats_name || (scan->rule->has_examples && is_made_up(value.text)) ||
        (is_name_quoted && is_among(" key keys ", name)))
        return false;
    /* Google shows the password for an app as four groups of four letters. */
    if (name_score == NAME_CERTAIN && scan->kind == TEXT_SETTINGS && is_app_password(value.text.data))
        return true;
    unsigned value_score = score_value(value.text);
    bool is_phrase = value.is_quoted ? memchr(value.text.data, ' ', value.text.length) != NULL
                                     : *value.rest == ' ' && isalpha((unsigned char)*skip(value.rest, " "));
    /* Sentences put words after "password" too. */
    bool may_be_prose =
        separator == BY_BLANK
            ? is_phrase || (!value.is_quoted && (before != '\n' || !is_at_line_end(value.rest)))
            : is_phrase && !(separator == BY_SIGN && (is_variable || !value.is_quoted)) &&
                  !has_part_among(" passphrase mnemonic ", name);
    /* These settings leave no doubt: Name "two words", and a command's last two words, NAME value. */
    if (scan->kind == TEXT_SETTINGS && name_score == NAME_CERTAIN && separator != BY_COLON &&
        is_at_line_end(value.rest) &&
        (value.is_quoted
             ? before == '\n' && islower((unsigned char)value.text.data[0]) && !name_has_clue(value.text)
             : is_variable && memchr(name.data, '_', name.length) && follows_one_word(scan, name.data)))
        may_be_prose = false;
    bool is_directive = name.data[0] == '-' || is_among(" password ", name) ||
                        ((is_variable || name_score == NAME_CERTAIN) && is_at_line_end(value.rest));
    if (separator == BY_BLANK && may_be_prose && !is_directive)
        return false;
    /* Beside a user's name, "pass" is no verdict of a test. */
    if (name_score == NAME_LIKELY && !is_phrase && has_part_among(" pass pw pwd ", name) && !is_variable &&
        separator != BY_BLANK) {
        size_t back = MIN((size_t)(name.data - scan->start), MAX_NAME);
        name_score = memmem(name.data - back, back, "user", 4) ? NAME_CERTAIN : name_score;
    }
    /* A signed URL is a credential. */
    if (is_in_string && is_among(" sig ", name) && value_score == VALUE_RANDOM)
        return true;
    bool is_typed_in = is_snippet(scan) && name_score == NAME_CERTAIN && !score_name(value.text) &&
                       span(value.text.data, "abcdefghijklmnopqrstuvwxyz", MAX_VALUE) == value.text.length;
    return value_score && is_typed_in + name_score + value_score >= scan->rule->least_score + may_be_prose;
}

/* As in a .env file, where the name is often only a service's. */
bool is_random_variable(const struct scan *scan, struct bytes name, const char *at)
{
    return scan->kind == TEXT_SETTINGS && *at == '=' && isupper((unsigned char)name.data[0]) &&
           !has_letter(name, islower) && is_mixed_case_random(read_value(at + 1).text) &&
           !has_part_among(" checksum digest hash id integrity public publishable sha sum version ", name);
}
