/* Puts the caller's real folder in the view, for -w. */
#include "policy/internal.h"

#include "policy/in_place/git_config.h"
#include "util/cache.h"
#include "util/fd.h"
#include "workspace/hiding.h"

#include <pwd.h>
#include <stdlib.h>

/* It has the settings of the caller's shell and tools, which no list could protect. */
static bool is_at_or_above_home(const char *folder)
{
    const struct passwd *user = getpwuid(geteuid());
    const char *homes[] = {getenv("HOME"), user ? user->pw_dir : NULL, "/root", "/home"};
    for (size_t i = 0; i < LENGTH(homes); i++) {
        const char *home = homes[i] ? path_real(homes[i]) : NULL;
        if (home && path_within(home, folder))
            return true;
    }
    return same(path_parent(folder), "/home");
}

int view_share(struct policy *policy, const char *source, const char *target, const char *reason,
               struct error *error)
{
    view *entries = &policy->spec.view;
    if (view_bind(entries, source, target, reason, error) < 0)
        return -1;
    struct view_entry *entry = &entries->items[entries->count - 1];
    entry->kind = VIEW_SHARED;
    entry->search = SEARCH_NOTHING;
    entry->is_private = true;
    return entry->is_folder ? 0 : fail(error, "%s: %s is not a folder", reason, source);
}

static const char *real_if_present(const char *path)
{
    const char *real = path_real(path);
    return real ? real : path_tidy(path);
}

static bool overlaps(const char *folder, const char *path)
{
    const char *real = !path || *path != '/' ? NULL : real_if_present(path);
    return real && (path_within(real, folder) || path_within(folder, real));
}

/* What the caller's programs, or sbxrun itself, would believe. Agents keep their work trees under a dot. */
static const char *find_settings(const char *folder)
{
    const char *home = getenv("HOME") ? path_real(getenv("HOME")) : NULL,
               *own = home ? below(folder, home) : NULL;
    const char *places[] = {state_path(), cache_path(), getenv("XDG_CONFIG_HOME"),
                            home ? path_join(home, ".config") : NULL, home ? path_join(home, ".ssh") : NULL};
    for (size_t i = 0; i < LENGTH(places); i++)
        if (overlaps(folder, places[i]))
            return places[i];
    return own && *own == '.' && !strstr(own, "/worktrees/") ? folder : NULL;
}

static string_list callers_path_folders(void)
{
    string_list folders = {0};
    for (char *rest = arena_string(getenv("PATH") ? getenv("PATH") : ""), *folder;
         (folder = strsep(&rest, ":"));)
        if (*folder == '/')
            PUSH(folders, real_if_present(folder));
    return folders;
}

/* Installers write to node_modules/.bin and .venv/bin, which are on PATH only for work on this project. */
static bool is_installed_to(const char *top, const char *path)
{
    while (below(path, top) && !is_rebuilt_folder(path) && !strstr(path_name(path), "venv"))
        path = path_parent(path);
    return below(path, top);
}

/* The folders of the caller's PATH, and sbxrun's own program and result. */
static void protect_callers_files(struct policy *policy, const char *top)
{
    string_list *found = &policy->protected_names.found, folders = callers_path_folders();
    const char *files[] = {"/proc/self/exe", policy->request->result_path};
    FOR_EACH (folder, folders)
        if (below(*folder, top) && !is_installed_to(top, *folder))
            PUSH(*found, below(*folder, top));
    for (size_t i = 0; i < LENGTH(files); i++) {
        const char *real = files[i] ? path_real(files[i]) : NULL;
        if (real && below(real, top))
            PUSH(*found, below(real, top));
    }
    SORT(*found, compare_paths);
    free(folders.items);
}

int project_check(const char *folder, struct error *error)
{
    if (is_at_or_above_home(folder))
        return fail(error,
                    "%s is a home folder, or holds one, so no job may work there in place; give a project's "
                    "folder",
                    folder);
    if (view_is_system_path(folder) && !path_within(folder, "/usr/src") &&
        !path_within(folder, "/usr/local/src"))
        return fail(error, "%s is a part of the system, so no job may work there in place; use -C", folder);
    const char *settings = find_settings(folder);
    if (settings)
        return fail(error,
                    "%s has settings or data that programs trust, so no job may work in place in %s; use -C",
                    settings, folder);
    string_list programs = callers_path_folders();
    bool is_on_path = list_has(&programs, folder);
    free(programs.items);
    if (is_on_path)
        return fail(error, "%s is on your PATH, so a job in place could replace any command; use -C", folder);
    return 0;
}

int project_choose(struct policy *policy, struct error *error)
{
    struct sandbox_spec *spec = &policy->spec;
    const struct workdir_settings *settings = &policy->request->profile.workdir;
    const char *top = spec->workspace.top, *here = path_real(".");
    if (!top)
        return fail_errno(error, "--in-place: cannot use %s", policy->request->workdir);
    if (project_check(top, error) < 0)
        return -1;
    spec->workspace.kind = WORKSPACE_IN_PLACE;
    spec->workspace.is_shared = true;
    spec->start_folder = here && path_within(here, top) ? here : top;
    policy->protected_names =
        (struct hiding){.hide = values_of(&settings->protect), .show = values_of(&settings->unprotect)};
    protect_callers_files(policy, top);
    return 0;
}

int project_add_to_view(struct policy *policy, struct error *error)
{
    view *entries = &policy->spec.view;
    const char *top = policy->spec.workspace.top;
    if (!policy->spec.workspace.is_shared)
        return 0;
    if (!same(policy->spec.job_folder, top))
        return fail(error, "--in-place: %s; use -C", policy->warnings.items[policy->warnings.count - 1]);
    FOR_EACH (entry, *entries)
        if (entry->kind == VIEW_SCRATCH && same(entry->source, SCRATCH_JOB))
            entry->target = IN_PLACE_INPUTS;
    if (view_share(policy, top, top, "--in-place", error) < 0)
        return -1;
    entries->items[entries->count - 1].is_guarded = true;
    return git_add_to_view(policy, error);
}
