/* Makes Java use the proxy. Java ignores the proxy variables, and each variable that it does read makes it
 * print a line on stderr. So two files of each Java in the view are covered: its network settings, and its
 * list of certificate authorities. */
#include "policy/clients/clients.h"

#include "util/path.h"

#include <stdlib.h>
#include <string.h>

#define MAVEN_START_FILE "/etc/mavenrc"

/* Where a Java keeps its settings: within its own folder, within /usr, and within another mount. */
#define SETTINGS "{conf,jre/lib,lib}/net.properties"
#define IN_SYSTEM "{lib/jvm,lib64/jvm,java,local}/*/" SETTINGS
#define IN_MOUNT "{,jvm/,lib/jvm/,*/}" SETTINGS

/* Wagon, the only transport before Maven 3.9, asks Java for a proxy. The newer one warns when it is told to.
 */
static const char maven_start_text[] = "MAVEN_OPTS=\"-Dmaven.resolver.transport=wagon $MAVEN_OPTS\"\n";

static const char *settings_text(const struct network_spec *network)
{
    /* Java adds all of the loopback to any list that is not empty. */
    const char *direct = SANDBOX_NAME;
    FOR_EACH (rule, network->rules) {
        const struct endpoint *host = &rule->endpoint;
        if (same(host->host, "localhost") || same(host->host, "::1") ||
            (host->is_address && starts_with(host->host, "127.")))
            direct = "";
    }
    /* The last three are as Java ships them. */
    return arena_format(
        "http.proxyHost=127.0.0.1\nhttp.proxyPort=%d\nhttps.proxyHost=127.0.0.1\nhttps.proxyPort=%d\n"
        "http.nonProxyHosts=%s\n"
        "jdk.http.auth.tunneling.disabledSchemes=Basic\njdk.http.ntlm.transparentAuth=disabled\n"
        "jdk.net.unixdomain.tmpdir=/tmp\n",
        PROXY_PORT, PROXY_PORT, direct);
}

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
    const struct view_entry *own = view_entry_around(finished, real && !host ? real : place);
    struct stat status;
    /* It is covered already, since it has the password of the host's own proxy. */
    if (own && own->kind == VIEW_COVER && !own->is_folder)
        return own->target;
    /* A file that is mounted by itself is one that the profile chose. */
    return host && stat(host, &status) == 0 && S_ISREG(status.st_mode) &&
                   !same(view_entry_around(finished, place)->target, place)
               ? place
               : NULL;
}

static void cover_files_of(struct policy *policy, const view *finished, const char *home,
                           const char *settings)
{
    const char *place = file_behind(finished, settings);
    if (place)
        view_add(policy, VIEW_COVER, place, settings_text(&policy->spec.network), "network");
    place = policy->spec.network.authorities ? file_behind(finished, path_join(home, "lib/security/cacerts"))
                                             : NULL;
    if (!place)
        return;
    view_add(policy, VIEW_COVER, place, "", "network");
    policy->spec.view.items[policy->spec.view.count - 1].is_java_trust_store = true;
}

void java_add_settings(struct policy *policy, const view *finished)
{
    string_list found = {0};
    view_add_matches(finished, "/usr", IN_SYSTEM, &found);
    FOR_EACH (entry, *finished) {
        if (!has_host_source(entry) || entry->is_system || !entry->is_folder)
            continue;
        view_add_matches(finished, entry->target, IN_MOUNT, &found);
        /* An installation's parts are mounted one by one. */
        view_add_matches(finished, entry->target, "net.properties", &found);
    }
    FOR_EACH (settings, found)
        cover_files_of(policy, finished, path_parent(path_parent(*settings)), *settings);
    if (found.count && !view_entry_around(finished, MAVEN_START_FILE))
        view_add(policy, VIEW_FILE, MAVEN_START_FILE, maven_start_text, "network");
    free(found.items);
}
