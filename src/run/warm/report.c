/* What a worker tells its parent about its try to fork a job. */
#include "run/warm/warm.h"

#include <stdio.h>

#define FIELD "warm"

struct warm_report warm_report(enum warm_outcome outcome, const char *why)
{
    struct warm_report report = {.outcome = outcome};
    snprintf(report.why, sizeof report.why, "%s", why ? why : "");
    return report;
}

void warm_report_put(json_t *result, const struct warm_report *report)
{
    if (report->outcome != WARM_NOT_TRIED)
        json_object_set_new(result, FIELD, json_pack("[io]", report->outcome, json_text(report->why)));
}

struct warm_report warm_report_take(json_t *result)
{
    const json_t *fields = json_object_get(result, FIELD);
    struct warm_report report = warm_report((enum warm_outcome)json_integer_value(json_array_get(fields, 0)),
                                            json_string_value(json_array_get(fields, 1)));
    json_object_del(result, FIELD);
    return report;
}
