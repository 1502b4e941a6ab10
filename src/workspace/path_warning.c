/* Names the first few paths of a list, which may be very long. */
#include "workspace/path_warning.h"

#include "util/buffer.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NAMED = 8 };

/* The user's own files are nearer the top than those of dependencies. */
static int compare_lengths(const void *a, const void *b)
{
    size_t first = strlen(*(const char *const *)a), second = strlen(*(const char *const *)b);
    return first == second ? compare_strings(a, b) : first < second ? -1 : 1;
}

void warn_of_paths(string_list *warnings, const char *what, string_list paths, const char *advice)
{
    scoped_buffer text = {0};
    SORT(paths, compare_lengths);
    for (size_t i = 0; i < MIN(paths.count, MAX_NAMED); i++)
        buffer_format(&text, "%s%.200s", i ? ", " : "", paths.items[i]);
    if (paths.count > MAX_NAMED)
        buffer_format(&text, " and %zu more", paths.count - MAX_NAMED);
    if (paths.count)
        PUSH(*warnings, arena_format("%s: %s (%s)", what, text.data, advice));
    free(paths.items);
}

void warn_of_hidden(string_list *warnings, string_list paths)
{
    warn_of_paths(warnings, "hidden from the job", paths, "mounts.hide; mounts.show shows a name");
}
