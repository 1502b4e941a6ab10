/* The table of profile keys, and the code that parses, stores and shows each type of key. A new key is a row
 * here and a field in struct profile. */
#include "policy/profile/keys.h"

#include "policy/profile/builtin.h"
#include "policy/profile/values.h"
#include "util/text.h"
#include "util/units.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define KEY(section_name, key_name, key_type, field) \
    .section = (section_name), .name = (key_name), .type = (key_type), \
    .offset = offsetof(struct profile, field)
#define DAYS(count) (UINT64_C(86400000) * (count))

enum { MAX_LIST_ITEMS = 10000 };

/* The defaults are in profiles/base.ini. */
const struct key keys[] = {
    {KEY("profile", "extends", KEY_TEXT, extends)},
    {KEY("profile", "description", KEY_TEXT, description)},
    {KEY("run", "interpreter", KEY_COMMAND, interpreter), .check = check_command},
    {KEY("run", "build", KEY_COMMAND, build), .check = check_optional_command},
    {KEY("run", "buffered", KEY_CHOICE, buffered), .in_step = STEP_SETS, .choices = {"no", "yes"}},
    {KEY("run", "suffix", KEY_LIST, suffixes), .check = check_suffix},
    {KEY("run", "tools", KEY_LIST, tools), .check = check_plain},
    {KEY("run", "pass_env", KEY_LIST, pass_env), .in_step = STEP_SETS, .check = check_variable_pattern},
    {KEY("run", "isolation", KEY_CHOICE, isolation),
     .choices = {"namespace", "gvisor", "microvm", "landlock", "auto"}},
    {KEY("run", "root", KEY_PATH, root)},
    {KEY("run", "settings", KEY_CHOICE, settings), .choices = {"auto", "always", "never"}},
    {KEY("run", "colour", KEY_CHOICE, colour), .in_step = STEP_SETS, .choices = {"no", "auto"}},
    {KEY("run", "terminal", KEY_CHOICE, terminal), .in_step = STEP_SETS, .choices = {"no", "auto", "yes"}},
    {KEY("run", "debug", KEY_CHOICE, debug), .choices = {"no", "yes"}},
    {KEY("run", "kernel", KEY_PATH, kernel)},
    {KEY("run", "preload", KEY_LIST, preload), .check = check_plain},
    {KEY("run", "loader", KEY_TEXT, loader), .check = check_loader},
    {KEY("run", "warm", KEY_CHOICE, warm), .choices = {"no", "yes"}},
    {KEY("run", "fork_loader", KEY_TEXT, fork_loader), .check = check_loader},
    {KEY("run", "step_loader", KEY_TEXT, step_loader), .check = check_plain},
    {KEY("run", "display", KEY_CHOICE, display), .choices = {"no", "yes"}},
    {KEY("limits", "timeout", KEY_TIME, limits.timeout_ms), .in_step = STEP_LOWERS, .min = 1, .max = DAYS(30),
     .may_be_off = true},
    {KEY("limits", "grace", KEY_TIME, limits.grace_ms), .in_step = STEP_LOWERS, .max = DAYS(1)},
    {KEY("limits", "cpu_time", KEY_TIME, limits.cpu_time_ms), .in_step = STEP_LOWERS, .min = 1,
     .max = DAYS(30), .may_be_off = true},
    {KEY("limits", "memory", KEY_SIZE, limits.memory), .in_step = STEP_LOWERS, .min = 4 * MIB,
     .max = 16 * TIB},
    {KEY("limits", "stack", KEY_SIZE, limits.stack), .in_step = STEP_SETS, .min = 256 * KIB, .max = 16 * TIB,
     .may_be_auto = true},
    {KEY("limits", "processes", KEY_COUNT, limits.processes), .in_step = STEP_LOWERS, .min = 1, .max = 32768},
    {KEY("limits", "cpus", KEY_FRACTION, limits.millicpus), .in_step = STEP_LOWERS, .min = 10,
     .max = 1024000},
    {KEY("limits", "disk", KEY_SIZE, limits.disk), .min = 4 * KIB, .max = 16 * TIB},
    {KEY("limits", "input", KEY_SIZE, limits.input), .in_step = STEP_LOWERS, .min = 1, .max = 16 * TIB},
    {KEY("limits", "stream", KEY_SIZE, limits.stream), .in_step = STEP_LOWERS, .max = 1024 * TIB,
     .may_be_off = true},
    {KEY("limits", "open_files", KEY_COUNT, limits.open_files), .in_step = STEP_LOWERS, .min = 16,
     .max = 1048576},
    {KEY("limits", "stdout", KEY_BYTES, limits.kept_stdout), .in_step = STEP_SETS, .max = 256 * MIB},
    {KEY("limits", "stderr", KEY_BYTES, limits.kept_stderr), .in_step = STEP_SETS, .max = 256 * MIB},
    {KEY("limits", "build_timeout", KEY_TIME, limits.build_timeout_ms), .in_step = STEP_LOWERS, .min = 1,
     .max = DAYS(30)},
    {KEY("limits", "build_memory", KEY_SIZE, limits.build_memory), .in_step = STEP_LOWERS, .min = 4 * MIB,
     .max = 16 * TIB},
    {KEY("limits", "enforce", KEY_CHOICE, limits.enforce), .choices = {"best", "kernel"}},
    {KEY("limits", "cgroup", KEY_TEXT, limits.cgroup), .check = check_cgroup},
    {KEY("mounts", "read_only", KEY_LIST, read_only), .check = check_mount},
    {KEY("mounts", "optional", KEY_LIST, optional), .check = check_mount_pattern},
    {KEY("mounts", "layer", KEY_LIST, layers), .check = check_mount},
    {KEY("mounts", "hide", KEY_LIST, hide), .check = check_hidden_pattern},
    {KEY("mounts", "show", KEY_LIST, show), .check = check_hidden_pattern},
    {KEY("workdir", "apply", KEY_LIST, workdir.apply), .check = check_relative_pattern},
    {KEY("workdir", "git", KEY_CHOICE, workdir.git), .choices = {"no", "yes"}},
    {KEY("workdir", "home", KEY_CHOICE, workdir.home), .choices = {"fresh", "lasting"}},
    {KEY("workdir", "protect", KEY_LIST, workdir.protect), .check = check_hidden_pattern},
    {KEY("workdir", "unprotect", KEY_LIST, workdir.unprotect), .check = check_hidden_pattern},
    {KEY("workdir", "tracked", KEY_CHOICE, workdir.tracked), .choices = {"hide", "show"}},
    {KEY("workdir", "unsaved", KEY_LIST, workdir.unsaved), .check = check_relative_pattern},
    {KEY("workdir", "undo_size", KEY_SIZE, workdir.undo_size), .min = MIB, .max = 16 * TIB},
    {KEY("workdir", "undo_retain", KEY_TIME, workdir.undo_retain_ms), .min = 1000, .max = DAYS(36500)},
    {KEY("workdir", "with", KEY_LIST, workdir.with)},
    {KEY("env", "NAME", KEY_VARIABLE, env), .in_step = STEP_SETS, .check = check_variable},
    {KEY("file", "line", KEY_LIST, file_lines), .check = check_file_line},
    {KEY("file", "builtin", KEY_LOADER, file_lines), .check = check_file_line},
    {KEY("output", "dir", KEY_PATH, output.dir), .in_step = STEP_SETS},
    {KEY("output", "max_size", KEY_SIZE, output.max_size), .in_step = STEP_LOWERS, .max = 16 * TIB},
    {KEY("output", "max_files", KEY_COUNT, output.max_files), .in_step = STEP_LOWERS, .max = 1000000},
    {KEY("output", "allow", KEY_LIST, output.allow), .check = check_relative_pattern},
    {KEY("output", "require", KEY_LIST, output.require), .check = check_relative_pattern},
    {KEY("output", "collect", KEY_LIST, output.collect), .in_step = STEP_SETS,
     .check = check_relative_pattern},
    {KEY("network", "allow", KEY_LIST, network.allow), .check = check_allow},
    {KEY("network", "allow_internal", KEY_LIST, network.allow_internal), .check = check_exact_host},
    {KEY("network", "publish", KEY_LIST, network.publish), .check = check_publish},
    {KEY("network", "max_bytes", KEY_SIZE, network.max_bytes), .in_step = STEP_LOWERS, .max = 1024 * TIB},
    {KEY("network", "max_requests", KEY_COUNT, network.max_requests), .in_step = STEP_LOWERS,
     .max = 1000000000},
    {KEY("network", "ca_file", KEY_LIST, network.ca_files)},
    {KEY("network", "upstream", KEY_TEXT, network.upstream), .check = check_upstream},
    {KEY("credential", "host", KEY_LABELLED, credentials.host), .check = check_exact_host},
    {KEY("credential", "header", KEY_LABELLED, credentials.header), .check = check_header},
    {KEY("credential", "prefix", KEY_LABELLED, credentials.prefix), .check = check_plain},
    {KEY("credential", "from_env", KEY_LABELLED, credentials.from_env)},
    {KEY("credential", "from_file", KEY_LABELLED, credentials.from_file)},
    {KEY("credential", "scheme", KEY_LABELLED, credentials.scheme), .check = check_scheme},
    {KEY("credential", "variable", KEY_LABELLED, credentials.variable), .check = check_variable_name},
    {KEY("credential", "allow", KEY_LIST, credentials.allow), .clears_label = true,
     .check = check_request_rule},
    {KEY("session", "live", KEY_CHOICE, session.live), .choices = {"no", "yes"}},
    {KEY("session", "parallel", KEY_CHOICE, session.parallel), .choices = {"no", "yes"}},
    {KEY("session", "idle", KEY_TIME, session.idle_ms), .min = 1, .max = DAYS(30)},
    {KEY("session", "lifetime", KEY_TIME, session.lifetime_ms), .min = 1, .max = DAYS(30)},
    {KEY("session", "max_steps", KEY_COUNT, session.max_steps), .min = 1, .max = 1000000000},
    {KEY("log", "dir", KEY_PATH, log.dir)},
    {KEY("log", "content", KEY_CHOICE, log.content), .choices = {"full", "hashes"}},
    {KEY("log", "retain", KEY_TIME, log.retain_ms), .min = DAYS(1), .max = DAYS(36500)},
    {KEY("log", "paths", KEY_CHOICE, log.paths), .choices = {"off", "on"}},
};
const size_t key_count = LENGTH(keys);

