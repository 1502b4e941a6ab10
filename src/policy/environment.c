/* Chooses the job's variables. A later source of a name replaces an earlier one. */
#include "policy/internal.h"

#include "policy/system/system.h"
#include "util/buffer.h"

#include <search.h>
#include <string.h>

void variable_set(struct policy *policy, const char *name, const char *value, const char *place)
{
    PUSH(policy->variables, (struct text_setting){value, name, .origin = {.place = place}});
}

static int compare_labels(const void *a, const void *b)
{
    return strcmp(((const struct text_setting *)a)->label, ((const struct text_setting *)b)->label);
}

static void keep_node(void *node)
{
    (void)node;
}

/* A name keeps its first place, and its last value. */
static void merge_repeats(list_setting *variables)
{
    void *seen = NULL;
    size_t kept = 0;
    FOR_EACH (variable, *variables) {
        struct text_setting *next = &variables->items[kept], **first;
        *next = *variable;
        first = tsearch(next, &seen, compare_labels);
        if (first && *first != next)
            **first = *next;
        else
            kept++;
    }
    variables->count = kept;
    tdestroy(seen, keep_node);
}

/* The loader's text goes before the variable's own value, and the loader takes it away again. */
static void add_loader(struct policy *policy, const struct text_setting *loader)
{
    const char *name = arena_bytes(loader->value, strcspn(loader->value, "=")), *own = "";
    FOR_EACH (variable, policy->variables)
        own = same(variable->label, name) ? variable->value : own;
    variable_set(policy, name, arena_format("%s%s", loader->value + strlen(name) + 1, own),
                 loader->origin.place);
}

static bool image_sets(const struct policy *policy, const char *name)
{
    FOR_EACH (variable, policy->image.env)
        if (starts_with(*variable, name) && (*variable)[strlen(name)] == '=')
            return true;
    return false;
}

/* They replace the defaults, but not what the network needs. */
static void add_image_variables(struct policy *policy, size_t needed)
{
    /* dpkg insists on root, though the job can write all that it needs. The first two are its defaults. */
    if (policy->image.folder && system_of(policy)->locate_file(policy, "/usr/bin/dpkg"))
        variable_set(policy, "DPKG_FORCE", "security-mac,downgrade,not-root", "run.root");
    FOR_EACH (variable, policy->image.env) {
        const char *name = arena_bytes(*variable, strcspn(*variable, "="));
        bool is_taken = starts_with(name, "SBXRUN_");
        for (size_t i = 0; i < needed; i++)
            is_taken |= same(policy->variables.items[i].label, name);
        if (!is_taken)
            variable_set(policy, name, *variable + strlen(name) + 1, "the image");
    }
}

void environment_choose(struct policy *policy, const char *home)
{
    size_t earlier = policy->variables.count;
    scoped_buffer search = {0};
    FOR_EACH (folder, policy->search_path)
        buffer_format(&search, "%s%s", search.length ? ":" : "", *folder);
    const char *const own[][2] = {{"PATH", arena_string(buffer_text(&search))},
                                  {"HOME", home},
                                  {"USER", SANDBOX_NAME},
                                  {"LOGNAME", SANDBOX_NAME},
                                  {"SBXRUN_OUT", OUT_FOLDER}};
    for (size_t i = 0; i < LENGTH(own); i++)
        variable_set(policy, own[i][0], own[i][1], "system");
    add_image_variables(policy, earlier);
    home_choose(policy, home);
    terminal_choose_colour(policy);
    FOR_EACH (variable, policy->request->profile.env) {
        const char *place = variable->origin.place;
        if (is_built_in(variable->origin.kind) && image_sets(policy, variable->label))
            continue;
        variable_set(policy, variable->label,
                     variable_is_literal(variable) ? variable->value
                                                   : placeholders_expand(policy, variable->value),
                     place);
    }
    terminal_set_type(policy);
    clients_extend_variables(policy);
    if (policy->request->loader)
        add_loader(policy, policy->request->loader);
    merge_repeats(&policy->variables);
    FOR_EACH (variable, policy->variables)
        PUSH(policy->job.environment, arena_format("%s=%s", variable->label, variable->value));
    PUSH(policy->job.environment, NULL);
}
