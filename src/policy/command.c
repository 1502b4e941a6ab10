/* Turns run.interpreter and run.build into commands, and fills in a profile's placeholders. */
#include "policy/internal.h"

#include "policy/profile/values.h"
#include "policy/system/system.h"
#include "util/path.h"
#include "util/units.h"

#include <stdlib.h>
#include <string.h>

#define PROGRAM_MARK "{program}"
#define FILE_MARK "{file}"
#define UNBUFFERED_MARK "{unless_buffered:"

const char *placeholders_expand(const struct policy *policy, const char *text)
{
    uint64_t memory_mib = policy->spec.limits.memory / MIB;
    uint64_t stack_kib = MIN(policy->spec.limits.stack, GIB) / KIB; /* the most that Java takes */
    const struct {
        const char *name;
        uint64_t value;
    } limits[] = {{"{memory_mib}", memory_mib},
                  {"{heap_mib}", memory_mib * 3 / 4},
                  {"{stack_kib}", stack_kib},
                  {"{cpus}", policy->spec.cpu_count}};
    scoped_buffer out = {0};
    while (*text) {
        size_t i = 0, length = 1 + strcspn(text + 1, "{");
        while (i < LENGTH(limits) && !starts_with(text, limits[i].name))
            i++;
        if (i < LENGTH(limits)) {
            buffer_add_string(&out, format_count(limits[i].value).text);
            length = strlen(limits[i].name);
        } else if (starts_with(text, UNBUFFERED_MARK) && strchr(text, '}')) {
            text += strlen(UNBUFFERED_MARK);
            length = strcspn(text, "}") + 1;
            buffer_add(&out, text, policy->request->profile.buffered.value ? 0 : length - 1);
        } else {
            buffer_add(&out, text, length);
        }
        text += length;
    }
    return arena_string(buffer_text(&out));
}

static bool mentions(const struct text_setting *command, const char *mark)
{
    return command->value && strstr(command->value, mark);
}

bool profile_runs_product(const struct profile *profile)
{
    return mentions(&profile->interpreter, PROGRAM_MARK);
}

/* A profile that extends `c` and has an interpreter of its own has no use for the product. */
static bool profile_builds(const struct profile *profile)
{
    return profile->build.value &&
           (profile_runs_product(profile) || !mentions(&profile->build, PROGRAM_MARK));
}

bool request_needs_build(const struct request *request)
{
    return (request->kind == JOB_FILE || request->kind == JOB_CODE) && profile_builds(&request->profile);
}

/* After the words are split, since a file's name may have spaces and quotes. */
static const char *fill_in_paths(const char *word, const char *program, const char *file)
{
    scoped_buffer out = {0};
    while (*word) {
        bool is_program = starts_with(word, PROGRAM_MARK), is_file = starts_with(word, FILE_MARK);
        if (is_program || is_file)
            buffer_add_string(&out, is_program ? program : file);
        else
            buffer_add(&out, word, 1);
        word += is_program ? strlen(PROGRAM_MARK) : is_file ? strlen(FILE_MARK) : 1;
    }
    return arena_string(buffer_text(&out));
}

static size_t end_of_alternative(const string_list *words, size_t at)
{
    while (at < words->count && !same(words->items[at], "||"))
        at++;
    return at;
}

/* Of the commands that || separates, keeps the first whose program is on PATH. */
static int choose_alternative(const struct policy *policy, string_list *words, struct error *error)
{
    size_t start = 0, end = end_of_alternative(words, 0);
    const char *found;
    while (end + 1 < words->count &&
           (start == end ||
            system_of(policy)->find_program(policy, words->items[start], &found, &(struct error){0}) < 0)) {
        start = end + 1;
        end = end_of_alternative(words, start);
    }
    if (start == end)
        return fail(error, "it names no program");
    memmove(words->items, words->items + start, (end - start) * sizeof *words->items);
    words->count = end - start;
    return 0;
}

