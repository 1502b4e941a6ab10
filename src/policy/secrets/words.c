/* The vocabulary of the check for secrets. The words are untrusted, and may be of any length. */
#include "policy/secrets/words.h"

#include "util/memory.h"

#include <ctype.h>
#include <string.h>

enum { MAX_WORD = 40, MAX_PARTS = 16, MIN_MIXED = 6, MIN_TYPED = 8, MIN_RANDOM = 16, MIN_TOKEN = 20 };

/* A name that ends with one of these, even within a word, is a secret's. */
static const char *const certain_endings[] = {
    "password",  "passwd",      "passphrase",  "secret",      "secretkey",    "apikey",    "accesskey",
    "authtoken", "accesstoken", "apitoken",    "requirepass", "masterauth",   "storepass", "keypass",
    "dbpass",    "sshpass",     "rootpw",      "bindpw",      "presharedkey", "userpass",  "passwort",
    "kennwort",  "authtok",     "rocommunity", "rwcommunity", "psk"};

/* With one of these before it, "key", "token" or "pass" is a secret too. */
static const char qualifiers[] =
    " access account admin api app auth bearer become bot client consumer database db deploy encryption ftp "
    "gh "
    "github"
    " gitlab imap jwt ldap licence license login mail master mongo mysql npm oauth personal pg postgres "
    "private"
    " redis refresh registry root secret service shared signing smtp sql ssh sudo user vault vpn wifi ";
/* With one of these before it, or after it, the word names something else. */
static const char harmless_before[] =
    " allow ask bos cache check cls enable eos foreign has have hot idempotency is mask max min need next no "
    "pad"
    " page partition primary prompt pub public publishable require sep show site sort unk use ";
static const char harmless_after[] =
    " algorithm arn bits cmd command count dir endpoint env error field file fingerprint format header id ids"
    " label len length method name path pattern policy prefix prompt provider ref regex size type uri url "
    "var ";

static const char placeholders[] = " any ask auto bool boolean changeme compat default dev disable disabled "
                                   "empty enable enabled example false files md5"
                                   " nil no none null off ok on optional placeholder postgres prompt "
                                   "redacted required str string text todo true"
                                   " undefined unset value yes ";

/* From each service's description of its tokens. The length is that of the shortest whole token. */
static const struct {
    const char *prefix;
    size_t length;
} issued_tokens[] = {{"AGE-SECRET-KEY-1", 60},
                     {"AIza", 39},
                     {"AKIA", 20},
                     {"ASIA", 20},
                     {"ATATT3", 40},
                     {"GOCSPX-", 30},
                     {"SG.", 60},
                     {"dapi", 36},
                     {"dckr_pat_", 30},
                     {"dop_v1_", 60},
                     {"dp.pt.", 40},
                     {"gho_", 24},
                     {"ghp_", 24},
                     {"ghr_", 24},
                     {"ghs_", 24},
                     {"ghu_", 24},
                     {"github_pat_", 31},
                     {"glpat-", 26},
                     {"glrt-", 25},
                     {"glsa_", 37},
                     {"gsk_", 40},
                     {"hf_", 33},
                     {"hvs.", 28},
                     {"lin_api_", 40},
                     {"npm_", 36},
                     {"pplx-", 40},
                     {"pul-", 44},
                     {"pypi-Ag", 50},
                     {"r8_", 36},
                     {"rk_live_", 24},
                     {"rubygems_", 48},
                     {"sbp_", 40},
                     {"shpat_", 36},
                     {"sk-", 27},
                     {"sk_live_", 24},
                     {"sk_test_", 28},
                     {"sntrys_", 40},
                     {"sqp_", 44},
                     {"squ_", 44},
                     {"tskey-", 26},
                     {"whsec_", 30},
                     {"xai-", 44},
                     {"xapp-", 30},
                     {"xoxb-", 24},
                     {"xoxp-", 24},
                     {"ya29.", 40}};

