/* The versions that Volta selects: ROOT/bin holds the shims, and ROOT/tools/image what they start. */
#include "policy/tools/version_managers.h"

#include "util/path.h"

#include <jansson.h>

enum { MAX_MANIFESTS = 8 };

/* In the order in which Volta puts them on PATH. */
enum { NPM, PNPM, YARN, NODE, TOOLS };
static const char *const tool_names[] = {"npm", "pnpm", "yarn", "node"};

struct pin {
    const char *version, *origin;
};

/* The text under one or two keys of a JSON file, or NULL. */
static const char *json_field(const char *text, const char *first, const char *second)
{
    json_t *whole = text ? json_loads(text, 0, NULL) : NULL, *outer = json_object_get(whole, first);
    const char *value = json_string_value(second ? json_object_get(outer, second) : outer);
    value = value ? arena_string(value) : NULL;
    json_decref(whole);
    return value;
}

/* A dependency's own manifest is not a project's. */
static const char *find_project(const char *folder)
{
    while (folder && (!has(folder, "package.json") || same(path_name(path_parent(folder)), "node_modules")))
        folder = folder_above(folder);
    return folder;
}

static void read_project_pins(const char *project, struct pin *pins)
{
    const char *path = path_join(project, "package.json");
    for (int count = 0; path && count < MAX_MANIFESTS; count++) {
        const char *text = read_small_file(path), *extended = json_field(text, "volta", "extends");
        for (size_t i = 0; i < TOOLS; i++)
            if (!pins[i].version)
                pins[i] = (struct pin){json_field(text, "volta", tool_names[i]), path};
        path = extended ? path_tidy(path_join(path_parent(path), extended)) : NULL;
    }
}

static void choose_platform(struct selection *selection, const char *project)
{
    const char *path = path_join(selection->root, "tools/user/platform.json"), *text = read_small_file(path);
    struct pin pins[TOOLS] = {0};
    if (project)
        read_project_pins(project, pins);
    /* A project that pins Node has that version's own npm, unless it pins another. */
    bool is_pinned = pins[NODE].version;
    if (!is_pinned) {
        pins[NODE] = (struct pin){json_field(text, "node", "runtime"), path};
        pins[NPM] = (struct pin){json_field(text, "node", "npm"), path};
    }
    for (size_t i = PNPM; i <= YARN; i++)
        if (!is_pinned || !pins[i].version)
            pins[i] = (struct pin){json_field(text, tool_names[i], NULL), path};
    for (size_t i = 0; i < TOOLS; i++) {
        const char *installs = arena_format("%s/tools/image/%s", selection->root, tool_names[i]);
        const char *folder = pins[i].version ? installed_version(installs, pins[i].version) : NULL;
        if (folder)
            PUSH(selection->choices,
                 (struct choice){.folder = path_join(folder, "bin"), .package = i == NODE ? NULL : folder});
        else if (pins[i].version)
            PUSH(selection->choices, missing_version(installs, pins[i].version, pins[i].origin));
    }
}

/* What `volta install` added. Each of its programs has a file that names the package. */
static void choose_packages(struct selection *selection, const char *project)
{
    string_list configs = paths_matching(selection->root, "tools/user/bins/*.json");
    FOR_EACH (config, configs) {
        const char *text = read_small_file(*config), *package = json_field(text, "package", NULL);
        const char *name = json_field(text, "name", NULL);
        if (!package || !name || !path_stays_below(package))
            continue;
        const char *folder = arena_format("%s/tools/image/packages/%s/bin", selection->root, package);
        PUSH(selection->choices, (struct choice){.folder = folder});
        if (project && has(project, arena_format("node_modules/.bin/%s", name)))
            PUSH(selection->warnings,
                 arena_format(
                     "Volta may start the project's own %s, but on the job's PATH it is the global one; "
                     "start it with npx or from a script in package.json",
                     name));
    }
}

bool volta_select(struct selection *selection)
{
    const char *node = link_target(path_join(selection->shims, "node"));
    if (!node || !same(path_name(node), "volta-shim"))
        return false;
    selection->manager = "Volta";
    const char *project = find_project(selection->start);
    choose_platform(selection, project);
    choose_packages(selection, project);
    return true;
}
