#include "base/janitor.h"

#include "base/fd.h"

#include <signal.h>
#include <sys/wait.h>

int janitor_start(struct janitor *janitor, void (*clean)(void *), void *context, int fd)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    scoped_fd listening = ends[0];
    scoped_fd lifeline = ends[1];
    pid_t pid = fork();
    if (pid == 0) {
        char nothing;
        if (close_all_but((int[]){listening, fd}, 2) == 0 && read_some(listening, &nothing, 1) == 0)
            clean(context);
        _exit(0);
    }
    if (pid < 0)
        return -1;
    *janitor = (struct janitor){pid, take_fd(&lifeline)};
    /* A group of its own, so that a kill aimed at ours misses it. */
    return setpgid(pid, pid);
}

void janitor_dismiss(struct janitor *janitor)
{
    if (!janitor->pid)
        return;
    kill(janitor->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(janitor->pid, NULL, 0));
    close_fd(&janitor->lifeline);
    janitor->pid = 0;
}
