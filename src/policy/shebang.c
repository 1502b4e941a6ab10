/* Reads a job file's #! line, and runs nothing. The line is hostile, and an interpreter's installation is
 * shown to the job. So the line can choose only a known language on the caller's PATH, or a program that
 * every job sees. */
#include "policy/shebang.h"

#include "policy/profile/values.h"
#include "policy/system/system.h"
#include "util/fd.h"
#include "util/path.h"

#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum { MAX_LINE = 256 }; /* as in the kernel */

/* A name may be followed by a version. */
static const struct language {
    const char *name, *profile, *suffix;
    bool keeps_options;
} languages[] = {
    {"python", "python", ".py", true},    {"pypy", "python", ".py", true},
    {"node", "node", ".js", true},        {"nodejs", "node", ".js", true},
    {"ruby", "ruby", ".rb", true},        {"perl", "perl", ".pl", true},
    {"php", "php", ".php", true},         {"Rscript", "r", ".r", true},
    {"bash", "sh", ".sh", true},          {"sh", "sh", ".sh", false},
    {"dash", "sh", ".sh", false},         {"zsh", "sh", ".sh", false},
    {"ksh", "sh", ".sh", false},          {"uv", "uv", NULL, false},
    {"tsx", "typescript", ".ts", false},  {"ts-node", "typescript", ".ts", false},
    {"deno", "typescript", ".ts", false}, {"bun", "typescript", ".ts", false},
};

static const struct language *language_of(const char *name)
{
    for (const struct language *language = languages; language < languages + LENGTH(languages); language++) {
        const char *version = starts_with(name, language->name) ? name + strlen(language->name) : NULL;
        if (version && !version[strspn(version, "0123456789.")])
            return language;
    }
    return NULL;
}

/* Takes env, its options and its variables off the front. */
static size_t skip_env(const string_list *words, string_list *variables)
{
    if (!words->count || !same(path_name(words->items[0]), "env"))
        return 0;
    size_t at = 1;
    for (; at < words->count; at++) {
        const char **word = &words->items[at];
        if (starts_with(*word, "-S") && (*word)[2])
            *word += 2;
        if (same(*word, "-u") || same(*word, "-C"))
            at++;
        else if (**word != '-' && strchr(*word, '='))
            PUSH(*variables, *word);
        else if (**word != '-')
            break;
    }
    return at;
}

static bool is_system_program(const struct profile *profile, const char *program)
{
    const char *found = program, *real;
    if (profile->root.value)
        return (*program == '/' || !strchr(program, '/')) && system_has_program(profile, program);
    if (!strchr(program, '/') && program_find(program, &found, &(struct error){0}) < 0)
        return false;
    return found[0] == '/' && same(found, path_tidy(found)) && view_is_system_path(found) &&
           (real = path_real(found)) && view_is_system_path(real);
}

static int choose_program(const char *path, const char *program, bool has_crlf, struct shebang *line,
                          struct error *error)
{
    const struct language *language = language_of(path_name(program));
    if (has_crlf && (!language || same(language->profile, "sh")))
        return fail(error,
                    "%s has Windows line endings, which %s does not read; convert them, as with dos2unix",
                    path, path_name(program));
    const char *by_suffix = language && language->suffix ? profile_for_suffix(language->suffix) : NULL;
    line->profile = by_suffix ? by_suffix : language ? language->profile : "base";
    line->program = program;
    line->path = path;
    line->is_known = language;
    line->keeps_options = language && language->keeps_options;
    return 0;
}

int shebang_read(const char *path, struct shebang *line, struct error *error)
{
    char text[MAX_LINE + 1] = "";
    struct stat status;
    *line = (struct shebang){0};
    scoped_fd file = stat(path, &status) == 0 && S_ISREG(status.st_mode)
                         ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
                         : -1;
    if (file >= 0 && read(file, text, MAX_LINE) > 0 && starts_with(text, BYTE_ORDER_MARK "#!"))
        return fail(error,
                    "%s has a byte-order mark before its #! line; remove it, or choose a profile with -p",
                    path);
    if (!starts_with(text, "#!"))
        return 0;
    size_t length = strcspn(text, "\r\n");
    bool has_crlf = text[length] == '\r';
    if (length == MAX_LINE)
        return fail(error, "the #! line of %s is longer than %d bytes", path, MAX_LINE - 1);
    text[length] = '\0';

    string_list words = {0};
    int outcome =
        split_words(text + 2, &words, error) < 0 ? fail_within(error, "the #! line of %s", path) : 0;
    size_t first = skip_env(&words, &line->variables);
    if (outcome == 0)
        outcome = first < words.count ? choose_program(path, words.items[first], has_crlf, line, error)
                                      : fail(error, "the #! line of %s names no program", path);
    for (size_t i = first + 1; i < words.count; i++)
        PUSH(line->arguments, words.items[i]);
    free(words.items);
    return outcome;
}

static void add_word(struct buffer *command, const char *word)
{
    for (const char *at = word; *at; at++)
        buffer_format(command, "%s%c", strchr(" \t'\"\\", *at) ? "\\" : "", *at);
    buffer_add_string(command, *word ? " " : "'' ");
}

int shebang_apply(const struct shebang *line, struct profile *profile, struct error *error)
{
    if (!line->profile)
        return 0;
    bool is_system = is_system_program(profile, line->program);
    if (!line->is_known && !is_system)
        return fail_with(error, EXIT_NOT_FOUND,
                         "the #! line of %s names %s, which is not one of the %s, or choose it yourself with "
                         "-s run.interpreter=PROGRAM",
                         line->path, line->program,
                         profile->root.value ? "image's programs; use an image that has it"
                                             : "system's programs; install it");
    const char *program = is_system ? line->program : path_name(line->program);
    struct text_setting *interpreter = &profile->interpreter;
    const struct origin origin = {"the #! line", "/", ORIGIN_OPTION};
    const char *own = interpreter->value ? interpreter->value : "", *options = own + strcspn(own, " \t");
    FOR_EACH (variable, line->variables)
        PUSH(profile->env,
             (struct text_setting){strchr(*variable, '=') + 1,
                                   arena_bytes(*variable, strcspn(*variable, "=")), .origin = origin});
    /* The user's own choice of an interpreter for the language stands. So does python3 for a missing python.
     */
    bool keeps_program =
        line->keeps_options && (!is_built_in(interpreter->origin.kind) ||
                                (starts_with(own, program) && !system_has_program(profile, program)));
    scoped_buffer command = {0};
    if (keeps_program) {
        buffer_format(&command, "%s ", own);
    } else {
        add_word(&command, program);
        buffer_format(&command, "%s ", line->keeps_options ? options : "");
        interpreter->origin = origin;
    }
    FOR_EACH (argument, line->arguments)
        add_word(&command, *argument);
    interpreter->value = arena_string(command.data);
    return 0;
}
