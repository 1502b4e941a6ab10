/* Judges each line of a short, untrusted text by the shape of its fields. */
#include "policy/secrets/unnamed.h"

#include "policy/secrets/words.h"

#include <ctype.h>
#include <string.h>

enum { MAX_TEXT = 4096, MAX_LIST = 1024, MAX_FIELDS = 5, MAX_LABEL = 48 };
enum { MIN_KEY = 24, MAX_KEY = 128, MIN_HEX_KEY = 32, COMMIT_ID_LENGTH = 40, PAIR_BYTES = 64 };

#define SEPARATORS " \t\r\n\"'`:,;=<>()]"

/* With one of these shortly before it on its line, a random value is no secret. */
static const char public_words[] =
    " build cert certificate checksum cid commit data digest ecdsa ed etag fingerprint git guid hash hashes "
    "id"
    " ids integrity md nonce pub pubkey public publishable ref rev revision rsa sha signature sum uid uuid"
    " version ";
/* A name follows one of these, and then perhaps a password, under a label in any language. */
static const char account_words[] =
    " -u account benutzer createuser login user username usuario utilisateur ";

static bool is_random_key(struct bytes field)
{
    const char *dot = memrchr(field.data, '.', field.length); /* a signed token has several parts */
    field = dot ? (struct bytes){dot + 1, field.length - (size_t)(dot + 1 - field.data)} : field;
    size_t capitals = 0; /* a long name from code has fewer */
    for (size_t i = 0; i < field.length; i++)
        capitals += isupper((unsigned char)field.data[i]) != 0;
    return field.length >= MIN_KEY && capitals * 4 >= field.length && is_mixed_case_random(field);
}

static bool is_hex_key(struct bytes field)
{
    return field.length >= MIN_HEX_KEY && strspn(field.data, "0123456789abcdefABCDEFx") == field.length &&
           score_value(field) == VALUE_RANDOM;
}

/* A list of users, or a password alone: a few values on each line, and no syntax. */
static bool is_bare_list(const char *text)
{
    for (const char *at = text; *at; at += strspn(at, "\r\n")) {
        const char *end = at + strcspn(at, "\r\n");
        for (size_t fields = 0; *at != '#' && (at += strspn(at, " \t")) < end; at += strcspn(at, " \t\r\n")) {
            size_t length = strcspn(at, " \t\r\n"), plain = strcspn(at, "=<>{}()| \t\r\n");
            if (++fields > MAX_FIELDS || at[length - 1] == ':' || plain + strspn(at + plain, "=") < length ||
                !plain)
                return false;
        }
        at = end;
    }
    return true;
}

/* As Solana's tools write one: a JSON array of its bytes. */
static bool is_key_pair(struct bytes text)
{
    size_t numbers = 1, large = 0;
    if (text.data[0] != '[' || strspn(text.data + 1, "0123456789, ]\n") + 1 != text.length)
        return false;
    for (const char *at = text.data; (at = strchr(at + 1, ',')); numbers++)
        large += strspn(at + 1 + (at[1] == ' '), "0123456789") == 3;
    return numbers == PAIR_BYTES && large > PAIR_BYTES / 3;
}

/* A wallet's recovery phrase: 12 or 24 words, each of three to eight small letters. */
static bool is_seed_phrase(const char *at)
{
    size_t words = 0;
    for (size_t length; (length = strspn(at, "abcdefghijklmnopqrstuvwxyz")) >= 3 && length <= 8; words++)
        at += length + (at[length] == ' ');
    return (words == 12 || words == 24) && !at[strspn(at, "\r\n")];
}

struct field {
    struct bytes text, before; /* the second is the start of its line */
    bool is_quoted, is_last;
    size_t since_account; /* fields since a word such as "user" */
};

struct short_text {
    enum text_kind kind;
    size_t length;
    bool has_telling_name, is_list;
};

static bool is_secret_in_code(const struct short_text *file, const struct field *field)
{
    /* A string that opens its line is one of a table, or an example's output. */
    if (!field->is_quoted || strspn(field->before.data, " \t") + 1 == field->before.length)
        return false;
    return (file->has_telling_name || file->kind == TEXT_SETTINGS_IN_CODE) &&
           (is_random_key(field->text) ||
            (is_hex_key(field->text) && field->text.length != COMMIT_ID_LENGTH));
}

static bool is_secret_in_data(const struct short_text *file, const struct field *field)
{
    struct bytes text = field->text, before = field->before;
    bool is_key = file->has_telling_name ||
                  (has_part_among(" key secret token ", before) && file->length <= MAX_LIST / 2);
    if (is_random_key(text))
        return is_key || file->is_list ||
               (file->kind == TEXT_SETTINGS && before.length && text.length <= MAX_KEY);
    if (is_hex_key(text)) {
        bool is_variable = before.length && text.data[-1] == '=' &&
                           strspn(before.data, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") + 1 == before.length;
        bool is_alone =
            text.length != COMMIT_ID_LENGTH &&
            (text.length + 2 >= file->length || (file->is_list && before.length && text.data[-1] == ':'));
        return (field->is_last || field->is_quoted) && (is_key || is_variable || is_alone);
    }
    if (is_typed_password(text) &&
        ((field->is_last && (file->is_list || file->has_telling_name)) ||
         memchr(text.data + 1, '!', text.length - 1) ||
         (field->since_account >= 2 && field->since_account <= 3 && *before.data != '#')))
        return true;
    return field->is_last && file->is_list && file->has_telling_name &&
           strcspn(text.data, "./_") >= text.length && score_value(text) >= VALUE_MIXED;
}

bool has_unnamed_secret(struct bytes text, enum text_kind kind, bool has_telling_name)
{
    bool is_code = kind == TEXT_CODE || kind == TEXT_SETTINGS_IN_CODE;
    if (!text.length || text.length > MAX_TEXT || strstr(text.data, "-----BEGIN") ||
        !(is_code || kind == TEXT_SETTINGS || kind == TEXT_PROSE))
        return false;
    const struct short_text file = {kind, text.length, has_telling_name,
                                    text.length <= MAX_LIST && is_bare_list(text.data)};
    size_t since_account = MAX_TEXT;
    for (const char *line = text.data, *at = line; *at;) {
        const char *end = at + strcspn(at, SEPARATORS);
        if (end == at) {
            line = *at++ == '\n' ? at : line;
            continue;
        }
        const struct field field = {{at, (size_t)(end - at)},
                                    {line, (size_t)(at - line)},
                                    .is_quoted = at > line && strchr("\"'", at[-1]) && *end == at[-1],
                                    .is_last = strchr("\r\n", end[strspn(end, " \t\"'*=")]) && *line != '#',
                                    .since_account = ++since_account};
        size_t label = MIN(field.before.length, MAX_LABEL);
        if ((is_code ? is_secret_in_code(&file, &field) : is_secret_in_data(&file, &field)) &&
            !has_part_among(public_words, (struct bytes){at - label, label}))
            return true;
        if (is_among(account_words, field.text))
            since_account = 0;
        at = end;
    }
    return is_key_pair(text) || is_seed_phrase(text.data);
}
