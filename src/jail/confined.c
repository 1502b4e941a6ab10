/* What PID 1, a session's holder and the proxy share: leaving the caller, and talking to the supervisor. */
#include "jail/steps.h"

#include "base/fd.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

static int control = -1, supervisor = -1;
static bool job_has_started;
static char *command_line;
static size_t command_line_length;

void jail_note_command_line(int argc, char **argv)
{
    if (argc > 1) {
        command_line = argv[0];
        command_line_length = (size_t)(argv[argc - 1] + strlen(argv[argc - 1]) - argv[0]);
    }
}

void jail_note_job_start(void)
{
    job_has_started = true;
}

void jail_abort(enum jail_news news, const char *step, const char *subject)
{
    struct jail_report report = {.news = news, .job_has_started = job_has_started, .error_number = errno};
    snprintf(report.step, sizeof report.step, "%s%s%s", step, *subject ? " " : "", subject);
    send_with_fds(control, &report, sizeof report, NULL, 0);
    _exit(EXIT_OWN_FAILURE);
}

void jail_tell(const struct jail_report *report, const int *fds, size_t count)
{
    must(send_with_fds(control, report, sizeof *report, fds, count), "report to the supervisor");
}

void jail_await(enum jail_command command)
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

void begin_root(struct jail *jail, struct root *root)
{
    /* Before the change of uid, after which a root caller's paths are out of reach. */
    root_open_sources(jail);
    privileges_become_job_user(&jail->plan->identity);
    /* After the change of uid, which would clear it. The next jail_await sees a supervisor that died sooner.
     */
    must(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the sandbox to the supervisor");

    root_create(jail, root);
}

void leave_caller(const struct jail *jail)
{
    control = jail->control;
    supervisor = jail->supervisor;
    umask(022);
    must(setsid(), "leave the caller's terminal");
}

void move_control(struct jail *jail, int lowest)
{
    jail->control = control = must(fcntl(control, F_DUPFD_CLOEXEC, lowest), "move a descriptor");
}
