/* Run by the supervisor, once the job has its verdict. */
#include "run/lowered_limits.h"

#include "policy/profile/keys.h"

#include <sys/resource.h>

static const char *describe_lowering(const struct key *key, const struct number_setting *limit)
{
    const char *asked = key_show_number(key, limit->asked), *given = key_show_number(key, limit->value);
    if (limit->origin.kind == ORIGIN_HOST)
        return arena_format("limits.%s is lowered from %s to %s, because of %s", key->name, asked, given,
                            limit->origin.place);
    return arena_format(
        "the request's \"%s\" is lowered from %s to %s, since a request cannot raise a limit; "
        "start sbxrun with -s limits.%s=%s",
        key->name, asked, given, key->name, asked);
}

/* No process can raise these, and a job that meets one fails with no word of it. */
static void warn_of_hard_limits(struct result *result)
{
    static const struct {
        unsigned resource;
        const char *what;
        char option;
    } limits[] = {{RLIMIT_AS, "address space", 'v'},
                  {RLIMIT_DATA, "data", 'd'},
                  {RLIMIT_FSIZE, "file size", 'f'},
                  {RLIMIT_CPU, "CPU time", 't'}};
    struct rlimit own;
    for (size_t i = 0; i < LENGTH(limits); i++)
        if (getrlimit(limits[i].resource, &own) == 0 && own.rlim_max != RLIM_INFINITY)
            PUSH(result->warnings,
                 arena_format(
                     "the job also had the caller's limit on %s (ulimit -H%c), which sbxrun cannot lift",
                     limits[i].what, limits[i].option));
}

void warn_of_lowered_limits(const struct profile *profile, struct result *result)
{
    for (const struct key *key = keys; key < keys + key_count; key++) {
        const struct number_setting *limit = (const void *)((const char *)profile + key->offset);
        if (key_storage(key) == STORES_NUMBER && limit->asked > limit->value)
            PUSH(result->warnings, describe_lowering(key, limit));
    }
    if (result->status == STATUS_FAILED || result->status == STATUS_SIGNALED)
        warn_of_hard_limits(result);
}
