/* Run by PID 1, once its own walls are up: gets the job from a template, in place of an exec. It takes the
 * template's word for nothing that matters: the supervisor checks the job from outside before it has code. */
#include "core/internal.h"

#include "core/control.h"
#include "core/filter.h"
#include "core/fork_request.h"
#include "util/fd.h"

#include <stdio.h>
#include <sys/socket.h>

enum { REPLY_TIMEOUT_SECONDS = 10 };

static void send_request(const struct setup *setup, int reply)
{
    const struct sandbox_spec *spec = setup->spec;
    struct fork_request request = {0};
    int fds[FORK_FDS] = {[FORK_REPLY] = reply};
    request.filter = spec->filter;
    request.refuses_huge_pages = spec->bounds_kernel_memory;
    request.cpus = spec->cpus;
    snprintf(request.folder, sizeof request.folder, "%s", start_folder(spec));
    scoped_fd folder = must(open("/proc/self/ns", O_PATH | O_CLOEXEC), "list the namespaces");
    for (size_t i = 0; i < FORK_NAMESPACES; i++)
        fds[i] = must(openat(folder, fork_namespaces[i], O_RDONLY | O_CLOEXEC), "open a namespace");
    for (size_t i = 0; i < FORK_STREAMS; i++)
        fds[FORK_NAMESPACES + i] = setup->streams[i];
    must(send_with_fds(setup->resources->template->requests, &request, sizeof request, fds, FORK_FDS),
         "reach the template");
    setup_report(&(struct init_report){.event = INIT_WANTS_FORK}, fds, FORK_REPLY);
}

static pid_t request_fork(const struct setup *setup, int *listener)
{
    scoped_fd replies = -1;
    int theirs;
    must(make_socket_pair(SOCK_SEQPACKET, &replies, &theirs), "make a socket for the template");
    must(setsockopt(replies, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = REPLY_TIMEOUT_SECONDS},
                    sizeof(struct timeval)),
         "limit the wait for the template");
    send_request(setup, theirs);
    close(theirs);

    pid_t job = 0;
    for (*listener = -1; job <= 1 || *listener < 0;) {
        pid_t number;
        int fd;
        errno = ECHILD;
        must(receive_with_fds(replies, &number, sizeof number, &fd, 1) == sizeof number ? 0 : -1,
             "get a fork of the template");
        job = MAX(job, number);
        *listener = MAX(*listener, fd);
    }
    job_set_limits(setup->spec, job);
    return job;
}

const struct init_ops init_for_fork = {
    .clone = clone_below_template, .filter = FILTER_REAPER, .request = request_fork, .wait = job_wait};
