/* Run by the supervisor: finds hints in what a failed job printed, which is hostile. */
#include "run/hints/internal.h"

#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/text.h"
#include "util/units.h"

#include <inttypes.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LINE = 1000, MAX_MATCHES = 64 };

/* For a shell. */
const char *hint_quote(const char *name)
{
    const char *word = name[0] == '-' ? arena_format("./%s", name) : name;
    return word[strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@")]
               ? arena_format("'%s'", word)
               : word;
}

bool hint_can_name(const char *name)
{
    return *name && strlen(name) <= MAX_NAME && is_plain_text(name) && !strchr(name, '\'');
}

static const char *for_read_only(const struct run *run, const char *name)
{
    const char *path = path_tidy(path_join(run->policy.spec.job_folder, name));
    if (run->in_place.covers.count && (!*name || path_within(path, run->policy.spec.job_folder)))
        return NULL;
    if (!*name || path_within(path, JOB_FOLDER) || path_within(path, run->policy.spec.job_folder))
        return "the job file and the inputs are read-only; write to another name or to " OUT_FOLDER
               ", or give their folder with -C in place of -i";
    FOR_EACH (entry, run->policy.spec.view)
        if (entry->kind == VIEW_BIND && entry->is_asked_for && path_within(path, entry->target))
            return arena_format("%s is read-only; name it in mounts.layer in place of mounts.read_only",
                                hint_quote(entry->target));
    if (run->policy.image.folder)
        return NULL;
    return arena_format("the job can write only in %s, " OUT_FOLDER
                        ", /tmp and its home folder; write there, and keep files with " OUT_FOLDER
                        " and -o DIR",
                        run->policy.spec.workspace.top ? "the work tree" : JOB_FOLDER);
}

static const char *for_covered(const struct run *run, const char *name)
{
    const struct sandbox_spec *spec = &run->policy.spec;
    const char *path = path_tidy(path_join(start_folder(spec), name));
    FOR_EACH (cover, run->in_place.covers)
        if (cover->kind == COVER_HIDDEN && path_within(path, cover->path))
            return arena_format(
                cover->cause != FOR_OUTSIDE
                    ? "%s is hidden from the job, since it may hold a secret; see [credential] in "
                      "sbxrun-profile(5)"
                    : "%s is hidden from the job, since it leads to a process outside the sandbox",
                hint_quote(name));
    if (image_of(spec) && image_of(spec)->opened_folders.count)
        return "the image is a folder that is not yours to write in, so the job can add and replace files, "
               "but may "
               "not change one; make yourself its owner, or give it as an archive";
    return NULL;
}

static const char *for_part_of_repository(const struct run *run, const char *name)
{
    (void)name;
    const char *folder = run->policy.spec.workspace.is_shared ? run->policy.spec.workspace.top : NULL;
    while (folder && !has(folder, ".git"))
        folder = folder_above(folder);
    return folder && !same(folder, run->policy.spec.workspace.top) && hint_can_name(folder)
               ? arena_format(
                     "the project is only a part of a repository, whose history would show the rest; "
                     "for git, use -w %s",
                     hint_quote(folder))
               : NULL;
}

const char *hint_for_memory(const struct run *run, const char *name)
{
    (void)name;
    return arena_format(run->result->in_build
                            ? "if the build needs more memory, add -s limits.build_memory=%s"
                            : "if the job needs more memory, add -m %s",
                        format_size(MAX(4 * run->policy.spec.limits.memory, GIB)).text);
}

static const char *for_open_files(const struct run *run, const char *name)
{
    (void)name;
    return arena_format("if the job needs more open files, add -s limits.open_files=%" PRIu64,
                        MIN(8 * run->policy.spec.limits.open_files, 1 << 20));
}

static bool was_refused(const struct run *run, const char *call)
{
    for (size_t i = 0; i < run->result->blocked.count; i++)
        if (run->result->blocked.attempts[i].kind == BLOCKED_SYSCALL &&
            same(run->result->blocked.attempts[i].detail, call))
            return true;
    return false;
}

static const char *for_browser(const struct run *run, const char *name)
{
    (void)run, (void)name;
    return "a browser cannot start its own sandbox within this one; give the browser the option "
           "--no-sandbox, "
           "and add -s limits.processes=512 -m 2G -t 1m";
}

static const char *for_tracer(const struct run *run, const char *name)
{
    (void)name;
    const char *obstacle = isolation_tracing_obstacle(&run->policy.spec);
    if (!was_refused(run, "ptrace"))
        return NULL;
    if (obstacle)
        return arena_format("a job cannot use ptrace %s, so a debugger or strace cannot run", obstacle);
    return run->policy.spec.allows_tracing
               ? "a job cannot trace PID 1 or be traced by it, and a traced process cannot attach to a tracer"
               : "the job cannot use ptrace; to let its processes trace one another, add -s run.debug=yes";
}

static const char *for_leak_check(const struct run *run, const char *name)
{
    const char *obstacle = isolation_tracing_obstacle(&run->policy.spec);
    return obstacle ? arena_format("the leak check cannot run %s; to do without it, "
                                   "add -s env.LSAN_OPTIONS=detect_leaks=0",
                                   obstacle)
                    : for_tracer(run, name);
}

static const char *for_system_v(const struct run *run, const char *name)
{
    (void)name;
    return was_refused(run, "semget") || was_refused(run, "msgget")
               ? "System V queues and semaphores need a delegated cgroup, in which the kernel counts their "
                 "memory; "
                 "see limits.cgroup in sbxrun-profile(5)"
               : NULL;
}

#define QUOTE "(['\"`]|\xe2\x80\x98|\xe2\x80\x99)"
#define QUOTED QUOTE "([^'\"`\xe2]+)"
#define BARE "(^|[ (])([^ :'\"`(]+)"

/* What programs print. A rule is tried on a line that has its words; the pattern's second group is the name.
 */
static const struct {
    const char *words, *pattern;
    const char *(*advise)(const struct run *run, const char *name);
} rules[] = {
    {"No module named", "named (')?([[:alnum:]_.]+)", hint_for_missing_module},
    {"Cannot find module", "module " QUOTED, hint_for_missing_module},
    {"Cannot find package", "package " QUOTED, hint_for_missing_module},
    {"cannot load such file", "(-- )([^ ]+)", hint_for_missing_module},
    {"Can't locate", "(locate )([^ ]+) in @INC", hint_for_missing_module},
    {"there is no package called", "called " QUOTED, hint_for_missing_module},
    {"command not found", BARE ": command not found", hint_for_missing_command},
    {": not found", BARE ": not found", hint_for_missing_command},
    {"spawn", "(spawn|spawnSync) ([^ ]+) ENOENT", hint_for_missing_command},
    {"cannot open shared object file", BARE ": cannot open shared", hint_for_lone_program},
    {"o such file or directory", QUOTED, hint_for_missing_file_or_command},
    {"o such file or directory", BARE "(\\)?: [^:]*| \\()[Nn]o such file", hint_for_missing_file_or_command},
    {"o such file or directory", "( - )([^ ]+)", hint_for_missing_file},
    {"not found", QUOTED, hint_for_missing_file},
    {"not found", BARE " not found", hint_for_missing_file},
    {"does not exist", QUOTED, hint_for_missing_file},
    {"non-existent directory", QUOTED, hint_for_missing_file},
    {"No rule to make target", "^()()", hint_for_missing_makefile},
    {"no makefile found", "^()()", hint_for_missing_makefile},
    {"Read-only file system", "^[^'\"]*(['\"]| )(/[^ :'\"]+)", for_read_only},
    {"ead-only file system", "^()()", for_read_only},
    {"Device or resource busy", "^()().*(rename|move|' -> ')", for_read_only},
    {"attempt to write a readonly database", "^()()", for_read_only},
    {"ermission denied", QUOTED, for_covered},
    {"ermission denied", BARE "(: | \\()[Pp]ermission denied", for_covered},
    {"not a git repository", "^()()", for_part_of_repository},
    {"ot a git repository", "^()()", hint_for_image_folder},
    {"no tests ran", "^()()", hint_for_image_folder},
    {"No usable sandbox", "^()()", for_browser},
    {"Failed to move to new namespace", "^()()", for_browser},
    {"SUID sandbox helper binary", "^()()", for_browser},
    {"LeakSanitizer has encountered a fatal error", "^()()", for_leak_check},
    {"Operation not permitted", "^()()", for_tracer},
    {"Operation not permitted", "^()()", for_system_v},
    {"heap out of memory", "^()()", hint_for_memory},
    {"OutOfMemoryError", "^()()", hint_for_memory},
    {"Too many open files", "^()()", for_open_files},
};

void hint_add(const struct run *run, const char *hint)
{
    string_list *hints = &run->result->hints;
    /* A model can give no option. A step can add inputs, and nothing else that a hint names. */
    if (hint && run->request->is_from_model && strstr(hint, "add -"))
        hint = arena_format("%s (only the user can, where sbxrun --mcp is started)", hint);
    else if (hint && run->request->session && strstr(hint, "add -") && !strstr(hint, "add -i "))
        hint = arena_format("%s (to --open, for a new session)", hint);
    if (hint && hints->count < MAX_HINTS && !list_has(hints, hint))
        PUSH(*hints, hint);
}

static bool tells_of_missing_file(const char *line)
{
    static const char *const phrases[] = {
        "t open",        "t find",       "t load",     "t read",    "t access",
        "to open",       "to find",      "to load",    "to read",   "no such file",
        "t exist",       "t be opened",  "t be found", "not found", "not appear to contain",
        "error opening", "error reading"};
    for (size_t i = 0; i < LENGTH(phrases); i++)
        if (strcasestr(line, phrases[i]))
            return true;
    return false;
}

/* Each program words it differently, so try every word that looks like a file's name. */
static const char *for_any_missing_file(const struct run *run, const char *line, unsigned *tries)
{
    static const char gaps[] = " \t\r:;,'\"`()[]<>=";
    char *words = arena_string(line), *rest;
    const char *hint = NULL;
    for (char *quote = words; (quote = strstr(quote, "\xe2\x80")) && quote[2];)
        memset(quote, ' ', 3);
    for (char *word = strtok_r(words, gaps, &rest); word && !hint && *tries < MAX_MATCHES;
         word = strtok_r(NULL, gaps, &rest)) {
        if (ends_with(word, "."))
            word[strlen(word) - 1] = '\0';
        if (!strchr(word, '.') || !hint_can_name(word))
            continue;
        ++*tries;
        hint = hint_for_missing_file(run, word);
    }
    return hint;
}

/* The first rule that gives a hint stands. `*tries` bounds the work that a job can cause. */
static const char *advise_on_line(const struct run *run, const char *line, unsigned *tries)
{
    const char *hint = NULL;
    /* Browsers say this of the read-only /proc, and go on. */
    if (strstr(line, "OOM score"))
        return NULL;
    for (size_t i = 0; !hint && i < LENGTH(rules) && *tries < MAX_MATCHES; i++) {
        regex_t pattern;
        regmatch_t groups[3];
        if (!strstr(line, rules[i].words) || regcomp(&pattern, rules[i].pattern, REG_EXTENDED) != 0)
            continue;
        ++*tries;
        if (regexec(&pattern, line, LENGTH(groups), groups, 0) == 0) {
            const char *name =
                arena_bytes(line + groups[2].rm_so, (size_t)(groups[2].rm_eo - groups[2].rm_so));
            hint = !*name || hint_can_name(name) ? rules[i].advise(run, name) : NULL;
        }
        regfree(&pattern);
    }
    return hint || !tells_of_missing_file(line) ? hint : for_any_missing_file(run, line, tries);
}

/* From the last line back, since the error that ended the job comes last. */
void hints_from_output(const struct run *run, const struct capture *stream)
{
    scoped_buffer text = {0};
    unsigned tries = 0;
    capture_render(stream, &text);
    if (!text.length)
        return;
    for (char *end = text.data + text.length; end > text.data; *end = '\0') {
        char *start = memrchr(text.data, '\n', (size_t)(end - text.data));
        const char *line = start ? start + 1 : text.data;
        if (end - line <= MAX_LINE)
            hint_add(run, advise_on_line(run, line, &tries));
        end = start ? start : text.data;
    }
}
