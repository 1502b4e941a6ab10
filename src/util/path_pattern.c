/* Matches a relative path against a glob. The path may be a job's choice, so the time grows only with the
 * product of the two lengths. */
#include "util/path_pattern.h"

#include "util/buffer.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static string_list split(struct buffer *copy, const char *path)
{
    string_list names = {0};
    buffer_add_string(copy, path);
    for (char *rest = copy->data, *name; (name = strsep(&rest, "/"));)
        PUSH(names, name);
    return names;
}

/* At the end of a pattern, two stars are as one: a folder brings its content anyway. */
static bool is_any_depth(const string_list *parts, size_t index)
{
    return index + 1 < parts->count && same(parts->items[index], "**");
}

/* `reached[i]` says whether the names so far can lead to part i. This moves it on by one name. */
static void advance(const string_list *parts, bool *reached, const char *name)
{
    for (size_t i = 0; i < parts->count; i++)
        reached[i + 1] |= reached[i] && is_any_depth(parts, i);
    reached[parts->count] = false;
    for (size_t i = parts->count; i-- > 0;) {
        bool matches = reached[i] && fnmatch(parts->items[i], name, FNM_PERIOD) == 0;
        reached[i] = matches && is_any_depth(parts, i);
        reached[i + 1] |= matches && !is_any_depth(parts, i);
    }
}

unsigned pattern_match(const char *pattern, const char *path)
{
    scoped_buffer pattern_copy = {0};
    scoped_buffer path_copy = {0};
    string_list parts = split(&pattern_copy, pattern), names = split(&path_copy, path);
    scoped bool *reached = memset(resize(NULL, parts.count + 1), 0, parts.count + 1);
    unsigned flags = 0;
    reached[0] = true;
    FOR_EACH (name, names) {
        flags |= reached[parts.count] ? PATTERN_NAMES_ABOVE : 0;
        advance(&parts, reached, *name);
    }
    for (size_t i = 0; i <= parts.count; i++)
        if (reached[i])
            flags |= i == parts.count ? PATTERN_NAMES_IT : PATTERN_MAY_NAME_BELOW;
    free(parts.items);
    free(names.items);
    return flags;
}

unsigned patterns_match(const string_list *patterns, const char *path)
{
    unsigned flags = 0;
    FOR_EACH (pattern, *patterns)
        flags |= pattern_match(*pattern, path);
    return flags;
}
