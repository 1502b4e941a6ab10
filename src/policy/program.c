/* Finds the program that a run starts, as the caller's shell would, and makes it visible. */
#include "policy/internal.h"

#include "policy/tools/exposure.h"
#include "policy/tools/version_managers.h"
#include "util/fd.h"
#include "util/path.h"

#include <string.h>

int program_find_from(const char *project, const char *name, const char **found, struct error *error)
{
    for (size_t place = 0; (*found = next_on_path(name, &place));) {
        if (shim_resolve(found, project, error) < 0)
            return -1;
        if (*found)
            return 0;
    }
    return fail_with(error, EXIT_NOT_FOUND, "%s was not found on PATH; install %s, or give its full path",
                     name, package_of(name));
}

int program_find(const char *name, const char **found, struct error *error)
{
    return program_find_from(path_real("."), name, found, error);
}

static bool is_in_view(const struct policy *policy, const char *path)
{
    FOR_EACH (entry, policy->spec.view)
        if (entry->kind == VIEW_BIND && !same(entry->source, entry->target) &&
            path_within(path, entry->target))
            return true;
    return path_within(path, JOB_FOLDER);
}

static void warn_of_relative_entry(struct policy *policy, const char *name)
{
    FOR_EACH (folder, *caller_path())
        if (is_program(path_join(**folder ? *folder : ".", name))) {
            if (**folder != '/')
                PUSH(policy->warnings,
                     arena_format(
                         "your shell finds %s in a relative entry of PATH, and sbxrun does not start it "
                         "from there; write %s/%s",
                         name, **folder ? *folder : ".", name));
            return;
        }
}

int program_expose(struct policy *policy, const char *name, const char **path, struct error *error)
{
    const char *project = project_folder(policy);
    if ((*path = shim_to_run(policy, name)))
        return 0;
    *path = name;
    if (!strchr(name, '/')) {
        if (program_find_from(project, name, path, error) < 0)
            return -1;
        if (policy->request->profile.tools.count)
            warn_of_relative_entry(policy, name);
    } else if (name[0] != '/' || is_in_view(policy, name)) {
        return 0;
    } else if (access(name, F_OK) < 0) {
        return fail_with(error, errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s", name,
                         strerror(errno));
    } else if (!is_program(name)) {
        return fail_with(error, EXIT_CANNOT_RUN, "cannot run %s: it is not an executable file", name);
    } else if (shim_resolve(path, project, error) < 0 ||
               (!*path && program_find_from(project, path_name(name), path, error) < 0)) {
        return -1;
    }
    *path = path_tidy(*path);

    struct exposure exposure = {
        .policy = policy, .reason = arena_format("needed by %s", name), .error = error};
    int outcome = expose_program(&exposure, *path);
    const char *folder = policy->spec.workspace.top ? path_real(path_parent(*path)) : NULL;
    const char *named = folder ? path_join(folder, path_name(*path)) : NULL;
    if (named && is_in_copy(&exposure, named))
        *path = path_join(policy->spec.job_folder, in_tree(policy, named));
    exposure_free(&exposure);
    return outcome;
}
