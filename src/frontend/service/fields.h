/* Reads the fields of a JSON request. A field that is absent or null leaves the output argument unchanged. */
#pragma once

#include "result/json.h"

/* Refuses a field that is not in the NULL-terminated list. */
int fields_check(json_t *object, const char *const *known, struct error *error);
/* The field, or NULL if it is absent or null. */
json_t *field_value(const json_t *object, const char *name);
int field_bytes(const json_t *object, const char *name, struct bytes *bytes, struct error *error);
/* These two refuse a string that contains a NUL. */
int field_text(const json_t *object, const char *name, const char **text, struct error *error);
int field_texts(const json_t *object, const char *name, string_list *texts, struct error *error);
