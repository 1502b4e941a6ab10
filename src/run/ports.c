/* Run by the supervisor: takes ports on the host's loopback, and gives them to the publisher. With `auto` it
 * follows the job's listeners. */
#include "run/ports.h"

#include "policy/ports.h"
#include "run/lifetime.h"
#include "util/fd.h"
#include "util/signals.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#define LOOK_INTERVAL (100 * MILLISECOND)
enum { LOOK_SHARE = 50 /* looking takes at most one part in this many of a core */ };

struct ports {
    struct port_plan plan;
    struct job_loopback loopback;
    struct publisher publisher;
    int listeners[MAX_PUBLISHED_PORTS][FAMILIES]; /* of the plan's pairs, until the publisher has them */
    size_t listener_count;
    uint16_t followed[MAX_PUBLISHED_PORTS]; /* what `auto` has published */
    size_t followed_count;
    /* Never tried again: the host's server may only be restarting. */
    struct port_set refused;
    /* Whoever has a caller reads these, which in a session is one of its steps. */
    int notice_reader, notice_writer;
    uint16_t unpublished; /* a port that the job listened on as it was stopped */
};

static int make_ports(struct run *run)
{
    run->ports = arena_alloc(sizeof *run->ports);
    run->ports->notice_reader = run->ports->notice_writer = -1;
    return run->request->is_build ? 0 : ports_choose(&run->request->profile, &run->ports->plan, &run->error);
}

int ports_open(struct run *run)
{
    if (make_ports(run) < 0)
        return -1;
    struct ports *ports = run->ports;
    FOR_EACH (pair, ports->plan.pairs) {
        if (loopback_listen(pair->host, ports->listeners[ports->listener_count]) < 0)
            return fail(&run->error,
                        "cannot publish on the host's port %u: %s; choose another, as in --publish %u:%u",
                        pair->host, errno == EADDRINUSE ? "it is taken" : strerror(errno),
                        pair->host % 50000U + 10000, pair->job);
        ports->listener_count++;
    }
    if (ports->plan.is_auto &&
        make_socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK, &ports->notice_reader, &ports->notice_writer) < 0)
        return fail_errno(&run->error, "cannot publish ports");
    return 0;
}

static int publish_found(struct ports *ports, uint16_t port)
{
    int listeners[FAMILIES];
    char notice[128];
    bool has_room = ports->plan.pairs.count + ports->followed_count < MAX_PUBLISHED_PORTS;
    bool is_taken = has_room && loopback_listen(port, listeners) == 0;
    if (is_taken) {
        ports->followed[ports->followed_count++] = port;
        snprintf(notice, sizeof notice, "published the job's port %u as localhost:%u", port, port);
    } else {
        port_set_add(&ports->refused, port);
        snprintf(notice, sizeof notice, "the job's port %u is not published: %s", port,
                 !has_room             ? "too many others are"
                 : errno == EADDRINUSE ? "it is taken on the host; use --publish HOSTPORT:PORT"
                                       : strerror(errno));
    }
    send(ports->notice_writer, notice, strlen(notice), MSG_NOSIGNAL);
    return is_taken ? publisher_set_port(&ports->publisher, (struct port_pair){port, port}, listeners) : 0;
}

static int follow_listeners(struct ports *ports)
{
    struct port_set listening = {0}, known = ports->refused;
    if (loopback_find_listeners(&ports->loopback, &listening) < 0)
        return 0;
    for (size_t i = ports->followed_count; i-- > 0;) {
        uint16_t port = ports->followed[i];
        port_set_add(&known, port);
        if (port_set_has(&listening, port))
            continue;
        ports->followed[i] = ports->followed[--ports->followed_count];
        if (publisher_set_port(&ports->publisher, (struct port_pair){port, port}, NULL) < 0)
            return -1;
    }
    for (uint16_t port = UINT16_MAX; port; port--)
        if (port_set_has(&listening, port) && !port_set_has(&known, port) &&
            port_is_unplanned(&ports->plan, port) && publish_found(ports, port) < 0)
            return -1;
    return 0;
}

