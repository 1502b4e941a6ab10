/* Compares what two profiles grant. Each can pass the other whatever it has, once they share files. */
#include "policy/policy.h"

#include "policy/profile/keys.h"

/* With `only_users`, a value from a built-in profile is left out: those give a language its own files. */
static const struct grant {
    const char *section, *name; /* NULL for each of the section's keys */
    bool only_users;
} grants[] = {{"run", "isolation", false}, {"run", "root", false},      {"run", "pass_env", true},
              {"run", "tools", true},      {"run", "settings", true},   {"mounts", NULL, true},
              {"workdir", NULL, true},     {"env", NULL, true},         {"file", "line", true},
              {"network", NULL, true},     {"credential", NULL, false}, {"log", NULL, false},
              {"session", "live", false}};

/* Such a variable is compared by its pattern. */
static bool is_passed(const struct text_setting *value)
{
    return value->origin.kind == ORIGIN_PASSED;
}

static void describe(const struct key *key, const struct profile *profile, bool only_users,
                     struct buffer *out)
{
    list_setting values = key_values(key, profile);
    FOR_EACH (value, values)
        if (value->value && !(only_users && is_built_in(value->origin.kind)) && !is_passed(value))
            buffer_format(out, "%s=%s\n%s\n", value->label ? value->label : "", value->value,
                          value->origin.folder && key_storage(key) != STORES_NUMBER ? value->origin.folder
                                                                                    : "");
}

static bool differ(const struct key *key, const struct grant *grant, const struct profile *a,
                   const struct profile *b)
{
    scoped_buffer first = {0};
    scoped_buffer second = {0};
    if (!same(key->section, grant->section) || (grant->name && !same(key->name, grant->name)))
        return false;
    describe(key, a, grant->only_users, &first);
    describe(key, b, grant->only_users, &second);
    return !same(buffer_text(&first), buffer_text(&second));
}

bool profiles_grant_same(const struct profile *a, const struct profile *b, const char **difference)
{
    *difference = a->session.live.value ? NULL : "session.live";
    for (const struct key *key = keys; !*difference && key < keys + key_count; key++)
        for (size_t i = 0; i < LENGTH(grants); i++)
            if (differ(key, &grants[i], a, b))
                *difference = arena_format("%s.%s", key->section, key->name);
    return !*difference;
}
