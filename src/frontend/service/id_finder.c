/* Scans malformed JSON for a top-level "id" member, tracking only strings and nesting depth. */
#include "frontend/service/id_finder.h"

#include <ctype.h>
#include <string.h>

#define ID_KEY "\"id\":"

static void end_member(struct id_finder *finder)
{
    if (finder->length < sizeof finder->member) {
        finder->member[finder->length] = '\0';
        if (starts_with(finder->member, ID_KEY))
            memcpy(finder->found, finder->member, finder->length + 1);
    }
    finder->length = 0;
}

/* Returns whether the byte is part of a top-level member. */
static bool scan_byte(struct id_finder *finder, char byte)
{
    if (finder->in_string) {
        finder->in_string = finder->after_backslash || byte != '"';
        finder->after_backslash = !finder->after_backslash && byte == '\\';
        return true;
    }
    finder->in_string = byte == '"';
    if (byte == '{' || byte == '[')
        return finder->depth++ > 0;
    bool closes = byte == '}' || byte == ']', ends_member = finder->depth == 1 && (closes || byte == ',');
    finder->depth -= closes && finder->depth;
    if (ends_member)
        end_member(finder);
    return !ends_member && finder->depth && !isspace((unsigned char)byte);
}

void id_finder_add(struct id_finder *finder, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (scan_byte(finder, bytes[i]) && finder->length < sizeof finder->member)
            finder->member[finder->length++] = bytes[i];
}

json_t *id_finder_end(struct id_finder *finder)
{
    /* The line may have been cut off right after the id. Do not trust a number there: it may lack digits. */
    if (finder->length && !isdigit((unsigned char)finder->member[finder->length - 1]))
        end_member(finder);
    json_t *id = *finder->found
                     ? json_loads(finder->found + strlen(ID_KEY), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL)
                     : NULL;
    *finder = (struct id_finder){0};
    return id;
}
