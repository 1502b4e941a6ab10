/* Finds secrets in untrusted text, in one pass over its words. A secret is a token or a key of a known shape,
 * a password in a URL, or a setting whose name and value together score enough. */
#include "policy/secrets/text.h"

#include "policy/secrets/words.h"
#include "util/memory.h"

#include <ctype.h>
#include <string.h>

/* Code as short as this was typed in, and not generated. */
enum { MAX_SNIPPET = 2048 };
/* Nothing looks further than this from a word. */
enum { MAX_NAME = 100, MAX_VALUE = 256, MAX_URL_USER = 2048, MIN_TOKEN = 20, NEVER_ENOUGH = 7 };

static const struct rule {
    unsigned least_score;
    bool needs_quotes; /* a bare value is an expression */
    bool counts_keys;  /* private keys, signed tokens and password hashes */
    enum value_score least_password;
    bool has_examples; /* so a password such as "test123" does not count */
} rules[] = {
    [TEXT_SETTINGS] = {4, false, true, VALUE_WORD},
    [TEXT_SETTINGS_IN_CODE] = {4, true, true, VALUE_WORD},
    [TEXT_PROSE] = {5, false, true, VALUE_MIXED},
    [TEXT_EXAMPLE] = {5, false, true, VALUE_MIXED, true},
    [TEXT_CODE] = {5, true, true, VALUE_MIXED, true},
    [TEXT_TEST] = {NEVER_ENOUGH, true, false, VALUE_RANDOM},
    [TEXT_HTTP_CACHE] = {NEVER_ENOUGH, true, false, VALUE_WORD},
};

struct scan {
    const char *start, *end;
    enum text_kind kind;
    const struct rule *rule;
};

static size_t span(const char *at, const char *letters, size_t most)
{
    size_t length = 0;
    while (length < most && at[length] && strchr(letters, at[length]))
        length++;
    return length;
}

static size_t span_until(const char *at, const char *letters, size_t most)
{
    size_t length = 0;
    while (length < most && !strchr(letters, at[length]))
        length++;
    return length;
}

static const char *skip(const char *at, const char *letters)
{
    return at + span(at, letters, MAX_VALUE);
}

static bool has_prefix(const char *at, const char *prefix)
{
    return strncasecmp(at, prefix, strlen(prefix)) == 0;
}

static bool is_word_letter(char letter)
{
    return (unsigned char)((letter | 0x20) - 'a') < 26 || (unsigned char)(letter - '0') < 10 ||
           letter == '_' || letter == '-' || letter == '.';
}

static size_t base64_span(const char *at, size_t most)
{
    size_t length = 0;
    while (length < most && (is_word_letter(at[length]) || at[length] == '+' || at[length] == '/'))
        length++;
    return length;
}

/* The last letter before `at` that is not a blank or a quote; a newline at the start of the text. */
static char letter_before(const struct scan *scan, const char *at)
{
    for (size_t left = MAX_VALUE; at > scan->start && left; left--)
        if (!*--at || !strchr(" \t\"'", *at))
            return *at;
    return '\n';
}

static bool is_at_line_end(const char *at)
{
    return strchr("\r\n#;", *skip(at, " \t"));
}

static bool is_snippet(const struct scan *scan)
{
    return scan->kind == TEXT_CODE && scan->end - scan->start <= MAX_SNIPPET;
}

/* Where the text is found within reach of `at`, or NULL. */
static const char *find_near(const char *at, const char *text)
{
    return memmem(at, strnlen(at, MAX_VALUE), text, strlen(text));
}

/* `at` follows "://". A user with no password may be a token. */
static bool url_has_password(const struct scan *scan, struct bytes scheme, const char *at)
{
    static const char *const webhooks[] = {"hooks.slack.com/services/", "discord.com/api/webhooks/",
                                           "discordapp.com/api/webhooks/"};
    for (size_t i = 0; i < LENGTH(webhooks); i++)
        if (has_prefix(at, webhooks[i]))
            return base64_span(at + strlen(webhooks[i]), MAX_VALUE) >= MIN_TOKEN && scan->kind != TEXT_TEST;
    size_t length = span_until(at, "@/ \t\r\n\"'<>", MAX_URL_USER);
    if (at[length] != '@')
        return false;
    const char *colon = memchr(at, ':', length), *start = colon ? colon + 1 : at;
    struct bytes password = {start, (size_t)(at + length - start)};
    if (colon && (!password.length || is_among(" x-oauth-basic x ", password)))
        password = (struct bytes){at, (size_t)(colon - at)};
    if (is_among(" pass pwd secret token user username git anonymous ", password))
        return false;
    if (colon && is_snippet(scan) && !is_among(" bar baz foo test ", password))
        return score_value(password) >= VALUE_WORD;
    /* A forge puts the user's name in the URL to clone. */
    bool may_be_token = is_among(" http https ", scheme) && !has_prefix(at + length, "@git") &&
                        !has_prefix(at + length, "@bitbucket");
    return score_value(password) >= (colon || may_be_token ? scan->rule->least_password : VALUE_RANDOM);
}

