/* Moves one file into or out of a session, between its steps. The request has joined the session. */
#pragma once

#include "policy/request.h"
#include "result/result.h"

/* `path` is as the job names it: within /job, /out or /tmp, or relative to /job. The result gets warnings. */
int session_write_file(const struct request *request, const char *path, struct bytes content,
                       struct result *result, struct error *error);
/* Refuses a file that is larger than the buffer's limit. */
int session_read_file(const struct request *request, const char *path, struct buffer *content,
                      struct result *result, struct error *error);
