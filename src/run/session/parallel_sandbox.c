/* Run by the supervisor of the sandbox that a session's parallel steps share. It keeps the ceilings, and
 * tells each step what it has seen. The steps keep their own deadlines and streams. */
#include "run/session/live.h"

#include "supervise/steps.h"
#include "util/fd.h"

#include <sys/epoll.h>

enum { MAX_ENDING = 1024 };

static int watch(int events, int fd)
{
    return epoll_ctl(events, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
}

/* CPU time and peak memory are counted for as long as any step is running. Returns false if the sandbox has
 * ended. */
static bool attach(struct run *run, socket_list *steps, int socket)
{
    PUSH(*steps, socket);
    if (!mount_watcher_catch_up(run))
        return false;
    if (steps->count == 1) {
        supervisor_detach_streams(run->supervisor, (int[2]){0});
        supervisor_start_step(run->supervisor, run->policy.job.cpu_time_ms);
    } else {
        supervisor_add_step(run->supervisor);
    }
    report_attached(run, socket, &run->backend.sandbox.channel, 1);
    return true;
}

static void detach(socket_list *steps, int events, int socket)
{
    size_t kept = 0;
    FOR_EACH (step, *steps)
        if (*step != socket)
            steps->items[kept++] = *step;
    steps->count = kept;
    epoll_ctl(events, EPOLL_CTL_DEL, socket, NULL);
    close(socket);
}

/* A measurement reads every process of the sandbox, so the steps that have ended by now share one. If the
 * sandbox has passed a ceiling, they stay, and are told once the sandbox has ended. */
static void end_steps(struct run *run, socket_list *steps, int events, int channel)
{
    struct epoll_event ready[MAX_ENDING];
    int count = epoll_wait(events, ready, MAX_ENDING, 0);
    if (!supervisor_measure_step(run->supervisor))
        return;
    for (int i = 0; i < count; i++) {
        struct step_command command;
        int socket = ready[i].data.fd;
        if (socket == channel)
            continue;
        if (recv(socket, &command, sizeof command, MSG_DONTWAIT) == sizeof command)
            report_send(socket, REPORT_STEP_ENDED, run->result, run->proxy.stats, NULL, 0);
        detach(steps, events, socket);
    }
    if (!steps->count)
        supervisor_end_step(run->supervisor);
}

socket_list parallel_serve(struct run *run, int channel, int *last)
{
    socket_list steps = {0};
    scoped_fd events = epoll_create1(EPOLL_CLOEXEC);
    supervisor_begin_steps(run->supervisor);
    if (events < 0 || watch(events, channel) < 0) {
        supervisor_kill(run->supervisor, STATUS_ERROR, "cannot wait for the session's steps");
        return steps;
    }
    while (*last < 0 && supervisor_watch(run->supervisor, events, NEVER)) {
        struct epoll_event event;
        char kind;
        scoped_fd socket = -1;
        if (epoll_wait(events, &event, 1, 0) != 1)
            continue;
        if (event.data.fd != channel)
            end_steps(run, &steps, events, channel);
        else if (receive_with_fds(channel, &kind, 1, &socket, 1) != 1 || socket < 0)
            _exit(EXIT_OWN_FAILURE);
        else if (kind == ATTACH_TO_FINISH)
            *last = take_fd(&socket);
        else if (watch(events, socket) == 0 && !attach(run, &steps, take_fd(&socket)))
            break;
    }
    return steps;
}
