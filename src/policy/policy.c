#include "policy/internal.h"

#include "policy/profile/values.h"
#include "util/buffer.h"
#include "util/path.h"
#include "util/units.h"
#include "workspace/exclusions.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#define INTERRUPT_GRACE (100 * MILLISECOND)
#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Lets a profile tell a runtime what the limits are. */
static const char *expand_limits(const struct spec *spec, const char *text)
{
    uint64_t memory_mib = spec->limits->memory.value / MIB;
    const struct {
        const char *name;
        uint64_t value;
    } limits[] = {
        {"{memory_mib}", memory_mib}, {"{heap_mib}", memory_mib * 3 / 4}, {"{cpus}", spec->cpu_count}};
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
    return arena_string(buffer_text(&out));
}

/* Its words, the first being the program's path inside the sandbox. */
static int find_interpreter(struct spec *spec, string_list *words, struct error *error)
{
    const struct text_setting *interpreter = &spec->request->profile.interpreter;
    if (split_words(expand_limits(spec, interpreter->value), words, error) < 0)
        return -1;
    const char *name = words->items[0];
    if (strchr(name, '/'))
        name = origin_path(&interpreter->origin, name);
    if (program_expose(spec, name, &words->items[0], error) < 0)
        return fail_within(error, "%s: run.interpreter", interpreter->origin.place);
    return 0;
}

static void add_search_folder(struct buffer *search, const char *program)
{
    const char *folder = path_parent(program);
    if (program[0] == '/' && !strchr(folder, ':') &&
        !strstr(":" SYSTEM_PATH ":", arena_format(":%s:", folder)))
        buffer_format(search, "%s:", folder);
}

static int spec_command(struct spec *spec, struct buffer *search, struct error *error)
{
    const struct request *request = spec->request;
    if (request->kind == JOB_NONE)
        return request->profile.interpreter.value ? find_interpreter(spec, &spec->argv, error) : 0;
    if (request->kind == JOB_COMMAND) {
        /* The command may well start the profile's interpreter, but can do without it. */
        string_list words = {0};
        struct error ignored;
        if (request->profile.interpreter.value && find_interpreter(spec, &words, &ignored) == 0)
            add_search_folder(search, words.items[0]);
        free(words.items);
        const char *path;
        if (program_expose(spec, spec->command, &path, error) < 0)
            return -1;
        PUSH(spec->argv, arena_string(path));
    } else {
        if (!request->profile.interpreter.value)
            return fail(error, "the profile %s has no run.interpreter; choose another with -p, or use -x",
                        request->profile.name);
        if (find_interpreter(spec, &spec->argv, error) < 0)
            return -1;
        /* Absolute, so that no name can be taken for an option. */
        PUSH(spec->argv, path_join(JOB_FOLDER, spec->job_file));
    }
    add_search_folder(search, spec->argv.items[0]);
    FOR_EACH (arg, spec->args)
        PUSH(spec->argv, arena_string(*arg));
    PUSH(spec->argv, NULL);
    return 0;
}

void variable_set(struct spec *spec, const char *name, const char *value, const char *place)
{
    PUSH(spec->variables, (struct text_setting){value, name, {.place = place}});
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
static void add_loader(struct spec *spec, const struct text_setting *loader)
{
    const char *name = arena_bytes(loader->value, strcspn(loader->value, "=")), *own = "";
    FOR_EACH (variable, spec->variables)
        own = same(variable->label, name) ? variable->value : own;
    variable_set(spec, name, arena_format("%s%s", loader->value + strlen(name) + 1, own),
                 loader->origin.place);
}

static void spec_environment(struct spec *spec, const char *search)
{
    const char *const own[][2] = {{"PATH", arena_format("%s" SYSTEM_PATH, search)},
                                  {"HOME", HOME_FOLDER},
                                  {"USER", SANDBOX_NAME},
                                  {"LOGNAME", SANDBOX_NAME},
                                  {"SBXRUN_OUT", OUT_FOLDER}};
    for (size_t i = 0; i < LENGTH(own); i++)
        variable_set(spec, own[i][0], own[i][1], "system");
    FOR_EACH (variable, spec->request->profile.env) {
        const char *place = variable->origin.place;
        variable_set(spec, variable->label,
                     variable->origin.kind == ORIGIN_OPTION ? variable->value
                                                            : expand_limits(spec, variable->value),
                     place);
    }
    if (spec->request->stands_by)
        add_loader(spec, &spec->request->profile.loader);
    merge_repeats(&spec->variables);
    FOR_EACH (variable, spec->variables)
        PUSH(spec->environment, arena_format("%s=%s", variable->label, variable->value));
    PUSH(spec->environment, NULL);
}

int spec_make(struct spec *spec, const struct request *request, bool has_cgroup, struct error *error)
{
    *spec = (struct spec){.request = request, .limits = &request->profile.limits, .has_cgroup = has_cgroup};
    spec->grace = INTERRUPT_GRACE;
    spec->starts_later = request->stands_by;
    if (request->session) {
        spec->identity = request->session->identity;
        spec->lent =
            (struct lent_mounts){.scratch = request->session->scratch, .copies = request->session->copies};
    }
    scoped_buffer search = {0};
    if (isolation_check(request, error) < 0 ||
        (!request->session && identity_choose(&spec->identity, error) < 0) || cpus_choose(spec, error) < 0 ||
        inputs_spec(spec, error) < 0 || view_add_system(spec, error) < 0)
        return -1;
    generated_files_add(spec);
    if (network_spec_make(spec, error) < 0 || view_add_profile_mounts(spec, error) < 0 ||
        spec_command(spec, &search, error) < 0)
        return -1;
    spec_environment(spec, buffer_text(&search));
    if (exclusions_apply_to_view(spec, error) < 0)
        return -1;
    view_add_tree_path(spec);
    return view_finish(spec, error);
}
