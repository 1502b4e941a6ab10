/* Gives pip somewhere to install, from which Python then imports. The system's Python uses the user site in
 * the job's home folder. A venv has no user site, so it gets layers. Both last as long as the run or the
 * session. */
#include "policy/clients/clients.h"

#include "policy/system/system.h"
#include "util/fd.h"
#include "util/path.h"

#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>

/* Each is a layer of its own, because the top of a layer is writable whoever owns the host's folder. */
#define VENV_PARTS "{bin,etc,include,man,share,lib/{python,pypy}*/site-packages}"

enum { INODES_FOR_USER_SITE = 16 };

/* The path within the scratch that holds this path of the home folder. */
static const char *in_scratch(const char *path)
{
    return arena_format("home%s", path + strlen(HOME_FOLDER));
}

static bool session_has(const struct session *session, const char *path)
{
    scoped_fd found = open_beneath(session->scratch, path, O_PATH | O_NOFOLLOW, 0);
    return found >= 0;
}

/* Python leaves its user site off sys.path if the folder is missing when it starts. A file makes it exist. */
static void add_user_site(struct policy *policy, const view *finished, const char *python)
{
    const struct session *session = policy->request->session;
    const char *site = arena_format(HOME_FOLDER "/.local/lib/%s/site-packages", python);
    struct statfs disk;
    const char *placed = arena_format("%s%s", policy->home, site + strlen(HOME_FOLDER));
    if (!same(view_entry_around(finished, placed)->target, policy->home))
        return;
    /* A step has to be able to start on a full disk. */
    if (session && (session_has(session, in_scratch(site)) || fstatfs(session->scratch, &disk) < 0 ||
                    disk.f_ffree < INODES_FOR_USER_SITE))
        return;
    view_add(policy, VIEW_FILE, path_join(placed, ".keep"), "", "network");
}

static void add_user_sites(struct policy *policy, const view *finished)
{
    string_list libraries = {0};
    view_add_matches(finished, "/usr", "{lib,lib64,local/lib}/{python,pypy}3.*/os.py", &libraries);
    FOR_EACH (entry, *finished)
        if (has_host_source(entry) && !entry->is_system && entry->is_folder)
            view_add_matches(finished, entry->target, "{,lib/}{python,pypy}3.*/os.py", &libraries);
    FOR_EACH (library, libraries)
        add_user_site(policy, finished, path_name(path_parent(*library)));
    free(libraries.items);
}

/* A venv whose parts are mounted one by one lies in the read-only root, where a package could not add a
 * folder. */
static void make_top_writable(struct policy *policy, const view *finished, const char *venv)
{
    if (view_entry_around(finished, venv))
        return;
    FOR_EACH (entry, *finished)
        if (entry->kind == VIEW_SCRATCH && path_within(entry->target, venv))
            return;
    view_add_empty_scratch(policy, venv, "network");
}

static int open_venv(struct policy *policy, const view *finished, const char *venv, struct error *error)
{
    string_list parts = {0};
    view_add_matches(finished, venv, VENV_PARTS, &parts);
    view_add_matches(finished, path_join(venv, "lib"), "{python,pypy}*/site-packages", &parts);
    FOR_EACH (entry, *finished)
        if (same(path_parent(entry->target), venv) && !same(path_name(entry->target), "lib"))
            PUSH(parts, entry->target);
    make_top_writable(policy, finished, venv);
    int outcome = 0;
    FOR_EACH (part, parts) {
        const char *host = view_host_path(finished, *part);
        if (outcome < 0 || !host || view_entry_around(finished, *part)->kind != VIEW_BIND)
            continue;
        outcome = view_offer_layer(policy, host, *part, "network", error);
    }
    free(parts.items);
    return outcome;
}

static void add_if_venv(const view *finished, const char *folder, string_list *venvs)
{
    if (!list_has(venvs, folder) && view_host_path(finished, path_join(folder, "pyvenv.cfg")))
        PUSH(*venvs, folder);
}

int pip_make_room(struct policy *policy, const view *finished, struct error *error)
{
    string_list venvs = {0};
    add_user_sites(policy, finished);
    FOR_EACH (entry, *finished)
        if (entry->kind == VIEW_BIND && !entry->is_system)
            add_if_venv(finished, entry->is_folder ? entry->target : path_parent(entry->target), &venvs);
    for (char *rest = arena_string(variable_value(policy, "PATH")), *folder; (folder = strsep(&rest, ":"));)
        if (folder[0] == '/')
            add_if_venv(finished, path_parent(path_tidy(folder)), &venvs);
    int outcome = 0;
    FOR_EACH (venv, venvs)
        outcome = outcome < 0 ? -1 : open_venv(policy, finished, *venv, error);
    free(venvs.items);
    return outcome;
}

const char *pip_installed_script(const struct policy *policy, const char *name)
{
    const struct session *session = policy->request->session;
    const char *found;
    struct error ignored;
    if (!session || !policy->spec.network.has_proxy || strchr(name, '/') ||
        system_of(policy)->find_program(policy, name, &found, &ignored) == 0)
        return NULL;
    FOR_EACH (entry, policy->spec.view) {
        const char *folder =
            same(path_name(entry->target), "bin") ? entry->target : path_join(entry->target, "bin");
        if (entry->kind == VIEW_BIND && session_has(session, path_join(layer_writes_path(folder), name)))
            return path_join(folder, name);
    }
    found = path_join(USER_SCRIPTS, name);
    return session_has(session, in_scratch(found)) ? found : NULL;
}
