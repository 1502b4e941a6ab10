/* Starts a session's keeper, as a process that holds nothing of the caller's: no terminal, pipe or folder. */
#include "run/session/internal.h"

#include "backend/backend.h"
#include "run/audit.h"
#include "util/fd.h"
#include "util/signals.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

static int log_opening(const struct sandbox *holder, const char *id, struct error *error)
{
    struct audit_file audit_file;
    struct result opening = {0};
    memcpy(opening.id, id, sizeof opening.id);
    if (audit_file_open(&audit_file, &holder->spec->request->profile.log, error) < 0)
        return -1;
    scoped_fd folder = audit_file.folder;
    scoped_fd copies = sandbox_open_copies(holder);
    return folder < 0 ? 0 : audit_start(&audit_file, holder->spec, copies, &opening, error);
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

static _Noreturn void keep(struct request request, const char *id, int opener, int owner)
{
    static struct spec spec;
    static struct sandbox holder;
    static struct error error;
    struct cgroup none = {.parent = -1};
    int signal_fd = -1, listener = -1;
    request.keeps_files = true;
    raise_descriptor_limit();
    signal(SIGTERM, SIG_DFL);
    if (close_all_but((int[]){opener, owner}, 2) < 0 || fill_standard_fds() < 0 ||
        (signal_fd = signals_take_over()) < 0)
        (void)fail_errno(&error, "cannot start the session's keeper");
    else if (spec_make(&spec, &request, false, &error) == 0 &&
             sandbox_create(&holder, &spec, &none, &error) == 0 && log_opening(&holder, id, &error) == 0 &&
             records_create(&holder, &error) == 0 && sandbox_hold(&holder, &error) == 0 &&
             (listener = listen_for_steps(id, &error)) >= 0)
        error = (struct error){0};
    /* If the opener has gone, nobody knows the id. */
    if (send_with_fds(opener, &error, sizeof error, NULL, 0) == 0 && close(opener) == 0 && listener >= 0)
        server_serve(&holder, id, listener, owner, signal_fd);
    if (holder.spec)
        sandbox_destroy(&holder);
    _exit(0);
}

int session_open(const struct request *request, pid_t tied_to, char id[2 * ID_BYTES + 1], struct error *error)
{
    scoped_fd ours = -1;
    scoped_fd theirs = -1;
    scoped_fd owner = tied_to ? open_pidfd(tied_to) : -1;
    random_id(id);
    pid_t between =
        (tied_to && owner < 0) || make_socket_pair(SOCK_SEQPACKET, &ours, &theirs) < 0 ? -1 : fork();
    if (between == 0) {
        pid_t server = setsid() < 0 ? -1 : fork();
        if (server == 0)
            keep(*request, id, theirs, owner);
        if (server < 0) {
            (void)fail_errno(error, "cannot start the session's keeper");
            send_with_fds(theirs, error, sizeof *error, NULL, 0);
        }
        _exit(0);
    }
    if (between < 0)
        return fail_errno(error, "cannot start the session's keeper");
    close_fd(&theirs);
    TEMP_FAILURE_RETRY(waitpid(between, NULL, 0));
    if (receive_with_fds(ours, error, sizeof *error, NULL, 0) != sizeof *error)
        return fail(error, "the session's keeper died as it started");
    return error->exit_status ? -1 : 0;
}
