/* The main process of a sandbox that holds an engine. It starts the engine, and stands in for the job: the
 * job's streams become its own, and the job's connections become its connections to the proxy. It is the only
 * process that parses what the guest sends, and is confined as the engine is. */
#include "backend/vm/host/internal.h"

#include "backend/vm/protocol/mux.h"
#include "util/fd.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

enum { KEPT_COMPLAINT_BYTES = 700, LAST_WORDS_MS = 300 };
enum { SUPERVISOR, COMPLAINTS, OWN_FDS };

struct shim {
    const struct spec *spec;
    const struct vm *vm;
    struct mux mux;
    int monitor, complaints;
    struct buffer last_words;
    struct guest_message end;
    bool has_end, told_end, is_done, told_done, is_interrupted;
};

static void tell(const struct guest_message *note)
{
    send_with_fds(CHANNEL_FD, note, sizeof *note, NULL, 0);
}

/* The engine is not left to shut down, which would only take time. */
static _Noreturn void finish(int status)
{
    kill(-1, SIGKILL);
    _exit(status);
}

static void read_complaints(struct shim *shim)
{
    char chunk[4096];
    ssize_t got = read(shim->complaints, chunk, sizeof chunk);
    if (got <= 0)
        close_fd(&shim->complaints);
    for (ssize_t i = 0; i < got && shim->last_words.length < KEPT_COMPLAINT_BYTES; i++)
        buffer_add(&shim->last_words, (unsigned char)chunk[i] < ' ' ? " " : chunk + i, 1);
}

static _Noreturn void give_up(struct shim *shim, const char *what)
{
    struct guest_message note = {.kind = GUEST_FAILED};
    while (shim->complaints >= 0 && shim->last_words.length < KEPT_COMPLAINT_BYTES &&
           becomes_readable(shim->complaints, LAST_WORDS_MS))
        read_complaints(shim);
    snprintf(note.text, sizeof note.text, "%s%s%s", what, shim->last_words.length ? "; it said: " : "",
             buffer_text(&shim->last_words));
    tell(&note);
    finish(EXIT_OWN_FAILURE);
}

/* runsc would start itself a second time to do this, which is an eighth of its time. */
static int become_root_of_own_namespace(void)
{
    const char *map = arena_format("0 %d 1", SANDBOX_ID);
    if (prctl(PR_SET_DUMPABLE, 1) < 0 || unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 ||
        write_text_at(AT_FDCWD, "/proc/self/uid_map", map) < 0)
        return -1;
    return write_text_at(AT_FDCWD, "/proc/self/gid_map", map);
}

static _Noreturn void become_engine(const struct spec *spec, bool is_qemu, int mux, int monitor,
                                    int complaints)
{
    /* runsc passes on only the three standard descriptors. */
    int wanted[] = {is_qemu ? open("/dev/null", O_RDONLY) : mux,
                    complaints,
                    complaints,
                    [ENGINE_MUX_FD] = mux,
                    [ENGINE_MEMORY_FD] = MEMORY_FD,
                    [ENGINE_MONITOR_FD] = monitor};
    int count = is_qemu ? (int)LENGTH(wanted) : ENGINE_MUX_FD;
    for (int fd = 0; fd < count; fd++)
        wanted[fd] = fcntl(wanted[fd], F_DUPFD, count);
    for (int fd = 0; fd < count; fd++)
        if (dup2(wanted[fd], fd) < 0)
            _exit(EXIT_OWN_FAILURE);
    if (close_all_but((int[]){0, 1, 2, 3, 4, 5}, (size_t)count) == 0 && chdir("/") == 0 &&
        (is_qemu || become_root_of_own_namespace() == 0))
        execve(spec->argv.items[0], (char *const *)spec->argv.items, (char *const *)spec->environment.items);
    perror(spec->argv.items[0]);
    _exit(EXIT_CANNOT_RUN);
}

static void start_engine(struct shim *shim)
{
    scoped_fd mux = -1;
    scoped_fd monitor = -1;
    int complaints[2];
    pid_t pid = -1;
    if (make_socket_pair(SOCK_STREAM, &shim->mux.fd, &mux) < 0 ||
        make_socket_pair(SOCK_STREAM, &shim->monitor, &monitor) < 0 || pipe2(complaints, O_CLOEXEC) < 0 ||
        (pid = fork()) < 0)
        give_up(shim, arena_format("cannot start it: %s", strerror(errno)));
    if (pid == 0)
        become_engine(shim->spec, shim->vm->is_qemu, mux, monitor, complaints[1]);
    shim->complaints = complaints[0];
    close(complaints[1]);
    signal(SIGPIPE, SIG_IGN);
}

