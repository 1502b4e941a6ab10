/* The variables and files that pip and Java need in a run with a network. */
#include "policy/clients/clients.h"

#include "policy/system/system.h"
#include "policy/tools/host_files.h"
#include "util/path.h"

#include <stdlib.h>
#include <string.h>

const char *variable_value(const struct policy *policy, const char *name)
{
    const char *value = "";
    FOR_EACH (variable, policy->variables)
        value = same(variable->label, name) ? variable->value : value;
    return value;
}

const char *view_host_path(const view *finished, const char *path)
{
    const struct view_entry *around = view_entry_around(finished, path);
    const char *source = around && has_host_source(around) ? path_real(around->source) : NULL;
    const char *host = source ? arena_format("%s%s", source, path + strlen(around->target)) : NULL;
    const char *real = host ? path_real(host) : NULL;
    return real && same(real, host) ? host : NULL;
}

void view_add_matches(const view *finished, const char *folder, const char *pattern, string_list *paths)
{
    const char *host = view_host_path(finished, folder);
    string_list found = host ? paths_matching(host, pattern) : (string_list){0};
    FOR_EACH (path, found)
        PUSH(*paths, arena_format("%s%s", folder, *path + strlen(host)));
}

void clients_extend_variables(struct policy *policy)
{
    if (!policy->spec.network.has_proxy)
        return;
    FOR_EACH (variable, policy->request->profile.env)
        if (same(variable->label, "PATH"))
            return;
    variable_set(policy, "PATH", arena_format("%s:" USER_SCRIPTS, variable_value(policy, "PATH")), "network");
}

int clients_extend_view(struct policy *policy, struct error *error)
{
    if (!policy->spec.network.has_proxy)
        return 0;
    view finished = {0};
    FOR_EACH (entry, policy->spec.view)
        PUSH(finished, *entry);
    int outcome = system_of(policy)->prepare_clients(policy, &finished, error);
    free(finished.items);
    return outcome < 0 ? -1 : view_finish(policy, error);
}