/* Gives the words, the first being the program's path inside the sandbox. */
static int find_command(struct policy *policy, const struct text_setting *command, string_list *words,
                        struct error *error)
{
    if (split_words(placeholders_expand(policy, command->value), words, error) < 0 ||
        choose_alternative(policy, words, error) < 0)
        return -1;
    const char *name = words->items[0];
    if (same(name, PROGRAM_MARK))
        return 0;
    return system_of(policy)->expose_program(
        policy, strchr(name, '/') ? origin_path(&command->origin, name) : name, &words->items[0], error);
}

int command_find_language(struct policy *policy, string_list *words, struct error *error)
{
    const struct profile *profile = &policy->request->profile;
    bool builds = profile_builds(profile);
    const struct text_setting *command = builds ? &profile->build : &profile->interpreter;
    if (find_command(policy, command, words, error) < 0)
        return fail_within(error, "%s: run.%s", command->origin.place, builds ? "build" : "interpreter");
    return 0;
}

static int find_interpreter(struct policy *policy, string_list *words, struct error *error)
{
    const struct profile *profile = &policy->request->profile;
    const char *place = profile->interpreter.origin.place;
    if (profile_runs_product(profile) && !mentions(&profile->build, PROGRAM_MARK))
        return fail(error, "%s: run.interpreter runs " PROGRAM_MARK ", so run.build must write it", place);
    if (profile->build.value && !profile_builds(profile) && !is_built_in(profile->build.origin.kind))
        PUSH(policy->warnings,
             arena_format("%s: run.build is left out, since run.interpreter does not name " PROGRAM_MARK,
                          profile->build.origin.place));
    /* The product may need the libraries of the compiler's installation. */
    string_list compiler = {0};
    if (profile_builds(profile))
        command_find_language(policy, &compiler, &(struct error){0});
    free(compiler.items);
    if (profile_runs_product(profile))
        view_add(policy, VIEW_PROGRAM, PROGRAM_PATH, NULL, "run.build");
    if (find_command(policy, &profile->interpreter, words, error) < 0)
        return fail_within(error, "%s: run.interpreter", place);
    return 0;
}

void command_insert_word(string_list *words, size_t at, const char *word)
{
    PUSH(*words, NULL);
    memmove(words->items + at + 1, words->items + at, (words->count - at - 1) * sizeof *words->items);
    words->items[at] = word;
}

/* The loader takes the job file's place, and the file follows it unless the loader reads steps. */
static int insert_loader(string_list *words, const char *loader, bool reads_steps, struct error *error)
{
    size_t at = 0;
    while (at < words->count && !strstr(words->items[at], FILE_MARK))
        at++;
    if (at < words->count && !same(words->items[at], FILE_MARK))
        return fail(error, "for a live session or run.display, " FILE_MARK " must be a word of its own");
    if (reads_steps)
        words->count = at;
    command_insert_word(words, at, loader);
    return 0;
}

int command_find_for_job(struct policy *policy, const char *loader, string_list *words, struct error *error)
{
    const struct profile *profile = &policy->request->profile;
    bool is_build = policy->request->is_build, reads_steps = policy->request->kind == JOB_STEPS;
    if (!profile->interpreter.value)
        return fail(error, "the profile %s has no run.interpreter; choose another with -p, or use -x",
                    profile->name);
    if ((is_build ? command_find_language : find_interpreter)(policy, words, error) < 0)
        return -1;
    if (loader && insert_loader(words, loader, reads_steps, error) < 0)
        return fail_within(error, "%s: run.interpreter", profile->interpreter.origin.place);
    if (reads_steps)
        return 0;
    if (!is_build && !mentions(&profile->interpreter, FILE_MARK))
        code_loader_insert(policy, words);
    /* Absolute, so that no name can be taken for an option. */
    const char *file = path_join(input_folder(&policy->spec), policy->spec.job_file);
    FOR_EACH (word, *words)
        *word = fill_in_paths(*word, is_build ? OUT_FOLDER "/" PRODUCT_NAME : PROGRAM_PATH, file);
    if (!mentions(is_build ? &profile->build : &profile->interpreter, FILE_MARK) &&
        (is_build || !profile_runs_product(profile)))
        PUSH(*words, file);
    return 0;
}
