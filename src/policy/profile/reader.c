/* Turns the text of a profile into assignments. inih parses comments, blank lines and KEY = VALUE lines. The
 * rest is done here, because inih cuts lines at 200 bytes and section names at 50, does not report an empty
 * section, and ends a value at " ;" even inside quotes. */
#include "policy/profile/reader.h"

#include "policy/profile/values.h"

#include <ini.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ASSIGNMENTS = 20000 };

struct reader {
    const struct profile_text *text;
    int line_number;
    struct section section;
    assignment_list *assignments;
    void *seen; /* a tsearch tree of the keys that may be set only once */
    struct error *error;
};

static int enter_section(struct reader *reader, char *header)
{
    const char *name = strsep(&header, "]");
    if (!header)
        return fail(reader->error, "the section header has no closing ']'");
    if (strcspn(trim(header), "#;") > 0)
        return fail(reader->error, "text follows the section header; put it on a line of its own");
    return section_parse(name, &reader->section, reader->error);
}

static int compare_assignments(const void *a, const void *b)
{
    const struct assignment *first = a, *second = b;
    if (first->key != second->key)
        return first->key < second->key ? -1 : 1;
    return first->setting.label ? strcmp(first->setting.label, second->setting.label) : 0;
}

static int refuse_repeat(struct reader *reader, const struct assignment *new, const char *name)
{
    const struct assignment *copy = memcpy(resize(NULL, sizeof *new), new, sizeof *new);
    const struct assignment *const *found = tsearch(copy, &reader->seen, compare_assignments);
    if (found && *found == copy)
        return 0;
    free((void *)copy);
    return fail(reader->error, "repeated key '%s', already set at %s; keep one", name,
                found ? (*found)->setting.origin.place : "?");
}

static int add_assignment(struct reader *reader, const char *name, char *value)
{
    const struct key *key = key_find(&reader->section, name, reader->error);
    if (!key)
        return -1;
    if (reader->assignments->count == MAX_ASSIGNMENTS)
        return fail(reader->error, "more than %d keys", MAX_ASSIGNMENTS);
    cut_comment(value);
    const struct profile_text *text = reader->text;
    struct assignment assignment = {
        key,
        {.value = arena_string(trim(value)),
         .label = key->type == KEY_VARIABLE ? name : reader->section.label,
         .origin = {arena_format("%s:%d", text->name, reader->line_number), text->folder, text->kind}}};
    if (key->type != KEY_LIST && refuse_repeat(reader, &assignment, name) < 0)
        return -1;
    PUSH(*reader->assignments, assignment);
    return 0;
}

static int save_name(void *saved, const char *section, const char *name, const char *value)
{
    (void)section, (void)value;
    *(const char **)saved = trim(arena_string(name));
    return *name && !strpbrk(name, "#;");
}

static int read_line(struct reader *reader, const char *start, size_t length)
{
    if (starts_with(start, "\xFF\xFE") || starts_with(start, "\xFE\xFF"))
        return fail(reader->error, "the file is UTF-16; save it as UTF-8");
    if (memchr(start, '\0', length))
        return fail(reader->error, "the line holds a NUL byte; save the file as UTF-8 text");
    if (starts_with(start, "\xEF\xBB\xBF"))
        start += 3, length -= 3;
    if (length > PROFILE_MAX_LINE)
        return fail(reader->error, "the line is longer than %d bytes; shorten it", PROFILE_MAX_LINE);
    char copy[PROFILE_MAX_LINE + 1], shortened[INI_MAX_LINE - 2];
    *(char *)mempcpy(copy, start, length) = '\0';
    char *line = trim(copy);
    line += strspn(line, " \t\v\f");
    if (*line == '[')
        return enter_section(reader, line + 1);
    /* Without the space, inih would skip a stray byte-order mark and silently drop a header after it. */
    snprintf(shortened, sizeof shortened, " %.*s", (int)sizeof shortened - 2, line);
    const char *name = NULL;
    if (ini_parse_string(shortened, save_name, &name) != 0)
        return fail(reader->error, "expected KEY = VALUE or [SECTION], but found '%.60s'", line);
    return name ? add_assignment(reader, name, strpbrk(line, "=:") + 1) : 0;
}

int profile_read(const struct profile_text *text, assignment_list *assignments, struct error *error)
{
    struct reader reader = {.text = text, .assignments = assignments, .error = error};
    int outcome = 0;
    for (const char *at = text->bytes, *end = at + text->length; outcome == 0 && at < end; at++) {
        const char *start = at;
        while (at < end && *at != '\n' && *at != '\r')
            at++;
        reader.line_number++;
        outcome = read_line(&reader, start, (size_t)(at - start));
        at += starts_with(at, "\r\n");
    }
    tdestroy(reader.seen, free);
    return outcome < 0 ? fail_within(error, "%s:%d", text->name, reader.line_number) : 0;
}
