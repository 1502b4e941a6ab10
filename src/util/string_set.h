/* A set of strings that can be cut back to an earlier size. It does not copy them. */
#pragma once

#include "util/memory.h"

struct string_set {
    string_list added; /* in order */
    void *tree;
};

/* Returns false if the text was there already. */
bool set_add(struct string_set *set, const char *text);
bool set_has(const struct string_set *set, const char *text);
/* Keeps the first `count` that were added. */
void set_truncate(struct string_set *set, size_t count);
void set_free(struct string_set *set);
