/* Lets a version manager's shims run in the job: brings the manager, what it has installed and its settings.
 */
#include "policy/tools/version_managers.h"

#include "util/path.h"

#include <string.h>

static int expose_linked(struct exposure *exposure, const char *path, enum search_scope search)
{
    const char *real;
    if (expose_links(exposure, path, &real) < 0)
        return -1;
    return is_shared_prefix(real) ? 0 : expose_real_path(exposure, real, search);
}

/* Of a known installation only the usual parts come, since settings with tokens lie beside them. */
static void bring_version(struct tools *tools, const char *path)
{
    struct exposure_mark mark = exposure_mark(&tools->exposure);
    const char *real = path_real(path), *parent = path_real(path_parent(path));
    if (!real || !parent)
        return;
    if (has(path, "bin") && (is_known_installation(real) || !path_within(real, parent)))
        folder_bring(tools, path_join(path, "bin"));
    else
        tools_keep_or_undo(tools, mark, expose_linked(&tools->exposure, path, SEARCH_NAMES), path);
}

static int expose_manager(struct exposure *exposure, const struct manager *manager)
{
    const char *real = path_real(manager->program), *prefix = path_parent(path_parent(real));
    if (expose_linked(exposure, manager->shims, SEARCH_WHOLE) < 0)
        return -1;
    /* The program finds its subcommands and hooks beside its own folder. */
    const char *const folders[] = {manager->root,
                                   same(path_name(path_parent(real)), "libexec") ? prefix : NULL};
    string_list patterns = split(manager->kind->parts, " ");
    for (size_t i = 0; i < LENGTH(folders) && folders[i] && !is_shared_prefix(folders[i]); i++)
        FOR_EACH (pattern, patterns) {
            string_list parts = paths_matching(folders[i], *pattern);
            FOR_EACH (part, parts)
                if (expose_linked(exposure, *part, SEARCH_WHOLE) < 0)
                    return -1;
        }
    if (expose_program(exposure, manager->program) < 0)
        return -1;
    return expose_program(exposure, path_join(path_parent(real), "volta-shim"));
}

void version_files_bring(struct tools *tools, const char *names)
{
    struct exposure *exposure = &tools->exposure;
    const char *tree = exposure->policy->spec.workspace.top;
    for (const char *folder = project_folder(exposure->policy); folder; folder = folder_above(folder)) {
        string_list files = version_files_in(folder, names);
        FOR_EACH (file, files) {
            const char *name = below(*file, folder);
            if (!in_tree(exposure->policy, *file))
                settings_file_bring(tools, *file, *file);
            /* What git does not track goes just above the copy, which stays clean. */
            else if (admit_from_tree(exposure, *file) == 0 && !is_in_copy(exposure, *file))
                settings_file_bring(tools, *file, path_join(path_parent(tree), name));
            /* This is the only folder above /job. Node obeys a package.json there, so only Volta gets one. */
            if (!tree && (!same(name, "package.json") || same(names, name)))
                settings_file_bring(tools, *file, path_join("/", name));
        }
    }
}

bool manager_bring(struct tools *tools, const struct manager *manager)
{
    struct policy *policy = tools->exposure.policy;
    const char *name = tools->exposure.reason = manager->kind->name;
    struct exposure_mark mark = exposure_mark(&tools->exposure);
    if (!tools_keep_or_undo(tools, mark, expose_manager(&tools->exposure, manager), manager->shims))
        return false;
    string_list folders = paths_matching(manager->root, manager->kind->installs);
    FOR_EACH (folder, folders) {
        string_list versions = names_in(*folder);
        FOR_EACH (version, versions)
            bring_version(tools, path_join(*folder, *version));
    }
    /* In /job, its summary takes their place. */
    if (policy->spec.workspace.top || !tools->is_auto || !manager->kind->summary)
        version_files_bring(tools, manager_project_files(manager));
    string_list settings = manager_settings(manager), variables = manager_variables(manager);
    FOR_EACH (file, settings) {
        settings_file_bring(tools, *file, *file);
        if (!policy->spec.workspace.top && same(path_name(*file), ".tool-versions"))
            settings_file_bring(tools, *file, HOME_FOLDER "/.tool-versions");
    }
    FOR_EACH (entry, variables)
        variable_set(policy, arena_bytes(*entry, strcspn(*entry, "=")), strchr(*entry, '=') + 1, name);
    return true;
}

const char *shim_to_run(const struct policy *policy, const char *name)
{
    const char *found = next_on_path(name, &(size_t){0}), *path = found ? path_tidy(found) : NULL;
    path = name[0] == '/' ? name : path;
    return policy->spec.workspace.top && tools_are_auto(&policy->request->profile) && path && is_shim(path) &&
                   list_has(&policy->search_path, path_parent(path))
               ? path
               : NULL;
}