/* Sections whose header carries a label, with an example of one. */
static const struct section labelled_sections[] = {{"file", "/etc/example.conf"}, {"credential", "github"}};

static const char *example_label(const char *section)
{
    for (size_t i = 0; i < LENGTH(labelled_sections); i++)
        if (same(section, labelled_sections[i].name))
            return labelled_sections[i].label;
    return NULL;
}

/* The end of an error message: suggests the nearest name, or else lists them all. */
static const char *nearest_or_all(const char *misspelt, const string_list *names)
{
    const char *hint = suggestion(misspelt, names);
    if (!*hint)
        FOR_EACH (name, *names)
            hint = arena_format("%s%s", *hint ? arena_format("%s, ", hint) : "; choose from ", *name);
    return hint;
}

/* Suggests a key of the section or, if `section` is NULL, a section. */
static const char *alternatives(const char *misspelt, const char *section)
{
    string_list names = {0};
    for (const struct key *key = keys; key < keys + key_count; key++) {
        const char *name = section ? key->name : key->section;
        if ((!section || same(section, key->section)) && !list_has(&names, name))
            PUSH(names, name);
    }
    const char *hint = nearest_or_all(misspelt, &names);
    free(names.items);
    return hint;
}

int section_parse(const char *header, struct section *section, struct error *error)
{
    char *rest = trim(arena_string(header));
    const char *name = strsep(&rest, " \t");
    const struct key *key = keys;
    while (key < keys + key_count && strcasecmp(key->section, name) != 0)
        key++;
    if (key == keys + key_count)
        return fail(error, "unknown section [%s]%s", name, alternatives(name, NULL));
    *section = (struct section){key->section, rest ? unquote(trim(rest)) : NULL};
    const char *example = example_label(section->name);
    if (example && !section->label)
        return fail(error, "[%s] needs a name, as in [%s %s]", name, key->section, example);
    if (!example && section->label)
        return fail(error, "[%s] takes no name; remove '%s'", name, section->label);
    return 0;
}

