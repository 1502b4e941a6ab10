/* A guest's first process: reads the job's spec, starts the relay, and runs the job. */
#include "backend/vm/guest/internal.h"

#include "backend/spec_codec.h"
#include "util/fd.h"

#include <stdio.h>

void guest_report(const struct guest *guest, const struct guest_message *message)
{
    if (send_with_fds(guest->messages, message, sizeof *message, NULL, 0) < 0)
        _exit(EXIT_OWN_FAILURE);
}

void guest_report_killed(const struct guest *guest, const struct result *result)
{
    FOR_EACH (process, result->killed) {
        if (starts_with(process->command, "/etc/sbxrun/") &&
            ends_with(process->command, GUEST_PROGRAM " relay"))
            continue;
        struct guest_message message = {.kind = GUEST_KILLED};
        snprintf(message.text, sizeof message.text, "%.64s%c%s", process->name, '\0', process->command);
        guest_report(guest, &message);
    }
    FOR_EACH (path, result->unfinished) {
        struct guest_message message = {.kind = GUEST_UNFINISHED};
        snprintf(message.text, sizeof message.text, "%s", *path);
        guest_report(guest, &message);
    }
}

struct guest_message guest_wait_for_go(const struct guest *guest)
{
    struct guest_message message = {.kind = GUEST_READY};
    guest_report(guest, &message);
    if (read_some(guest->messages, &message, sizeof message) != sizeof message || message.kind != GUEST_GO)
        _exit(EXIT_OWN_FAILURE);
    return message;
}

int guest_main(const char *engine)
{
    static struct guest guest;
    struct error error;
    struct guest_message last = {.kind = GUEST_DONE};
    if (same(engine, "relay"))
        return step_relay_main();
    bool is_gvisor = same(engine, "gvisor");
    int mux = getpid() != 1 ? fail(&error, "it only runs as a guest's first process")
              : is_gvisor   ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                            : machine_boot(&error);
    if (mux < 0 || ((spec_read(mux, &guest.spec, &guest.job) < 0 ||
                     relay_fork(&guest, mux, is_gvisor ? gvisor_become_relay : NULL) < 0) &&
                    fail_errno(&error, "cannot take the job") < 0)) {
        fprintf(stderr, GUEST_PROGRAM ": %s\n", error.text);
        return EXIT_OWN_FAILURE;
    }
    if ((is_gvisor ? gvisor_run : microvm_run)(&guest, &error) < 0) {
        last.kind = GUEST_FAILED;
        snprintf(last.text, sizeof last.text, "%.1000s", error.text);
    }
    guest_report(&guest, &last);
    /* The guest would end with us, before the relay has sent everything. It is killed from outside. */
    read_some(guest.messages, &last, sizeof last);
    return EXIT_OWN_FAILURE;
}
