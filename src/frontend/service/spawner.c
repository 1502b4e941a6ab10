/* Both ends of a spawner's socket. For each byte that it is sent, the spawner answers with the pid of a new
 * fork, and that worker's two descriptors. They are asked for ahead, so no request waits for the spawner. */
#include "frontend/service/work_order.h"

#include "run/reuse.h"
#include "util/fd.h"

#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define PAUSE SECOND
enum { ORDERS_BEFORE_START = 2, FORKS_AHEAD = 2 };

static void ask_for_fork(const struct spawner *spawner)
{
    send(spawner->process.orders, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static bool receive_fork(const struct spawner *spawner, struct worker *worker)
{
    int fds[2];
    pid_t pid;
    if (receive_with_fds(spawner->process.orders, &pid, sizeof pid, fds, LENGTH(fds)) != sizeof pid)
        return false;
    *worker = (struct worker){.pid = pid, .orders = fds[0], .reply_pipe = fds[1]};
    return true;
}

static void start(struct service *service)
{
    struct spawner *spawner = &service->spawner;
    scoped_buffer packed = {0};
    work_order_pack(service, &(struct work_order){.kind = ORDER_SPAWNER}, &packed);
    worker_stand_by(&spawner->process, &packed);
    if (spawner->process.reply_pipe < 0)
        json_decref(worker_finish(&spawner->process));
    for (int i = 0; spawner->process.pid > 0 && i < FORKS_AHEAD; i++)
        ask_for_fork(spawner);
}

bool spawner_give(struct service *service, struct worker *worker, const struct work_order *order, int offers)
{
    struct spawner *spawner = &service->spawner;
    nanoseconds now = clock_now();
    spawner->orders = now - spawner->last_order < PAUSE ? spawner->orders + 1 : 0;
    spawner->last_order = now;
    if (spawner->process.pid <= 0 && spawner->orders >= ORDERS_BEFORE_START)
        start(service);
    if (spawner->process.pid <= 0 || !becomes_readable(spawner->process.orders, 0))
        return false;
    if (receive_fork(spawner, worker)) {
        scoped_buffer packed = {0};
        work_order_pack(NULL, order, &packed);
        if (worker->reply_pipe >= 0 && worker_give(worker, &packed, offers)) {
            ask_for_fork(spawner);
            return true;
        }
        json_decref(worker_finish(worker));
    }
    spawner_close(spawner);
    return false;
}

int spawner_timeout(struct spawner *spawner)
{
    nanoseconds left = spawner->last_order + PAUSE - clock_now();
    if (spawner->process.pid > 0 && left <= 0)
        spawner_close(spawner);
    return spawner->process.pid > 0 ? (int)(left / MILLISECOND) + 1 : -1;
}

void spawner_close(struct spawner *spawner)
{
    spawner->orders = 0;
    if (spawner->process.pid <= 0)
        return;
    shutdown(spawner->process.orders, SHUT_WR);
    for (struct worker unused; receive_fork(spawner, &unused);) {
        kill(unused.pid, SIGKILL);
        json_decref(worker_finish(&unused));
    }
    json_decref(worker_finish(&spawner->process));
}

void spawner_serve(int *orders, int *reply_pipe)
{
    reuse_begin();
    reuse_watch_files();
    for (char asked; read_some(*orders, &asked, 1) == 1;) {
        int own_orders, parents[2], reply[2];
        if (make_socket_pair(SOCK_SEQPACKET, &parents[0], &own_orders) < 0 || pipe2(reply, O_CLOEXEC) < 0)
            break;
        parents[1] = reply[0];
        reuse_update();
        pid_t pid = (pid_t)syscall(SYS_clone, CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, NULL);
        if (pid < 0 || (pid > 0 && send_with_fds(*orders, &pid, sizeof pid, parents, LENGTH(parents)) < 0))
            break;
        close(parents[0]);
        close(parents[1]);
        close(pid ? own_orders : *orders);
        close(pid ? reply[1] : *reply_pipe);
        if (pid == 0) {
            *orders = own_orders;
            *reply_pipe = reply[1];
            return;
        }
    }
    _exit(0);
}
