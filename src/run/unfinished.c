/* Run by the supervisor, once the job is dead. The names of the files and of the processes are the job's. */
#include "run/unfinished.h"

#include "util/path_pattern.h"

static bool is_delivered(const struct output_spec *output, const char *path)
{
    if (!output->folder && !output->wants_content)
        return false;
    return starts_with(path, OUT_FOLDER "/") ||
           (patterns_match(&output->collect, path + sizeof JOB_FOLDER) & PATTERN_COVERS);
}

bool unfinished_allow_delivery(const struct output_spec *output, struct result *result)
{
    if (!result->unfinished.count)
        return true;
    const char *delivered = NULL;
    FOR_EACH (path, result->unfinished)
        delivered = !delivered && is_delivered(output, *path) ? *path : delivered;
    size_t others = result->unfinished.count - 1;
    const char *why = arena_format(
        "%.300s%s may be unfinished, because a background process still had it open for writing; "
        "make the job wait for its background processes, or stop them, before it exits",
        delivered ? delivered : result->unfinished.items[0],
        others ? arena_format(" (and %zu more)", others) : "");
    result->lost_data = true;
    if (!delivered || result->status != STATUS_OK) {
        PUSH(result->warnings, why);
        return true;
    }
    result_set(result, STATUS_OUTPUT_REJECTED,
               arena_format("the output is rejected, so no file is delivered: %s", why));
    result->lost_files = true;
    return false;
}
