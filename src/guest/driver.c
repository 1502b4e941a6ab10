/* The main process of a sandbox that holds an engine. It starts the engine, and stands in for the job: the
 * job's streams become its own, and the job's connections become its connections to the proxy. It is the only
 * process that parses what the guest sends, and is confined as the engine is. */
#include "guest/parts.h"

#include "base/fd.h"
#include "wire/wire.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

enum { KEPT_COMPLAINT_BYTES = 700, LAST_WORDS_MS = 300 };
enum { SUPERVISOR, COMPLAINTS, OWN_FDS };

struct driver {
    const struct plan *plan;
    struct wire wire;
    int monitor, complaints;
    struct buffer last_words;
    struct note end;
    bool has_end, told_end, is_done, told_done, is_interrupted;
};

static void tell(const struct note *note)
{
    send_with_fds(CHANNEL_FD, note, sizeof *note, NULL, 0);
}

/* The engine is not left to shut down, which would only take time. */
static _Noreturn void finish(int status)
{
    kill(-1, SIGKILL);
    _exit(status);
}

static void read_complaints(struct driver *driver)
{
    char chunk[4096];
    ssize_t got = read(driver->complaints, chunk, sizeof chunk);
    if (got <= 0)
        close_fd(&driver->complaints);
    for (ssize_t i = 0; i < got && driver->last_words.length < KEPT_COMPLAINT_BYTES; i++)
        buffer_add(&driver->last_words, (unsigned char)chunk[i] < ' ' ? " " : chunk + i, 1);
}

static _Noreturn void give_up(struct driver *driver, const char *what)
{
    struct note note = {.kind = NOTE_FAILED};
    while (driver->complaints >= 0 && driver->last_words.length < KEPT_COMPLAINT_BYTES &&
           becomes_readable(driver->complaints, LAST_WORDS_MS))
        read_complaints(driver);
    snprintf(note.text, sizeof note.text, "%s%s%s", what, driver->last_words.length ? "; it said: " : "",
             buffer_text(&driver->last_words));
    tell(&note);
    finish(EXIT_OWN_FAILURE);
}

/* runsc would start itself a second time to do this, which is an eighth of its time. */
static int become_root_of_own_namespace(void)
{
    const char *map = keep_format("0 %d 1", SANDBOX_ID);
    if (prctl(PR_SET_DUMPABLE, 1) < 0 || unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 ||
        write_text_at(AT_FDCWD, "/proc/self/uid_map", map) < 0)
        return -1;
    return write_text_at(AT_FDCWD, "/proc/self/gid_map", map);
}

static _Noreturn void become_engine(const struct plan *plan, int wire, int monitor, int complaints)
{
    /* runsc passes on only the three standard descriptors. */
    bool is_qemu = plan->guest.isolation == ISOLATION_MICROVM;
    int wanted[] = {is_qemu ? open("/dev/null", O_RDONLY) : wire,
                    complaints,
                    complaints,
                    [ENGINE_WIRE_FD] = wire,
                    [ENGINE_MEMORY_FD] = MEMORY_FD,
                    [ENGINE_MONITOR_FD] = monitor};
    int count = is_qemu ? (int)LENGTH(wanted) : ENGINE_WIRE_FD;
    for (int fd = 0; fd < count; fd++)
        wanted[fd] = fcntl(wanted[fd], F_DUPFD, count);
    for (int fd = 0; fd < count; fd++)
        if (dup2(wanted[fd], fd) < 0)
            _exit(EXIT_OWN_FAILURE);
    if (close_all_but((int[]){0, 1, 2, 3, 4, 5}, (size_t)count) == 0 && chdir("/") == 0 &&
        (is_qemu || become_root_of_own_namespace() == 0))
        execve(plan->argv.items[0], (char *const *)plan->argv.items, (char *const *)plan->environment.items);
    perror(plan->argv.items[0]);
    _exit(EXIT_CANNOT_RUN);
}

static void start_engine(struct driver *driver)
{
    scoped_fd wire = -1;
    scoped_fd monitor = -1;
    int complaints[2];
    pid_t pid = -1;
    if (make_socket_pair(SOCK_STREAM, &driver->wire.fd, &wire) < 0 ||
        make_socket_pair(SOCK_STREAM, &driver->monitor, &monitor) < 0 || pipe2(complaints, O_CLOEXEC) < 0 ||
        (pid = fork()) < 0)
        give_up(driver, keep_format("cannot start it: %s", strerror(errno)));
    if (pid == 0)
        become_engine(driver->plan, wire, monitor, complaints[1]);
    driver->complaints = complaints[0];
    close(complaints[1]);
    signal(SIGPIPE, SIG_IGN);
}

