/* The versions that mise selects: ROOT/shims and ROOT/installs/TOOL. */
#include "policy/tools/version_managers.h"

#include "policy/tools/toml.h"
#include "util/path.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* These bound the work that a hostile tree can cause. */
enum { MAX_VERSIONS = 8, MAX_FILES = 64 };

/* A folder's files, less their endings, the strongest first. */
static const char *const local_stems[] = {".mise",
                                          "mise",
                                          "mise/config",
                                          ".mise/config",
                                          ".config/mise",
                                          ".config/mise/mise",
                                          ".config/mise/config"};
static const char *const global_stems[] = {"mise", "config"};

/* They count only for the tools in the setting idiomatic_version_file_enable_tools. */
static const struct {
    const char *tool, *file;
} idiomatic_files[] = {{"node", ".nvmrc"},
                       {"node", ".node-version"},
                       {"python", ".python-version"},
                       {"ruby", ".ruby-version"},
                       {"go", ".go-version"},
                       {"java", ".java-version"},
                       {"bun", ".bun-version"},
                       {"terraform", ".terraform-version"}};

struct config {
    const char *path;
    const char *text;
    toml values;                /* of a .toml file */
    const char *idiomatic_tool; /* that the file is for, if it holds only versions */
};

struct mise {
    struct selection *selection;
    ARRAY(struct config) configs; /* the strongest first */
    string_list installed;        /* the names of the tools' folders */
    string_list keys;             /* the tool_key of each */
    string_list decided;          /* those of them that need no more thought */
    const char *locked;           /* the configuration whose lock file was last read */
    toml lock;
};

/* The folder of "npm:@scope/Name" is npm-scope-name, so only letters and digits are compared. */
static const char *tool_key(const char *name)
{
    char *key = arena_string(starts_with(name, "core:") ? name + 5 : name), *end = key;
    for (const char *at = key; *at && *at != '['; at++)
        if (isalnum((unsigned char)*at))
            *end++ = (char)tolower((unsigned char)*at);
    *end = '\0';
    return same(key, "nodejs") ? "node" : same(key, "golang") ? "go" : key;
}

static void add_config(struct mise *mise, const char *path, const char *idiomatic_tool)
{
    const char *text = mise->configs.count < MAX_FILES ? read_small_file(path) : NULL;
    if (text)
        PUSH(mise->configs,
             (struct config){path, text, toml_parse(ends_with(path, ".toml") ? text : NULL), idiomatic_tool});
}

static void add_toml_files(struct mise *mise, const char *folder, const char *const *stems, size_t count)
{
    string_list environments = split(variable("MISE_ENV"), ",");
    for (size_t left = environments.count + 1; left-- > 0;) {
        const char *middle = left ? arena_format(".%s", environments.items[left - 1]) : "";
        for (size_t i = 0; i < 2 * count; i++)
            add_config(mise,
                       path_tidy(arena_format("%s/%s%s%s.toml", folder, stems[i % count], middle,
                                              i < count ? ".local" : "")),
                       NULL);
    }
}

static void add_fragments(struct mise *mise, const char *folder, const char *pattern)
{
    string_list paths = paths_matching(folder, pattern);
    for (size_t i = paths.count; i-- > 0;)
        add_config(mise, paths.items[i], NULL);
}

static void add_folder(struct mise *mise, const char *folder)
{
    /* Most folders have none of the forty names, which one listing tells sooner. */
    string_list names = names_in(folder);
    bool has_toml = false;
    FOR_EACH (name, names)
        has_toml |= strstr(*name, "mise") || same(*name, ".config");
    if (has_toml) {
        add_toml_files(mise, folder, local_stems, LENGTH(local_stems));
        add_fragments(mise, folder, "{.config/mise,.mise,mise}/conf.d/*.toml");
    }
    add_config(mise, path_join(folder, ".tool-versions"), NULL);
    for (size_t i = 0; i < LENGTH(idiomatic_files); i++)
        if (list_has(&names, idiomatic_files[i].file))
            add_config(mise, path_join(folder, idiomatic_files[i].file), idiomatic_files[i].tool);
}

