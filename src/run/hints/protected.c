/* Explains why a job in place could not change a protected file. git says so, and may still succeed. */
#include "run/hints/internal.h"

#include "policy/internal.h"
#include "util/path.h"

#include <string.h>

enum { MAX_REFUSALS = 32, MAX_LINE = 1000 };

/* Programs print the path from the top, or from the folder that they are in. */
static size_t how_well_named(const char *line, const char *own)
{
    for (const char *tail = own; tail; tail = strchr(tail, '/') ? strchr(tail, '/') + 1 : NULL)
        for (const char *at = line; (at = strstr(at, tail)); at++)
            if ((at == line || strchr(" /'\"`\x98", at[-1])) && strchr(" /'\":\xe2", at[strlen(tail)]))
                return strlen(tail);
    return 0;
}

static const char *for_line(const struct run *run, const char *line)
{
    const char *top = run->policy.spec.workspace.top, *best = NULL;
    size_t longest = 0;
    FOR_EACH (cover, run->in_place.covers) {
        const char *own = below(cover->path, top);
        size_t length =
            own && cover->kind != COVER_HIDDEN && (cover->cause == FOR_PROTECTION || cover->cause == FOR_GIT)
                ? how_well_named(line, own)
                : 0;
        /* The folder around it cannot be moved either. */
        if (!length && own && strchr(own, '/') && cover->cause != FOR_SECRET && cover->cause <= FOR_GIT &&
            strstr(line, "busy"))
            length = how_well_named(line, path_parent(own)) > 0;
        best = length > longest ? own : best;
        longest = MAX(longest, length);
    }
    return best && hint_can_name(best)
               ? arena_format(
                     "%s is read-only, since your tools act on it unasked; change it outside, or add -s %s",
                     hint_quote(best), hint_quote(arena_format("workdir.unprotect=%s", best)))
               : NULL;
}

void hints_for_protected(const struct run *run, const struct capture *stream)
{
    scoped_buffer text = {0};
    if (run->in_place.covers.count)
        capture_render(stream, &text);
    unsigned tries = 0;
    for (char *rest = text.data, *line; tries < MAX_REFUSALS && (line = strsep(&rest, "\n"));)
        if (strlen(line) <= MAX_LINE &&
            (strstr(line, "ead-only file system") || strstr(line, "resource busy"))) {
            tries++;
            hint_add(run, for_line(run, line));
        }
}
