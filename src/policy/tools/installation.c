/* Tells an installation from a home folder or a project, and mounts its parts. The rest of its folder may be
 * a project, or settings with tokens in them. */
#include "policy/tools/exposure.h"

#include "util/fd.h"
#include "util/path.h"
#include "workspace/exclusions.h"

#include <string.h>

#define PACKAGE_PARTS "lib lib64 libexec include share"
#define SETTINGS_PARTS "ssl etc/fonts conf release pyvenv.cfg go.env"

static const struct kind {
    const char *signs[2]; /* it has both */
    const char *more_parts;
    bool is_environment;
} kinds[] = {
    {{"pyvenv.cfg", "."}, "", true},
    {{"conda-meta", "."}, "sbin compiler_compat *-conda-linux-gnu", true},
    {{"lib/node_modules", "."}, "", true},
    {{"Cellar", "opt"}, "Cellar opt sbin", true}, /* Homebrew */
    {{"shims", "versions"}, "version", true},     /* the command of pyenv or rbenv */
    {{"pkg/tool", "src/runtime"}, "pkg src api misc VERSION", false},
    {{"release", "bin/java"}, "jmods jre", false},
    {{"boot", "bin/mvn"}, "boot", false},
    {{"lib/plugins", "bin/gradle"}, "", false},
    {{"lib/rustlib", "bin/rustc"}, "", false},
    {{"lib/ruby", "bin/ruby"}, "", false},
    {{"lib", "bin/python3"}, "", false},
    {{"lib", "bin/python"}, "", false},
    {{"lib", "bin/perl"}, "", false},
};

/* These have their program at the top, and no bin. */
static const struct kind flat_kinds[] = {
    {{"dotnet", "host/fxr"}, "dotnet host shared sdk sdk-manifests packs templates", false},
    {{"zig", "lib/std"}, "zig", false},
};

static bool is_of_kind(const char *prefix, const struct kind *kind)
{
    return has(prefix, kind->signs[0]) && has(prefix, kind->signs[1]);
}

static const struct kind *flat_kind_of(const char *folder)
{
    for (size_t i = 0; i < LENGTH(flat_kinds); i++)
        if (is_of_kind(folder, &flat_kinds[i]))
            return &flat_kinds[i];
    return NULL;
}

bool is_environment(const char *prefix)
{
    for (size_t i = 0; kinds[i].is_environment; i++)
        if (is_of_kind(prefix, &kinds[i]))
            return true;
    return false;
}

bool is_known_installation(const char *prefix)
{
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (is_of_kind(prefix, &kinds[i]))
            return true;
    return false;
}

bool is_home_folder(const char *folder)
{
    static const char *home;
    home = home ? home : path_real(folder_from("HOME", "/"));
    return same(folder, "/") || same(folder, "/root") || same(folder, "/home") ||
           same(path_parent(folder), "/home") || (home && path_within(home, folder));
}

bool is_shared_prefix(const char *prefix)
{
    return is_home_folder(prefix) || same(path_name(prefix), ".local");
}

/* A project can look like an installation, and has its secrets among those folders. */
static bool is_project(const char *prefix)
{
    const char *here = path_real(".");
    return (has(prefix, ".git") || (here && path_within(here, prefix))) && !is_environment(prefix);
}

/* conda puts some programs in lib/NAME, and they load the libraries of the environment around them. */
static const char *installation_without_bin(const struct exposure *exposure, const char *folder)
{
    const char *parent = path_parent(folder), *outer = path_parent(parent);
    if (same(path_name(parent), "lib") && has(outer, "conda-meta") && !is_shared_prefix(outer))
        return outer;
    return flat_kind_of(folder) && !is_shared_prefix(folder) && !in_tree(exposure->policy, folder) &&
                   !is_project(folder)
               ? folder
               : NULL;
}

const char *installation_of(const struct exposure *exposure, const char *folder)
{
    const char *prefix = path_parent(folder), *tree = exposure->policy->spec.workspace.top;
    if (!same(path_name(folder), "bin"))
        return installation_without_bin(exposure, folder);
    if (is_shared_prefix(prefix))
        return NULL;
    if (is_environment(prefix))
        return prefix;
    /* The tree's own bin and lib are not an installation. */
    if ((tree && same(prefix, tree)) || (exposure->found_on_path && is_project(prefix)))
        return NULL;
    return has(prefix, "lib") || is_known_installation(prefix) ||
                   (exposure->found_on_path &&
                    (has(prefix, "lib64") || has(prefix, "libexec") || has(prefix, "share")))
               ? prefix
               : NULL;
}