/* `at` follows "-----BEGIN". Code that only names the header has no key after it. */
static bool is_private_key(const struct scan *scan, const char *at)
{
    size_t length = span_until(at, "-\n", MAX_NAME);
    if (!memmem(at, length, "PRIVATE KEY", 11) && !memmem(at, length, "Static key", 10))
        return false;
    at += length;
    if (scan->kind == TEXT_SETTINGS && strchr("\r\n\\", *skip(at, "-")))
        return true;
    for (const char *end = at + strnlen(at, MAX_VALUE); at < end; at += base64_span(at, MAX_NAME) + 1)
        if (base64_span(at, MAX_NAME) >= 48)
            return true;
    return false;
}

/* As in .pgpass: HOST:PORT:DATABASE:USER:PASSWORD. `at` follows the host. */
static bool is_pgpass_line(const char *at)
{
    size_t digits = span(at + 1, "0123456789", 6);
    if ((digits < 4 || digits > 5) && at[1] != '*')
        return false;
    at += 1 + MAX(digits, 1);
    for (int field = 0; field < 3; field++) {
        size_t length = *at == ':' ? span_until(at + 1, ": \t\r\n", MAX_NAME) : 0;
        if (!length || (field < 2 && !isalpha((unsigned char)at[1]) && at[1] != '*'))
            return false;
        at += 1 + length;
    }
    return is_at_line_end(at);
}

/* As crypt(3) writes one: $METHOD$SALT$HASH. `at` follows the method. */
static bool is_password_hash(const struct scan *scan, struct bytes method, const char *at)
{
    return method.data - scan->start >= 2 && method.data[-1] == '$' && strchr(":'\"", method.data[-2]) &&
           is_among(" 1 5 6 y 2a 2b 2y apr1 ", method) &&
           span(at, "$./abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", MAX_NAME) >
               MIN_TOKEN;
}

/* A JSON Web Key has its private part in "d". `at` follows the name. */
static bool is_web_key(const char *at)
{
    const char *value = skip(at, "\": ");
    return at[1] == ':' && value[-1] == '"' && base64_span(value, MAX_NAME) >= 40 &&
           score_value((struct bytes){value, 40}) == VALUE_RANDOM;
}

static bool is_signed_token(struct bytes word)
{
    const char *claims = starts_with(word.data, "eyJ") ? memchr(word.data, '.', word.length) : NULL;
    const char *signature =
        claims ? memchr(claims + 1, '.', word.length - (size_t)(claims + 1 - word.data)) : NULL;
    return signature && word.data + word.length - signature > MIN_TOKEN;
}

/* What follows "Bearer" or "Basic". */
static bool is_authorization(const struct scan *scan, struct bytes word, const char *at)
{
    struct bytes value = {at + 1, base64_span(at + 1, MAX_VALUE)};
    /* A binary cache has no separator before the value. */
    if (scan->kind == TEXT_HTTP_CACHE)
        return value.length &&
               (has_prefix(at - 5, "Basic") || (word.length > 5 && has_prefix(at - 6, "Bearer")));
    return scan->kind != TEXT_TEST && is_among(" bearer ", word) && score_value(value) == VALUE_RANDOM;
}

/* The password starts at `at`, perhaps with a quote. */
static bool is_password_at(const char *at)
{
    at = skip(at, "\"'");
    return score_value((struct bytes){at, span_until(at, " \"'\r\n", MAX_VALUE)}) >= VALUE_WORD;
}

/* Commands and statements that take a password with no name before it. `at` follows the first word. */
static bool is_command_with_password(struct bytes word, const char *at)
{
    if (has_prefix(word.data, "identified by '"))
        return is_password_at(at + strlen(" by "));
    bool is_joined = starts_with(word.data, "mysql") || starts_with(word.data, "mariadb");
    if (!is_joined && !starts_with(word.data, "sshpass "))
        return false;
    const char *option = memmem(at, span_until(at, "\n|;&", MAX_VALUE), " -p", 3);
    return option && is_password_at(is_joined ? option + 3 : skip(option + 3, " "));
}

/* As in login("me", "password") and connect("host", "me", "password"). `at` is at the bracket. */
static bool is_login_call(struct bytes word, const char *at)
{
    bool is_login = word.length >= 5 && has_prefix(at - 5, "login");
    if (!at[1] || !strchr("\"'", at[1]) ||
        !has_part_among(" auth authenticate connect connection credential credentials login mysqli pdo ",
                        word))
        return false;
    for (int left = 3; left && *(at += 1 + span_until(at + 1, ",)\n", MAX_NAME)) == ','; left--) {
        const char *next = skip(at + 1, " ");
        if (*next != '"' && *next != '\'')
            return false;
        struct bytes value = {next + 1, span_until(next + 1, "\"'\n", MAX_NAME)};
        /* The second string of a connect() is a user, or the handler of a signal. */
        if (!is_made_up(value) && (left < 3 || !has_part_among(" connect ", word)) &&
            (is_login ? is_password_at(next) : is_typed_password(value)))
            return true;
    }
    return false;
}