const struct key *key_find(const struct section *section, const char *name, struct error *error)
{
    const struct key *elsewhere = NULL;
    for (const struct key *key = keys; key < keys + key_count; key++) {
        /* The first letters spare most of the calls, which every run would notice. */
        bool named =
            key->type != KEY_VARIABLE && *key->name == (*name | ' ') && strcasecmp(key->name, name) == 0;
        if ((named || key->type == KEY_VARIABLE) && section->name && same(key->section, section->name))
            return key;
        elsewhere = named && !elsewhere ? key : elsewhere;
    }
    if (!section->name)
        (void)fail(error, "'%s' stands before any section; put it under [%s]", name,
                   elsewhere ? elsewhere->section : "SECTION");
    else if (elsewhere)
        (void)fail(error, "unknown key '%s' in [%s]; it belongs in [%s]", name, section->name,
                   elsewhere->section);
    else
        (void)fail(error, "unknown key '%s' in [%s]%s", name, section->name,
                   alternatives(name, section->name));
    return NULL;
}

static int parse_choice(const struct key *key, const char *text, uint64_t *value, struct error *error)
{
    scoped_buffer all = {0};
    for (*value = 0; *value < LENGTH(key->choices) && key->choices[*value]; ++*value) {
        if (strcasecmp(text, key->choices[*value]) == 0)
            return 0;
        buffer_format(&all, "%s%s", *value ? " or " : "", key->choices[*value]);
    }
    return fail(error, "'%s' is not offered; write %s", text, buffer_text(&all));
}

