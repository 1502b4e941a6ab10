/* Run by the supervisor: drives the sandbox that core/ builds, and turns PID 1's reports into events. */
#include "backend/namespace/namespace.h"

#include "backend/namespace/diagnose.h"
#include "result/verdict_text.h"
#include "util/fd.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

int namespace_create(struct backend *backend, struct error *error)
{
    int outcome = sandbox_create(&backend->sandbox, backend->host, backend->job, &backend->resources, error);
    return outcome < 0 ? diagnose(error) : 0;
}

int namespace_spawn(struct backend *backend, int proxy, struct error *error)
{
    backend->loopback.pid = backend->host == backend->spec ? backend->sandbox.pid : 0;
    return sandbox_launch(&backend->sandbox, proxy, error) < 0 ? diagnose(error) : 0;
}

void namespace_signal(struct backend *backend, enum init_command command)
{
    send(backend->sandbox.control, &(unsigned char){(unsigned char)command}, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void begin(struct backend *backend, struct limiter *limiter)
{
    (void)limiter;
    namespace_signal(backend, COMMAND_BEGIN);
}

/* Without a report, only the end of PID 1 shows that the other processes have ended. */
struct event backend_abandon(struct backend *backend)
{
    struct event event = {.kind = EVENT_GONE,
                          .status = STATUS_ERROR,
                          .message = "the sandbox's first process was killed from outside",
                          .last.wait_status = SIGKILL};
    kill_pidfd(backend->sandbox.pidfd);
    if (backend->sandbox.pid)
        TEMP_FAILURE_RETRY(wait4(backend->sandbox.pid, NULL, 0, &event.last.usage));
    backend->sandbox.pid = 0;
    return event;
}

struct event namespace_next_event(struct backend *backend)
{
    struct init_report report;
    struct error error;
    ssize_t got = recv(backend->sandbox.control, &report, sizeof report, MSG_DONTWAIT);
    /* ECONNRESET means that PID 1 left a command of ours unread. Its reports are still to come. */
    if (got < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNRESET))
        return (struct event){0};
    if (got != sizeof report)
        return backend_abandon(backend);
    if (report.event == INIT_JOB_STOPPED)
        return (struct event){.kind = EVENT_STOPPED};
    if (report.event == INIT_MAIN_ENDED)
        return (struct event){.kind = EVENT_MAIN_ENDED};
    if (report.event == INIT_JOB_ENDED)
        return (struct event){.kind = EVENT_GONE, .last = report};
    explain_failed_start(backend->spec, &report, &error);
    return (struct event){.kind = EVENT_START_FAILED,
                          .status = STATUS_ERROR,
                          .message = arena_string(error.text),
                          .exit_status = error.exit_status,
                          .met_shortage = !report.job_has_started && is_shortage(report.error_number)};
}

void namespace_destroy(struct backend *backend)
{
    if (backend->sandbox.spec)
        sandbox_destroy(&backend->sandbox);
}

/* The highest pid in the sandbox. */
static long mark_step(struct backend *backend)
{
    long highest = 0;
    scoped_dir processes = open_listing(backend->sandbox.monitors[MONITOR_PROC], ".");
    for (struct dirent *entry; processes && (entry = next_entry(processes));)
        highest = MAX(highest, strtol(entry->d_name, NULL, 10));
    return highest;
}

/* As at a terminal, what earlier steps left running in the background is spared. The main process is listed
 * first after PID 1. */
static void interrupt_step(struct backend *backend, long mark)
{
    bool is_main = true;
    scoped_dir processes = open_listing(backend->sandbox.monitors[MONITOR_PROC], ".");
    for (struct dirent *entry; processes && (entry = next_entry(processes));) {
        long pid = strtol(entry->d_name, NULL, 10);
        scoped_fd process = pid > 1 && (is_main || pid > mark)
                                ? openat(dirfd(processes), entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                                : -1;
        if (process >= 0)
            signal_pidfd(process, SIGINT);
        is_main &= pid <= 1;
    }
}

const struct backend_ops namespace_backend = {.takes_late_covers = true,
                                              .create = namespace_create,
                                              .spawn = namespace_spawn,
                                              .begin = begin,
                                              .next_event = namespace_next_event,
                                              .signal = namespace_signal,
                                              .interrupt_step = interrupt_step,
                                              .mark_step = mark_step,
                                              .destroy = namespace_destroy};
