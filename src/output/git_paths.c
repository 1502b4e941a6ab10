/* What git makes of a path. Run by the supervisor, on names that a job may have chosen. */
#include "output/internal.h"

#include "util/path.h"
#include "util/text.h"
#include "workspace/hiding.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

/* HFS+ leaves these out when it compares names. */
static bool is_invisible(uint32_t point)
{
    return (point >= 0x200C && point <= 0x200F) || (point >= 0x202A && point <= 0x202E) ||
           (point >= 0x206A && point <= 0x206F) || point == 0xFEFF;
}

/* The name as the least strict file system would read it. NTFS ends it at a colon, and drops final dots and
 * spaces. */
static void fold_name(struct buffer *out, const char *name, size_t length)
{
    buffer_truncate(out, 0);
    for (size_t at = 0; at < length && name[at] != ':';) {
        uint32_t point;
        int size = utf8_decode(name + at, length - at, &point);
        if (size <= 0 || !is_invisible(point))
            buffer_add(out, &(char){(char)tolower((unsigned char)name[at])}, 1);
        at += size > 0 ? (size_t)size : 1;
    }
    while (out->length && strchr(". ", out->data[out->length - 1]))
        buffer_truncate(out, out->length - 1);
}

/* `spellings` end with NULL. */
static bool has_part(const char *path, const char *const *spellings)
{
    scoped_buffer name = {0};
    for (size_t length; *path; path += length + (path[length] != '\0')) {
        fold_name(&name, path, length = strcspn(path, "/\\"));
        for (const char *const *spelling = spellings; *spelling; spelling++)
            if (fnmatch(*spelling, buffer_text(&name), 0) == 0)
                return true;
    }
    return false;
}

bool is_git_path(const char *path)
{
    return has_part(path, (const char *const[]){".git", "git~1", NULL});
}

bool is_gitmodules_path(const char *path)
{
    return has_part(path, (const char *const[]){".gitmodules", "gitmod~[1-4]", "gi7eba~[1-9]", NULL});
}

const char *within_git_folder(const char *path)
{
    const char *found = starts_with(path, ".git/") ? path : strstr(path, "/.git/");
    return found ? strchr(found + 1, '/') + 1 : NULL;
}

bool is_git_ref(const char *path)
{
    static const char *const names[] = {"HEAD",       "packed-refs",      "refs/*",      "reftable/*",
                                        "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-*"};
    const char *rest = within_git_folder(path);
    for (size_t i = 0; rest && i < LENGTH(names); i++)
        if (fnmatch(names[i], rest, 0) == 0)
            return true;
    return false;
}

static bool has_path(const string_list *sorted, const char *path)
{
    const char *first = first_path_within(sorted, path);
    return first && same(first, path);
}

bool is_tracked(const struct changes_spec *changes, const char *path)
{
    return has_path(&changes->tracked, path);
}

bool was_ignored(const struct changes_spec *changes, const char *path)
{
    scoped_buffer above = {0};
    for (const char *end = path; changes->ignored.count && *end;) {
        end = strchrnul(end + 1, '/');
        buffer_add(&above, path + above.length, (size_t)(end - path) - above.length);
        if (has_path(&changes->ignored, above.data))
            return !is_tracked(changes, path);
    }
    return false;
}
