/* A result as JSON. */
#pragma once

#include "result/result.h"

#include <jansson.h>

#define scoped_json json_auto_t *

enum { RESULT_VERSION = 1 };

void json_add_image(json_t *object, const struct result *result);
json_t *result_to_json(const struct result *result);
json_t *limits_to_json(const struct limits *limits);
void json_add_changes(json_t *object, const struct changed_file *files, size_t count, uint64_t unlisted);
/* Any bytes, as a string: U+FFFD stands for what is not UTF-8. NULL becomes null. */
json_t *json_text(const char *text);
json_t *json_bytes(const char *bytes, size_t length);
/* "" unless the field is a string. */
const char *json_field_text(const json_t *object, const char *field);
/* Adds one line, in which nothing is a control character to a terminal or a line break to any reader. */
void json_add_line(struct buffer *out, const json_t *value);
int json_write_line(int fd, const json_t *value);
/* Makes jansson's allocations end the process when they fail, as ours do, so no field is silently dropped. */
void json_use_checked_memory(void);
