/* The versions that asdf selects: ROOT/shims and ROOT/installs/TOOL. */
#include "policy/tools/version_managers.h"

#include "util/path.h"

#include <string.h>

enum { MAX_VERSIONS = 32 };

/* Each plugin has a script that names these. They are what the usual plugins answer. */
static const struct {
    const char *tool, *file;
} legacy_files[] = {{"nodejs", ".nvmrc"},      {"nodejs", ".node-version"}, {"python", ".python-version"},
                    {"ruby", ".ruby-version"}, {"golang", ".go-version"},   {"java", ".java-version"}};

static bool reads_legacy_files(void)
{
    string_list lines = split(read_small_file(folder_from("ASDF_CONFIG_FILE", in_home(".asdfrc"))), "\r\n");
    FOR_EACH (line, lines) {
        string_list words = split(*line, " \t=");
        if (words.count >= 2 && same(words.items[0], "legacy_version_file"))
            return same(words.items[1], "yes");
    }
    return false;
}

static struct wanted wanted_in(const char *folder, const char *tool, bool reads_legacy)
{
    const char *name = variable("ASDF_TOOL_VERSIONS_FILENAME");
    name = name ? name : variable("ASDF_DEFAULT_TOOL_VERSIONS_FILENAME");
    const char *path = path_join(folder, name ? name : ".tool-versions");
    struct wanted wanted = {tool_versions_line(read_small_file(path), tool), path};
    for (size_t i = 0; reads_legacy && !wanted.versions.count && i < LENGTH(legacy_files); i++)
        if (same(legacy_files[i].tool, tool)) {
            path = path_join(folder, legacy_files[i].file);
            wanted = (struct wanted){split(read_small_file(path), " \t\r\n"), path};
        }
    return wanted;
}

static void choose_tool(struct selection *selection, const char *tool, bool reads_legacy)
{
    const char *installs = arena_format("%s/installs/%s", selection->root, tool), *home = in_home(".");
    struct wanted wanted = wanted_by_variable("asdf", tool);
    for (const char *folder = selection->start; folder && !wanted.versions.count;
         folder = folder_above(folder))
        wanted = wanted_in(folder, tool, reads_legacy);
    if (!wanted.versions.count && home)
        wanted = wanted_in(home, tool, reads_legacy);
    bool follows_system = false;
    for (size_t i = 0; i < wanted.versions.count && i < MAX_VERSIONS; i++) {
        const char *version = wanted.versions.items[i];
        const char *folder = installed_version(
            installs, starts_with(version, "ref:") ? arena_format("ref-%s", version + 4) : version);
        if (!folder)
            folder = version_at_path(version, wanted.origin);
        if (!folder && version[0] == 'v')
            folder = installed_version(installs, version + 1);
        if (same(version, "system"))
            follows_system = true;
        else if (folder)
            choose_program_folders(selection, folder, (struct choice){.follows_system = follows_system});
        else if (!follows_system)
            PUSH(selection->choices, missing_version(installs, version, wanted.origin));
    }
}

bool asdf_select(struct selection *selection)
{
    if (!strstr(sample_shim(selection), "asdf"))
        return false;
    selection->manager = "asdf";
    bool reads_legacy = reads_legacy_files();
    string_list tools = names_in(path_join(selection->root, "installs"));
    FOR_EACH (tool, tools)
        choose_tool(selection, *tool, reads_legacy);
    return true;
}
