/* The process that removes a run's cgroup if sbxrun is killed. It waits on a pipe. End of file means that its
 * parent died without dismissing it. */
#include "limits/cgroup_cleaner.h"

#include "util/fd.h"
#include "util/signals.h"

int cleaner_start(struct cleaner *cleaner, void (*clean)(void *), void *context, int fd)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    scoped_fd read_end = ends[0];
    scoped_fd write_end = ends[1];
    pid_t pid = fork();
    if (pid == 0) {
        char nothing;
        if (close_all_but((int[]){read_end, fd}, 2) == 0 && read_some(read_end, &nothing, 1) == 0)
            clean(context);
        _exit(0);
    }
    if (pid < 0)
        return -1;
    *cleaner = (struct cleaner){pid, take_fd(&write_end)};
    /* Give the cleaner its own process group, so that it survives a kill of the parent's group. */
    return setpgid(pid, pid);
}

void cleaner_stop(struct cleaner *cleaner)
{
    if (!cleaner->pid)
        return;
    kill_and_reap(&cleaner->pid);
    close_fd(&cleaner->write_end);
}
