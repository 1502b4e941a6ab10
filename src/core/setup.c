/* Set-up shared by PID 1, the proxy and the session mounts process: detaching from the caller, and exchanging
 * messages with the supervisor. */
#include "core/internal.h"

#include "util/fd.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/prctl.h>

static int control = -1, supervisor = -1;
static bool job_has_started;
static enum setup_stage failed_stage = STAGE_INSIDE;
static char *command_line;
static size_t command_line_length;

void remember_command_line(int argc, char **argv)
{
    if (argc > 1) {
        command_line = argv[0];
        command_line_length = (size_t)(argv[argc - 1] + strlen(argv[argc - 1]) - argv[0]);
    }
}

void mark_job_started(void)
{
    job_has_started = true;
}

void setup_abort(enum init_event event, const char *step, const char *subject)
{
    struct init_report report = {
        .event = event, .stage = failed_stage, .job_has_started = job_has_started, .error_number = errno};
    snprintf(report.step, sizeof report.step, "%s%s%s", step, *subject ? " " : "", subject);
    send_with_fds(control, &report, sizeof report, NULL, 0);
    _exit(EXIT_OWN_FAILURE);
}

int must_at(enum setup_stage stage, long outcome, const char *step)
{
    if (outcome < 0)
        failed_stage = stage;
    return must(outcome, step);
}

void setup_report(const struct init_report *report, const int *fds, size_t count)
{
    must(send_with_fds(control, report, sizeof *report, fds, count), "report to the supervisor");
}

void setup_wait(enum init_command command)
{
    struct pollfd either[] = {{.fd = control, .events = POLLIN}, {.fd = supervisor, .events = POLLIN}};
    unsigned char got;
    must(TEMP_FAILURE_RETRY(poll(either, LENGTH(either), -1)), "wait for the supervisor");
    if (either[1].revents)
        _exit(EXIT_OWN_FAILURE);
    if (must(read(control, &got, 1), "hear from the supervisor") != 1 || got != command)
        _exit(EXIT_OWN_FAILURE);
}

/* Our memory is a copy of the supervisor's, and the caller's variables hold secrets. */
void forget_caller(const char *name)
{
    for (char **variable = environ; variable && *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    if (command_line)
        snprintf(memset(command_line, 0, command_line_length), command_line_length, "%s", name);
}

void take_job_identity(const struct sandbox_spec *spec)
{
    privileges_become_job_user(&spec->identity);
    /* A change of uid would clear this. If the supervisor is already dead, the next message shows it. */
    must(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the sandbox to the supervisor");
}

void begin_root(struct setup *setup, struct root *root)
{
    /* Before the change of uid, after which a root caller's paths are out of reach. */
    root_open_sources(setup);
    take_job_identity(setup->spec);
    root_create(setup, root);
}

void leave_caller(const struct setup *setup)
{
    control = setup->control;
    supervisor = setup->supervisor;
    umask(022);
    personality(PER_LINUX); /* as under setarch -R or a debugger; no wall depends on it */
    must(setsid(), "leave the caller's terminal");
}

void move_control(struct setup *setup, int lowest)
{
    setup->control = control = must(fcntl(control, F_DUPFD_CLOEXEC, lowest), "move a descriptor");
}