static int parse_number(const struct key *key, const char *text, uint64_t *value, struct error *error)
{
    switch (key->type) {
    case KEY_TIME:
        return parse_duration(text, value, error);
    case KEY_COUNT:
        return parse_count(text, value, error);
    case KEY_FRACTION:
        return parse_thousandths(text, value, error);
    case KEY_CHOICE:
        return parse_choice(key, text, value, error);
    default:
        return parse_size(text, key->type == KEY_SIZE, value, error);
    }
}

const char *key_show_number(const struct key *key, uint64_t value)
{
    if (value >= SETTING_AUTO)
        return value == SETTING_OFF ? "off" : "auto";
    switch (key->type) {
    case KEY_TIME:
        return arena_string(format_duration(value).text);
    case KEY_COUNT:
    case KEY_BYTES:
        return arena_string(format_count(value).text);
    case KEY_FRACTION:
        return arena_string(format_thousandths(value).text);
    case KEY_CHOICE:
        return key->choices[value];
    default:
        return arena_string(format_size(value).text);
    }
}

static int assign_number(const struct key *key, struct number_setting *field,
                         const struct text_setting *setting, struct error *error)
{
    /* A number never contains '#' or ';', so a comment after one needs no space before it. */
    const char *text = unquote(trim(arena_bytes(setting->value, strcspn(setting->value, "#;"))));
    const char *word = key->may_be_off ? "off" : key->may_be_auto ? "auto" : NULL;
    uint64_t value = key->may_be_off ? SETTING_OFF : SETTING_AUTO;
    bool is_word = word && strcasecmp(text, word) == 0;
    if (!is_word && parse_number(key, text, &value, error) < 0)
        return -1;
    if (!is_word && key->type != KEY_CHOICE && (value < key->min || value > key->max))
        return fail(error, "%s is out of range; it must be from %s to %s%s", text,
                    key_show_number(key, key->min), key_show_number(key, key->max),
                    word ? arena_format(", or %s", word) : "");
    *field = (struct number_setting){.value = value, .origin = setting->origin};
    return 0;
}

