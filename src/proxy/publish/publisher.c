/* Run by the supervisor: forks the publisher, which confines itself. It moves to the job's network namespace,
 * so that all it has of the host's network are the listeners that it is sent. */
#include "proxy/publish/publisher.h"

#include "core/filter.h"
#include "core/internal.h"
#include "util/fd.h"
#include "util/signals.h"

#include <linux/capability.h>
#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum { DRAIN_MS = 1000 };

/* Root needs no user namespace for this, and could not take the job's uid within one. */
static int join_network(int resolver, const struct identity *job)
{
    scoped_fd network = ioctl(resolver, SIOCGSKNS);
    scoped_fd users = network < 0 ? -1 : ioctl(network, NS_GET_USERNS);
    if (users < 0)
        return -1;
    if (job->switched && setns(network, CLONE_NEWNET) == 0)
        return setresgid(job->gid, job->gid, job->gid) < 0 ? -1 : setresuid(job->uid, job->uid, job->uid);
    return setns(users, CLONE_NEWUSER) < 0 ? -1 : setns(network, CLONE_NEWNET);
}

static int confine(const struct backend *backend, int control)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    const struct identity *job = &backend->spec->identity;
    forget_caller("sbxrun publisher");
    if (*backend->loopback.prefix ? job->switched && (setresgid(job->gid, job->gid, job->gid) < 0 ||
                                                      setresuid(job->uid, job->uid, job->uid) < 0)
                                  : join_network(backend->sandbox.monitors[MONITOR_RESOLVER], job) < 0)
        return -1;
    return setsid() < 0 || close_all_but(&control, 1) < 0 || syscall(SYS_capset, &header, none) < 0 ||
                   prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
                   prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0
               ? -1
               : filter_load(FILTER_PUBLISHER, false);
}

int publisher_start(struct publisher *publisher, const struct backend *backend, struct error *error)
{
    scoped_fd ours = -1;
    scoped_fd theirs = -1;
    int failure = ECHILD;
    pid_t pid = make_socket_pair(SOCK_SEQPACKET, &ours, &theirs) < 0 ? -1 : fork();
    if (pid == 0) {
        failure = confine(backend, theirs) < 0 ? errno : 0;
        if (send_with_fds(theirs, &failure, sizeof failure, NULL, 0) < 0 || failure)
            _exit(EXIT_OWN_FAILURE);
        relay_published_ports(&backend->loopback, theirs);
    }
    if (pid > 0) {
        close_fd(&theirs);
        *publisher = (struct publisher){pid, take_fd(&ours)};
        read_some(publisher->control, &failure, sizeof failure);
        /* The supervisor must never wait for it. */
        errno = fcntl(publisher->control, F_SETFL, O_NONBLOCK) < 0 ? errno : failure;
    }
    return errno ? fail_errno(error, "cannot start the process that publishes ports") : 0;
}

int publisher_set_port(const struct publisher *publisher, struct port_pair pair, int listeners[FAMILIES])
{
    size_t count = !listeners ? 0 : listeners[1] < 0 ? 1 : FAMILIES;
    int outcome = send_with_fds(publisher->control, &pair, sizeof pair, listeners, count);
    while (count)
        close_fd(&listeners[--count]);
    return outcome;
}

void publisher_stop(struct publisher *publisher)
{
    if (!publisher->pid)
        return;
    shutdown(publisher->control, SHUT_WR);
    becomes_readable(publisher->control, DRAIN_MS);
    kill_and_reap(&publisher->pid);
    close_fd(&publisher->control);
}
