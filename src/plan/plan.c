#include "plan/parts.h"

#include "base/buffer.h"
#include "base/path.h"
#include "base/units.h"
#include "plan/hide.h"
#include "profile/values.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#define INTERRUPT_GRACE (100 * MILLISECOND)
#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Lets a profile tell a runtime what the limits are. */
static const char *expand_limits(const struct plan *plan, const char *text)
{
    uint64_t memory_mib = plan->limits->memory.value / MIB;
    const struct {
        const char *name;
        uint64_t value;
    } limits[] = {
        {"{memory_mib}", memory_mib}, {"{heap_mib}", memory_mib * 3 / 4}, {"{cpus}", plan->cpu_count}};
    scoped_buffer out = {0};
    while (*text) {
        size_t i = 0, plain = 1 + strcspn(text + 1, "{");
        while (i < LENGTH(limits) && !starts_with(text, limits[i].name))
            i++;
        if (i < LENGTH(limits))
            buffer_add_string(&out, format_count(limits[i].value).text);
        else
            buffer_add(&out, text, plain);
        text += i < LENGTH(limits) ? strlen(limits[i].name) : plain;
    }
    return keep_string(buffer_text(&out));
}

/* Its words, the first being the program's path inside the sandbox. */
static int find_interpreter(struct plan *plan, string_list *words, struct error *error)
{
    const struct text_setting *interpreter = &plan->request->profile.interpreter;
    if (split_words(expand_limits(plan, interpreter->value), words, error) < 0)
        return -1;
    const char *name = words->items[0];
    if (strchr(name, '/'))
        name = origin_path(&interpreter->origin, name);
    if (program_expose(plan, name, &words->items[0], error) < 0)
        return fail_within(error, "%s: run.interpreter", interpreter->origin.place);
    return 0;
}

static void add_search_folder(struct buffer *search, const char *program)
{
    const char *folder = path_parent(program);
    if (program[0] == '/' && !strchr(folder, ':') &&
        !strstr(":" SYSTEM_PATH ":", keep_format(":%s:", folder)))
        buffer_format(search, "%s:", folder);
}

static int plan_command(struct plan *plan, struct buffer *search, struct error *error)
{
    const struct request *request = plan->request;
    if (request->kind == JOB_NONE)
        return request->profile.interpreter.value ? find_interpreter(plan, &plan->argv, error) : 0;
    if (request->kind == JOB_COMMAND) {
        /* The command may well start the profile's interpreter, but can do without it. */
        string_list words = {0};
        struct error ignored;
        if (request->profile.interpreter.value && find_interpreter(plan, &words, &ignored) == 0)
            add_search_folder(search, words.items[0]);
        free(words.items);
        const char *path;
        if (program_expose(plan, plan->command, &path, error) < 0)
            return -1;
        PUSH(plan->argv, keep_string(path));
    } else {
        if (!request->profile.interpreter.value)
            return fail(error, "the profile %s has no run.interpreter; choose another with -p, or use -x",
                        request->profile.name);
        if (find_interpreter(plan, &plan->argv, error) < 0)
            return -1;
        /* Absolute, so that no name can be taken for an option. */
        PUSH(plan->argv, path_join(JOB_FOLDER, plan->job_file));
    }
    add_search_folder(search, plan->argv.items[0]);
    FOR_EACH (arg, plan->args)
        PUSH(plan->argv, keep_string(*arg));
    PUSH(plan->argv, NULL);
    return 0;
}

void variable_set(struct plan *plan, const char *name, const char *value, const char *place)
{
    PUSH(plan->variables, (struct text_setting){value, name, {.place = place}});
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
static void add_loader(struct plan *plan, const struct text_setting *loader)
{
    const char *name = keep_bytes(loader->value, strcspn(loader->value, "=")), *own = "";
    FOR_EACH (variable, plan->variables)
        own = same(variable->label, name) ? variable->value : own;
    variable_set(plan, name, keep_format("%s%s", loader->value + strlen(name) + 1, own),
                 loader->origin.place);
}

static void plan_environment(struct plan *plan, const char *search)
{
    const char *const own[][2] = {{"PATH", keep_format("%s" SYSTEM_PATH, search)},
                                  {"HOME", HOME_FOLDER},
                                  {"USER", SANDBOX_NAME},
                                  {"LOGNAME", SANDBOX_NAME},
                                  {"SBXRUN_OUT", OUT_FOLDER}};
    for (size_t i = 0; i < LENGTH(own); i++)
        variable_set(plan, own[i][0], own[i][1], "system");
    FOR_EACH (variable, plan->request->profile.env) {
        const char *place = variable->origin.place;
        variable_set(plan, variable->label,
                     place[0] == '-' ? variable->value : expand_limits(plan, variable->value), place);
    }
    if (plan->request->stands_by)
        add_loader(plan, &plan->request->profile.loader);
    merge_repeats(&plan->variables);
    FOR_EACH (variable, plan->variables)
        PUSH(plan->environment, keep_format("%s=%s", variable->label, variable->value));
    PUSH(plan->environment, NULL);
}

int plan_make(struct plan *plan, const struct request *request, bool has_cgroup, struct error *error)
{
    *plan = (struct plan){.request = request, .limits = &request->profile.limits, .has_cgroup = has_cgroup};
    plan->grace = INTERRUPT_GRACE;
    plan->starts_later = request->stands_by;
    if (request->session) {
        plan->identity = request->session->identity;
        plan->lent =
            (struct lent_mounts){.scratch = request->session->scratch, .copies = request->session->copies};
    }
    scoped_buffer search = {0};
    if (isolation_check(request, error) < 0 ||
        (!request->session && identity_choose(&plan->identity, error) < 0) || cpus_choose(plan, error) < 0 ||
        inputs_plan(plan, error) < 0 || view_add_system(plan, error) < 0)
        return -1;
    generated_files_add(plan);
    if (network_plan_make(plan, error) < 0 || view_add_profile_mounts(plan, error) < 0 ||
        plan_command(plan, &search, error) < 0)
        return -1;
    plan_environment(plan, buffer_text(&search));
    if (exclusions_apply_to_view(plan, error) < 0)
        return -1;
    view_add_tree_path(plan);
    return view_finish(plan, error);
}