static void add_global_folder(struct mise *mise, const char *folder)
{
    if (!folder || !has(folder, "."))
        return;
    add_toml_files(mise, folder, global_stems, LENGTH(global_stems));
    add_fragments(mise, folder, "conf.d/*.toml");
}

static void read_configs(struct mise *mise)
{
    string_list ceilings = split(variable("MISE_CEILING_PATHS"), ":");
    for (const char *folder = mise->selection->start; folder && !list_has(&ceilings, folder);
         folder = folder_above(folder))
        add_folder(mise, folder);
    const char *global = folder_from("MISE_GLOBAL_CONFIG_FILE", NULL);
    if (global)
        add_config(mise, global, NULL);
    else
        add_global_folder(
            mise, folder_from("MISE_CONFIG_DIR", in_xdg_folder("XDG_CONFIG_HOME", ".config", "mise")));
    add_config(mise, in_home(".tool-versions"), NULL);
    add_global_folder(mise,
                      folder_from("MISE_SYSTEM_CONFIG_DIR", folder_from("MISE_SYSTEM_DIR", "/etc/mise")));
}

/* Whether a setting that is a list of tools names this one. */
static bool setting_names(const struct mise *mise, const char *setting, const char *name, const char *key)
{
    string_list tools = split(variable(name), ",");
    FOR_EACH (tool, tools)
        if (same(tool_key(*tool), key))
            return true;
    FOR_EACH (config, mise->configs)
        FOR_EACH (value, config->values)
            if (same(value->keys[0], "settings") && same(value->keys[1], setting) &&
                same(tool_key(value->text), key))
                return true;
    return false;
}

static const char *expand_alias(const struct mise *mise, const char *key, const char *version)
{
    FOR_EACH (config, mise->configs)
        FOR_EACH (value, config->values)
            if ((same(value->keys[0], "tool_alias") || same(value->keys[0], "alias")) &&
                same(value->keys[2], "versions") && same(value->keys[3], version) &&
                same(tool_key(value->keys[1]), key))
                return value->text;
    return version;
}

static bool is_version(const struct toml_value *value)
{
    const char *field = value->keys[2];
    return same(value->keys[0], "tools") && !*value->keys[3] &&
           (!*field || same(field, "version") || same(field, "prefix") || same(field, "ref") ||
            same(field, "path"));
}

static bool gives_version(const struct toml_value *value, const char *key)
{
    return is_version(value) && same(tool_key(value->keys[1]), key);
}

/* The version that the lock file beside a configuration pins the request to. */
static const char *apply_lock(struct mise *mise, const char *origin, const char *key, const char *version)
{
    if (!ends_with(origin, ".toml"))
        return version;
    if (mise->locked != origin) {
        const char *stem = arena_bytes(origin, strlen(origin) - strlen(".toml"));
        const char *text = read_small_file(arena_format("%s.lock", stem));
        free(mise->lock.items);
        mise->lock = toml_parse(text ? text : read_small_file(path_join(path_parent(origin), "mise.lock")));
        mise->locked = origin;
    }
    const char *series = arena_format("%s.", version);
    FOR_EACH (value, mise->lock)
        if ((same(version, "latest") || starts_with(value->text, series)) && gives_version(value, key))
            return value->text;
    return version;
}

static const char *find_installed(const char *installs, const char *version)
{
    if (starts_with(version, "ref:"))
        return installed_version(installs, arena_format("ref-%s", version + 4));
    if (starts_with(version, "prefix:")) {
        const char *newest = version[7] ? newest_version(installs, version + 7) : NULL;
        return newest ? newest : installed_version(installs, version + 7);
    }
    /* mise keeps links such as 20, lts and latest beside the versions. */
    const char *folder = installed_version(installs, version);
    if (!folder && starts_with(version, "lts/"))
        folder = installed_version(installs, arena_format("lts-%s", version + 4));
    if (!folder && version[0] == 'v')
        folder = installed_version(installs, version + 1);
    return !folder && same(version, "latest") ? newest_version(installs, "") : folder;
}

