/* Puts the caller's real folder in the view, for -w. */
#include "policy/internal.h"

#include "policy/in_place/git_config.h"
#include "util/fd.h"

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
    return 0;
}

int project_choose(struct policy *policy, struct error *error)
{
    struct spec *spec = &policy->spec;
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
