/* Run by the supervisor: forks the proxy, leads it through its confinement, and stops it. */
#include "proxy/process.h"

#include "backend/backend.h"
#include "backend/namespace/diagnose.h"
#include "core/control.h"
#include "proxy/java_trust_store.h"
#include "proxy/server.h"
#include "proxy/warnings.h"
#include "util/fd.h"
#include "util/signals.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

struct startup {
    bool is_ready;
    struct error error;
    char authority[2048];
};

static _Noreturn void become_proxy(struct setup *setup, const struct sandbox_spec *job,
                                   const struct proxy_process *process)
{
    static struct proxy proxy;
    struct startup startup = {0};
    struct buffer authority = {.limit = sizeof startup.authority - 1};
    proxy = (struct proxy){.network = &job->network, .stats = process->stats, .names = process->names};
    startup.is_ready = proxy_prepare(&proxy, &authority, &startup.error) == 0;
    memcpy(startup.authority, buffer_text(&authority), authority.length);
    if (send_with_fds(setup->control, &startup, sizeof startup, NULL, 0) < 0 || !startup.is_ready)
        _exit(EXIT_OWN_FAILURE);
    const struct backend_ops *backend = backend_ops_of(job->isolation);
    proxy_serve(&proxy, (backend->confine_proxy ? backend->confine_proxy : confine_proxy)(setup));
}

static int fork_proxy(struct proxy_process *process, const struct sandbox_spec *spec, struct error *error)
{
    struct sandbox_spec own = {
        .identity = spec->identity, .limits = spec->limits, .view = spec->network.proxy_view};
    int trees[MAX_MOUNTS];
    memset(trees, -1, sizeof trees);
    if (identity_drop_groups(&spec->identity, error) < 0)
        return -1;
    scoped_fd supervisor = open_pidfd(getpid());
    scoped_fd theirs = -1;
    if (supervisor < 0 || make_socket_pair(SOCK_SEQPACKET, &process->control, &theirs) < 0)
        return fail_errno(error, "cannot start the proxy");
    pid_t pid = fork();
    if (pid == 0)
        become_proxy(&(struct setup){.spec = &own,
                                     .resources = &(struct resources){0},
                                     .control = theirs,
                                     .supervisor = supervisor,
                                     .trees = trees},
                     spec, process);
    if (pid < 0)
        return fail_errno(error, "cannot start the proxy");
    process->pid = pid;
    return 0;
}

static int await_proxy(struct proxy_process *process, const struct sandbox_spec *spec, struct error *error)
{
    struct startup startup;
    if (receive_with_fds(process->control, &startup, sizeof startup, NULL, 0) != sizeof startup)
        return fail(error, "the proxy died as it started");
    if (!startup.is_ready) {
        *error = startup.error;
        return -1;
    }
    process->authority = arena_string(startup.authority);
    bool wants_maps = !backend_ops_of(spec->isolation)->confine_proxy;
    if ((wants_maps && (control_receive(process->control, INIT_WANTS_MAPS, NULL, 0, error) < 0 ||
                        identity_write_maps(process->pid, &spec->identity, error) < 0 ||
                        control_send(process->control, COMMAND_IDS_MAPPED, error) < 0)) ||
        control_receive(process->control, INIT_READY, NULL, 0, error) < 0)
        return diagnose(error), fail_within(error, "cannot confine the proxy");
    return 0;
}

int proxy_start(struct proxy_process *process, const struct sandbox_spec *spec, struct error *error)
{
    *process = (struct proxy_process){.control = -1, .network = &spec->network};
    if (!spec->network.has_proxy)
        return 0;
    struct {
        struct proxy_stats stats;
        struct wildcard_names names;
    } *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return fail_errno(error, "cannot start the proxy");
    struct proxy_stats *stats = &shared->stats;
    process->names = &shared->names;
    stats->max_bytes = spec->network.max_bytes;
    stats->max_requests = spec->network.max_requests;
    stats->bytes = spec->network.used_bytes;
    stats->requests = spec->network.used_requests;
    process->stats = stats;
    if (fork_proxy(process, spec, error) < 0)
        return -1;
    if (madvise(shared, sizeof *shared, MADV_DONTFORK) < 0)
        return fail_errno(error, "cannot keep the proxy's records from the sandbox");
    if (await_proxy(process, spec, error) < 0)
        return -1;
    FOR_EACH (entry, spec->view)
        if (entry->is_java_trust_store && !process->java_trust_store.data)
            process->java_trust_store =
                java_trust_store_of(arena_format("%s%s", process->authority, spec->network.authorities));
    return 0;
}

void proxy_stop(struct proxy_process *process, struct result *result)
{
    if (process->pid) {
        kill_and_reap(&process->pid);
        stats_report(process->stats, result);
        proxy_add_warnings(process->network, process->stats, result);
    }
    process->pid = 0;
    close_fd(&process->control);
}
