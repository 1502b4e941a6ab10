/* What Python needs that is not on PATH: the base of the work tree's venvs, the packages of pip --user, and
 * the interpreters that uv manages. */
#include "policy/tools/tools.h"

#include "util/path.h"

#include <string.h>

enum { MAX_VENVS = 32 };

/* A Makefile or uv starts these by their path. */
static void bring_tree_venvs(struct tools *tools, const char *tree)
{
    string_list configs = paths_matching(tree, "{.venv,.env,.tox/*,.nox/*,*}/pyvenv.cfg");
    tools->exposure.reason = "the base of a venv in the work tree";
    for (size_t i = 0; i < configs.count && i < MAX_VENVS; i++) {
        const char *venv = path_parent(configs.items[i]), *real;
        struct exposure_mark mark = exposure_mark(&tools->exposure);
        int outcome = expose_links(&tools->exposure, venv, &real);
        if (outcome == 0 && is_in_copy(&tools->exposure, real))
            outcome = expose_venv_base(&tools->exposure, real);
        tools_keep_or_undo(tools, mark, outcome, venv);
    }
}

/* Without these entries the job could import an installed copy in place of the tree's. */
static void pass_python_path(struct tools *tools)
{
    struct policy *policy = tools->exposure.policy;
    string_list entries = split(variable("PYTHONPATH"), ":");
    scoped_buffer passed = {0};
    FOR_EACH (entry, entries) {
        const char *tidy = path_tidy(*entry);
        if (**entry != '/' || in_tree(policy, path_join(tidy, "any")) || view_is_system_path(tidy))
            buffer_format(&passed, "%s%s", passed.length ? ":" : "", *entry);
        else if (has(tidy, "."))
            tools_warn(tools, arena_format("the job does not get %s, which is on PYTHONPATH; mount it "
                                           "(mounts.read_only), and pass the variable with -e",
                                           tidy));
    }
    if (passed.length)
        variable_set(policy, "PYTHONPATH", arena_string(passed.data), "the caller's");
}

static void bring_user_packages(struct tools *tools)
{
    const char *base = folder_from("PYTHONUSERBASE", in_home(".local"));
    string_list folders = base ? paths_matching(base, "lib/{python,pypy}*/site-packages") : (string_list){0};
    tools->exposure.reason = "the packages of pip --user";
    FOR_EACH (folder, folders)
        layer_bring(tools, *folder, arena_format(".local%s", *folder + strlen(base)), NULL);
}

static void bring_managed_pythons(struct tools *tools)
{
    const char *folder =
        folder_from("UV_PYTHON_INSTALL_DIR", in_xdg_folder("XDG_DATA_HOME", ".local/share", "uv/python"));
    string_list found = folder ? paths_matching(folder, "{cpython,pypy,graalpy}-*/bin") : (string_list){0};
    tools->exposure.reason = "managed by uv";
    FOR_EACH (programs, found)
        folder_bring(tools, *programs);
    if (found.count)
        variable_set(tools->exposure.policy, "UV_PYTHON_INSTALL_DIR", folder, tools->exposure.reason);
}

void python_bring(struct tools *tools)
{
    const char *tree = tools->exposure.policy->spec.workspace.top;
    if (!tools->is_auto && !tools_find(tools, "python3 python uv"))
        return;
    if (tree)
        bring_tree_venvs(tools, tree);
    if (tree && !job_has_variable(tools, "PYTHONPATH"))
        pass_python_path(tools);
    bring_user_packages(tools);
    if (tools_serve_project(tools, "uv uvx"))
        bring_managed_pythons(tools);
}
