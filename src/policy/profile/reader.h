/* Turns the text of a profile into assignments. Sections and keys are checked here, and values later. */
#pragma once

#include "policy/profile/keys.h"

enum { PROFILE_MAX_BYTES = 1024 * 1024, PROFILE_MAX_LINE = 4096 };

struct profile_text {
    const char *name; /* for messages */
    const char *folder;
    enum origin_kind kind;
    const char *bytes; /* followed by a NUL */
    size_t length;
};

struct assignment {
    const struct key *key;
    struct text_setting setting;
};

typedef ARRAY(struct assignment) assignment_list;

int profile_read(const struct profile_text *text, assignment_list *assignments, struct error *error);
/* Checks and stores the value. An error names the place and the key. */
int assignment_apply(const struct assignment *assignment, struct profile *profile, struct error *error);
