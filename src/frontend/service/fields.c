/* Checks the names and types of the fields in a --batch line or an MCP tool call. */
#include "frontend/service/fields.h"

#include "util/text.h"

#include <stdlib.h>
#include <string.h>

int fields_check(json_t *object, const char *const *known, struct error *error)
{
    string_list names = {0};
    while (*known)
        PUSH(names, *known++);
    const char *name, *unknown = NULL;
    json_t *value;
    json_object_foreach (object, name, value)
        unknown = unknown || list_has(&names, name) ? unknown : name;
    int outcome =
        unknown ? fail(error, "unknown field \"%.100s\"%s", unknown, suggestion(unknown, &names)) : 0;
    free(names.items);
    return outcome;
}

json_t *field_value(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

int field_bytes(const json_t *object, const char *name, struct bytes *bytes, struct error *error)
{
    const json_t *value = field_value(object, name);
    if (value && !json_is_string(value))
        return fail(error, "\"%s\" must be a string", name);
    if (value)
        *bytes = (struct bytes){json_string_value(value), json_string_length(value)};
    return 0;
}

static bool is_string_without_nul(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

int field_text(const json_t *object, const char *name, const char **text, struct error *error)
{
    const json_t *value = field_value(object, name);
    if (value && !is_string_without_nul(value))
        return fail(error, "\"%s\" must be a string with no NUL", name);
    if (value)
        *text = json_string_value(value);
    return 0;
}

int field_texts(const json_t *object, const char *name, string_list *texts, struct error *error)
{
    const json_t *list = field_value(object, name), *item;
    size_t index;
    bool is_valid = !list || json_is_array(list);
    json_array_foreach (list, index, item)
        if ((is_valid = is_valid && is_string_without_nul(item)))
            PUSH(*texts, json_string_value(item));
    return is_valid ? 0 : fail(error, "\"%s\" must be a list of strings with no NUL", name);
}
