/* The table of command-line options, their parser, and --help. */
#include "frontend/cli/options.h"

#include "util/text.h"
#include "util/units.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum effect { SETS_FLAG, SETS_TEXT, ADDS_TO_LIST, SETS_MODE, SETS_KEY };

struct option_entry {
    char letter;
    const char *name, *argument, *help;
    enum effect effect;
    size_t field;
    enum mode mode;
    const char *key_prefix;
    unsigned modes; /* those in which it means something; 0 for all */
};

#define FLAG(member) .effect = SETS_FLAG, .field = offsetof(struct options, member)
#define TEXT(member) .effect = SETS_TEXT, .field = offsetof(struct options, member)
#define LIST(member) .effect = ADDS_TO_LIST, .field = offsetof(struct options, member)
#define MODE(which) .effect = SETS_MODE, .mode = (which)
#define KEY(prefix) .effect = SETS_KEY, .key_prefix = (prefix)

#define IN(which) (1U << (which))
#define ONE_RUN (IN(MODE_ONCE) | IN(MODE_EXPLAIN))
#define RUNS (ONE_RUN | IN(MODE_BATCH))
#define WITH_FILES (RUNS | IN(MODE_MCP) | IN(MODE_OPEN))

static const struct option_entry table[] = {
    {'c', NULL, "CODE", "run CODE with the profile's interpreter", TEXT(code), .modes = ONE_RUN},
    {'x', NULL, NULL, "run a command in place of the interpreter", FLAG(is_command), .modes = ONE_RUN},
    {'p', "profile", "NAME|PATH", "the profile; by default chosen by FILE's suffix", LIST(profiles)},
    {'t', "timeout", "TIME", "the wall-clock limit, as in 30s", KEY("limits.timeout=")},
    {'m', "memory", "SIZE", "the memory limit, as in 1G", KEY("limits.memory=")},
    {'s', "set", "SECTION.KEY=VALUE", "override a profile key, or add to a list", KEY("")},
    {'e', "env", "NAME=VALUE", "give the job a variable", KEY("env.")},
    {0, "isolation", "NAME", "namespace, landlock, auto, gvisor or microvm", KEY("run.isolation=")},
    {0, "tool", "NAME", "also bring NAME's installation; auto: all on PATH", KEY("run.tools=")},
    {'i', "input", "PATH", "give the job a file or folder, read-only", LIST(inputs), .modes = WITH_FILES},
    {'a', "input-args", NULL, "make an input of each ARG that names a file here", FLAG(input_args),
     .modes = RUNS},
    {'C', "workdir", "DIR", "start /job as a throwaway, writable copy of DIR", TEXT(workdir),
     .modes = WITH_FILES},
    {0, "staged", NULL, "start /job as a copy of the git index", FLAG(staged), .modes = WITH_FILES},
    {0, "with", "PATH", "with --staged, also copy this untracked part of the tree", KEY("workdir.with="),
     .modes = WITH_FILES},
    {0, "diff", "FILE", "write the job's changes to the tree as a patch", TEXT(patch_path), .modes = ONE_RUN},
    {0, "apply", NULL, "write changed files back to the tree", FLAG(applies), .modes = ONE_RUN},
    {'o', "output", "DIR", "collect /out into DIR", KEY("output.dir=")},
    {0, "collect", "GLOB", "also deliver these files of /job", KEY("output.collect=")},
    {0, "overwrite", NULL, "let the output replace files in DIR", FLAG(overwrite),
     .modes = RUNS | IN(MODE_CLOSE)},
    {0, "json", NULL, "capture both streams, and print the result as JSON", FLAG(json),
     .modes = RUNS | IN(MODE_SELFTEST) | IN(MODE_LIST_SESSIONS)},
    {0, "result", "FILE", "stream as usual, and write the result to FILE", TEXT(result_path),
     .modes = ONE_RUN},
    {0, "log", "DIR", "keep an audit log in DIR", KEY("log.dir=")},
    {'q', "quiet", NULL, "of sbxrun's own messages, print only errors and losses", FLAG(quiet)},
    {0, "batch", NULL, "run requests from JSON Lines on standard input", MODE(MODE_BATCH)},
    {0, "unordered", NULL, "print each result of a batch as soon as it is there", FLAG(unordered),
     .modes = IN(MODE_BATCH)},
    {'j', "jobs", "N", "how many requests run at once", TEXT(jobs), .modes = IN(MODE_BATCH) | IN(MODE_MCP)},
    {0, "warm", NULL, "start Python once, and fork each job from it", KEY("run.warm=yes"),
     .modes = IN(MODE_BATCH) | IN(MODE_MCP)},
    {0, "mcp", NULL, "serve the Model Context Protocol on standard input", MODE(MODE_MCP)},
    {0, "open", NULL, "open a session, and print its id", MODE(MODE_OPEN)},
    {0, "live", NULL, "keep the session's interpreter and processes between steps", KEY("session.live=yes"),
     .modes = IN(MODE_OPEN) | IN(MODE_MCP)},
    {0, "session", "ID", "run as the next step of a session", TEXT(session), .modes = IN(MODE_ONCE)},
    {0, "close", "ID", "destroy a session; with -o, deliver its /job first", MODE(MODE_CLOSE)},
    {0, "list-sessions", NULL, "list your sessions", MODE(MODE_LIST_SESSIONS)},
    {0, "explain", NULL, "print each setting, mount and variable; run nothing", MODE(MODE_EXPLAIN)},
    {0, "list-profiles", NULL, "list the profiles that can be named", MODE(MODE_LIST_PROFILES)},
    {0, "doctor", NULL, "say what this host offers, and how to fix it", MODE(MODE_DOCTOR)},
    {0, "selftest", NULL, "prove the profile's walls on this machine", MODE(MODE_SELFTEST)},
    {'h', "help", NULL, "print this help", MODE(MODE_HELP)},
    {'V', "version", NULL, "print the version", MODE(MODE_VERSION)},
};