bool is_among(const char *list, struct bytes word)
{
    char spaced[MAX_WORD + 3] = " ";
    if (!word.length || word.length > MAX_WORD || memchr(word.data, 0, word.length))
        return false;
    for (size_t i = 0; i < word.length; i++)
        spaced[i + 1] = (char)tolower((unsigned char)word.data[i]);
    spaced[word.length + 1] = ' ';
    return strstr(list, spaced);
}

static bool begins(struct bytes word, const char *start)
{
    return word.length >= strlen(start) && strncasecmp(word.data, start, strlen(start)) == 0;
}

static bool ends(struct bytes word, const char *end)
{
    size_t length = strlen(end);
    return word.length >= length && strncasecmp(word.data + word.length - length, end, length) == 0;
}

/* Splits at all but letters, and where a capital starts a word. Keeps the last parts of a long name. */
static size_t split_name(struct bytes name, struct bytes parts[MAX_PARTS])
{
    const unsigned char *text = (const unsigned char *)name.data;
    size_t count = 0;
    for (size_t at = 0, start; at < name.length;) {
        if (!isalpha(text[start = at++]))
            continue;
        while (at < name.length && isalpha(text[at]) &&
               !(isupper(text[at]) &&
                 (islower(text[at - 1]) || (at + 1 < name.length && islower(text[at + 1])))))
            at++;
        if (count == MAX_PARTS)
            memmove(parts, parts + 1, --count * sizeof *parts);
        parts[count++] = (struct bytes){name.data + start, at - start};
    }
    return count;
}

bool has_part_among(const char *list, struct bytes name)
{
    struct bytes parts[MAX_PARTS];
    for (size_t left = split_name(name, parts); left; left--)
        if (is_among(list, parts[left - 1]))
            return true;
    return false;
}

#define TRIPLE(a, b, c) ((a) << 16 | (b) << 8 | (c))

bool name_has_clue(struct bytes name)
{
    unsigned last = 0;
    for (size_t i = 0; i < name.length; i++) {
        last = (last << 8 | (unsigned char)name.data[i] | 0x20) & 0xffffff;
        switch (last) {
        case TRIPLE('p', 'a', 's'):
        case TRIPLE('c', 'r', 'e'):
        case TRIPLE('t', 'o', 'k'):
        case TRIPLE('k', 'e', 'y'):
        case TRIPLE('a', 'u', 't'):
        case TRIPLE('p', 'a', 't'):
        case TRIPLE('p', 's', 'k'):
        case TRIPLE('s', 'i', 'g'):
        case TRIPLE('s', 'a', 'l'):
        case TRIPLE('o', 'o', 'k'):
        case TRIPLE('m', 'n', 'e'):
        case TRIPLE('m', 'u', 'n'):
            return true;
        default:
            if ((last & 0xffff) == TRIPLE(0, 'p', 'w'))
                return true;
        }
    }
    return false;
}

/* As if the name ended with this part. */
static enum name_score score_part(struct bytes before, struct bytes part, bool is_capitals)
{
    if (is_among(harmless_before, before))
        return NAME_ORDINARY;
    for (size_t i = 0; i < LENGTH(certain_endings); i++)
        if (ends(part, certain_endings[i]))
            return NAME_CERTAIN;
    bool is_qualified = is_among(qualifiers, before), is_variable = is_capitals && before.length;
    if (is_among(" pass pw pwd token pat ", part))
        return is_qualified || is_variable ? NAME_CERTAIN : NAME_LIKELY;
    /* As in DBPWD and smtppass. */
    for (size_t length = 2; length <= 5 && length < part.length; length++)
        if (is_among(" key pass pw pwd token ", (struct bytes){part.data + part.length - length, length}) &&
            is_among(qualifiers, (struct bytes){part.data, part.length - length}))
            return NAME_CERTAIN;
    if (is_among(" mnemonic ", part))
        return is_capitals || !before.length ? NAME_CERTAIN : NAME_ORDINARY;
    if (is_among(" key ", part))
        return is_qualified ? NAME_CERTAIN : is_variable ? NAME_LIKELY : NAME_POSSIBLE;
    if (is_among(" auth authorization credential credentials creds passwords secrets privatekey ", part) ||
        ends(part, "token"))
        return NAME_LIKELY;
    return is_among(" cookie keys salt sig tokens ", part) ? NAME_POSSIBLE : NAME_ORDINARY;
}

