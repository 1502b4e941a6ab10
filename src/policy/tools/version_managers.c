/* Recognises a version manager's shims, and finds its files and variables. It reads none of their rules. */
#include "policy/tools/version_managers.h"

#include "util/fd.h"
#include "util/path.h"

#include <fnmatch.h>
#include <string.h>

#define WHICH "exec \"$0\" which \"$1\""
#define LIKE_RBENV(name, prefix, files) \
    { \
        name, prefix "_", prefix "_ROOT", "versions", \
            "version libexec " name ".d plugins/*/{bin,etc,libexec} aliases", files, WHICH \
    }
/* A plugin or a setting may make any of these count. */
#define LANGUAGE_FILES \
    ".*-version .*-versions .nvmrc .sdkmanrc .yvmrc package.json Gemfile go.mod global.json " \
    "rust-toolchain.toml"

enum { MISE, ASDF, VOLTA };

static const struct manager_kind kinds[] = {
    [MISE] =
        {"mise", "MISE_", "MISE_DATA_DIR", "installs/*", "plugins migrations installs/.mise*",
         "{,.}mise*.{toml,lock} {.config/mise,.mise,mise}/{,conf.d/}*.{toml,lock} "
         ".config/mise*.{toml,lock} " LANGUAGE_FILES,
         /* Its shims defer to PATH for a tool that is not active. */
         "\"$0\" which \"$1\" || { m=$(\"$0\" ls --current --missing) && [ -z \"$m\" ] && echo system; }",
         "p=$(\"$0\" bin-paths) && echo \"$p\" | tr '\\n' '|' && "
         "{ [ -z \"$(\"$0\" ls --current --missing)\" ] || echo " SOME_MISSING "; }",
         true},
    [ASDF] = {"asdf", "ASDF_", "ASDF_DATA_DIR", "installs/*", "plugins lib libexec version.txt defaults",
              LANGUAGE_FILES, WHICH,
              "\"$0\" current 2>/dev/null | awk '$1 != \"Name\" && $2 !~ /^_/ { n = toupper($1); gsub(/-/, "
              "\"_\", n); v = $2; "
              "for (i = 3; i <= NF && $i !~ /^(\\/|ASDF_|Not$)/; i++) v = v \" \" $i; "
              "printf \"ASDF_%s_VERSION=%s|\", n, v } END { print \"|\" }'",
              false},
    [VOLTA] = {"volta", "VOLTA_", "VOLTA_HOME", "tools/image/*",
               "layout.v* tools/user tools/shared tools/inventory/node/*-npm", "package.json", WHICH},
    LIKE_RBENV("pyenv", "PYENV", ".python-version"),
    LIKE_RBENV("rbenv", "RBENV", ".ruby-version .rbenv-gemsets"),
    LIKE_RBENV("nodenv", "NODENV", ".node-version .nvmrc"),
    LIKE_RBENV("plenv", "PLENV", ".perl-version"),
    LIKE_RBENV("jenv", "JENV", ".java-version"),
    LIKE_RBENV("goenv", "GOENV", ".go-version"),
};

static bool is_shims_folder(const char *folder)
{
    return same(path_name(folder), "shims") && (has(folder, "../installs") || has(folder, "../versions"));
}

bool is_shim(const char *path)
{
    const char *target = link_target(path);
    return (target && same(path_name(target), "volta-shim") && has(path_parent(path), "../tools")) ||
           is_shims_folder(path_parent(path));
}

/* A shim is a link to the manager, or a script that ends with `exec MANAGER exec ...`. */
static const char *program_behind(const char *shim)
{
    const char *target = link_target(shim);
    char text[1024] = "";
    if (target && same(path_name(target), "volta-shim"))
        return path_join(path_parent(path_join(path_parent(shim), target)), "volta");
    if (target)
        return path_tidy(path_join(path_parent(shim), target));
    read_text_at(AT_FDCWD, shim, text, sizeof text);
    const char *line = strstr(text, "\nexec ");
    string_list words = split(line, " \"'\n");
    if (words.count < 2)
        return NULL;
    return words.items[1][0] == '/' ? words.items[1] : next_on_path(words.items[1], &(size_t){0});
}