enum { FIRST_LONG_VALUE = 256, MAX_JOBS = 1024 };

static bool is_given[LENGTH(table)];

void options_print_help(void)
{
    puts("Usage: sbxrun [OPTIONS] FILE [ARG...]        run FILE (\"-\" is standard input)\n"
         "       sbxrun [OPTIONS] -c CODE [ARG...]     run CODE\n"
         "       sbxrun [OPTIONS] -x COMMAND [ARG...]  run a command\n\n"
         "Runs untrusted code with no network, no secrets, and a ceiling on everything.\n");
    for (const struct option_entry *entry = table; entry < table + LENGTH(table); entry++) {
        const char *letter =
            entry->letter ? arena_format("-%c%s", entry->letter, entry->name ? ", " : "") : "    ";
        const char *spelling =
            arena_format("%s%s%s %s", letter, entry->name ? "--" : "", entry->name ? entry->name : "",
                         entry->argument ? entry->argument : "");
        printf("  %-28s %s\n", spelling, entry->help);
    }
    puts("\nExit status: the job's own; 123 output rejected; 124 timeout; 125 sbxrun failed;\n"
         "126 cannot run; 127 not found; 137 another ceiling. See sbxrun(1).");
}

static const char *spelling_of(const struct option_entry *entry)
{
    return entry->name ? arena_format("--%s", entry->name) : arena_format("-%c", entry->letter);
}

static int set_mode(struct options *options, const struct option_entry *entry, struct error *error)
{
    if (options->mode == MODE_HELP)
        return 0;
    if (options->mode != MODE_ONCE && options->mode != entry->mode && entry->mode != MODE_HELP)
        return fail(error, "%s and --%s cannot be used together", options->mode_option, entry->name);
    options->mode = entry->mode;
    options->mode_option = spelling_of(entry);
    return 0;
}

static int apply(struct options *options, const struct option_entry *entry, const char *value,
                 struct error *error)
{
    void *field = (char *)options + entry->field;
    if (entry->argument && !*value && entry->letter != 'c')
        return fail(error, "%s needs %s, and got an empty value", spelling_of(entry), entry->argument);
    switch (entry->effect) {
    case SETS_FLAG:
        *(bool *)field = true;
        return 0;
    case SETS_TEXT:
        *(const char **)field = arena_string(value);
        return 0;
    case ADDS_TO_LIST:
        PUSH(*(string_list *)field, arena_string(value));
        return 0;
    case SETS_MODE:
        if (entry->mode == MODE_CLOSE)
            options->session = arena_string(value);
        return set_mode(options, entry, error);
    default:
        if (entry->letter == 'e' && !strchr(value, '='))
            return fail(error, "--env needs NAME=VALUE; to pass your own, write -e \"%s=$%s\"", value, value);
        PUSH(options->overrides,
             (struct override){arena_format("%s%s", entry->key_prefix, value), spelling_of(entry)});
        return 0;
    }
}

