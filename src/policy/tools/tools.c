/* Makes the job's PATH from the caller's, in its order, and brings what is on it (run.tools). */
#include "policy/tools/tools.h"

#include "policy/profile/values.h"
#include "policy/tools/version_managers.h"
#include "util/path.h"

#include <stdlib.h>
#include <string.h>

/* The rest of the view is kept for the command, the work tree and an engine. */
enum { MAX_ENTRIES_WITH_TOOLS = MAX_MOUNTS - 200, MAX_TOOL_WARNINGS = 8 };

void tools_warn(struct tools *tools, const char *warning)
{
    string_list *warnings = &tools->exposure.policy->warnings;
    if (warnings->count < MAX_TOOL_WARNINGS && !list_has(warnings, warning))
        PUSH(*warnings, warning);
    else if (warnings->count == MAX_TOOL_WARNINGS)
        PUSH(*warnings, "more of the caller's toolchains may be missing from the job");
}

bool tools_keep_or_undo(struct tools *tools, struct exposure_mark mark, int outcome, const char *what)
{
    if (outcome == 0 && tools->exposure.policy->spec.view.count > MAX_ENTRIES_WITH_TOOLS)
        outcome = fail(&tools->error, "it takes too many mounts; shorten PATH, or set run.tools");
    if (outcome == 0)
        return true;
    exposure_undo(&tools->exposure, mark);
    tools_warn(tools, arena_format("the job does not get %s: %s", what, tools->error.text));
    return false;
}

const char *tools_find(const struct tools *tools, const char *names)
{
    string_list wanted = split(names, " ");
    FOR_EACH (name, wanted)
        FOR_EACH (folder, tools->exposure.policy->search_path)
            if ((tools->is_auto || list_has(&tools->named, *name)) && **folder == '/' &&
                is_program(path_join(*folder, *name)))
                return path_join(*folder, *name);
    return NULL;
}

static void add_to_path(string_list *path, const char *folder)
{
    if (folder && !strchr(folder, ':') && !list_has(path, folder))
        PUSH(*path, folder);
}

/* A relative entry brings nothing. In a work tree it means the same to the job as to the caller. */
static void bring_relative_entry(struct tools *tools, const char *entry)
{
    struct policy *policy = tools->exposure.policy;
    const char *tidy = path_tidy(entry);
    if (policy->spec.workspace.top && (!*tidy || path_stays_below(tidy)))
        add_to_path(&policy->search_path, *tidy ? tidy : ".");
    else if (*tidy && has(".", tidy))
        tools_warn(tools, arena_format("the job does not get %s: it is a relative entry of PATH", entry));
}

static void bring_entry(struct tools *tools, const char *entry)
{
    struct policy *policy = tools->exposure.policy;
    struct manager manager;
    tools->exposure.reason = "on the caller's PATH";
    if (in_tree(policy, entry) || !manager_find(&manager, entry)) {
        add_to_path(&policy->search_path, folder_bring(tools, entry));
        return;
    }
    if (!manager_bring(tools, &manager))
        return;
    /* In /job the shims cannot see the folders that they would outside. */
    string_list summary = {0};
    if (!policy->spec.workspace.top && manager.kind->summary &&
        manager_summary(&manager, project_folder(policy), &summary, &tools->error) < 0)
        tools_warn(tools, arena_string(tools->error.text));
    FOR_EACH (item, summary)
        if (same(*item, SOME_MISSING))
            tools_warn(tools,
                       arena_format("%s selects a version that is not installed, so the job may find another",
                                    manager.kind->name));
        else if (**item == '/')
            add_to_path(&policy->search_path, *item);
        else
            variable_set(policy, arena_bytes(*item, strcspn(*item, "=")), strchr(*item, '=') + 1,
                         manager.kind->name);
    if (policy->spec.workspace.top || !manager.kind->summary_replaces_shims)
        add_to_path(&policy->search_path, entry);
}

static void bring_whole_path(struct tools *tools)
{
    struct string_set seen = {0};
    FOR_EACH (entry, *caller_path()) {
        const char *tidy = path_tidy(*entry);
        if (!set_add(&seen, tidy))
            continue;
        if (**entry == '/')
            bring_entry(tools, tidy);
        else
            bring_relative_entry(tools, *entry);
    }
    set_free(&seen);
}

static int bring_named(struct tools *tools, const struct text_setting *tool, struct error *error)
{
    struct policy *policy = tools->exposure.policy;
    const char *name = strchr(tool->value, '/') ? origin_path(&tool->origin, tool->value) : tool->value,
               *path;
    struct manager manager;
    if (name[0] == '/' && manager_find(&manager, name)) {
        if (!manager_bring(tools, &manager))
            return fail(error, "%s: run.tools: %s", tool->origin.place, tools->error.text);
        add_to_path(&policy->search_path, name);
        add_to_path(&policy->search_path, path_parent(manager.program));
        return 0;
    }
    if (program_expose(policy, name, &path, error) < 0)
        return fail_within(error, "%s: run.tools", tool->origin.place);
    PUSH(tools->named, path_name(name));
    if (!tools->is_auto || strchr(name, '/'))
        add_to_path(&policy->search_path, path_parent(path));
    return 0;
}

static int bring_all_named(struct tools *tools, struct error *error)
{
    const struct text_setting *named = tools->exposure.policy->request->profile.tools.items;
    size_t count = tools->exposure.policy->request->profile.tools.count;
    scoped size_t *places = resize(NULL, count * sizeof *places);
    for (size_t i = 0, place = 0; i < count; i++, place = 0)
        places[i] = same(named[i].value, "auto")           ? SIZE_MAX
                    : next_on_path(named[i].value, &place) ? place
                                                           : 0;
    for (size_t place = 0; place <= caller_path()->count; place++)
        for (size_t i = 0; i < count; i++)
            if (places[i] == place && bring_named(tools, &named[i], error) < 0)
                return -1;
    return 0;
}

bool tools_are_auto(const struct profile *profile)
{
    FOR_EACH (tool, profile->tools)
        if (same(tool->value, "auto"))
            return true;
    return false;
}

int tools_bring(struct policy *policy, struct error *error)
{
    const struct profile *profile = &policy->request->profile;
    if (!profile->tools.count)
        return 0;
    struct tools tools = {.is_auto = tools_are_auto(profile)};
    tools.exposure = (struct exposure){.policy = policy,
                                       .error = &tools.error,
                                       .found_on_path = true,
                                       .earlier_entries = policy->spec.view.count};
    int outcome = bring_all_named(&tools, error);
    /* Each step of a session brings its own. */
    if (outcome == 0 && policy->request->kind != JOB_NONE) {
        if (tools.is_auto)
            bring_whole_path(&tools);
        search_path_add_system(policy);
        variables_bring(&tools);
        python_bring(&tools);
        rustup_bring(&tools);
        caches_bring(&tools);
        settings_files_bring(&tools);
        missed_variables_report(&tools);
    }
    exposure_free(&tools.exposure);
    free(tools.named.items);
    free(tools.folders.items);
    return outcome;
}