static void choose_versions(struct mise *mise, const char *tool, struct wanted wanted)
{
    const char *installs = arena_format("%s/installs/%s", mise->selection->root, tool), *key = tool_key(tool);
    if (!wanted.versions.count)
        return;
    PUSH(mise->decided, tool);
    if (setting_names(mise, "disable_tools", "MISE_DISABLE_TOOLS", key))
        return;
    for (size_t i = 0; i < wanted.versions.count && i < MAX_VERSIONS; i++) {
        const char *version =
            apply_lock(mise, wanted.origin, key, expand_alias(mise, key, wanted.versions.items[i]));
        const char *folder = version_at_path(version, wanted.origin);
        folder = folder ? folder : find_installed(installs, version);
        struct choice choice = {0};
        if (same(key, "java"))
            choice = (struct choice){.variable = "JAVA_HOME", .value = folder};
        if (same(key, "rust") && folder)
            choice = (struct choice){.variable = "RUSTUP_TOOLCHAIN", .value = path_name(folder)};
        if (folder)
            choose_program_folders(mise->selection, folder, choice);
        else if (!same(version, "system"))
            PUSH(mise->selection->choices, missing_version(installs, version, wanted.origin));
    }
}

static string_list versions_in(const struct mise *mise, const struct config *config, const char *tool)
{
    const char *key = tool_key(tool);
    string_list versions = {0};
    if (config->idiomatic_tool) {
        bool is_enabled = same(config->idiomatic_tool, key) &&
                          setting_names(mise, "idiomatic_version_file_enable_tools",
                                        "MISE_IDIOMATIC_VERSION_FILE_ENABLE_TOOLS", key);
        return split(is_enabled ? config->text : NULL, " \t\r\n");
    }
    FOR_EACH (value, config->values)
        if (gives_version(value, key)) {
            bool is_plain = !*value->keys[2] || same(value->keys[2], "version");
            PUSH(versions, is_plain ? value->text : arena_format("%s:%s", value->keys[2], value->text));
        }
    return kept_list(versions);
}

static const char *installed_tool(const struct mise *mise, const char *name)
{
    const char *key = tool_key(name);
    for (size_t i = 0; i < mise->keys.count; i++)
        if (same(mise->keys.items[i], key) && !list_has(&mise->decided, mise->installed.items[i]))
            return mise->installed.items[i];
    return NULL;
}

/* Tools go on PATH in the order in which the strongest file names them. */
static void choose_from(struct mise *mise, const struct config *config)
{
    const char *tool = config->idiomatic_tool ? installed_tool(mise, config->idiomatic_tool) : NULL;
    if (tool)
        choose_versions(mise, tool, (struct wanted){versions_in(mise, config, tool), config->path});
    bool changes_path = false;
    FOR_EACH (value, config->values) {
        if (is_version(value) && (tool = installed_tool(mise, value->keys[1])))
            choose_versions(mise, tool, (struct wanted){versions_in(mise, config, tool), config->path});
        changes_path |= same(value->keys[0], "env") && same(value->keys[1], "_") &&
                        (same(value->keys[2], "path") || same(value->keys[2], "python"));
    }
    if (changes_path)
        PUSH(mise->selection->warnings,
             arena_format(
                 "%s adds to PATH under [env], which sbxrun does not read; run it under 'mise exec --'",
                 config->path));
    string_list lines = split(ends_with(config->path, "/.tool-versions") ? config->text : NULL, "\n");
    FOR_EACH (line, lines) {
        string_list words = split(*line, " \t");
        if (words.count && words.items[0][0] != '#' && (tool = installed_tool(mise, words.items[0])))
            choose_versions(mise, tool,
                            (struct wanted){tool_versions_line(*line, words.items[0]), config->path});
    }
}

bool mise_select(struct selection *selection)
{
    struct mise mise = {.selection = selection,
                        .installed = names_in(path_join(selection->root, "installs"))};
    selection->manager = "mise";
    read_configs(&mise);
    FOR_EACH (tool, mise.installed) {
        PUSH(mise.keys, tool_key(*tool));
        choose_versions(&mise, *tool, wanted_by_variable("mise", *tool));
    }
    FOR_EACH (config, mise.configs)
        choose_from(&mise, config);
    FOR_EACH (config, mise.configs)
        free(config->values.items);
    free(mise.configs.items);
    free(mise.keys.items);
    free(mise.decided.items);
    free(mise.lock.items);
    return true;
}
