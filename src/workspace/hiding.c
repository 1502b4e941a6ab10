/* Matches paths against mounts.hide and mounts.show. It does no I/O. */
#include "workspace/hiding.h"

#include "util/path.h"

#include <dirent.h>
#include <fnmatch.h>
#include <string.h>

#define NOWHERE SIZE_MAX

/* A tree can have a million names, and most patterns are ruled out by one letter. */
static bool could_match(const char *pattern, const char *tail, char last)
{
    char own_last = pattern[strlen(pattern) - 1];
    return (((*pattern ^ *tail) & ~0x20) == 0 || *pattern == '*' || *pattern == '?' || *pattern == '[' ||
            *pattern == '\\') &&
           (((own_last ^ last) & ~0x20) == 0 || own_last == '*' || own_last == '?' || own_last == ']');
}

/* The earliest offset in the path at which one of the patterns starts to match. */
static size_t match(const string_list *patterns, const char *path)
{
    const char *name = path_name(path);
    char last = (char)(*name ? name[strlen(name) - 1] : '/');
    size_t earliest = NOWHERE;
    FOR_EACH (pattern, *patterns) {
        const char *tail = name;
        for (const char *slash = *pattern; (slash = strchr(slash, '/')) && tail > path; slash++)
            for (tail--; tail > path && tail[-1] != '/';)
                tail--;
        if (could_match(*pattern, tail, last) && fnmatch(*pattern, tail, FNM_PATHNAME | FNM_CASEFOLD) == 0)
            earliest = MIN(earliest, (size_t)(tail - path));
    }
    return earliest;
}

/* Whether the first names of some pattern match the end of the path. */
static bool could_match_within(const string_list *patterns, const char *path)
{
    FOR_EACH (pattern, *patterns)
        for (const char *slash = *pattern; (slash = strchr(slash, '/')); slash++) {
            scoped_buffer start = {0};
            buffer_add(&start, *pattern, (size_t)(slash - *pattern));
            if (match(&(string_list){&(const char *){start.data}, 1}, path) != NOWHERE)
                return true;
        }
    return false;
}

int compare_paths(const void *a, const void *b)
{
    return path_compare(*(const char *const *)a, *(const char *const *)b);
}

const char *first_path_within(const string_list *sorted, const char *path)
{
    size_t low = 0, high = sorted->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (path_compare(sorted->items[middle], path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < sorted->count && path_within(sorted->items[low], path) ? sorted->items[low] : NULL;
}

bool is_among_paths(const string_list *sorted, const char *path)
{
    const char *first = first_path_within(sorted, path);
    return first && same(first, path);
}

static bool is_built_in_name(const struct hiding *hiding, const char *path)
{
    return match(&hiding->built_in_hide, path) != NOWHERE || is_among_paths(&hiding->found, path);
}

static enum visibility visibility_of(const struct hiding *hiding, const char *path)
{
    /* Where the name starts that each list has hidden. */
    size_t by_user = NOWHERE, by_built_in = NOWHERE;
    bool is_in_shown = false;
    const char *exempt = NULL;
    scoped_buffer part = {0};
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        buffer_add(&part, path + part.length, (size_t)(end - path) - part.length);
        size_t name = (size_t)(path_name(part.data) - part.data), shown = match(&hiding->show, part.data);
        if (match(&hiding->hide, part.data) != NOWHERE)
            by_user = MIN(by_user, name);
        if (!is_in_shown && is_built_in_name(hiding, part.data))
            by_built_in = MIN(by_built_in, name);
        exempt = first_path_within(&hiding->exempt, part.data);
        if (shown <= by_user)
            by_user = NOWHERE;
        is_in_shown |= shown != NOWHERE && shown <= by_built_in;
        if (is_in_shown || (exempt && same(exempt, part.data)))
            by_built_in = NOWHERE;
    }
    if ((by_user == NOWHERE && by_built_in == NOWHERE) || is_among_paths(&hiding->named, path))
        return SHOWN;
    return (exempt && by_user == NOWHERE) || first_path_within(&hiding->named, path) ||
                   could_match_within(&hiding->show, path)
               ? HOLDS_SHOWN
               : HIDDEN;
}

static bool is_listed(const struct hiding *hiding, const char *path)
{
    return match(&hiding->hide, path) != NOWHERE || is_built_in_name(hiding, path);
}

bool is_hidden(const struct hiding *hiding, const char *path)
{
    return is_listed(hiding, path) && is_within_hidden(hiding, path);
}

bool is_within_hidden(const struct hiding *hiding, const char *path)
{
    return visibility_of(hiding, path) != SHOWN;
}

bool is_hidden_by_user(const struct hiding *hiding, const char *path)
{
    return is_within_hidden(&(struct hiding){.hide = hiding->hide, .show = hiding->show}, path);
}

bool is_on_built_in_list(const struct hiding *hiding, const char *path)
{
    return is_within_hidden(&(struct hiding){.built_in_hide = hiding->built_in_hide}, path);
}

enum visibility hiding_visit(const struct hiding *hiding, const char *path, const struct walk_entry *entry,
                             unsigned *hidden_depth)
{
    if (entry->depth <= *hidden_depth)
        *hidden_depth = 0;
    enum visibility visibility =
        *hidden_depth || is_listed(hiding, path) ? visibility_of(hiding, path) : SHOWN;
    if (visibility != HOLDS_SHOWN || entry->type != DT_DIR)
        return visibility == SHOWN ? SHOWN : HIDDEN;
    *hidden_depth = *hidden_depth ? *hidden_depth : entry->depth;
    return HOLDS_SHOWN;
}
