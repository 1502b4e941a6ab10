/* Recognises a version manager's shims, and holds what the managers have in common. */
#include "policy/tools/version_managers.h"

#include "util/fd.h"
#include "util/path.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LINKS = 40, MAX_SHOWN_VERSION = 60 };

const char *sample_shim(const struct selection *selection)
{
    char text[1024] = "";
    scoped_dir listing = open_listing(AT_FDCWD, selection->shims);
    for (struct dirent *entry; listing && !starts_with(text, "#!") && (entry = next_entry(listing));)
        if (entry->d_type == DT_REG)
            read_text_at(dirfd(listing), entry->d_name, text, sizeof text);
    return arena_string(text);
}

static bool is_prerelease(const char *version)
{
    static const char *const words[] = {"dev",  "-src",    "latest",  "alpha",
                                        "beta", "preview", "nightly", "-rc"};
    for (size_t i = 0; i < LENGTH(words); i++)
        if (strstr(version, words[i]))
            return true;
    /* As in 3.13.0rc1. */
    const char *last = strrchr(version, '.');
    last = last ? last + 1 + strspn(last + 1, "0123456789") : "";
    size_t letters = starts_with(last, "rc") ? 2 : *last == 'a' || *last == 'b';
    return letters && isdigit((unsigned char)last[letters]);
}

/* Python's free-threaded builds are a series of their own: 3.13t means the newest 3.13.Nt. */
static bool is_free_threaded(const char *version)
{
    size_t length = strlen(version);
    return length > 1 && version[length - 1] == 't' && isdigit((unsigned char)version[length - 2]);
}

const char *newest_version(const char *installs, const char *series)
{
    const char *best = NULL;
    size_t length = strlen(series) - is_free_threaded(series);
    string_list names = names_in(installs);
    FOR_EACH (name, names) {
        bool is_in_series = length ? strncmp(*name, series, length) == 0 && strspn(*name + length, ".-+")
                                   : isdigit((unsigned char)**name);
        if (is_in_series && !is_prerelease(*name) && is_free_threaded(*name) == is_free_threaded(series) &&
            (!best || strverscmp(*name, best) > 0))
            best = *name;
    }
    return best ? path_join(installs, best) : NULL;
}

const char *installed_version(const char *installs, const char *version)
{
    /* Only pyenv-virtualenv has names with a slash. Any other could lead to a link that leaves the folder. */
    string_list parts = split(version, "/");
    if (!path_stays_below(version) ||
        (parts.count != 1 && (parts.count != 3 || !same(parts.items[1], "envs"))))
        return NULL;
    return has(installs, version) ? path_join(installs, version) : newest_version(installs, version);
}

const char *version_at_path(const char *version, const char *origin)
{
    if (!starts_with(version, "path:"))
        return NULL;
    const char *global = in_home(".tool-versions"),
               *settings = in_xdg_folder("XDG_CONFIG_HOME", ".config", "mise");
    const char *path = version + strlen("path:"),
               *folder = starts_with(path, "~/") ? in_home(path + 2) : path;
    bool is_callers =
        origin[0] != '/' || (global && same(origin, global)) || (settings && path_within(origin, settings));
    return is_callers && folder && folder[0] == '/' && has(folder, "bin") ? path_tidy(folder) : NULL;
}

struct choice missing_version(const char *installs, const char *version, const char *origin)
{
    /* A version file may be a link to a secret, which a message must not quote. */
    const char *real = origin[0] == '/' ? path_real(origin) : origin;
    const char *shown = real && same(real, origin) ? arena_format("'%.*s'", MAX_SHOWN_VERSION, version) : "X";
    return (struct choice){
        .installs = installs,
        .problem = arena_format("selects version %s (%s), which is not in %s", shown, origin, installs)};
}

static bool holds_shimmed_program(const struct selection *selection, const char *folder)
{
    scoped_dir listing = open_listing(AT_FDCWD, folder);
    for (struct dirent *entry; listing && (entry = next_entry(listing));)
        if (entry->d_type != DT_DIR &&
            faccessat(AT_FDCWD, path_join(selection->shims, entry->d_name), F_OK, AT_SYMLINK_NOFOLLOW) == 0 &&
            is_program(path_join(folder, entry->d_name)))
            return true;
    return false;
}

