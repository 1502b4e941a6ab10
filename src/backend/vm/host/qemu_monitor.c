/* Saves and restores a guest through QEMU's machine protocol (QMP). Runs in the VM shim, before there is a
 * job. The guest's memory is a shared file, so it is left out of the saved state. */
#include "backend/vm/host/internal.h"

#include "result/json.h"
#include "util/fd.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

/* Sends a command, skips any events, and returns a new reference to the command's return value. */
static json_t *execute(FILE *monitor, const char *command, const char *arguments, const int *fd,
                       struct error *error)
{
    const char *request = arena_format("{\"execute\": \"%s\", \"arguments\": %s}\n", command, arguments);
    send_with_fds(fileno(monitor), request, strlen(request), fd, fd != NULL);
    for (char line[4096]; fgets(line, sizeof line, monitor);) {
        scoped_json message = json_loads(line, 0, NULL);
        if (json_object_get(message, "error")) {
            (void)fail(error, "QEMU refused a command: %s",
                       json_field_text(json_object_get(message, "error"), "desc"));
            return NULL;
        }
        if (json_object_get(message, "return"))
            return json_incref(json_object_get(message, "return"));
    }
    (void)fail(error, "QEMU ended");
    return NULL;
}

/* The state goes through a socket, because QEMU 11 does not accept a file. */
static FILE *start_migration(int socket, const char *command, int *stream, struct error *error)
{
    scoped_fd theirs = -1;
    FILE *monitor = make_socket_pair(SOCK_STREAM, stream, &theirs) < 0 ? NULL : fdopen(socket, "r");
    if (!monitor) {
        (void)fail_errno(error, "cannot open QEMU's monitor");
        return NULL;
    }
    bool has_started = execute(monitor, "qmp_capabilities", "{}", NULL, error) &&
                       execute(monitor, "migrate-set-capabilities",
                               "{\"capabilities\": [{\"capability\": \"x-ignore-shared\", \"state\": true}]}",
                               NULL, error) &&
                       execute(monitor, "getfd", "{\"fdname\": \"state\"}", &theirs, error) &&
                       execute(monitor, command, "{\"uri\": \"fd:state\"}", NULL, error);
    return has_started ? monitor : NULL;
}

static int copy_state(int from, int to)
{
    scoped_buffer state = {.limit = MAX_STATE_BYTES};
    return buffer_read(&state, from) < 0 ? -1 : write_all(to, state.data, state.length);
}

/* The guest was running when it was saved, so it resumes by itself. If QEMU rejects the state, it exits. */
int monitor_restore(int monitor, int state, struct error *error)
{
    scoped_fd stream = -1;
    if (!start_migration(monitor, "migrate-incoming", &stream, error))
        return -1;
    /* QEMU may close the socket before the last bytes, once it has all that it needs. */
    if (lseek(state, 0, SEEK_SET) < 0 ||
        (copy_state(state, stream) < 0 && errno != EPIPE && errno != ECONNRESET))
        return fail_errno(error, "cannot give QEMU the guest's state");
    return 0;
}

int monitor_save(int socket, int state, struct error *error)
{
    scoped_fd stream = -1;
    FILE *monitor = start_migration(socket, "migrate", &stream, error);
    if (monitor && (lseek(state, 0, SEEK_SET) < 0 || copy_state(stream, state) < 0))
        return fail_errno(error, "cannot keep the guest's state");
    for (json_t *progress; monitor && (progress = execute(monitor, "query-migrate", "{}", NULL, error));
         json_decref(progress)) {
        const char *status = json_field_text(progress, "status");
        if (same(status, "completed"))
            return 0;
        if (same(status, "failed"))
            return fail(error, "QEMU cannot save the guest: %s", json_field_text(progress, "error-desc"));
        nanosleep(&(struct timespec){.tv_nsec = 5 * MILLISECOND}, NULL);
    }
    return -1;
}
