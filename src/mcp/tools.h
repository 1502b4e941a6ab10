/* What a model reads: the tools' descriptions, and their answers. */
#pragma once

#include "plan/plan.h"
#include "report/json.h"

#define TOOL_RUN "run_code"
#define TOOL_OPEN "open_session"
#define TOOL_CLOSE "close_session"

/* A profile that the operator offers. */
struct offer {
    const char *name;
    const struct plan *plan;
};

json_t *tools_describe(const struct offer *offers, size_t count);

/* Takes a run's result. */
json_t *answer_from_result(json_t *result);
json_t *answer_with_text(const char *text, bool is_error);
