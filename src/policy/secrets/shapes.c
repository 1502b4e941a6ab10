/* Knows secrets by their shape: tokens, keys, hashes, and the places where a password goes. */
#include "policy/secrets/scan.h"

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
bool is_table_of_passwords(const char *text)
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
bool has_known_shape(const struct scan *scan, struct bytes word, const char *at)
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
