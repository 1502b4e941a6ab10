/* The table of command-line options, their parser, and --help. */
#include "frontend/cli/options.h"

#include "util/endpoint.h"
#include "util/text.h"
#include "util/units.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum effect { SETS_FLAG, SETS_TEXT, ADDS_TO_LIST, SETS_MODE, SETS_KEY };

struct option_entry {
    char letter;
    const char *name, *argument;
    const char *help; /* NULL: --help gives only the name */
    enum effect effect;
    size_t field;
    enum mode mode;
    const char *key_prefix;
    unsigned modes;      /* those in which it means something; 0 for all */
    const char *heading; /* of the group that it opens in --help */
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
#define ON_HISTORY (IN(MODE_UNDO) | IN(MODE_HISTORY))

static const struct option_entry table[] = {
    {'c', NULL, "CODE", "run CODE; needs -p", TEXT(code), .modes = ONE_RUN, .heading = "What to run"},
    {'x', NULL, NULL, "run a command", FLAG(is_command), .modes = ONE_RUN},
    {'T', "terminal", NULL, "give the job an interactive terminal", KEY("run.terminal=yes"),
     .modes = ONE_RUN},
    {'p', "profile", "NAME|PATH", "language and limits; default: by FILE's suffix", LIST(profiles)},
    {'t', "timeout", "TIME", "the time limit, as in 30s", KEY("limits.timeout=")},
    {'m', "memory", "SIZE", "the memory limit, as in 1G", KEY("limits.memory=")},
    {'s', "set", "SECTION.KEY=VALUE", "set any key of sbxrun-profile(5)", KEY("")},
    {'e', "env", "NAME[=VALUE]", "give the job a variable, or pass yours", KEY("env.")},
    {0, "isolation", "NAME", "namespace, auto, landlock, gvisor or microvm", KEY("run.isolation=")},
    {0, "root", "PATH", "use an image's system, and not the host's", KEY("run.root=")},
    {0, "allow", "HOST:PORT", "let the job reach a host; '*:443': any public", KEY("network.allow=")},
    {0, "publish", "[HOSTPORT:]PORT", NULL, KEY("network.publish=")},
    {0, "tool", "NAME", NULL, KEY("run.tools=")},

    {'i', "input", "PATH", "give the job a file or folder, read-only", LIST(inputs), .modes = WITH_FILES,
     .heading = "Files and results"},
    {'a', "input-args", NULL, NULL, FLAG(input_args), .modes = RUNS},
    {'o', "output", "DIR", "copy what the job writes in /out to DIR", KEY("output.dir=")},
    {'C', "workdir", "DIR", "run in a throwaway, writable copy of DIR", TEXT(workdir), .modes = WITH_FILES},
    {'w', "in-place", "DIR", "work on DIR itself, and not on a copy", TEXT(project),
     .modes = WITH_FILES | ON_HISTORY | IN(MODE_FORGET)},
    {0, "undo", NULL, "take back the last run in place, or --undo=ID", MODE(MODE_UNDO)},
    {0, "history", NULL, NULL, MODE(MODE_HISTORY)},
    {0, "forget", NULL, NULL, MODE(MODE_FORGET)},
    {0, "staged", NULL, "run in a copy of what git would commit", FLAG(staged), .modes = WITH_FILES},
    {0, "with", "PATH", NULL, KEY("workdir.with="), .modes = WITH_FILES},
    {0, "diff", "FILE", "write the job's changes to that copy as a patch", TEXT(patch_path),
     .modes = ONE_RUN | IN(MODE_CLOSE)},
    {0, "apply", NULL, "write the changed files back", FLAG(applies), .modes = ONE_RUN | IN(MODE_CLOSE)},
    {0, "collect", "GLOB", NULL, KEY("output.collect=")},
    {0, "overwrite", NULL, NULL, FLAG(overwrite), .modes = RUNS | IN(MODE_CLOSE)},
    {0, "json", NULL, "print the status and output as one line of JSON", FLAG(json),
     .modes = RUNS | IN(MODE_SELFTEST) | IN(MODE_LIST_SESSIONS) | ON_HISTORY},
    {0, "result", "FILE", NULL, TEXT(result_path), .modes = ONE_RUN},
    {0, "log", "DIR", NULL, KEY("log.dir=")},
    {'q', "quiet", NULL, NULL, FLAG(quiet)},

    {0, "batch", NULL, "run a job for each JSON line on standard input", MODE(MODE_BATCH),
     .heading = "Many jobs"},
    {0, "unordered", NULL, NULL, FLAG(unordered), .modes = IN(MODE_BATCH)},
    {0, "mcp", NULL, "serve an agent over the Model Context Protocol", MODE(MODE_MCP)},
    {'j', "jobs", "N", "run N jobs at once", TEXT(jobs), .modes = IN(MODE_BATCH) | IN(MODE_MCP)},
    {0, "warm", NULL, "start Python once, and fork each job from it", KEY("run.warm=yes"),
     .modes = IN(MODE_BATCH) | IN(MODE_MCP)},
    {0, "open", NULL, "open a session, which keeps files between jobs", MODE(MODE_OPEN)},
    {0, "live", NULL, NULL, KEY("session.live=yes"), .modes = IN(MODE_OPEN) | IN(MODE_MCP)},
    {0, "session", "ID", "run the job in that session", TEXT(session), .modes = IN(MODE_ONCE)},
    {0, "close", "ID", "end that session", MODE(MODE_CLOSE)},
    {0, "list-sessions", NULL, NULL, MODE(MODE_LIST_SESSIONS)},

    {0, "explain", NULL, "show all that the job would get; run nothing", MODE(MODE_EXPLAIN),
     .heading = "Finding out"},
    {0, "list-profiles", NULL, "list the profiles", MODE(MODE_LIST_PROFILES)},
    {0, "doctor", NULL, "say what this host lacks, and how to fix it", MODE(MODE_DOCTOR)},
    {0, "selftest", NULL, "test the sandbox on this host", MODE(MODE_SELFTEST)},
    {'h', "help", NULL, NULL, MODE(MODE_HELP)},
    {'V', "version", NULL, NULL, MODE(MODE_VERSION)},
};

enum { FIRST_LONG_VALUE = 256, MAX_JOBS = 1024, HELP_WIDTH = 80 };

static bool is_given[LENGTH(table)];

static const char *spelling_of(const struct option_entry *entry)
{
    return entry->name ? arena_format("--%s", entry->name) : arena_format("-%c", entry->letter);
}

static const char *spellings_of(const struct option_entry *entry)
{
    if (entry->letter && entry->name)
        return arena_format("-%c, --%s", entry->letter, entry->name);
    return spelling_of(entry);
}

static void print_described_options(void)
{
    for (const struct option_entry *entry = table; entry < table + LENGTH(table); entry++) {
        if (entry->heading)
            printf("\n%s:\n", entry->heading);
        if (entry->help)
            printf("  %-28s %s\n",
                   arena_format("%s%s %s", entry->letter ? "" : "    ", spellings_of(entry),
                                entry->argument ? entry->argument : ""),
                   entry->help);
    }
}

static void print_other_options(void)
{
    printf("\nAlso, in sbxrun(1):");
    size_t column = HELP_WIDTH;
    for (const struct option_entry *entry = table; entry < table + LENGTH(table); entry++) {
        if (entry->help)
            continue;
        const char *word = arena_format("  %s", spellings_of(entry));
        column += strlen(word);
        if (column > HELP_WIDTH) {
            putchar('\n');
            column = strlen(word);
        }
        printf("%s", word);
    }
    putchar('\n');
}

void options_print_help(void)
{
    puts("Usage: sbxrun [OPTIONS] FILE|-c CODE|-x COMMAND [ARG...]\n"
         "Runs untrusted code (the job) with no network, none of your files, and limits.\n\n"
         "Common uses:\n"
         "  sbxrun job.py                         run a file (\"-\" is standard input)\n"
         "  sbxrun -p node -c 'console.log(42)'   run a line of code\n"
         "  sbxrun -i data.csv -o results job.py  give it a file, and keep its /out\n"
         "  sbxrun -p ci -C . -x make test        test a copy of this project\n"
         "  sbxrun --mcp -p notebook -p shell     let an agent run Python and bash");
    print_described_options();
    print_other_options();
    puts("\nExit status: the job's own, or 123 output rejected, 124 timeout, 125 sbxrun\n"
         "failed, 126 cannot run, 127 not found, 137 stopped at another limit.\n"
         "To learn sbxrun: man sbxrun-tutorial. For the reference: man sbxrun.");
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

static bool names_loopback(const char *text)
{
    struct endpoint host;
    return endpoint_parse(text, strlen(text), 0, &host, &(struct error){0}) == 0 && !host.is_wildcard &&
           (host.is_address ? address_is_loopback(&host.address) : same(host.host, "localhost"));
}

static const char *key_prefix_for(const struct option_entry *entry, const char *value)
{
    if (entry->letter == 'e' && !strchr(value, '='))
        return "run.pass_env=";
    if (same(entry->key_prefix, "network.allow=") && names_loopback(value))
        return "network.allow_internal=";
    return entry->key_prefix;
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
        if (entry->mode == MODE_UNDO && optarg && !*value)
            return fail(error, "--undo= needs an id from --history, and got an empty value");
        if (entry->mode == MODE_UNDO && optarg)
            options->undo_id = arena_string(value);
        if (entry->mode == MODE_CLOSE)
            options->session = arena_string(value);
        return set_mode(options, entry, error);
    default:
        PUSH(options->overrides, (struct override){arena_format("%s%s", key_prefix_for(entry, value), value),
                                                   spelling_of(entry)});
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

/* Code may well start with a dash, so there only an option's exact spelling counts. */
static bool looks_like_option(const char *word, bool is_code)
{
    if (word[0] != '-' || !word[1])
        return false;
    for (const struct option_entry *entry = table; entry < table + LENGTH(table); entry++)
        if ((word[1] == entry->letter && (!is_code || !word[2])) ||
            (word[1] == '-' && (!is_code || (entry->name && same(word + 2, entry->name)))))
            return true;
    return false;
}

/* The word is given back, to be read as the option that it is. */
static int refuse_value(const struct option_entry *entry, struct error *error)
{
    const char *spelling = spelling_of(entry);
    optind--;
    return fail(error, "%s needs %s, but %s looks like an option; if it is the value, write %s%s%s", spelling,
                entry->argument, optarg, spelling, entry->name ? "=" : "", optarg);
}

static int take_option(struct options *options, int code, const char *word, const char *next,
                       struct error *error)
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
        if (table[i].argument && optarg == next && looks_like_option(next, table[i].letter == 'c'))
            return refuse_value(&table[i], error);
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
        return fail(error, "%s takes no operand, but got '%s'%s", options->mode_option,
                    options->operands.items[0],
                    options->mode == MODE_BATCH  ? "; give the requests on standard input, with <"
                    : options->mode == MODE_UNDO ? "; write --undo=ID"
                                                 : "");
    if (options->code && options->is_command)
        return fail(error, "-c and -x cannot be used together");
    if (options->project && (options->workdir || options->staged))
        return fail(error, "--in-place and %s cannot be used together",
                    options->staged ? "--staged" : "--workdir");
    if (options->project && options->session)
        return fail(error, "a session has one /job; give --in-place with --open");
    if (options->project && (options->applies || options->patch_path))
        return fail(
            error, "with --in-place the job's changes are in the folder already; see git diff, or --history");
    if (options->workdir && options->staged)
        return fail(error, "--workdir and --staged cannot be used together");
    FOR_EACH (override, options->overrides)
        if (!options->staged && !options->workdir && starts_with(override->assignment, "workdir.with="))
            return fail(error, "%s adds to the copy of the git index; give --staged too", override->option);
    if (options->session && (options->workdir || options->staged))
        return fail(error, "a session has one /job; give --workdir or --staged with --open");
    const char *bringing = options->applies ? "--apply" : options->patch_path ? "--diff" : NULL;
    if (bringing && options->session && (options->code || options->operands.count || options->inputs.count))
        return fail(error, "with --session, %s takes no job; run the step first, and then %s alone", bringing,
                    bringing);
    /* The policy knows whether a profile has an image. */
    bool may_have_image = options->profiles.count || options_set_key(options, "run.root");
    if (bringing && !options->session && !options->workdir && !options->staged && !may_have_image)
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
            *next_name++ = (struct option){
                table[i].name, table[i].mode == MODE_UNDO ? optional_argument : table[i].argument != NULL,
                NULL, FIRST_LONG_VALUE + (int)i};
    }

    *options = (struct options){0};
    struct error later;
    int outcome = 0;
    while (!options->code && optind < argc) {
        const char *word = argv[optind], *next = argv[optind + 1];
        int code = getopt_long(argc, argv, letters, names, NULL);
        if (code == -1)
            break;
        outcome |= take_option(options, code, word, next, outcome ? &later : error);
    }
    for (int i = optind; i < argc; i++)
        PUSH(options->operands, arena_string(argv[i]));
    return outcome ? -1 : check_combination(options, error);
}
