#include "backend/vm/host/internal.h"

#include <sys/utsname.h>

static const struct engine engines[ISOLATIONS] = {
    [ISOLATION_GVISOR] = {"runsc", "runsc", gvisor_spec},
    [ISOLATION_MICROVM] = {"qemu-system-x86_64", "qemu-system-x86", microvm_spec},
};

static int find_engine(enum isolation isolation, const char **program, struct error *error)
{
    const struct engine *engine = &engines[isolation];
    struct utsname host;
    if (isolation == ISOLATION_MICROVM && (uname(&host) < 0 || !same(host.machine, "x86_64")))
        return fail(error, "run.isolation = microvm is only offered on x86-64; choose gvisor");
    if (program_find(engine->program, program, error) < 0)
        return fail(error, "run.isolation = %s needs %s, which is not on PATH; install the package %s",
                    isolation_name(isolation), engine->program, engine->package);
    return 0;
}

int guest_spec_make(struct spec *outer, const struct spec *job, struct error *error)
{
    enum isolation isolation = (enum isolation)job->request->profile.isolation.value;
    struct limit_settings *limits = arena_alloc(sizeof *limits);
    const char *program;
    *limits = *job->limits;
    if (find_engine(isolation, &program, error) < 0 ||
        engines[isolation].spec(outer, job, program, limits, error) < 0)
        return -1;
    limits->timeout_ms.value += (uint64_t)((outer->grace + outer->guest.delivery_time) / MILLISECOND);
    outer->limits = limits;
    return 0;
}

int guest_describe(const struct profile *profile, enum isolation isolation, const char **text,
                   struct error *error)
{
    struct kernel kernel;
    if (find_engine(isolation, text, error) < 0 ||
        (isolation == ISOLATION_MICROVM && kernel_find(profile, &kernel, error) < 0))
        return -1;
    if (isolation == ISOLATION_MICROVM)
        *text = arena_format("%s, with the kernel %s", *text, kernel.image);
    return 0;
}