static int refuse_unknown(const char *word, struct error *error)
{
    if (!starts_with(word, "--"))
        return fail(error, "unknown option -%c; see --help", optopt);
    string_list names = {0};
    for (size_t i = 0; i < LENGTH(table); i++)
        PUSH(names, spelling_of(&table[i]));
    word = arena_bytes(word, strcspn(word, "="));
    const char *nearest = list_has(&names, word) ? NULL : suggestion(word, &names);
    free(names.items);
    if (!nearest)
        return fail(error, "%s takes no value", word);
    return fail(error, "unknown option %s%s", word, *nearest ? nearest : "; see --help");
}

static int take_option(struct options *options, int code, const char *word, struct error *error)
{
    int wanted = code == ':' ? optopt : code;
    for (size_t i = 0; i < LENGTH(table); i++) {
        if (wanted != table[i].letter && wanted != FIRST_LONG_VALUE + (int)i)
            continue;
        /* An abbreviation that works today would break with the next new option. */
        if (wanted >= FIRST_LONG_VALUE && strcspn(word + 2, "=") != strlen(table[i].name))
            break;
        if (code == ':')
            return fail(error, "%s needs %s", spelling_of(&table[i]), table[i].argument);
        is_given[i] = true;
        return apply(options, &table[i], optarg ? optarg : "", error);
    }
    return refuse_unknown(word, error);
}

static int check_combination(const struct options *options, struct error *error)
{
    if (options->mode == MODE_HELP)
        return 0;
    for (size_t i = 0; i < LENGTH(table); i++)
        if (is_given[i] && table[i].modes && !(table[i].modes & IN(options->mode)))
            return fail(error, "%s means nothing %s%s; see sbxrun(1)", spelling_of(&table[i]),
                        options->mode_option ? "with " : "for one run",
                        options->mode_option ? options->mode_option : "");
    if (options->operands.count && !(ONE_RUN & IN(options->mode)))
        return fail(error, "%s takes no operand, but got '%s'", options->mode_option,
                    options->operands.items[0]);
    if (options->code && options->is_command)
        return fail(error, "-c and -x cannot be used together");
    if (options->workdir && options->staged)
        return fail(error, "--workdir and --staged cannot be used together");
    FOR_EACH (override, options->overrides)
        if (!options->staged && !options->workdir && starts_with(override->assignment, "workdir.with="))
            return fail(error, "%s adds to the copy of the git index; give --staged too", override->option);
    if (options->session && (options->workdir || options->staged))
        return fail(error, "a session has one /job; give --workdir or --staged with --open");
    const char *bringing = options->applies ? "--apply" : options->patch_path ? "--diff" : NULL;
    if (bringing && options->session)
        return fail(error, "a session does not offer %s; take files out of its /job with --collect",
                    bringing);
    if (bringing && !options->workdir && !options->staged)
        return fail(error, "%s needs a work tree; give one with -C DIR or --staged", bringing);
    uint64_t jobs;
    if (options->jobs && (parse_count(options->jobs, &jobs, error) < 0 || jobs < 1 || jobs > MAX_JOBS))
        return fail(error, "--jobs must be a number from 1 to %d", MAX_JOBS);
    return 0;
}

int options_parse(struct options *options, int argc, char **argv, struct error *error)
{
    char letters[2 * LENGTH(table) + 3] = "+:", *next_letter = letters + 2;
    struct option names[LENGTH(table) + 1] = {0}, *next_name = names;
    for (size_t i = 0; i < LENGTH(table); i++) {
        if (table[i].letter)
            *next_letter++ = table[i].letter;
        if (table[i].letter && table[i].argument)
            *next_letter++ = ':';
        if (table[i].name)
            *next_name++ =
                (struct option){table[i].name, table[i].argument != NULL, NULL, FIRST_LONG_VALUE + (int)i};
    }

    *options = (struct options){0};
    struct error later;
    int outcome = 0;
    while (!options->code && optind < argc) {
        const char *word = argv[optind];
        int code = getopt_long(argc, argv, letters, names, NULL);
        if (code == -1)
            break;
        outcome |= take_option(options, code, word, outcome ? &later : error);
    }
    for (int i = optind; i < argc; i++)
        PUSH(options->operands, arena_string(argv[i]));
    return outcome ? -1 : check_combination(options, error);
}
