/* The versions that rbenv and its forks select: ROOT/shims, ROOT/versions and ROOT/version. */
#include "policy/tools/version_managers.h"

#include "util/path.h"

#include <string.h>

enum { MAX_VERSIONS = 32 };

static const struct manager {
    const char *name, *variable, *file;
    const char *prefix;        /* that a version may be written with */
    const char *home_variable; /* that its shims set to the version's folder */
} managers[] = {
    {"pyenv", "PYENV_VERSION", ".python-version", "python-", NULL},
    {"rbenv", "RBENV_VERSION", ".ruby-version", "ruby-", NULL},
    {"nodenv", "NODENV_VERSION", ".node-version", "v", NULL},
    {"plenv", "PLENV_VERSION", ".perl-version", "perl-", NULL},
    {"jenv", "JENV_VERSION", ".java-version", "", "JAVA_HOME"},
    {"goenv", "GOENV_VERSION", ".go-version", "", NULL},
};

/* The first word of each line that is not a comment. */
static struct wanted read_version_file(const char *path)
{
    string_list lines = split(read_small_file(path), "\r\n"), versions = {0};
    FOR_EACH (line, lines) {
        string_list words = split(*line, " \t:");
        if (words.count && words.items[0][0] != '#')
            PUSH(versions, words.items[0]);
    }
    return (struct wanted){kept_list(versions), path};
}

static struct wanted find_wanted(const struct selection *selection, const struct manager *manager)
{
    struct wanted wanted = {split(variable(manager->variable), ":"), manager->variable};
    for (const char *folder = selection->start; folder && !wanted.versions.count;
         folder = folder_above(folder))
        wanted = read_version_file(path_join(folder, manager->file));
    return wanted.versions.count ? wanted : read_version_file(path_join(selection->root, "version"));
}

static void choose_versions(struct selection *selection, const struct manager *manager)
{
    const char *installs = path_join(selection->root, "versions");
    struct wanted wanted = find_wanted(selection, manager);
    bool follows_system = false;
    for (size_t i = 0; i < wanted.versions.count && i < MAX_VERSIONS; i++) {
        const char *version = wanted.versions.items[i], *folder = installed_version(installs, version);
        if (!folder && starts_with(version, manager->prefix))
            folder = installed_version(installs, version + strlen(manager->prefix));
        if (same(version, "system")) {
            follows_system = true;
            continue;
        }
        struct choice choice = missing_version(installs, version, wanted.origin);
        if (folder)
            choice = (struct choice){
                .folder = path_join(folder, "bin"), .variable = manager->home_variable, .value = folder};
        choice.follows_system = follows_system;
        PUSH(selection->choices, choice);
    }
}

bool rbenv_select(struct selection *selection)
{
    const char *shim = sample_shim(selection);
    for (size_t i = 0; i < LENGTH(managers); i++)
        if (strstr(shim, managers[i].name)) {
            selection->manager = managers[i].name;
            choose_versions(selection, &managers[i]);
            return true;
        }
    return false;
}