static void hear_guest(void *context, const struct note *note)
{
    struct driver *driver = context;
    if (note->kind == NOTE_ENDED && !driver->has_end) {
        driver->end = *note;
        driver->has_end = true;
    } else if (note->kind == NOTE_DONE && driver->has_end) {
        driver->is_done = true;
    } else {
        tell(note);
    }
}

/* A job has not ended while its output waits for the caller, any more than one that is held up by a full
 * pipe. */
static void report_end(struct driver *driver)
{
    bool is_through = wire_output_is_through(&driver->wire);
    if (driver->has_end && !driver->told_end && (is_through || driver->is_interrupted)) {
        tell(&driver->end);
        driver->told_end = true;
    }
    if (driver->told_end && driver->is_done && !driver->told_done) {
        tell(&(struct note){.kind = NOTE_DONE});
        driver->told_done = true;
    }
    if (driver->told_done && is_through)
        finish(0);
}

static void hear_supervisor(struct driver *driver)
{
    struct note note;
    if (read(CHANNEL_FD, &note, sizeof note) != sizeof note)
        finish(EXIT_OWN_FAILURE);
    driver->is_interrupted |= note.kind == NOTE_INTERRUPT;
    wire_tell(&driver->wire, &note);
}

static _Noreturn void relay(struct driver *driver)
{
    struct wire *wire = &driver->wire;
    const struct buffer *order = &driver->plan->guest.order;
    buffer_add(&wire->out, order->data, order->length);
    fcntl(wire->fd, F_SETFL, O_NONBLOCK);
    wire_open_lane(wire, LANE_STDIN, STDIN_FILENO, -1);
    wire_open_lane(wire, LANE_STDOUT, -1, STDOUT_FILENO);
    wire_open_lane(wire, LANE_STDERR, -1, STDERR_FILENO);
    while (!wire->is_broken) {
        struct pollfd own[OWN_FDS] = {
            [SUPERVISOR] = {CHANNEL_FD, POLLIN, 0}, [COMPLAINTS] = {driver->complaints, POLLIN, 0}};
        wire_turn(wire, own, OWN_FDS);
        if (own[SUPERVISOR].revents)
            hear_supervisor(driver);
        if (own[COMPLAINTS].revents)
            read_complaints(driver);
        report_end(driver);
    }
    give_up(driver, "it ended, or its guest broke the protocol");
}

/* The agent sends one byte when it is ready for an order. */
static _Noreturn void boot_and_save(struct driver *driver)
{
    struct pollfd either[] = {{driver->wire.fd, POLLIN, 0}, {driver->complaints, POLLIN, 0}};
    struct error error;
    while (poll(either, LENGTH(either), -1) > 0 && !either[0].revents) {
        read_complaints(driver);
        either[1].fd = driver->complaints;
    }
    if (read(driver->wire.fd, &(char){0}, 1) != 1)
        give_up(driver, "the guest did not boot");
    if (monitor_save(driver->monitor, STATE_FD, &error) < 0)
        give_up(driver, error.text);
    tell(&(struct note){.kind = NOTE_DONE});
    finish(0);
}

int drive_guest(const struct plan *plan)
{
    static struct driver driver;
    struct error error;
    driver = (struct driver){.plan = plan,
                             .complaints = -1,
                             .wire = {.hear = hear_guest,
                                      .connect = plan->network.rules.count ? proxy_port_connect : NULL,
                                      .context = &driver}};
    int kept[] = {0, 1, 2, CHANNEL_FD, MEMORY_FD, STATE_FD};
    if (close_all_but(kept, plan->guest.files[0] ? LENGTH(kept) : CHANNEL_FD + 1) < 0)
        return EXIT_OWN_FAILURE;
    start_engine(&driver);
    if (!plan->guest.order.length)
        boot_and_save(&driver);
    if (plan->guest.files[0] && monitor_restore(driver.monitor, STATE_FD, &error) < 0)
        give_up(&driver, error.text);
    relay(&driver);
}
