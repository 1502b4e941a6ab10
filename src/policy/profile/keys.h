/* The table of profile keys, and how to find, set and show a key. */
#pragma once

#include "policy/profile/profile.h"
#include "util/buffer.h"

enum key_type {
    KEY_SIZE,  /* needs a unit */
    KEY_BYTES, /* a size that may be a bare number */
    KEY_TIME,
    KEY_COUNT,
    KEY_FRACTION,
    KEY_CHOICE,
    KEY_TEXT,
    KEY_COMMAND,
    KEY_PATH,
    KEY_LOADER, /* stores nothing of its own: adds the lines of a built-in loader to [file] */
    KEY_LIST,
    KEY_LABELLED, /* one value for each label of its section */
    KEY_VARIABLE, /* any name is a key */
    KEY_TYPES
};

/* What a session's step may do with a key. */
enum step_access { STEP_CANNOT_CHANGE, STEP_LOWERS, STEP_SETS };

struct key {
    const char *section, *name;
    enum key_type type;
    size_t offset;
    enum step_access in_step;
    uint64_t min, max;
    bool may_be_off, may_be_auto;
    bool clears_label; /* an empty value removes those with its label, and stays as a sign of that */
    const char *choices[6];
    /* Checks a text value, and may normalize it. */
    int (*check)(struct text_setting *setting, struct error *error);
};

/* Which kind of setting a key's field is. */
enum key_storage { STORES_NOTHING, STORES_NUMBER, STORES_TEXT, STORES_LIST };

static inline enum key_storage key_storage(const struct key *key)
{
    static const enum key_storage of_type[] = {
        [KEY_SIZE] = STORES_NUMBER,  [KEY_BYTES] = STORES_NUMBER,    [KEY_TIME] = STORES_NUMBER,
        [KEY_COUNT] = STORES_NUMBER, [KEY_FRACTION] = STORES_NUMBER, [KEY_CHOICE] = STORES_NUMBER,
        [KEY_TEXT] = STORES_TEXT,    [KEY_COMMAND] = STORES_TEXT,    [KEY_PATH] = STORES_TEXT,
        [KEY_LIST] = STORES_LIST,    [KEY_LABELLED] = STORES_LIST,   [KEY_VARIABLE] = STORES_LIST};
    _Static_assert(LENGTH(of_type) == KEY_TYPES, "each type has a row");
    return of_type[key->type];
}

extern const struct key keys[];
extern const size_t key_count;

struct section {
    const char *name;
    const char *label; /* "/etc/x" in [file /etc/x], else NULL */
};

int section_parse(const char *header, struct section *section, struct error *error);
const struct key *key_find(const struct section *section, const char *name, struct error *error);
/* Whether quotes and spaces are kept: the shell has already parsed a variable or a path in an option. */
bool key_is_literal(const struct key *key, enum origin_kind kind);
/* `setting->value` still has its quotes. */
int key_assign(const struct key *key, struct profile *profile, struct text_setting setting,
               struct error *error);
/* A number, as it would be written for this key. */
const char *key_show_number(const struct key *key, uint64_t value);
/* A key's current values, as they would be written. */
list_setting key_values(const struct key *key, const struct profile *profile);
