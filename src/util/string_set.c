/* A set of strings, in libc's balanced tree. */
#include "util/string_set.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

bool set_has(const struct string_set *set, const char *text)
{
    return tfind(text, &set->tree, compare);
}

bool set_add(struct string_set *set, const char *text)
{
    if (set_has(set, text))
        return false;
    if (!tsearch(text, &set->tree, compare))
        out_of_memory();
    PUSH(set->added, text);
    return true;
}

void set_truncate(struct string_set *set, size_t count)
{
    while (set->added.count > count)
        tdelete(set->added.items[--set->added.count], &set->tree, compare);
}

void set_free(struct string_set *set)
{
    set_truncate(set, 0);
    free(set->added.items);
}