static void announce(const struct caller *caller, const char *notice, ssize_t length)
{
    struct termios modes;
    caller->announce("%.*s", (int)length, notice);
    /* With -T, the caller's terminal is raw. */
    if (tcgetattr(STDERR_FILENO, &modes) == 0 && !(modes.c_oflag & OPOST))
        write_briefly(STDERR_FILENO, "\r", 1);
}

/* A reader of stderr that has stalled must not hold up the supervisor. */
static void pass_on_notices(const struct run *run)
{
    const struct caller *caller = &run->request->caller;
    char notice[128];
    for (ssize_t length; (!caller->announce || poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, 0) > 0) &&
                         (length = recv(run->ports->notice_reader, notice, sizeof notice, 0)) > 0;)
        if (caller->announce)
            announce(caller, notice, length);
        else if (run->result->warnings.count < MAX_PUBLISHED_PORTS)
            PUSH(run->result->warnings, arena_bytes(notice, (size_t)length));
}

static nanoseconds look(void *context, const char **failure)
{
    struct run *run = context;
    struct ports *ports = run->ports;
    nanoseconds started = read_clock(CLOCK_THREAD_CPUTIME_ID);
    if (ports->publisher.pid && (becomes_readable(ports->publisher.control, 0) ||
                                 (ports->plan.is_auto && follow_listeners(ports) < 0)))
        *failure = "the process that publishes ports died or stopped, so they are closed; run the job again";
    if (ports->notice_reader >= 0 && !run->policy.spec.shares_files)
        pass_on_notices(run);
    return clock_now() + MAX(LOOK_INTERVAL, (read_clock(CLOCK_THREAD_CPUTIME_ID) - started) * LOOK_SHARE);
}

static nanoseconds look_as_step(void *context, const char **failure)
{
    (void)failure;
    pass_on_notices(context);
    return clock_now() + LOOK_INTERVAL;
}

static void note_unpublished(void *context)
{
    struct ports *ports = ((struct run *)context)->ports;
    struct port_set listening = {0};
    if (ports->plan.is_auto || !ports->loopback.pid ||
        loopback_find_listeners(&ports->loopback, &listening) < 0)
        return;
    for (uint16_t port = UINT16_MAX; port; port--)
        if (port_set_has(&listening, port) && port_is_unplanned(&ports->plan, port))
            ports->unpublished = port;
}

int ports_serve(struct run *run)
{
    struct ports *ports = run->ports;
    bool publishes = ports->plan.is_auto || ports->plan.pairs.count;
    ports->loopback = run->backend.loopback;
    supervisor_add_observer(run->supervisor,
                            (struct observer){publishes ? look : NULL, note_unpublished, run, 0});
    if (publishes && publisher_start(&ports->publisher, &run->backend, &run->error) < 0)
        return -1;
    for (size_t i = 0; i < ports->listener_count; i++)
        if (publisher_set_port(&ports->publisher, ports->plan.pairs.items[i], ports->listeners[i]) < 0)
            return fail_errno(&run->error, "cannot publish ports");
    return 0;
}

void ports_follow(struct run *run, const struct job_loopback *loopback, int notices)
{
    make_ports(run);
    run->ports->loopback = *loopback;
    run->ports->notice_reader = notices;
    supervisor_add_observer(run->supervisor,
                            (struct observer){notices >= 0 ? look_as_step : NULL, note_unpublished, run, 0});
}

int ports_notices(const struct run *run)
{
    return run->ports->notice_reader;
}

const char *ports_hint(const struct run *run)
{
    uint16_t port = run->ports ? run->ports->unpublished : 0;
    if (!port || (run->result->status != STATUS_TIMEOUT && run->result->status != STATUS_CANCELLED))
        return NULL;
    return arena_format("the job listened on port %u, which the host could not reach; to reach it, add "
                        "--publish %u (network.publish)",
                        port, port);
}

void ports_close(struct run *run)
{
    struct ports *ports = run->ports;
    if (!ports)
        return;
    publisher_stop(&ports->publisher);
    for (size_t i = 0; i < ports->listener_count * FAMILIES; i++)
        close_fd(&ports->listeners[i / FAMILIES][i % FAMILIES]);
    close_fd(&ports->notice_reader);
    close_fd(&ports->notice_writer);
}
