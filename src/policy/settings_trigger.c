/* Decides run.settings = auto. Finding the programs' settings takes milliseconds, so it is left out for a job
 * that plainly starts no program that has any. The job's text decides only whether it gets them, never which.
 */
#include "policy/internal.h"

#include "util/fd.h"
#include "util/path.h"

#include <ctype.h>
#include <string.h>

enum { MAX_READ_BYTES = 64 << 10, MAX_NAME = 40 };

/* Programs that need no more than the base profile gives, and words of common languages that are also
 * programs. */
static const char plain_words[] =
    " as awk base64 basename bash cat cc chmod cmp cp cut dash date dd df diff dir dirname du echo edit env "
    "expr factor"
    " false file find free from gcc grep head id import install join kill last link ln ls mkdir more mv node "
    "nproc open"
    " paste perl print printf ps pwd python readlink reset rm rmdir ruby script sed see seq sh size sleep "
    "sort split stat"
    " strings strip sum tail tee test time timeout top touch tr true uname uniq wc which write xargs yes "
    " clear groups less prune replace w zip ";

/* Libraries that start TeX, R, ImageMagick, Ghostscript or LibreOffice, or load them. */
static const char telling_words[] = " docx2pdf knitr pdf2image pgf pylatex pypandoc rpy usetex wand ";

/* Python and JavaScript start a program only through one of these, or through a module named after it. */
static const char *const starting_clues[] = {
    "subprocess", "system",    "popen",    "Popen",  "exec",    "spawn", "child_process",
    "plumbum",    "import sh", "from sh ", "invoke", "shelljs", "zx"};
static const char *const importing_clues[] = {"import", "require"};

static bool has_clue(struct bytes text, const char *const *clues, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (memmem(text.data, text.length, clues[i], strlen(clues[i])))
            return true;
    return false;
}

/* With no folder of programs, only the telling words count. */
static bool names_program(const char *word, int programs)
{
    char spaced[MAX_NAME + 3] = " ";
    size_t stem = strlen(word);
    while (stem && strchr("0123456789.", word[stem - 1]))
        stem--;
    *(char *)mempcpy(spaced + 1, word, stem) = ' ';
    if (strstr(telling_words, spaced))
        return true;
    return programs >= 0 && stem && !strstr(plain_words, spaced) && faccessat(programs, word, F_OK, 0) == 0;
}

static bool mentions_program(struct bytes text, int programs)
{
    char word[MAX_NAME + 1];
    for (size_t at = 0, used = 0; at <= text.length; at++) {
        char next = (char)(at < text.length ? text.data[at] : ' ');
        if (isalnum((unsigned char)next) || next == '-' || next == '_' || next == '+') {
            word[MIN(used, MAX_NAME - 1)] = next;
            used++;
            continue;
        }
        word[MIN(used, MAX_NAME)] = '\0';
        if (used && names_program(word, programs))
            return true;
        used = 0;
    }
    return false;
}

/* Comments are full of words that are also programs, such as "compare" and "convert". */
static bool code_mentions_program(struct bytes code, const char *interpreter, int programs)
{
    if (!code.length)
        return false;
    if ((!starts_with(interpreter, "python") && !starts_with(interpreter, "node")) ||
        has_clue(code, starting_clues, LENGTH(starting_clues)))
        return mentions_program(code, programs);
    for (const char *at = code.data, *end = at + code.length; at < end; at++) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        struct bytes line = {at, (size_t)((newline ? newline : end) - at)};
        if (mentions_program(line, has_clue(line, importing_clues, LENGTH(importing_clues)) ? programs : -1))
            return true;
        at += line.length;
    }
    return false;
}

static bool input_mentions_program(const struct input *input, const char *interpreter, int programs)
{
    scoped_buffer content = {.limit = MAX_READ_BYTES};
    if (!input->source)
        return input->bytes.length > MAX_READ_BYTES ||
               code_mentions_program(input->bytes, interpreter, programs);
    return buffer_read_file(&content, AT_FDCWD, input->source) < 0 ||
           code_mentions_program((struct bytes){content.data, content.length}, interpreter, programs);
}

bool job_may_need_settings(const struct policy *policy)
{
    const struct spec *spec = &policy->spec;
    /* These have code that cannot be read here, or comes later. */
    if (spec->workspace.top || spec->earlier_inputs.count ||
        (spec->starts_later && spec->fork_role != ROLE_FORK) || spec->runs_steps ||
        spec->inputs.count > !!spec->job_file)
        return true;
    if (!spec->argv.count || !spec->argv.items[0] || spec->argv.items[0][0] != '/' ||
        path_within(spec->argv.items[0], JOB_FOLDER))
        return true;
    scoped_fd programs = open("/usr/bin", O_PATH | O_DIRECTORY | O_CLOEXEC);
    FOR_EACH (word, spec->argv)
        if (*word && mentions_program((struct bytes){*word, strlen(*word)}, programs))
            return true;
    return spec->inputs.count &&
           input_mentions_program(spec->inputs.items, path_name(spec->argv.items[0]), programs);
}
