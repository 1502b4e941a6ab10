#include "modes/trial.h"

#include "cli/messages.h"
#include "modes/probes.h"
#include "run/worker.h"

static int use_as_it_is(const void *prepared, json_t *order, struct request *request, struct error *error)
{
    (void)order;
    (void)error;
    *request = *(const struct request *)prepared;
    return 0;
}

json_t *trial_run(const struct profile *profile, const char *probe, const char *argument)
{
    struct request request = {.profile = *profile,
                              .kind = JOB_COMMAND,
                              .name = "./" PROBE_PROGRAM,
                              .stdin_fd = -1,
                              .tell = isatty(STDERR_FILENO) ? say : NULL};
    request.profile.output = (struct output_contract){0};
    PUSH(request.inline_files, (struct input){.target = PROBE_PROGRAM, .source = "/proc/self/exe"});
    PUSH(request.args, probe);
    PUSH(request.args, argument);
    request.profile.limits.input.value += 64 << 20; /* the probe is not the user's input */
    struct worker worker;
    worker_start(&worker, (struct request_maker){use_as_it_is, &request}, NULL);
    while (!worker_read(&worker))
        continue;
    json_t *result = worker_finish(&worker);
    free_pointer(&request.args.items);
    free_pointer(&request.inline_files.items);
    return result;
}