static int add_to_list(const struct key *key, list_setting *list, struct text_setting setting,
                       struct error *error)
{
    /* Repeated variables are removed later, by the policy: searching thousands here would be slow. */
    if (key->type == KEY_LABELLED)
        FOR_EACH (earlier, *list)
            if (same(earlier->label, setting.label)) {
                *earlier = setting;
                return 0;
            }
    if (list->count == MAX_LIST_ITEMS)
        return fail(error, "more than %d values", MAX_LIST_ITEMS);
    PUSH(*list, setting);
    return 0;
}

static int add_loader_lines(const struct key *key, list_setting *lines, struct text_setting setting,
                            struct error *error)
{
    const struct builtin_file *loader = builtin_loaders;
    string_list names = {0};
    for (; loader->name && !same(loader->name, setting.value); loader++)
        PUSH(names, loader->name);
    int outcome = loader->name ? 0
                               : fail(error, "no loader is named '%s'%s", setting.value,
                                      nearest_or_all(setting.value, &names));
    free(names.items);
    if (outcome < 0)
        return -1;
    /* One value for all its lines is quicker to pass to a worker. The file gets the last newline back. */
    setting.value = arena_bytes(loader->text, strlen(loader->text) - ends_with(loader->text, "\n"));
    return add_to_list(key, lines, setting, error);
}

bool key_is_literal(const struct key *key, enum origin_kind kind)
{
    return (key->type == KEY_VARIABLE || key->type == KEY_PATH) && kind == ORIGIN_OPTION;
}

static void remove_label(list_setting *list, const char *label)
{
    size_t kept = 0;
    FOR_EACH (old, *list)
        if (!same(old->label, label))
            list->items[kept++] = *old;
    list->count = kept;
}

int key_assign(const struct key *key, struct profile *profile, struct text_setting setting,
               struct error *error)
{
    void *field = (char *)profile + key->offset;
    if (key_storage(key) == STORES_NUMBER)
        return assign_number(key, field, &setting, error);
    if (key->type == KEY_LIST && !setting.label && !*unquote(setting.value)) {
        ((list_setting *)field)->count = 0;
        return 0;
    }
    if (key->type != KEY_COMMAND && !key_is_literal(key, setting.origin.kind))
        setting.value = unquote(setting.value);
    if (key->check && key->check(&setting, error) < 0)
        return -1;
    if (key->type == KEY_VARIABLE && !key_is_literal(key, setting.origin.kind) &&
        same(setting.value, "{unset}")) {
        remove_label(field, setting.label);
        return 0;
    }
    if (key->clears_label && !*setting.value)
        remove_label(field, setting.label);
    if (key->type == KEY_LOADER)
        return add_loader_lines(key, field, setting, error);
    if (key_storage(key) == STORES_LIST)
        return add_to_list(key, field, setting, error);
    if (key->type == KEY_PATH)
        setting.value = *setting.value ? origin_path(&setting.origin, setting.value) : NULL;
    *(struct text_setting *)field = setting;
    return 0;
}

list_setting key_values(const struct key *key, const struct profile *profile)
{
    const void *field = (const char *)profile + key->offset;
    list_setting values = {0};
    if (key_storage(key) == STORES_LIST)
        return *(const list_setting *)field;
    if (key_storage(key) == STORES_NUMBER) {
        const struct number_setting *number = field;
        PUSH(values,
             (struct text_setting){.value = key_show_number(key, number->value), .origin = number->origin});
    } else if (key->type != KEY_LOADER && ((const struct text_setting *)field)->value) {
        PUSH(values, *(const struct text_setting *)field);
    }
    return values;
}

const char *isolation_name(uint64_t isolation)
{
    const struct key *key = keys;
    while (key->offset != offsetof(struct profile, isolation))
        key++;
    return key->choices[isolation];
}
