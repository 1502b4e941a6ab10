/* The host's system: its /usr, with the caller's tools and their settings. */
#include "policy/system/system.h"

#include "policy/clients/clients.h"

static int find_program(const struct policy *policy, const char *name, const char **found,
                        struct error *error)
{
    (void)policy;
    return program_find(name, found, error);
}

static int prepare_clients(struct policy *policy, const view *finished, struct error *error)
{
    java_cover_trust_stores(policy, finished);
    return pip_make_room(policy, finished, error);
}

static int expose_engine(struct policy *policy, const char **program, struct error *error)
{
    return program_expose(policy, *program, program, error);
}

static const char *locate_file(const struct policy *policy, const char *path)
{
    (void)policy;
    return path;
}

const struct system_ops host_system = {.add_to_view = view_add_host_system,
                                       .find_program = find_program,
                                       .expose_program = program_expose,
                                       .bring_tools = tools_bring,
                                       .place_home = place_home,
                                       .add_settings = settings_add,
                                       .prepare_clients = prepare_clients,
                                       .expose_engine = expose_engine,
                                       .locate_file = locate_file,
                                       .takes_built_in_mounts = true};
