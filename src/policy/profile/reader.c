/* inih cuts lines at 200 bytes, joins indented ones, hides empty sections and knows no quotes. So it only
 * drives the loop, and is fed each key's name: sections, values and their errors are read here. */
#include "policy/profile/reader.h"

#include "policy/profile/values.h"

#include <ini.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NAME = 128, MAX_ASSIGNMENTS = 20000 };

struct reader {
    const struct profile_text *text;
    size_t at;
    int line_number;
    char line[PROFILE_MAX_LINE + 1];
    char *value; /* within `line` */
    struct section section;
    assignment_list *assignments;
    void *seen; /* a tree of those that may stand once */
    struct error *error;
    bool failed;
};

static int take_line(struct reader *reader)
{
    const char *start = reader->text->bytes + reader->at;
    size_t left = reader->text->length - reader->at, length = 0;
    while (length < left && start[length] != '\n' && start[length] != '\r')
        length++;
    reader->at += length + 1 + (left - length >= 2 && memcmp(start + length, "\r\n", 2) == 0);
    reader->line_number++;
    if (length >= 2 && (memcmp(start, "\xFF\xFE", 2) == 0 || memcmp(start, "\xFE\xFF", 2) == 0))
        return fail(reader->error, "the file is UTF-16; save it as UTF-8");
    if (memchr(start, '\0', length))
        return fail(reader->error, "the line holds a NUL byte; save the file as UTF-8 text");
    if (length >= 3 && memcmp(start, "\xEF\xBB\xBF", 3) == 0)
        start += 3, length -= 3;
    if (length > PROFILE_MAX_LINE)
        return fail(reader->error, "the line is longer than %d bytes; shorten it", PROFILE_MAX_LINE);
    memcpy(reader->line, start, length);
    reader->line[length] = '\0';
    return 0;
}

static bool is_comment_or_empty(const char *text)
{
    return !*text || *text == '#' || *text == ';';
}

static int enter_section(struct reader *reader, char *header)
{
    char *end = strchr(header, ']');
    if (!end)
        return fail(reader->error, "the section header has no closing ']'");
    *end = '\0';
    if (!is_comment_or_empty(trim(end + 1)))
        return fail(reader->error, "text follows the section header; put it on a line of its own");
    return section_parse(header + 1, &reader->section, reader->error);
}

static int prepare_line(struct reader *reader, char *out, size_t size)
{
    out[0] = '\0';
    if (take_line(reader) < 0)
        return -1;
    char *line = trim(reader->line);
    if (is_comment_or_empty(line))
        return 0;
    if (*line == '[')
        return enter_section(reader, line);
    size_t length = strcspn(line, "=:#;");
    if (length == 0 || length > MAX_NAME || (line[length] != '=' && line[length] != ':'))
        return fail(reader->error, "expected KEY = VALUE or [SECTION], but found '%.60s'", line);
    line[length] = '\0';
    reader->value = line + length + 1;
    snprintf(out, size, "%s=", trim(line));
    return 0;
}

static char *feed_line(char *out, int size, void *context)
{
    struct reader *reader = context;
    if (reader->failed || reader->at >= reader->text->length)
        return NULL;
    reader->failed = prepare_line(reader, out, (size_t)size) < 0;
    return reader->failed ? NULL : out;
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
    if (new->key->type == KEY_LIST)
        return 0;
    const struct assignment *copy = memcpy(resize(NULL, sizeof *new), new, sizeof *new);
    const struct assignment *const *found = tsearch(copy, &reader->seen, compare_assignments);
    if (found && *found == copy)
        return 0;
    free((void *)copy);
    return fail(reader->error, "repeated key '%s', already set at %s; keep one", name,
                found ? (*found)->setting.origin.place : "?");
}

static int record(struct reader *reader, const char *name)
{
    const struct key *key = key_find(&reader->section, name, reader->error);
    if (!key)
        return -1;
    if (reader->assignments->count == MAX_ASSIGNMENTS)
        return fail(reader->error, "more than %d keys", MAX_ASSIGNMENTS);
    cut_comment(reader->value);
    const struct profile_text *text = reader->text;
    struct assignment assignment = {
        key,
        {.value = arena_string(trim(reader->value)),
         .label = key->type == KEY_VARIABLE ? arena_string(name) : reader->section.label,
         .origin = {arena_format("%s:%d", text->name, reader->line_number), text->folder, text->kind}}};
    if (refuse_repeat(reader, &assignment, name) < 0)
        return -1;
    PUSH(*reader->assignments, assignment);
    return 0;
}

static int on_key(void *context, const char *section, const char *name, const char *value)
{
    (void)section, (void)value;
    struct reader *reader = context;
    reader->failed = record(reader, name) < 0;
    return !reader->failed;
}

int profile_read(const struct profile_text *text, assignment_list *assignments, struct error *error)
{
    struct reader reader = {.text = text, .assignments = assignments, .error = error};
    int bad_line = ini_parse_stream(feed_line, &reader, on_key, &reader);
    tdestroy(reader.seen, free);
    if (reader.failed)
        return fail_within(error, "%s:%d", text->name, reader.line_number);
    return bad_line ? fail(error, "%s:%d: expected KEY = VALUE or [SECTION]", text->name, bad_line) : 0;
}
