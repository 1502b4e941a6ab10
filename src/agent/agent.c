#include "agent/parts.h"

#include "base/fd.h"

#include <stdio.h>

void agent_tell(const struct agent *agent, const struct note *note)
{
    if (send_with_fds(agent->notes, note, sizeof *note, NULL, 0) < 0)
        _exit(EXIT_OWN_FAILURE);
}

struct note agent_await_go(const struct agent *agent)
{
    struct note note = {.kind = NOTE_READY};
    agent_tell(agent, &note);
    if (read_some(agent->notes, &note, sizeof note) != sizeof note || note.kind != NOTE_GO)
        _exit(EXIT_OWN_FAILURE);
    return note;
}

int agent_main(const char *engine)
{
    static struct agent agent;
    struct error error;
    struct note last = {.kind = NOTE_DONE};
    bool is_gvisor = same(engine, "gvisor");
    int wire = getpid() != 1 ? fail(&error, "it only runs as a guest's first process")
               : is_gvisor   ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                             : machine_boot(&error);
    if (wire < 0 || ((order_read(wire, &agent.order) < 0 ||
                      relay_fork(&agent, wire, is_gvisor ? gvisor_become_relay : NULL) < 0) &&
                     fail_errno(&error, "cannot take the job") < 0)) {
        fprintf(stderr, AGENT_PROGRAM ": %s\n", error.text);
        return EXIT_OWN_FAILURE;
    }
    if ((is_gvisor ? gvisor_run : microvm_run)(&agent, &error) < 0) {
        last.kind = NOTE_FAILED;
        snprintf(last.text, sizeof last.text, "%.1000s", error.text);
    }
    agent_tell(&agent, &last);
    /* The guest would end with us, before the relay has sent everything. It is killed from outside. */
    read_some(agent.notes, &last, sizeof last);
    return EXIT_OWN_FAILURE;
}