enum name_score score_name(struct bytes name)
{
    struct bytes parts[MAX_PARTS];
    size_t count = split_name(name, parts);
    bool is_capitals = true;
    for (size_t i = 0; i < name.length; i++)
        is_capitals &= !islower((unsigned char)name.data[i]);
    if (!count || is_among(harmless_after, parts[count - 1]))
        return NAME_ORDINARY;
    enum name_score best = NAME_ORDINARY;
    /* One more word may follow, as in SECRET_KEY_BASE or PASSWORD_PROD. */
    for (size_t i = count > 2 ? count - 2 : 0; i < count; i++) {
        enum name_score score = score_part(i ? parts[i - 1] : (struct bytes){0}, parts[i], is_capitals);
        if (i + 1 < count && score)
            score = score == NAME_CERTAIN && is_capitals ? NAME_LIKELY
                    : score > NAME_POSSIBLE              ? NAME_POSSIBLE
                                                         : NAME_ORDINARY;
        best = MAX(best, score);
    }
    return best;
}

bool name_ends_with_secret(struct bytes name)
{
    struct bytes parts[MAX_PARTS];
    size_t count = split_name(name, parts);
    /* As in secrets.prod.yaml. */
    while (count > 1 && is_among(" dev development local old prod production staging ", parts[count - 1]))
        count--;
    struct bytes before = count > 1 ? parts[count - 2] : (struct bytes){0};
    return count && (is_among(" credentials creds passwords secrets ", parts[count - 1]) ||
                     (score_part(before, parts[count - 1], false) == NAME_CERTAIN &&
                      !is_among(" change forgot reset ", before)));
}

struct letters {
    size_t lower, upper, digits, others;
    size_t changes; /* between a digit and a letter, or from a small letter to a capital */
    size_t repeats;
};

static struct letters count_letters(struct bytes word)
{
    struct letters count = {0};
    unsigned char last = ' ';
    for (size_t i = 0; i < word.length; last = (unsigned char)word.data[i++]) {
        unsigned char next = (unsigned char)word.data[i];
        ++*(islower(next)   ? &count.lower
            : isupper(next) ? &count.upper
            : isdigit(next) ? &count.digits
                            : &count.others);
        count.changes += isalnum(last) && isalnum(next) &&
                         (!isdigit(last) != !isdigit(next) || (islower(last) && isupper(next)));
        count.repeats += next == last;
    }
    return count;
}

static bool mentions(struct bytes value, const char *word)
{
    for (; value.length; value.data++, value.length--)
        if (begins(value, word))
            return true;
    return false;
}

/* It stands for a secret that is kept elsewhere, or for none. */
static bool is_placeholder(struct bytes value, struct letters count)
{
    static const char *const starts[] = {"./",      "../",      "~/",    "your", "enc[", "insert",
                                         "replace", "env.",     "env:",  "os.",  "var.", "self.",
                                         "this.",   "process.", "file:", "xxx"};
    if (value.length < 3 || strchr("$%{<[(@\\`&|=?:", value.data[0]) ||
        !(count.lower + count.upper + count.digits) || is_among(placeholders, value) ||
        mentions(value, "://") || mentions(value, "${") || mentions(value, "{{") || mentions(value, "...") ||
        mentions(value, "::"))
        return true;
    for (size_t i = 0; i < LENGTH(starts); i++)
        if (begins(value, starts[i]))
            return true;
    /* A key in base64 may start with a slash too, and a folder's name may look random. */
    size_t top = 1;
    while (top < value.length && islower((unsigned char)value.data[top]))
        top++;
    bool has_plain_top = top > 3 && top < value.length && value.data[top] == '/';
    bool is_path = value.data[0] == '/' && (has_plain_top || count.changes * 5 < value.length);
    bool is_short_number = !count.lower && !count.upper && count.digits < 4;
    bool is_label = begins(value, "passw") && !count.digits;
    return is_path || is_short_number || is_label || ends(value, "_here") || ends(value, "-here");
}

