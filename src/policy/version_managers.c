/* Works out what a version manager's shim would start, by reading the manager's files.
 *
 * The shim itself is never run: it obeys files in the current folder, which may be the job's. For the same
 * reason a version is only ever a name within the manager's own folder. */
#include "policy/internal.h"

#include "util/buffer.h"
#include "util/fd.h"
#include "util/path.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CONFIG_BYTES = 262144 };

static const char separators[] = " \t\r\n:=,\"'[]{}";

/* The family of rbenv: ROOT/shims, ROOT/versions and ROOT/version. */
static const struct {
    const char *manager, *variable, *file;
} single_tool_managers[] = {
    {"pyenv", "PYENV_VERSION", ".python-version"}, {"rbenv", "RBENV_VERSION", ".ruby-version"},
    {"nodenv", "NODENV_VERSION", ".node-version"}, {"plenv", "PLENV_VERSION", ".perl-version"},
    {"jenv", "JENV_VERSION", ".java-version"},     {"goenv", "GOENV_VERSION", ".go-version"},
};

/* asdf and mise: ROOT/shims and ROOT/installs/TOOL. */
static const char *const tool_files[] = {"mise.local.toml", "mise.toml", ".mise.toml", ".tool-versions",
                                         ".config/mise/config.toml"};

/* The rest of the line that starts with `word`, or with no word all of the file less its comments. */
static const char *read_versions(const char *path, const char *word)
{
    scoped_buffer text = {.limit = MAX_CONFIG_BYTES};
    scoped_buffer found = {0};
    if (buffer_read_file(&text, AT_FDCWD, path) < 0)
        return NULL;
    char *rest = text.data;
    for (char *line; (line = strsep(&rest, "\n"));) {
        line[strcspn(line, "#")] = '\0';
        line += strspn(line, separators);
        size_t first = strcspn(line, separators);
        if (first && !word)
            buffer_format(&found, "%s ", line);
        else if (word && first == strlen(word) && starts_with(line, word))
            return arena_string(line + first);
    }
    return found.length ? arena_string(found.data) : NULL;
}

static const char *read_nearest(const char *const *files, size_t count, const char *word)
{
    for (const char *folder = path_real("."); folder; folder = same(folder, "/") ? NULL : path_parent(folder))
        for (size_t i = 0; i < count; i++) {
            const char *versions = read_versions(path_join(folder, files[i]), word);
            if (versions)
                return versions;
        }
    return NULL;
}

/* "3.11" means the newest 3.11.x. */
static const char *installed_program(const char *installs, const char *version, const char *name)
{
    scoped_dir listing = open_listing(AT_FDCWD, installs);
    const char *best = NULL, *series = arena_format("%s.", version);
    for (struct dirent *entry; listing && (entry = next_entry(listing)) && !(best && same(best, version));)
        if (same(entry->d_name, version) ||
            (starts_with(entry->d_name, series) && (!best || strverscmp(entry->d_name, best) > 0)))
            best = arena_string(entry->d_name);
    const char *program = best ? arena_format("%s/%s/bin/%s", installs, best, name) : NULL;
    return program && access(program, X_OK) == 0 ? program : NULL;
}

static int choose(const char **path, const char *installs, const char *versions, struct error *error)
{
    const char *shim = *path;
    char *rest = arena_string(versions ? versions : "system");
    for (const char *version; (version = strsep(&rest, separators));) {
        *path = *version ? installed_program(installs, version, path_name(shim)) : NULL;
        if (*path || same(version, "system"))
            return 0;
    }
    return fail_with(
        error, EXIT_NOT_FOUND,
        "the shim %s selects version '%.60s', but %s has no %s of that version; install it, or give "
        "the program's full path",
        shim, versions, installs, path_name(shim));
}

static int resolve_single_tool(const char **path, const char *root, struct error *error)
{
    char script[1024];
    read_text_at(AT_FDCWD, *path, script, sizeof script);
    for (size_t i = 0; i < LENGTH(single_tool_managers); i++) {
        if (!strstr(script, single_tool_managers[i].manager))
            continue;
        const char *versions = getenv(single_tool_managers[i].variable);
        if (!versions || !*versions)
            versions = read_nearest(&single_tool_managers[i].file, 1, NULL);
        if (!versions)
            versions = read_versions(path_join(root, "version"), NULL);
        return choose(path, path_join(root, "versions"), versions, error);
    }
    return 0;
}

static const char *tool_versions(const char *tool)
{
    char *upper = arena_string(tool);
    for (char *at = upper; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    const char *home = getenv("HOME"), *versions = getenv(arena_format("ASDF_%s_VERSION", upper));
    versions = versions ? versions : getenv(arena_format("MISE_%s_VERSION", upper));
    versions = versions ? versions : read_nearest(tool_files, LENGTH(tool_files), tool);
    for (size_t i = 0; !versions && home && i < LENGTH(tool_files); i++)
        versions = read_versions(path_join(home, tool_files[i]), tool);
    return versions;
}

static bool provides(const char *installs, const char *name)
{
    scoped_dir listing = open_listing(AT_FDCWD, installs);
    for (struct dirent *entry; listing && (entry = next_entry(listing));)
        if (installed_program(installs, entry->d_name, name))
            return true;
    return false;
}

static int resolve_many_tools(const char **path, const char *root, struct error *error)
{
    scoped_dir tools = open_listing(AT_FDCWD, path_join(root, "installs"));
    for (struct dirent *tool; tools && (tool = next_entry(tools));) {
        const char *installs = arena_format("%s/installs/%s", root, tool->d_name);
        const char *versions = provides(installs, path_name(*path)) ? tool_versions(tool->d_name) : NULL;
        if (versions)
            return choose(path, installs, versions, error);
    }
    *path = NULL;
    return 0;
}

int shim_resolve(const char **path, struct error *error)
{
    const char *folder = path_parent(path_tidy(*path)), *root = path_parent(folder);
    if (!same(path_name(folder), "shims")) {
        /* A link to a shim is a shim. */
        const char *real = path_real(*path);
        if (!real || !same(path_name(folder = path_parent(real)), "shims"))
            return 0;
        *path = real;
        root = path_parent(folder);
    }
    if (access(path_join(root, "installs"), F_OK) == 0)
        return resolve_many_tools(path, root, error);
    return resolve_single_tool(path, root, error);
}
