/* Refuses a pre-commit hook whose configuration names nothing to run. pre-commit puts the changed files
 * straight after the hook's `args`, so the first of them would be taken for the job file. */
#include "frontend/cli/options.h"

#include "util/buffer.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/units.h"

#include <stdlib.h>
#include <string.h>

#define CONFIGURATION ".pre-commit-config.yaml"

/* Whether the YAML file has the word as an item of a list, in either style, quoted or not. */
static bool lists_word(const char *path, const char *word)
{
    scoped_buffer content = {.limit = MIB};
    if (buffer_read_file(&content, AT_FDCWD, path) < 0)
        return false;
    const char *text = buffer_text(&content);
    for (const char *at = text; *word && (at = strstr(at, word)); at++) {
        const char *before = at;
        while (before > text && strchr(" \t\"'", before[-1]))
            before--;
        bool starts_item =
            before > text && (strchr("[,\n", before[-1]) || (before[-1] == '-' && before < at));
        if (starts_item && strchr(" \t\r\n\"',]", at[strlen(word)]))
            return true;
    }
    return false;
}

static bool is_in_configuration(const char *word)
{
    /* pre-commit is our parent, and its --config may name another file. */
    scoped_buffer words = {.limit = MIB};
    buffer_read_file(&words, AT_FDCWD, arena_format("/proc/%d/cmdline", getppid()));
    const char *path = CONFIGURATION, *previous = "";
    for (size_t at = 0; at < words.length; at += strlen(previous) + 1) {
        const char *next = words.data + at;
        if (starts_with(next, "--config="))
            path = strchr(next, '=') + 1;
        else if (same(previous, "--config") || same(previous, "-c"))
            path = next;
        previous = next;
    }
    return lists_word(path, word) || lists_word(CONFIGURATION, word);
}

int options_check_hook(const struct options *options, struct error *error)
{
    const char *hook = getenv("SBXRUN_HOOK");
    const char *file = options->operands.count ? options->operands.items[0] : NULL;
    /* A changed file exists, and pre-commit never writes it as ./NAME or /NAME. */
    if (!hook || !*hook || options->code ||
        (file && (!options->input_args || !path_stays_below(file) || access(file, F_OK) < 0 ||
                  is_in_configuration(file))))
        return 0;
    return fail(error,
                "the pre-commit hook %s has no command to run; give it one in " CONFIGURATION ", as in "
                "\"args: [-x, %s]\" or \"args: [./check.sh]\"",
                hook, options->input_args ? "flake8" : "make, test");
}
