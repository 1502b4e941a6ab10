/* Run by the supervisor: looks for lines that the job moved to a file that git ignores, and that --apply
 * would therefore lose. This guards against accidents: a job that means to delete text can always do so. */
#include "output/changes/internal.h"

#include "util/path.h"
#include "util/units.h"
#include "workspace/hiding.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* How much larger than the changed files another may be, and still be searched for their lines. */
#define SEARCH_MARGIN (4 * MIB)

struct old_line {
    uint64_t hash;
    const struct change *change;
    bool is_kept;
};

struct search {
    struct changes *changes;
    ARRAY(struct old_line) lines; /* sorted, with one for each hash */
    uint64_t old_bytes;
};

/* FNV-1a of the letters and digits, or 0 if there is none. */
static uint64_t hash_line(struct bytes line)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < line.length; i++)
        if (is_word_byte((unsigned char)line.data[i]))
            hash = ((hash ? hash : 0xcbf29ce484222325) ^ (uint64_t)tolower((unsigned char)line.data[i])) *
                   0x100000001b3;
    return hash;
}

static int compare_lines(const void *a, const void *b)
{
    uint64_t first = ((const struct old_line *)a)->hash, second = ((const struct old_line *)b)->hash;
    return (first > second) - (first < second);
}

static struct old_line *find_line(const struct search *search, struct bytes line)
{
    return bsearch(&(struct old_line){.hash = hash_line(line)}, search->lines.items, search->lines.count,
                   sizeof *search->lines.items, compare_lines);
}

static void list_old_lines(struct search *search)
{
    const struct changes *changes = search->changes;
    size_t kept = 0;
    FOR_EACH (change, changes->list) {
        struct bytes rest = old_content(changes, change);
        search->old_bytes += rest.length;
        for (struct bytes line; (line = next_line(&rest)).length;)
            PUSH(search->lines, (struct old_line){hash_line(line), change, false});
    }
    SORT(search->lines, compare_lines);
    FOR_EACH (line, search->lines)
        if (line->hash && (!kept || line->hash != search->lines.items[kept - 1].hash))
            search->lines.items[kept++] = *line;
    search->lines.count = kept;
}

/* Returns whether any line is not. */
static bool mark_kept_lines(struct search *search)
{
    size_t kept = 0;
    FOR_EACH (change, search->changes->list) {
        scoped_content content = map_new_content(search->changes, change);
        for (struct bytes rest = content, line; (line = next_line(&rest)).length;) {
            struct old_line *old = find_line(search, line);
            if (old && !old->is_kept)
                kept += old->is_kept = true;
        }
    }
    return kept < search->lines.count;
}

/* Whether a line is still in its file, though joined to another or split. */
static bool was_reflowed(const struct changes *changes, const struct change *change, struct bytes line)
{
    scoped_content content = map_new_content(changes, change);
    scoped_buffer words = reduce(content, is_word_byte);
    scoped_buffer wanted = reduce(line, is_word_byte);
    return memmem(buffer_text(&words), words.length, wanted.data, wanted.length);
}

/* As sed -i.bak leaves. */
static bool is_backup(const struct changes *changes, const struct change *original, struct bytes content)
{
    struct bytes old = old_content(changes, original);
    return original->size && old.length == content.length && memcmp(old.data, content.data, old.length) == 0;
}

/* A build's output shares lines with its source by chance. So away from the project's own folders, a file
 * counts only if at least half of its lines are the caller's. */
static bool may_hold_moved_lines(const struct search *search, const char *path, struct bytes content)
{
    size_t known = 0;
    for (struct bytes rest = content, line; (line = next_line(&rest)).length;)
        known += !hash_line(line) || find_line(search, line);
    return !strchr(path, '/') ||
           first_path_within(&search->changes->spec->changes.tracked, path_parent(path)) ||
           2 * known >= count_lines(content);
}

/* The change from which the file took a line, or NULL. */
static const struct change *find_source(struct search *search, const struct change *file)
{
    struct changes *changes = search->changes;
    scoped_content content = map_new_content(changes, file);
    if (!may_hold_moved_lines(search, file->path, content))
        return NULL;
    for (struct bytes rest = content, line; (line = next_line(&rest)).length;) {
        struct old_line *old = find_line(search, line);
        if (!old || old->is_kept)
            continue;
        if (is_backup(changes, old->change, content) || await_cancel(changes->caller, -1, changes->result))
            return NULL;
        if (!(old->is_kept = was_reflowed(changes, old->change, line)))
            return old->change;
    }
    return NULL;
}

static bool is_worth_searching(const struct search *search, const struct change *file)
{
    return file->omission == OMITTED_IGNORED && file->size <= search->old_bytes + SEARCH_MARGIN &&
           !strstr(file->path, "node_modules/") && !strstr(file->path, "/site-packages/");
}

static int search_ignored_files(struct search *search)
{
    struct changes *changes = search->changes;
    FOR_EACH (file, changes->left_out) {
        const struct change *source = is_worth_searching(search, file) ? find_source(search, file) : NULL;
        if (await_cancel(changes->caller, -1, changes->result))
            return fail(&changes->error, "cancelled");
        if (source)
            return refuse_changes(
                changes,
                "the job moved text from %.200s to %.200s, which git ignores; to apply that "
                "file too, add %s",
                source->path, file->path, option_to_name(file->path));
    }
    return 0;
}

int check_moved_lines(struct changes *changes)
{
    struct search search = {.changes = changes};
    if (changes->omitted[OMITTED_IGNORED].count)
        list_old_lines(&search);
    int outcome = search.lines.count && mark_kept_lines(&search) ? search_ignored_files(&search) : 0;
    free(search.lines.items);
    return outcome;
}
