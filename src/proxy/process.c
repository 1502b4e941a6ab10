#include "proxy/process.h"

#include "core/control.h"
#include "proxy/server.h"
#include "util/fd.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct greeting {
    bool is_ready;
    struct error error;
    char authority[2048];
};

static _Noreturn void become_proxy(struct setup *setup, const struct spec *job, struct proxy_stats *stats)
{
    static struct proxy proxy;
    struct greeting greeting = {0};
    struct buffer authority = {.limit = sizeof greeting.authority - 1};
    proxy = (struct proxy){.network = &job->network, .stats = stats};
    greeting.is_ready = proxy_prepare(&proxy, &authority, &greeting.error) == 0;
    memcpy(greeting.authority, buffer_text(&authority), authority.length);
    if (send_with_fds(setup->control, &greeting, sizeof greeting, NULL, 0) < 0 || !greeting.is_ready)
        _exit(EXIT_OWN_FAILURE);
    proxy_serve(&proxy, confine_proxy(setup));
}

static int fork_proxy(struct proxy_process *egress, const struct spec *spec, struct error *error)
{
    struct spec own;
    int trees[MAX_MOUNTS];
    memset(trees, -1, sizeof trees);
    if (spec_make_for_proxy(&own, spec, error) < 0 || identity_drop_groups(&spec->identity, error) < 0)
        return -1;
    scoped_fd supervisor = open_pidfd(getpid());
    scoped_fd theirs = -1;
    if (supervisor < 0 || make_socket_pair(SOCK_SEQPACKET, &egress->control, &theirs) < 0)
        return fail_errno(error, "cannot start the proxy");
    pid_t pid = fork();
    if (pid == 0)
        become_proxy(
            &(struct setup){.spec = &own, .control = theirs, .supervisor = supervisor, .trees = trees}, spec,
            egress->stats);
    if (pid < 0)
        return fail_errno(error, "cannot start the proxy");
    egress->pid = pid;
    return 0;
}

static int await_proxy(const struct proxy_process *egress, struct spec *spec, struct error *error)
{
    struct greeting greeting;
    if (receive_with_fds(egress->control, &greeting, sizeof greeting, NULL, 0) != sizeof greeting)
        return fail(error, "the proxy died as it started");
    if (!greeting.is_ready) {
        *error = greeting.error;
        return -1;
    }
    FOR_EACH (step, spec->view)
        if (step->kind == VIEW_FILE && same(step->target, CA_BUNDLE))
            step->source = arena_format("%s%s", greeting.authority, step->source);
    if (control_receive(egress->control, INIT_WANTS_MAPS, NULL, 0, error) < 0 ||
        identity_write_maps(egress->pid, &spec->identity, error) < 0 ||
        control_send(egress->control, COMMAND_IDS_MAPPED, error) < 0 ||
        control_receive(egress->control, INIT_READY, NULL, 0, error) < 0)
        return fail_within(error, "cannot confine the proxy");
    return 0;
}

int proxy_start(struct proxy_process *egress, struct spec *spec, struct error *error)
{
    const struct network_settings *settings = &spec->request->profile.network;
    *egress = (struct proxy_process){.control = -1};
    if (!spec->network.rules.count)
        return 0;
    struct proxy_stats *stats =
        mmap(NULL, sizeof *stats, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (stats == MAP_FAILED)
        return fail_errno(error, "cannot start the proxy");
    stats->max_bytes = settings->max_bytes.value;
    stats->max_requests = settings->max_requests.value;
    if (spec->request->session) {
        stats->bytes = spec->request->session->network_bytes;
        stats->requests = spec->request->session->network_requests;
    }
    egress->stats = stats;
    if (fork_proxy(egress, spec, error) < 0)
        return -1;
    if (madvise(stats, sizeof *stats, MADV_DONTFORK) < 0)
        return fail_errno(error, "cannot keep the proxy's records from the sandbox");
    return await_proxy(egress, spec, error);
}

int proxy_hand_over(const struct proxy_process *egress, int *listener, struct error *error)
{
    scoped_fd taken = take_fd(listener);
    if (egress->pid && send_with_fds(egress->control, "", 1, &taken, 1) < 0)
        return fail_errno(error, "cannot reach the proxy");
    return 0;
}

void proxy_stop(struct proxy_process *egress, struct result *result)
{
    if (egress->pid) {
        if (waitpid(egress->pid, NULL, WNOHANG) == 0) {
            kill(egress->pid, SIGKILL);
            TEMP_FAILURE_RETRY(waitpid(egress->pid, NULL, 0));
        } else if (result->isolation) {
            PUSH(result->warnings, "the proxy died, and from then on the job had no network");
        }
        stats_report(egress->stats, result);
    }
    egress->pid = 0;
    close_fd(&egress->control);
}