static void hear_guest(void *context, const struct guest_message *note)
{
    struct shim *shim = context;
    if (note->kind == GUEST_ENDED && !shim->has_end) {
        shim->end = *note;
        shim->has_end = true;
    } else if (note->kind == GUEST_DONE && shim->has_end) {
        shim->is_done = true;
    } else {
        tell(note);
    }
}

/* A job has not ended while its output waits for the caller, any more than one that is held up by a full
 * pipe. */
static void report_end(struct shim *shim)
{
    bool is_through = mux_output_is_through(&shim->mux);
    if (shim->has_end && !shim->told_end && (is_through || shim->is_interrupted)) {
        tell(&shim->end);
        shim->told_end = true;
    }
    if (shim->told_end && shim->is_done && !shim->told_done) {
        tell(&(struct guest_message){.kind = GUEST_DONE});
        shim->told_done = true;
    }
    if (shim->told_done && is_through)
        finish(0);
}

static void hear_supervisor(struct shim *shim)
{
    struct guest_message note;
    if (read(CHANNEL_FD, &note, sizeof note) != sizeof note)
        finish(EXIT_OWN_FAILURE);
    shim->is_interrupted |= note.kind == GUEST_INTERRUPT;
    mux_tell(&shim->mux, &note);
}

static _Noreturn void relay(struct shim *shim)
{
    struct mux *mux = &shim->mux;
    buffer_add(&mux->out, shim->vm->packed_job.data, shim->vm->packed_job.length);
    fcntl(mux->fd, F_SETFL, O_NONBLOCK);
    mux_open_lane(mux, LANE_STDIN, STDIN_FILENO, -1);
    mux_open_lane(mux, LANE_STDOUT, -1, STDOUT_FILENO);
    mux_open_lane(mux, LANE_STDERR, -1, STDERR_FILENO);
    while (!mux->is_broken) {
        struct pollfd own[OWN_FDS] = {
            [SUPERVISOR] = {CHANNEL_FD, POLLIN, 0}, [COMPLAINTS] = {shim->complaints, POLLIN, 0}};
        mux_turn(mux, own, OWN_FDS);
        if (own[SUPERVISOR].revents)
            hear_supervisor(shim);
        if (own[COMPLAINTS].revents)
            read_complaints(shim);
        report_end(shim);
    }
    give_up(shim, "it ended, or its guest broke the protocol");
}

/* The agent sends one byte when it is ready for an order. */
static _Noreturn void boot_and_save(struct shim *shim)
{
    struct pollfd either[] = {{shim->mux.fd, POLLIN, 0}, {shim->complaints, POLLIN, 0}};
    struct error error;
    while (poll(either, LENGTH(either), -1) > 0 && !either[0].revents) {
        read_complaints(shim);
        either[1].fd = shim->complaints;
    }
    if (read(shim->mux.fd, &(char){0}, 1) != 1)
        give_up(shim, "the guest did not boot");
    if (monitor_save(shim->monitor, STATE_FD, &error) < 0)
        give_up(shim, error.text);
    tell(&(struct guest_message){.kind = GUEST_DONE});
    finish(0);
}

int vm_shim_main(const struct spec *spec, void *vm)
{
    static struct shim shim;
    struct error error;
    shim = (struct shim){.spec = spec,
                         .vm = vm,
                         .complaints = -1,
                         .mux = {.hear = hear_guest,
                                 .connect = spec->network.has_proxy ? proxy_port_connect : NULL,
                                 .context = &shim}};
    int kept[] = {0, 1, 2, CHANNEL_FD, MEMORY_FD, STATE_FD};
    if (close_all_but(kept, shim.vm->is_qemu ? LENGTH(kept) : CHANNEL_FD + 1) < 0)
        return EXIT_OWN_FAILURE;
    start_engine(&shim);
    if (!shim.vm->packed_job.length)
        boot_and_save(&shim);
    if (shim.vm->is_qemu && monitor_restore(shim.monitor, STATE_FD, &error) < 0)
        give_up(&shim, error.text);
    relay(&shim);
}