enum value_score score_value(struct bytes value)
{
    struct letters count = count_letters(value);
    if (is_placeholder(value, count))
        return VALUE_PLACEHOLDER;
    size_t letters = count.lower + count.upper;
    if (value.length >= MIN_RANDOM && letters && count.changes * (count.digits ? 6 : 5) >= value.length &&
        !memchr(value.data, ' ', value.length))
        return VALUE_RANDOM;
    /* As in scram-sha-256 and session.token.v2. */
    if (has_part_among(" aes err hmac key oauth pbkdf scram sha token ", value))
        return VALUE_WORD;
    bool has_sign = memchr(value.data, '!', value.length) && !memchr(value.data, ' ', value.length);
    return value.length >= MIN_MIXED && letters && (count.digits || has_sign) ? VALUE_MIXED : VALUE_WORD;
}

static size_t count_among(struct bytes value, const char *letters)
{
    size_t count = 0;
    for (size_t i = 0; i < value.length; i++)
        count += strchr(letters, value.data[i]) != NULL;
    return count;
}

bool is_mixed_case_random(struct bytes value)
{
    struct letters count = count_letters(value);
    return value.length >= MIN_TOKEN && count.lower && count.upper && count.digits &&
           count.others == count_among(value, "+/=_-") && score_value(value) == VALUE_RANDOM;
}

bool is_typed_password(struct bytes value)
{
    struct letters count = count_letters(value);
    size_t signs = count_among(value, "!#$%&*+?@^");
    /* With no sign, a long one is more likely a name from code. */
    return value.length >= MIN_TYPED && value.length <= (signs ? MAX_WORD : MIN_TOKEN) && count.lower > 1 &&
           count.upper && count.digits && count.others == signs + count_among(value, "-") &&
           !is_placeholder(value, count);
}

bool is_made_up(struct bytes value)
{
    static const char *const words[] = {"123",     "change", "demo",  "dummy",  "example", "fake",
                                        "hunter2", "mock",   "passw", "sample", "secret",  "test"};
    for (size_t i = 0; i < LENGTH(words); i++)
        if (mentions(value, words[i]))
            return score_value(value) < VALUE_RANDOM;
    return false;
}

bool is_issued_token(struct bytes word)
{
    for (size_t i = 0; i < LENGTH(issued_tokens); i++) {
        const char *prefix = issued_tokens[i].prefix;
        if (word.data[0] != prefix[0] || word.length < issued_tokens[i].length ||
            strncmp(word.data, prefix, strlen(prefix)) != 0)
            continue;
        struct bytes rest = {word.data + strlen(prefix), word.length - strlen(prefix)};
        struct letters count = count_letters(rest);
        /* Amazon's prefixes are short enough to turn up in base64, or in a constant's name. */
        if (prefix[0] == 'A' && prefix[3] == 'A')
            return word.length == issued_tokens[i].length && !count.lower && !count.others &&
                   !ends(word, "example") && count.repeats * 2 < rest.length;
        if (begins(word, "AIza") && word.length != issued_tokens[i].length)
            return false;
        return (count.digits || count.changes * 5 >= rest.length) && count.others * 8 <= rest.length &&
               count.repeats * 2 < rest.length;
    }
    return false;
}
