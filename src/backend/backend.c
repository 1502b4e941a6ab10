/* The list of backends. */
#include "backend/landlock/landlock.h"
#include "backend/namespace/namespace.h"
#include "backend/vm/host/vm.h"

const struct backend_ops *backend_ops_of(enum isolation isolation)
{
    static const struct backend_ops *const all[ISOLATIONS] = {[ISOLATION_NAMESPACE] = &namespace_backend,
                                                              [ISOLATION_GVISOR] = &gvisor_backend,
                                                              [ISOLATION_MICROVM] = &microvm_backend,
                                                              [ISOLATION_LANDLOCK] = &landlock_backend};
    return all[isolation];
}

int backend_prepare(struct backend *backend, const struct sandbox_spec *spec, const struct job_spec *job,
                    const struct caller *caller, struct result *result, struct error *error)
{
    *backend = (struct backend){.ops = backend_ops_of(spec->isolation),
                                .job = job,
                                .spec = spec,
                                .host = spec,
                                .caller = caller,
                                .result = result,
                                .resources = backend->resources,
                                .event_fd = -1,
                                .wake_at = NEVER};
    return backend->ops->prepare ? backend->ops->prepare(backend, error) : 0;
}
