/* Opens a session: starts its server, detached from the caller's terminal, pipes and working folder. */
#include "run/session/internal.h"

#include "core/control.h"
#include "run/audit.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/signals.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

static int log_opening(struct run *run)
{
    if (run_open_log(run) < 0)
        return -1;
    scoped_fd folder = run->audit_file.folder;
    scoped_fd copies = workspace_open_inputs(&run->backend.sandbox);
    return folder < 0 ? 0 : audit_start(&run->audit_file, &run->policy, copies, run->result, &run->error);
}

/* A sandbox with the session's files and no job. */
static int hold_files(struct run *run)
{
    struct backend *backend = &run->backend;
    struct error *error = &run->error;
    backend->resources.init = &init_for_session;
    if (policy_make(&run->policy, run->request, false, error) < 0 ||
        backend_prepare(backend, &run->policy.spec, &run->policy.job, &run->request->caller, run->result,
                        error) < 0 ||
        backend->ops->create(backend, error) < 0 ||
        workspace_fill(&run->workspace, &backend->sandbox, error) < 0)
        return -1;
    run_add_warnings(run);
    run_name_image(run, &run->policy.image);
    if (log_opening(run) < 0 || records_create(run) < 0)
        return -1;
    return control_send(backend->sandbox.control, COMMAND_FILES_READY, error);
}

static int listen_for_steps(const char *id, struct error *error)
{
    struct sockaddr_un address;
    socklen_t length = server_address(server_name(id), &address);
    scoped_fd listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, length) < 0 ||
        listen(listener, SOMAXCONN) < 0 || chdir("/") < 0)
        return fail_errno(error, "cannot listen for the session's steps");
    return take_fd(&listener);
}

static _Noreturn void become_server(struct request request, const char *id, int opener, int owner)
{
    static struct result opening;
    static struct run run;
    int signal_fd = -1, listener = -1;
    run = (struct run){.request = &request, .result = &opening};
    opening.limits = &run.policy.spec.limits;
    request.keeps_files = true;
    request.first_folder = path_real(".");
    memcpy(opening.id, id, sizeof opening.id);
    raise_descriptor_limit();
    signal(SIGTERM, SIG_DFL);
    if (close_all_but((int[]){opener, owner}, 2) < 0 || fill_standard_fds() < 0 ||
        (signal_fd = signals_take_over()) < 0)
        (void)fail_errno(&run.error, "cannot start the session's server process");
    else if (hold_files(&run) == 0 && (listener = listen_for_steps(id, &run.error)) >= 0)
        run.error = (struct error){0};
    /* If the opener has gone, nobody knows the id. */
    if (send_with_fds(opener, &run.error, sizeof run.error, NULL, 0) == 0 && close(opener) == 0 &&
        listener >= 0)
        server_serve(&run.backend, &request, id, listener, owner, signal_fd);
    if (run.backend.ops)
        run.backend.ops->destroy(&run.backend);
    _exit(0);
}

int session_open(const struct request *request, pid_t tied_to, char id[2 * ID_BYTES + 1], struct error *error)
{
    scoped_fd ours = -1;
    scoped_fd theirs = -1;
    scoped_fd owner = tied_to ? open_pidfd(tied_to) : -1;
    random_id(id);
    pid_t intermediate =
        (tied_to && owner < 0) || make_socket_pair(SOCK_SEQPACKET, &ours, &theirs) < 0 ? -1 : fork();
    if (intermediate == 0) {
        pid_t server = setsid() < 0 ? -1 : fork();
        if (server == 0)
            become_server(*request, id, theirs, owner);
        if (server < 0) {
            (void)fail_errno(error, "cannot start the session's server process");
            send_with_fds(theirs, error, sizeof *error, NULL, 0);
        }
        _exit(0);
    }
    if (intermediate < 0)
        return fail_errno(error, "cannot start the session's server process");
    close_fd(&theirs);
    TEMP_FAILURE_RETRY(waitpid(intermediate, NULL, 0));
    if (receive_with_fds(ours, error, sizeof *error, NULL, 0) != sizeof *error)
        return fail(error, "the session's server process died as it started");
    return error->exit_status ? -1 : 0;
}