bool manager_find(struct manager *manager, const char *shims)
{
    if (!is_shims_folder(shims) && !(same(path_name(shims), "bin") && is_shim(path_join(shims, "node"))))
        return false;
    scoped_dir listing = open_listing(AT_FDCWD, shims);
    for (struct dirent *entry; listing && (entry = next_entry(listing));) {
        const char *program = program_behind(path_join(shims, entry->d_name));
        for (size_t i = 0; program && i < LENGTH(kinds); i++)
            if (same(path_name(program), kinds[i].name) && is_program(program)) {
                *manager = (struct manager){&kinds[i], shims, path_parent(shims), program};
                return true;
            }
    }
    return false;
}

static const char *mise_folder(void)
{
    return folder_from("MISE_CONFIG_DIR", in_xdg_folder("XDG_CONFIG_HOME", ".config", "mise"));
}

static const char *asdf_file(void)
{
    return folder_from("ASDF_CONFIG_FILE", in_home(".asdfrc"));
}

string_list manager_variables(const struct manager *manager)
{
    string_list found = {0};
    /* PYENV_DIR and its like name the folder of an outer call. */
    for (char **entry = environ; *entry; entry++)
        if (starts_with(*entry, manager->kind->prefix) && is_harmless_setting(*entry) &&
            !strstr(*entry, "ENV_DIR="))
            PUSH(found, *entry);
    PUSH(found, arena_format("%s=%s", manager->kind->root_variable, manager->root));
    if (manager->kind == &kinds[ASDF] && asdf_file())
        PUSH(found, arena_format("ASDF_CONFIG_FILE=%s", asdf_file()));
    if (manager->kind == &kinds[MISE]) {
        if (mise_folder())
            PUSH(found, arena_format("MISE_CONFIG_DIR=%s", mise_folder()));
        /* What a file could make it run stays in the sandbox. It can install nothing there. */
        PUSH(found, "MISE_TRUSTED_CONFIG_PATHS=/");
        PUSH(found, "MISE_OFFLINE=1");
    }
    return kept_list(found);
}

static void add_matches(string_list *files, const char *folder, const char *names)
{
    string_list patterns = split(folder ? names : NULL, " ");
    FOR_EACH (pattern, patterns) {
        string_list found = paths_matching(folder, *pattern);
        FOR_EACH (path, found)
            PUSH(*files, *path);
    }
}

string_list manager_settings(const struct manager *manager)
{
    string_list files = {0};
    const char *own = NULL;
    if (manager->kind == &kinds[MISE]) {
        add_matches(&files, mise_folder(), "{,conf.d/}*.{toml,lock}");
        add_matches(&files, folder_from("MISE_SYSTEM_CONFIG_DIR", "/etc/mise"), "{,conf.d/}*.toml");
        own = folder_from("MISE_GLOBAL_CONFIG_FILE", NULL);
    } else if (manager->kind == &kinds[ASDF]) {
        own = asdf_file();
    }
    if (own)
        PUSH(files, own);
    if (manager->kind < &kinds[VOLTA])
        add_matches(&files, in_home("."), ".tool-versions");
    return kept_list(files);
}

const char *manager_project_files(const struct manager *manager)
{
    const char *names = manager->kind->project_files;
    string_list variables = manager_variables(manager);
    FOR_EACH (entry, variables)
        if (strstr(*entry, "_FILENAME=") || strstr(*entry, "_FILENAMES=")) {
            string_list more = split(strchr(*entry, '=') + 1, ":,");
            FOR_EACH (name, more)
                names = arena_format("%s %s", names, *name);
        }
    return names;
}

string_list version_files_in(const char *folder, const char *names)
{
    string_list found = {0}, files = {0};
    add_matches(&found, folder, names);
    found = kept_list(found);
    /* A project's link could lead to a secret, so it must lead to a file that only a manager reads. */
    FOR_EACH (path, found) {
        const char *real = path_real(*path);
        if (real && (same(real, *path) || is_home_folder(folder) || ends_with(real, "/.nvmrc") ||
                     fnmatch("*@(-version?(s)|/?(.)mise?(.*|/config).toml|/rust-toolchain?(.toml))", real,
                             FNM_EXTMATCH) == 0))
            PUSH(files, *path);
    }
    return kept_list(files);
}
