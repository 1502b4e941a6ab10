#include "engine/egress.h"

#include "base/fd.h"
#include "egress/proxy.h"
#include "engine/parts.h"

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

static _Noreturn void become_proxy(struct jail *jail, const struct plan *job, struct ledger *ledger)
{
    static struct proxy proxy;
    struct greeting greeting = {0};
    struct buffer authority = {.limit = sizeof greeting.authority - 1};
    proxy = (struct proxy){.network = &job->network, .ledger = ledger};
    greeting.is_ready = proxy_prepare(&proxy, &authority, &greeting.error) == 0;
    memcpy(greeting.authority, buffer_text(&authority), authority.length);
    if (send_with_fds(jail->control, &greeting, sizeof greeting, NULL, 0) < 0 || !greeting.is_ready)
        _exit(EXIT_OWN_FAILURE);
    proxy_serve(&proxy, jail_confine_proxy(jail));
}

static int fork_proxy(struct egress *egress, const struct plan *plan, struct error *error)
{
    struct plan own;
    int trees[MAX_MOUNTS];
    memset(trees, -1, sizeof trees);
    if (plan_make_for_proxy(&own, plan, error) < 0 || owner_drop_groups(&plan->identity, error) < 0)
        return -1;
    scoped_fd supervisor = open_pidfd(getpid());
    scoped_fd theirs = -1;
    if (supervisor < 0 || make_socket_pair(SOCK_SEQPACKET, &egress->control, &theirs) < 0)
        return fail_errno(error, "cannot start the proxy");
    pid_t pid = fork();
    if (pid == 0)
        become_proxy(
            &(struct jail){.plan = &own, .control = theirs, .supervisor = supervisor, .trees = trees}, plan,
            egress->ledger);
    if (pid < 0)
        return fail_errno(error, "cannot start the proxy");
    egress->pid = pid;
    return 0;
}

static int await_proxy(const struct egress *egress, struct plan *plan, struct error *error)
{
    struct greeting greeting;
    if (receive_with_fds(egress->control, &greeting, sizeof greeting, NULL, 0) != sizeof greeting)
        return fail(error, "the proxy died as it started");
    if (!greeting.is_ready) {
        *error = greeting.error;
        return -1;
    }
    FOR_EACH (step, plan->view)
        if (step->kind == STEP_FILE && same(step->target, CA_BUNDLE))
            step->source = keep_format("%s%s", greeting.authority, step->source);
    if (control_hear(egress->control, JAIL_WANTS_MAPS, NULL, 0, error) < 0 ||
        owner_write_maps(egress->pid, &plan->identity, error) < 0 ||
        control_tell(egress->control, JAIL_MAPPED, error) < 0 ||
        control_hear(egress->control, JAIL_READY, NULL, 0, error) < 0)
        return fail_within(error, "cannot confine the proxy");
    return 0;
}

int egress_start(struct egress *egress, struct plan *plan, struct error *error)
{
    const struct network_settings *settings = &plan->request->profile.network;
    *egress = (struct egress){.control = -1};
    if (!plan->network.rules.count)
        return 0;
    struct ledger *ledger =
        mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (ledger == MAP_FAILED)
        return fail_errno(error, "cannot start the proxy");
    ledger->max_bytes = settings->max_bytes.value;
    ledger->max_requests = settings->max_requests.value;
    if (plan->request->session) {
        ledger->bytes = plan->request->session->network_bytes;
        ledger->requests = plan->request->session->network_requests;
    }
    egress->ledger = ledger;
    if (fork_proxy(egress, plan, error) < 0)
        return -1;
    if (madvise(ledger, sizeof *ledger, MADV_DONTFORK) < 0)
        return fail_errno(error, "cannot keep the proxy's records from the sandbox");
    return await_proxy(egress, plan, error);
}

int egress_hand_over(const struct egress *egress, int *listener, struct error *error)
{
    scoped_fd taken = take_fd(listener);
    if (egress->pid && send_with_fds(egress->control, "", 1, &taken, 1) < 0)
        return fail_errno(error, "cannot reach the proxy");
    return 0;
}

void egress_stop(struct egress *egress, struct result *result)
{
    if (egress->pid) {
        if (waitpid(egress->pid, NULL, WNOHANG) == 0) {
            kill(egress->pid, SIGKILL);
            TEMP_FAILURE_RETRY(waitpid(egress->pid, NULL, 0));
        } else if (result->isolation) {
            PUSH(result->warnings, "the proxy died, and from then on the job had no network");
        }
        ledger_report(egress->ledger, result);
    }
    egress->pid = 0;
    close_fd(&egress->control);
}