/* Go's USER:PASSWORD@tcp(HOST), a Telegram bot's token, and a Secret of Kubernetes. `at` is at the colon. */
static bool is_secret_pair(struct bytes word, const char *at)
{
    struct bytes value = {at + 1, span_until(at + 1, "@ \"'\r\n", MAX_NAME)};
    if (starts_with(value.data + value.length, "@tcp("))
        return !is_among(" pass pwd secret ", value) && score_value(value) >= VALUE_WORD;
    if (starts_with(word.data, "kind: Secret") && is_at_line_end(at + strlen(": Secret")))
        return find_near(at, "\ndata:") || find_near(at, "\nstringData:");
    return word.length >= 8 && isdigit((unsigned char)at[-1]) && starts_with(value.data, "AA") &&
           base64_span(value.data, MAX_NAME) == 35 && score_value(value) == VALUE_RANDOM;
}

/* A browser's state, as test drivers save it after a login. `at` follows "cookies". */
static bool has_saved_cookie(const char *at)
{
    const char *field = find_near(at, "\"value\":"),
               *value = field ? skip(field + strlen("\"value"), "\": ") : "";
    return *skip(at, "\": ") == '[' &&
           score_value((struct bytes){value, span_until(value, "\"", MAX_VALUE)}) == VALUE_RANDOM;
}

/* A table whose heading has a column of passwords, and whose first row fills it. */
static bool is_table_of_passwords(const char *text)
{
    const char *cell = text + span_until(text, "\n", MAX_URL_USER);
    if (!*cell++ || span_until(text, ",", MAX_NAME) >= span_until(text, "\n=:({", MAX_NAME))
        return false;
    for (const char *name = text;; name++, cell++) {
        struct bytes heading = {name, span_until(name, ",\n", MAX_NAME)};
        if (!memchr(name, ' ', heading.length) && score_name(heading) == NAME_CERTAIN && *cell != ',' &&
            score_value((struct bytes){cell, span_until(cell, ",\r\n", MAX_VALUE)}) >= VALUE_WORD)
            return true;
        name += heading.length;
        cell += span_until(cell, ",\n", MAX_VALUE);
        if (*name != ',' || *cell != ',')
            return false;
    }
}

/* Secrets that need no name. `at` follows the word. */
static bool has_known_shape(const struct scan *scan, struct bytes word, const char *at)
{
    const struct rule *rule = scan->rule;
    if (word.length >= MIN_TOKEN && (is_issued_token(word) || (rule->counts_keys && is_signed_token(word))))
        return true;
    if (*at == ':' && at[1] == '/' && at[2] == '/')
        return url_has_password(scan, word, at + 3);
    /* Java's properties files escape the colon. */
    if (*at == '\\' && starts_with(at, "\\://"))
        return url_has_password(scan, word, at + 4);
    if (*at == '(')
        return rule->counts_keys && is_login_call(word, at);
    if (*at == ':' && rule->counts_keys)
        return is_secret_pair(word, at) ||
               (word.data[0] == 'P' && starts_with(word.data, "PuTTY-User-Key-File-")) ||
               (scan->kind == TEXT_SETTINGS && is_pgpass_line(at) && letter_before(scan, word.data) == '\n');
    if (*at == '$')
        return rule->counts_keys && is_password_hash(scan, word, at);
    if (*at == '"')
        return rule->counts_keys &&
               ((word.length == 1 && word.data[0] == 'd' && is_web_key(at)) ||
                (word.length == 7 && starts_with(word.data, "cookies") && has_saved_cookie(at)));
    if (*at != ' ')
        return false;
    if (rule->counts_keys && is_command_with_password(word, at))
        return true;
    if (word.length >= 5 && (at[-1] == 'r' || at[-1] == 'c') && (at[-2] == 'e' || at[-2] == 'i'))
        return is_authorization(scan, word, at);
    if (word.length >= 10 && at[-1] == 'N' && starts_with(at - 10, "-----BEGIN"))
        return rule->counts_keys && is_private_key(scan, at);
    if (!rule->needs_quotes && (word.data[0] == '-' || at[-1] == 'h') && is_among(" -u --user auth ", word)) {
        const char *user = skip(at, " \"'"), *colon = user + span_until(user, ": \n", MAX_NAME);
        /* docker and chown take a user and a group in the same way. */
        enum value_score least = word.data[0] == '-' ? VALUE_MIXED : rule->least_password;
        return *colon == ':' &&
               score_value((struct bytes){colon + 1, span_until(colon + 1, " \"'\r\n", MAX_VALUE)}) >= least;
    }
    return word.length == 8 && scan->kind == TEXT_PROSE &&
           starts_with(word.data, "Netscape HTTP Cookie File");
}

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

static bool is_secret_setting(const struct scan *scan, struct bytes name, const char *at)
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
static bool is_random_variable(const struct scan *scan, struct bytes name, const char *at)
{
    return scan->kind == TEXT_SETTINGS && *at == '=' && isupper((unsigned char)name.data[0]) &&
           !has_letter(name, islower) && is_mixed_case_random(read_value(at + 1).text) &&
           !has_part_among(" checksum digest hash id integrity public publishable sha sum version ", name);
}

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
