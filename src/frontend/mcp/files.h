/* The tools write_file and read_file. */
#pragma once

#include "policy/request.h"
#include "result/json.h"
#include "result/result.h"

/* In base64, this still fits in a reply. */
enum { MAX_READ_BYTES = 5 << 20, MAX_READ_TEXT_BYTES = 256 << 10 };

/* Run by a worker. Writes the file if `fields` has its content, or else reads it. Returns a content block. */
json_t *files_transfer(const char *session, const json_t *fields, struct request *request,
                       struct result *result, struct error *error);
