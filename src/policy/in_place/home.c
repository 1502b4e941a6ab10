/* Chooses what a home folder that lasts (workdir.home) adds to the spec. Jobs control that folder, so no
 * mount is chosen by what is in it: it stays a scratch folder in the view until run/in_place/home.c swaps it.
 */
#include "policy/internal.h"

#include "policy/clients/clients.h"
#include "policy/system/system.h"
#include "policy/tools/host_files.h"
#include "util/cache.h"
#include "util/fd.h"
#include "util/path.h"

#include <fnmatch.h>
#include <string.h>

/* The tools' usual places, such as ~/.local/bin, may be the caller's own, which are read-only. */
#define PREFIX ".installed"

static const char *const install_variables[][2] = {
    {"npm_config_prefix", PREFIX}, {"PYTHONUSERBASE", PREFIX},         {"CARGO_INSTALL_ROOT", PREFIX},
    {"GOBIN", PREFIX "/bin"},      {"UV_TOOL_BIN_DIR", PREFIX "/bin"}, {"PIPX_BIN_DIR", PREFIX "/bin"}};
static const char *const program_folders[] = {PREFIX "/bin", ".local/bin", ".cargo/bin", "go/bin"};

static bool home_lasts(const struct policy *policy)
{
    return works_in_place(policy->request) && policy->request->profile.workdir.home.value == HOME_LASTING;
}

/* What the job installs comes before the caller's tools, but after the project's own and an active venv's. */
static bool comes_first(const struct policy *policy, const char *folder)
{
    return *folder != '/' || path_within(folder, policy->spec.job_folder) ||
           same(path_parent(folder), variable_value(policy, "VIRTUAL_ENV"));
}

static void extend_path(struct policy *policy, const char *home)
{
    string_list folders = split(variable_value(policy, "PATH"), ":");
    const char *path = "", *installed = arena_format(":%s/%s", home, program_folders[0]);
    FOR_EACH (folder, folders) {
        if (!comes_first(policy, *folder)) {
            path = arena_format("%s%s", path, installed);
            installed = "";
        }
        path = arena_format("%s:%s", path, *folder);
    }
    for (size_t i = 1; i < LENGTH(program_folders); i++)
        if (!list_has(&folders, path_join(home, program_folders[i])))
            path = arena_format("%s:%s/%s", path, home, program_folders[i]);
    variable_set(policy, "PATH", path + 1, "workdir.home");
}

void home_choose(struct policy *policy, const char *home)
{
    if (!home_lasts(policy))
        return;
    extend_path(policy, home);
    for (size_t i = 0; i < LENGTH(install_variables); i++)
        variable_set(policy, install_variables[i][0], path_join(home, install_variables[i][1]),
                     "workdir.home");
    /* npm fails on a prefix that has no lib. */
    view_add(policy, VIEW_FILE, HOME_FOLDER "/" PREFIX "/lib/.keep", "", "workdir.home");
    for (size_t i = 0; i < policy->spec.view.count; i++) {
        struct view_entry *entry = &policy->spec.view.items[i];
        const char *own = entry->is_cache ? below(entry->target, HOME_FOLDER "/.local") : NULL;
        entry->lasts = entry->is_cache || (entry->kind == VIEW_SCRATCH && same(entry->target, HOME_FOLDER));
        if (own && fnmatch("lib/*/site-packages", own, FNM_PATHNAME) == 0)
            view_add(policy, VIEW_FILE, arena_format(HOME_FOLDER "/" PREFIX "/%s/callers.pth", own),
                     arena_format("import site; site.addsitedir('%s')\n", entry->target), entry->reason);
    }
}

const char *home_installed_program(const struct policy *policy, const char *name)
{
    struct error ignored;
    const char *found;
    if (!home_lasts(policy) || strchr(name, '/'))
        return NULL;
    bool host_has_it = system_of(policy)->find_program(policy, name, &found, &ignored) == 0;
    if (host_has_it && comes_first(policy, path_parent(found)))
        return NULL;
    scoped_fd state = project_state_open(policy->spec.workspace.top, false, &ignored);
    for (size_t i = 0; state >= 0 && i < (host_has_it ? 1 : LENGTH(program_folders)); i++) {
        scoped_fd program = open_beneath(state, arena_format(STATE_HOME "/%s/%s", program_folders[i], name),
                                         O_PATH | O_NOFOLLOW, 0);
        if (program >= 0)
            return arena_format(HOME_FOLDER "/%s/%s", program_folders[i], name);
    }
    return NULL;
}
