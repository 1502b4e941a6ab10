/* Changes a loaded profile: options such as --set, the settings of a session's step, and a step's language.
 */
#include "policy/profile/reader.h"
#include "policy/profile/values.h"
#include "util/path.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

int assignment_apply(const struct assignment *assignment, struct profile *profile, struct error *error)
{
    const struct key *key = assignment->key;
    if (key_assign(key, profile, assignment->setting, error) == 0)
        return 0;
    return fail_within(error, "%s: %s.%s", assignment->setting.origin.place, key->section,
                       key->type == KEY_VARIABLE ? assignment->setting.label : key->name);
}

static int apply_override(struct profile *profile, const char *text, const char *place, enum origin_kind kind,
                          struct assignment *assignment, struct error *error)
{
    char *name = arena_string(text), *equals = strchr(name, '=');
    char *dot = !equals                     ? NULL
                : starts_with(name, "env.") ? strchr(name, '.')
                                            : memrchr(name, '.', (size_t)(equals - name));
    if (!dot)
        return fail(error, "%s: '%s' is not SECTION.KEY=VALUE, as in limits.memory=1G", place, text);
    *dot = *equals = '\0';
    struct section section;
    if (section_parse(name, &section, error) < 0 ||
        !(assignment->key = key_find(&section, trim(dot + 1), error)))
        return fail_within(error, "%s", place);
    if (assignment->key->offset == offsetof(struct profile, extends))
        return fail(error, "%s: profile.extends can only be set in a file; use --profile", place);
    bool is_variable = assignment->key->type == KEY_VARIABLE;
    const char *folder = is_variable ? NULL : path_real(".");
    assignment->setting =
        (struct text_setting){.value = key_is_literal(assignment->key, kind) ? equals + 1 : trim(equals + 1),
                              .label = is_variable ? trim(dot + 1) : section.label,
                              .origin = {place, folder ? folder : "", kind}};
    return assignment_apply(assignment, profile, error);
}

int profile_override(struct profile *profile, const char *text, const char *option, struct error *error)
{
    return apply_override(profile, text, option, ORIGIN_OPTION, &(struct assignment){0}, error);
}

int profile_apply_isolation_variable(struct profile *profile, struct error *error)
{
    const char *isolation = getenv("SBXRUN_ISOLATION");
    if (!isolation || !*isolation || profile->isolation.origin.kind != ORIGIN_BUILT_IN_BASE)
        return 0;
    return apply_override(profile, arena_format("run.isolation=%s", isolation), "SBXRUN_ISOLATION",
                          ORIGIN_VARIABLE, &(struct assignment){0}, error);
}

int profile_apply_log_variable(struct profile *profile, struct error *error)
{
    const char *folder = getenv("SBXRUN_LOG");
    if (!folder || !*folder)
        return 0;
    return apply_override(profile, arena_format("log.dir=%s", folder), "SBXRUN_LOG", ORIGIN_VARIABLE,
                          &(struct assignment){0}, error);
}

static uint64_t number_of(const struct key *key, const struct profile *profile)
{
    return ((const struct number_setting *)((const char *)profile + key->offset))->value;
}

static bool keeps_log_folder(const struct profile *before, const struct profile *after)
{
    const char *old = before->log.dir.value, *new = after->log.dir.value;
    return !old || (new &&same(path_tidy(old), path_tidy(new)));
}

int profile_narrow(struct profile *profile, const char *text, const char *option, struct error *error)
{
    const struct profile before = *profile;
    struct assignment assignment;
    if (apply_override(profile, text, option, ORIGIN_OPTION, &assignment, error) < 0)
        return -1;
    const struct key *key = assignment.key;
    bool is_number = key_storage(key) == STORES_NUMBER;
    if (key->in_step == STEP_SETS || (is_number && number_of(key, profile) == number_of(key, &before)) ||
        (key->offset == offsetof(struct profile, log.dir) && keeps_log_folder(&before, profile)))
        return 0;
    if (key->in_step == STEP_CANNOT_CHANGE)
        return fail(error, "%s: %s.%s is the whole session's; set it with --open", option, key->section,
                    key->name);
    if (number_of(key, profile) < number_of(key, &before))
        return 0;
    list_setting max = key_values(key, &before);
    (void)fail(error, "%s: a step can only lower %s.%s, which is %s; raise it with --open", option,
               key->section, key->name, max.items[0].value);
    free_pointer(&max.items);
    return -1;
}

void profile_inherit_variables(struct profile *profile)
{
    const list_setting shared = profile->env;
    profile->env = (list_setting){0};
    FOR_EACH (variable, shared) {
        PUSH(profile->env, *variable);
        profile->env.items[profile->env.count - 1].is_inherited = true;
    }
}

static bool has_label(const list_setting *list, size_t count, const char *label)
{
    for (size_t i = 0; i < count; i++)
        if (same(list->items[i].label, label))
            return true;
    return false;
}

static void add_missing_labels(list_setting *list, const list_setting *more)
{
    size_t own = list->count;
    FOR_EACH (setting, *more)
        if (!has_label(list, own, setting->label))
            PUSH(*list, *setting);
}

void profile_take_language(struct profile *profile, const struct profile *other)
{
    profile->interpreter = other->interpreter;
    profile->build = other->build;
    profile->suffixes = other->suffixes;
    profile->step_loader = other->step_loader;
    add_missing_labels(&profile->env, &other->env);
    add_missing_labels(&profile->file_lines, &other->file_lines);
    FOR_EACH (mount, other->optional)
        if (mount->origin.kind == ORIGIN_BUILT_IN)
            PUSH(profile->optional, *mount);
    FOR_EACH (tool, other->tools)
        if (tool->origin.kind == ORIGIN_BUILT_IN && !same(tool->value, "auto"))
            PUSH(profile->tools, *tool);
}

bool profile_has_suffix(const struct profile *profile, const char *suffix)
{
    FOR_EACH (own, profile->suffixes)
        if (strcasecmp(own->value, suffix) == 0)
            return true;
    return false;
}