/* For the parts that hold an installation's packages. Those of a known one are public, and so are those that
 * the caller's own command comes with. */
static enum search_scope search_for(const struct exposure *exposure, const char *prefix)
{
    if (is_project(prefix) ||
        (in_tree(exposure->policy, path_join(prefix, "bin")) && !is_environment(prefix)))
        return SEARCH_PROJECT;
    return in_tree(exposure->policy, prefix) || (exposure->found_on_path && !is_known_installation(prefix))
               ? SEARCH_NAMES
               : SEARCH_NOTHING;
}

static int expose_part(struct exposure *exposure, const char *part, enum search_scope search)
{
    return search != SEARCH_NOTHING && is_hidden(&exposure->policy->spec.workspace.hidden, path_name(part))
               ? 0
               : expose_real_path(exposure, part, search);
}

static int expose_parts(struct exposure *exposure, const char *prefix, const char *names,
                        enum search_scope search)
{
    string_list patterns = split(names, " ");
    FOR_EACH (pattern, patterns) {
        const char *part = path_join(prefix, *pattern);
        string_list found = strchr(*pattern, '*') ? paths_matching(prefix, *pattern) : (string_list){0};
        part = found.count ? found.items[0] : part;
        const char *real = access(part, F_OK) == 0 ? path_real(part) : NULL;
        if (!real || is_in_copy(exposure, part))
            continue;
        /* A part that is a link stays one, so that it cannot lead the mount somewhere else. */
        if ((same(real, part) ? expose_part(exposure, part, search) : expose_link(exposure, part, real)) < 0)
            return -1;
    }
    return 0;
}

/* Maven's global settings can hold the passwords of servers. */
static void cover_maven_settings(struct exposure *exposure, const char *prefix)
{
    const char *settings = path_join(prefix, "conf/settings.xml"), *real = path_real(settings);
    if (real && same(real, settings) && !is_in_copy(exposure, settings))
        view_cover(exposure->policy, settings, false, "settings that may hold a password")->source =
            "<settings/>\n";
}

int expose_installation(struct exposure *exposure, const char *prefix)
{
    if (!set_add(&exposure->prefixes, prefix))
        return 0;
    enum search_scope search = search_for(exposure, prefix);
    bool is_unknown =
        exposure->found_on_path && !is_known_installation(prefix) && !in_tree(exposure->policy, prefix);
    /* People add their own scripts and settings to these. */
    enum search_scope own_files = search == SEARCH_PROJECT ? search : SEARCH_WHOLE;
    if (expose_parts(exposure, prefix, "bin", own_files) < 0 ||
        expose_parts(exposure, prefix, PACKAGE_PARTS, search) < 0 ||
        (!is_unknown && expose_parts(exposure, prefix, SETTINGS_PARTS, own_files) < 0))
        return -1;
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (*kinds[i].more_parts && is_of_kind(prefix, &kinds[i]) &&
            expose_parts(exposure, prefix, kinds[i].more_parts, search) < 0)
            return -1;
    const struct kind *flat = flat_kind_of(prefix);
    if (flat && expose_parts(exposure, prefix, flat->more_parts, SEARCH_NOTHING) < 0)
        return -1;
    if (!is_unknown && has(prefix, "bin/mvn"))
        cover_maven_settings(exposure, prefix);
    return 0;
}

/* Under a shared prefix, python3.12 gets lib/python* and lib/libpython*. */
int expose_own_libraries(struct exposure *exposure, const char *program)
{
    const char *name = path_name(program), *prefix = path_parent(path_parent(program));
    int stem = (int)strspn(name, "abcdefghijklmnopqrstuvwxyz");
    if (stem < 3 || !same(path_name(path_parent(program)), "bin") ||
        (exposure->found_on_path && !same(path_name(prefix), ".local")))
        return 0;
    string_list found = paths_matching(prefix, arena_format("lib/{,lib}%.*s*", stem, name));
    FOR_EACH (path, found) {
        const char *real = path_real(*path);
        if (real && path_within(real, path_parent(*path)) &&
            expose_part(exposure, *path,
                        is_shared_prefix(prefix) && exposure->found_on_path
                            ? SEARCH_NOTHING
                            : search_for(exposure, prefix)) < 0)
            return -1;
    }
    return 0;
}
