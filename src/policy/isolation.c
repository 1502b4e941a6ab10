/* What changes when the job runs within an engine. */
#include "policy/internal.h"

#include "util/path.h"

int isolation_check(const struct request *request, struct error *error)
{
    const struct profile *profile = &request->profile;
    uint64_t isolation = profile->isolation.value;
    const char *lacking = NULL;
    if (isolation == ISOLATION_GVISOR && profile->limits.enforce.value == ENFORCE_KERNEL)
        lacking = "limits.enforce = kernel, because its memory is kept by sampling";
    else if (isolation == ISOLATION_GVISOR && profile->log.paths.value)
        lacking = "log.paths = on";
    else if (isolation == ISOLATION_MICROVM && request->keeps_files)
        lacking = "sessions";
    else if (isolation != ISOLATION_NAMESPACE && request->stands_by)
        lacking = "run.preload";
    if (!lacking)
        return 0;
    return fail(error, "%s: run.isolation = %s does not offer %s; do without, or choose another isolation",
                profile->isolation.origin.place, isolation_name(isolation), lacking);
}

int spec_make_for_engine(struct spec *outer, const struct spec *job, const char *program, const view *extras,
                         struct error *error)
{
    *outer = *job;
    outer->view = (view){0};
    outer->argv = outer->environment = (string_list){0};
    outer->guest.isolation = (enum isolation)job->request->profile.isolation.value;
    outer->starts_later = true;
    outer->work_tree = NULL; /* the engine must never be a program of the job's */
    /* The guest has a /proc of its own, and runsc cannot mount one beside a /proc that is partly covered. */
    FOR_EACH (step, job->view)
        if (step->kind != VIEW_COVER || !path_within(step->target, "/proc"))
            PUSH(outer->view, *step);
    FOR_EACH (step, *extras)
        if (step->kind != VIEW_BIND)
            PUSH(outer->view, *step);
        else if (view_bind(outer, step->source, step->target, step->reason, error) < 0)
            return -1;
    PUSH(outer->argv, program);
    PUSH(outer->environment, NULL);
    if (program_expose(outer, program, &outer->argv.items[0], error) < 0)
        return -1;
    outer->work_tree = job->work_tree;
    return view_finish(outer, error);
}
