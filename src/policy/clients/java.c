/* Makes Java trust the run's certificate authorities. Each variable that Java reads makes it print a line on
 * stderr, so the trust store of each Java in the view is covered instead. */
#include "policy/clients/clients.h"

#include "util/path.h"

#include <stdlib.h>
#include <string.h>

/* Where a Java keeps it: within its own folder, within /usr, and within another mount. */
#define STORE "{jre/lib,lib}/security/cacerts"
#define IN_SYSTEM "{lib/jvm,lib64/jvm,java,local}/*/" STORE
#define IN_MOUNT "{,jvm/,lib/jvm/,*/}" STORE

/* Where the job's path leads, if that is a file in one of its mounts. Distributions link these files into
 * /etc. */
static const char *file_behind(const view *finished, const char *path)
{
    const struct view_entry *around = view_entry_around(finished, path);
    const char *real = around && has_host_source(around)
                           ? path_real(arena_format("%s%s", around->source, path + strlen(around->target)))
                           : NULL;
    const char *place = !real || view_host_path(finished, path) ? path : real;
    const char *host = view_host_path(finished, place);
    struct stat status;
    /* A file that is mounted by itself is one that the profile chose. */
    return host && stat(host, &status) == 0 && S_ISREG(status.st_mode) &&
                   !same(view_entry_around(finished, place)->target, place)
               ? place
               : NULL;
}

void java_cover_trust_stores(struct policy *policy, const view *finished)
{
    if (!policy->spec.network.authorities)
        return;
    string_list found = {0};
    view_add_matches(finished, "/usr", IN_SYSTEM, &found);
    FOR_EACH (entry, *finished) {
        if (!has_host_source(entry) || entry->is_system || !entry->is_folder)
            continue;
        view_add_matches(finished, entry->target, IN_MOUNT, &found);
        /* An installation's parts are mounted one by one. */
        view_add_matches(finished, entry->target, "security/cacerts", &found);
    }
    FOR_EACH (store, found) {
        const char *place = file_behind(finished, *store);
        if (place)
            view_cover(policy, place, false, "network")->is_java_trust_store = true;
    }
    free(found.items);
}
