/* Turns run.pass_env into settings of [env], with the values that the caller has now. */
#include "policy/profile/values.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

/* A glob leaves out the sandbox's own variables, and those that the proxy keeps from the job. Nothing
 * replaces a credential's placeholder. */
static bool matches(const struct profile *profile, const char *pattern, const char *name)
{
    FOR_EACH (variable, profile->credentials.variable)
        if (same(variable->value, name))
            return false;
    if (same(pattern, name))
        return true;
    FOR_EACH (source, profile->credentials.from_env)
        if (same(source->value, name))
            return false;
    return fnmatch(pattern, name, 0) == 0 &&
           fnmatch("@(PATH|HOME|USER|LOGNAME|PWD|TMPDIR|SBXRUN_*)", name, FNM_EXTMATCH) != 0;
}

/* A value that is written out wins, unless it is built in, or is in a file and the name is on the command
 * line. */
static bool is_overridden(const struct profile *profile, const struct text_setting *pattern, const char *name)
{
    FOR_EACH (setting, profile->env)
        if (same(setting->label, name) && !is_built_in(setting->origin.kind) &&
            setting->origin.kind != ORIGIN_PASSED &&
            (setting->origin.kind == ORIGIN_OPTION || pattern->origin.kind != ORIGIN_OPTION))
            return true;
    return false;
}

static void set(struct profile *profile, struct text_setting setting)
{
    size_t kept = 0;
    FOR_EACH (old, profile->env)
        if (!same(old->label, setting.label))
            profile->env.items[kept++] = *old;
    profile->env.count = kept;
    PUSH(profile->env, setting);
}

/* An image has a locale and a time zone of its own, and may lack the caller's. */
static bool is_left_to_image(const struct profile *profile, const struct text_setting *pattern)
{
    return profile->root.value && is_built_in(pattern->origin.kind) &&
           fnmatch("@(LANG*|LC_*|TZ)", pattern->value, FNM_EXTMATCH) == 0;
}

void profile_pass_variables(struct profile *profile)
{
    list_setting own = {0}; /* a step shares its list with the session's profile */
    FOR_EACH (setting, profile->env)
        PUSH(own, *setting);
    profile->env = own;
    FOR_EACH (pattern, profile->pass_env)
        for (char **entry = environ; *entry && !is_left_to_image(profile, pattern); entry++) {
            const char *value = strchr(*entry, '='), *name = arena_bytes(*entry, strcspn(*entry, "="));
            if (value && matches(profile, pattern->value, name) && !is_overridden(profile, pattern, name))
                set(profile,
                    (struct text_setting){value + 1, name, .origin = {"run.pass_env", "", ORIGIN_PASSED}});
        }
}
