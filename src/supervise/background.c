/* Run by a live session's supervisor: reads the pipes of ended steps. Their bytes are untrusted, and count
 * towards limits.stream. */
#include "supervise/background.h"

#include "supervise/internal.h"
#include "util/fd.h"

#include <sys/epoll.h>

void supervisor_keep_streams(struct supervisor *supervisor)
{
    for (size_t i = 0; i < STREAM_RELAYS; i++)
        supervisor->relays[i].from = supervisor->step_streams[i];
}

/* One event at a time, since a closed pipe stays in the set while the step has a copy of it. */
static void watch(const struct supervisor *supervisor, int operation, int pipe, uint64_t stream)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT, .data.u64 = (uint64_t)pipe << 1 | stream};
    if (pipe >= 0 && epoll_ctl(supervisor->background, operation, pipe, &event) < 0)
        close(pipe);
}

void supervisor_read_background(struct supervisor *supervisor, int pipes[2])
{
    if (pipes[0] >= 0 && supervisor->background < 0)
        supervisor->background = epoll_create1(EPOLL_CLOEXEC);
    for (size_t i = 0; i < STREAM_RELAYS; i++)
        watch(supervisor, EPOLL_CTL_ADD, take_fd(&pipes[i]), i);
}

void on_background(struct supervisor *supervisor)
{
    struct epoll_event events[16];
    int count = epoll_wait(supervisor->background, events, LENGTH(events), 0);
    for (int i = 0; i < count; i++) {
        uint64_t stream = events[i].data.u64 & 1;
        struct relay relay;
        output_relay_start(&relay, (int)(events[i].data.u64 >> 1), -1, supervisor->relays[stream].capture);
        on_relay(supervisor, &relay);
        watch(supervisor, EPOLL_CTL_MOD, relay.from, stream);
    }
}
