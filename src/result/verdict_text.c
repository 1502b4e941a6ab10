/* Words the verdicts for a failed start and for too many processes, and adds up CPU time. */
#include "result/verdict_text.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

void explain_failed_start(const struct sandbox_spec *spec, const struct init_report *report,
                          struct error *error)
{
    bool is_exec = report->event == INIT_EXEC_FAILED;
    int status = !is_exec                         ? EXIT_OWN_FAILURE
                 : report->error_number == ENOENT ? EXIT_NOT_FOUND
                                                  : EXIT_CANNOT_RUN;
    error_set(error, status, report->error_number, "cannot %s%s", report->step,
              is_exec ? " in the sandbox" : "");
    if (status == EXIT_NOT_FOUND)
        error_set(error, status, 0, "cannot %s in the sandbox: %s; %s", report->step, strerror(ENOENT),
                  image_of(spec) ? "the image lacks it, its #! interpreter or its C library"
                                 : "give it, or its #! interpreter, to the job with -i or mounts.read_only");
}

const char *too_many_processes(const struct limits *limits, uint64_t reached)
{
    return arena_format("stopped at the limit of %" PRIu64 " processes and threads, on reaching %" PRIu64
                        " (limits.processes)",
                        limits->processes, reached);
}

uint64_t cpu_ms_of(const struct rusage *usage)
{
    return (uint64_t)((usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000 +
                      (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) / 1000);
}
