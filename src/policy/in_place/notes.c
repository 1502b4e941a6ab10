/* The notes of a scan, and the small questions that their readers share. */
#include "policy/in_place/notes.h"

#include "policy/internal.h"
#include "util/fd.h"
#include "util/sha256.h"
#include "util/units.h"
#include "workspace/copy.h"

#include <ctype.h>

bool note_add(struct project_scan *scan, enum note_kind kind, const char *text)
{
    return set_add(&scan->notes, arena_format("%c%s", kind, text));
}

bool note_was_made(const struct project_scan *scan, enum note_kind kind, const char *text)
{
    return set_has(scan->earlier_notes, arena_format("%c%s", kind, text));
}

const char *note_next(const struct string_set *notes, enum note_kind kind, size_t *index)
{
    while (*index < notes->added.count)
        if (*notes->added.items[(*index)++] == (char)kind)
            return notes->added.items[*index - 1] + 1;
    return NULL;
}

void notes_carry_over(struct project_scan *scan)
{
    FOR_EACH (note, scan->earlier_notes->added)
        if (isupper(**note))
            set_add(&scan->notes, *note);
}

const char *note_pair(const char *first, const char *second)
{
    return arena_format("%s//%s", first, second);
}

const char *note_split(const char *pair, const char **second)
{
    *second = strstr(pair, "//") + 2;
    return arena_bytes(pair, (size_t)(*second - 2 - pair));
}

const char *note_of_content(const char *path, const struct buffer *text)
{
    char hex[SHA256_HEX + 1];
    sha256_of(buffer_text(text), text->length, hex);
    return arena_format("%s%s", hex, path);
}

int read_project_file(const char *path, struct buffer *text)
{
    struct stat status;
    scoped_fd file = open_through_no_link(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    text->limit = text->limit ? text->limit : 16 * MIB;
    if (file < 0 || fstat(file, &status) < 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(status.st_mode) ? buffer_read(text, file) : -1;
}

bool is_in_reach(const struct project_scan *scan, const char *path)
{
    FOR_EACH (entry, scan->policy->spec.view)
        if (entry->is_guarded && path_within(path, entry->target))
            return true;
    return false;
}

bool has_changed(const struct project_scan *scan, const char *folder)
{
    FOR_EACH (path, scan->changed)
        if (path_within(*path, folder) || path_within(folder, *path))
            return true;
    return false;
}