/* A plugin's script says where a tool's programs are. It cannot be run, so the usual places are tried. */
void choose_program_folders(struct selection *selection, const char *version_folder, struct choice choice)
{
    static const char *const places[] = {".mise-bins", "{bin,go/bin,packages/bin}", ".", "*/bin", "*",
                                         "*/*/bin"};
    size_t before = selection->choices.count;
    for (size_t i = 0; i < LENGTH(places) && selection->choices.count == before; i++) {
        string_list folders = paths_matching(version_folder, places[i]);
        FOR_EACH (folder, folders) {
            choice.folder = *folder;
            choice.package = same(path_name(*folder), "bin") ? NULL : version_folder;
            if (holds_shimmed_program(selection, *folder))
                PUSH(selection->choices, choice);
        }
    }
}

string_list tool_versions_line(const char *text, const char *tool)
{
    for (const char *line = text; line && *line; line = strchrnul(line, '\n')) {
        line += strspn(line, " \t\r\n");
        if (!starts_with(line, tool))
            continue;
        const char *rest = line + strlen(tool);
        if (strspn(rest, " \t"))
            return split(arena_bytes(rest, strcspn(rest, "#\n")), " \t\r");
    }
    return (string_list){0};
}

struct wanted wanted_by_variable(const char *manager, const char *tool)
{
    char *name = arena_format("%s_%s_VERSION", manager, tool);
    for (char *at = name; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    return (struct wanted){split(variable(name), " \t"), name};
}

static bool is_shims_folder(const char *folder)
{
    return same(path_name(folder), "shims") && (has(folder, "../installs") || has(folder, "../versions"));
}

bool selection_make(struct selection *selection, const char *shims, const char *start)
{
    *selection = (struct selection){.shims = shims, .root = path_parent(shims), .start = start};
    if (!is_shims_folder(shims))
        return same(path_name(shims), "bin") && volta_select(selection);
    return has(selection->root, "installs") ? asdf_select(selection) || mise_select(selection)
                                            : rbenv_select(selection);
}

void selection_free(struct selection *selection)
{
    free(selection->choices.items);
    free(selection->warnings.items);
}

bool is_shim(const char *path)
{
    const char *target = link_target(path);
    return (target && same(path_name(target), "volta-shim") && has(path_parent(path), "../tools")) ||
           is_shims_folder(path_parent(path));
}

static bool some_version_has(const char *installs, const char *name)
{
    string_list versions = paths_matching(installs, "*/{.,bin,*/bin}");
    FOR_EACH (folder, versions)
        if (is_program(path_join(*folder, name)))
            return true;
    return false;
}

static bool is_elsewhere_on_path(const char *name)
{
    FOR_EACH (folder, *caller_path())
        if (**folder == '/' && is_program(path_join(*folder, name)) && !is_shim(path_join(*folder, name)))
            return true;
    return false;
}

static int resolve_with(const struct selection *selection, const char **path, struct error *error)
{
    const char *shim = *path, *name = path_name(shim), *problem = NULL;
    FOR_EACH (choice, selection->choices) {
        *path = choice->folder ? path_join(choice->folder, name) : NULL;
        if (*path && is_program(*path) && !(choice->follows_system && is_elsewhere_on_path(name)))
            return 0;
        if (choice->problem && !problem && !choice->follows_system &&
            some_version_has(choice->installs, name))
            problem = choice->problem;
    }
    *path = NULL;
    return problem ? fail_with(error, EXIT_NOT_FOUND,
                               "the shim %s %s; install it, or give the program's full path", shim, problem)
                   : 0;
}

int shim_resolve(const char **path, const char *start, struct error *error)
{
    const char *at = path_tidy(*path);
    for (int links = 0; !is_shim(at); links++) {
        const char *target = link_target(at), *folder = target ? path_real(path_parent(at)) : NULL;
        if (!folder || links == MAX_LINKS)
            return 0;
        at = path_tidy(path_join(folder, target));
    }
    struct selection selection;
    int outcome = 0;
    if (selection_make(&selection, path_parent(at), start)) {
        *path = at;
        outcome = resolve_with(&selection, path, error);
    }
    selection_free(&selection);
    return outcome;
}
