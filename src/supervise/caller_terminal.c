/* Run by the supervisor, and by the restorer, which outlives it if it is killed. */
#include "supervise/caller_terminal.h"

#include "util/fd.h"
#include "util/memory.h"
#include "util/own_terminal.h"
#include "util/signals.h"
#include "util/text.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define PLAIN_COLOUR "\x1B[m"
#define PRESSES_WITHIN SECOND
/* For a terminal that answers slowly, or not at all. */
#define LONGEST_WAIT (10 * SECOND)
enum { SILENCE_MS = 2000, ESCAPE = 0x1B, CONTROL_BIT = 4, KEY_RELEASED = 3 };

/* The byte that a key would have sent, had the job not chosen xterm's or kitty's protocol; or 0. */
static int decode_key(const char *sequence)
{
    char *rest;
    unsigned long code = strtoul(sequence + 2, &rest, 10), event = 1;
    rest += strcspn(rest, ";");
    unsigned long modifiers = *rest ? strtoul(rest + 1, &rest, 10) : 1;
    if (*rest == ':')
        event = strtoul(rest + 1, &rest, 10);
    if (code == 27 && *rest == ';' && ends_with(rest, "~"))
        code = strtoul(rest + 1, NULL, 10);
    else if (!ends_with(sequence, "u") || event == KEY_RELEASED)
        return 0;
    return code == '\r' || (code < 0x7F && code >= '@' && (modifiers - 1) & CONTROL_BIT) ? (int)code & 0x1F
                                                                                         : 0;
}

static void watch_byte(struct caller_terminal *terminal, int byte)
{
    struct key_watch *keys = &terminal->keys;
    if (byte < ' ' || keys->length == MAX_KEY_BYTES - 1 || (keys->length == 1 && byte != '['))
        keys->length = 0;
    if (byte == ESCAPE || keys->length)
        keys->sequence[keys->length++] = (char)byte;
    if (keys->length > 2 && byte >= '@') {
        keys->sequence[keys->length] = '\0';
        keys->length = 0;
        keys->status_replies += same(keys->sequence, STATUS_REPLY);
        byte = decode_key(keys->sequence);
    }
    if (!byte)
        return;
    keys->has_interrupted |= byte == terminal->saved.c_cc[VINTR];
    if (byte == '\r' || byte == terminal->saved.c_cc[VSUSP])
        keys->asked_to_suspend = clock_now();
    if (byte == CTRL(']')) {
        nanoseconds *presses = keys->end_presses;
        memmove(presses + 1, presses, (PRESSES_TO_END - 1) * sizeof *presses);
        presses[0] = clock_now();
        keys->wants_end |= presses[0] - presses[PRESSES_TO_END - 1] < PRESSES_WITHIN;
    }
}

ssize_t caller_terminal_read(struct caller_terminal *terminal, char *bytes, size_t size)
{
    ssize_t got = read_briefly(terminal->fd, bytes, size);
    for (ssize_t i = 0; i < got; i++)
        watch_byte(terminal, (unsigned char)bytes[i]);
    return got;
}

/* Writes `out`, and drops the input until each status request has its reply. */
static void exchange(struct caller_terminal *terminal, struct buffer *out)
{
    char dropped[4096];
    for (nanoseconds until = clock_now() + LONGEST_WAIT;
         (out->length || terminal->keys.status_replies < terminal->screen.status_requests) &&
         clock_now() < until;) {
        struct pollfd ready = {terminal->fd, out->length ? POLLIN | POLLOUT : POLLIN, 0};
        if (TEMP_FAILURE_RETRY(poll(&ready, 1, SILENCE_MS)) <= 0 || ready.revents & (POLLHUP | POLLERR))
            break;
        ssize_t wrote = ready.revents & POLLOUT ? write_briefly(terminal->fd, out->data, out->length) : 0;
        if (wrote < 0 || (ready.revents & POLLIN &&
                          caller_terminal_read(terminal, dropped, sizeof dropped) < 0 && errno == EIO))
            break;
        buffer_drop_front(out, (size_t)wrote);
    }
    terminal->keys.status_replies = terminal->screen.status_requests;
    buffer_free(out);
}

static bool are_alike(const struct termios *a, const struct termios *b)
{
    return a->c_iflag == b->c_iflag && a->c_oflag == b->c_oflag && a->c_lflag == b->c_lflag;
}

void caller_terminal_give_back(struct caller_terminal *terminal, struct buffer *pending)
{
    if (!terminal->is_held) {
        write_briefly(terminal->fd, PLAIN_COLOUR, terminal->screen.used_settings ? strlen(PLAIN_COLOUR) : 0);
        return;
    }
    screen_filter_undo(&terminal->screen, pending);
    /* A terminal answers in order, so once this is answered, no reply is on its way to the caller's shell. */
    if (terminal->screen.may_reply) {
        buffer_add_string(pending, STATUS_REQUEST);
        terminal->screen.status_requests++;
    }
    exchange(terminal, pending);
    tcflush(terminal->fd, TCIFLUSH);
    /* If it was raw already, another program had it, and may have restored it since. */
    if (!are_alike(&terminal->saved, &terminal->raw))
        tcsetattr(terminal->fd, TCSANOW, &terminal->saved);
    terminal->is_held = false;
    terminal->screen.is_muted = true;
}

bool caller_terminal_take(struct caller_terminal *terminal, struct buffer *out)
{
    if (terminal->is_held || own_terminal_is_in_background(terminal->fd) ||
        tcgetattr(terminal->fd, &terminal->saved) < 0)
        return terminal->is_held;
    terminal->raw = terminal->saved;
    cfmakeraw(&terminal->raw);
    terminal->raw.c_cflag = terminal->saved.c_cflag; /* a serial line's parity */
    terminal->is_held = true;
    terminal->screen.is_muted = false;
    tcsetattr(terminal->fd, TCSANOW, &terminal->raw);
    screen_filter_redo(&terminal->screen, out);
    return true;
}

void caller_terminal_check_hold(struct caller_terminal *terminal)
{
    terminal->is_held &= !own_terminal_is_in_background(terminal->fd);
    terminal->screen.is_muted = !terminal->is_held;
    if (terminal->is_held)
        tcsetattr(terminal->fd, TCSANOW, &terminal->raw);
}

/* The caller's shell is running again by now, and may have set modes of its own. */
static _Noreturn void restore_after_kill(struct caller_terminal *terminal, int lifeline)
{
    struct termios now;
    struct buffer undo = {0};
    setsid();
    close_all_but((int[]){terminal->fd, lifeline}, 2);
    read_some(lifeline, &(char){0}, 1);
    if (terminal->is_held) {
        tcflush(terminal->fd, TCIFLUSH);
        if (tcgetattr(terminal->fd, &now) == 0 && are_alike(&now, &terminal->raw))
            tcsetattr(terminal->fd, TCSANOW, &terminal->saved);
        screen_filter_undo(&terminal->screen, &undo);
        write_all(terminal->fd, undo.data, undo.length);
    }
    _exit(0);
}

struct caller_terminal *caller_terminal_new(void)
{
    scoped_fd fd = own_terminal_open();
    scoped_fd ours = -1;
    scoped_fd theirs = -1;
    if (fd < 0 || make_socket_pair(SOCK_STREAM, &ours, &theirs) < 0)
        return NULL;
    struct caller_terminal *terminal =
        mmap(NULL, sizeof *terminal, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (terminal == MAP_FAILED)
        return NULL;
    *terminal = (struct caller_terminal){.fd = fd, .screen.is_muted = true, .lifeline = ours};
    pid_t restorer = fork();
    if (restorer == 0)
        restore_after_kill(terminal, theirs);
    if (restorer < 0)
        return NULL;
    terminal->restorer = restorer;
    take_fd(&fd);
    take_fd(&ours);
    return terminal;
}

void caller_terminal_close(struct caller_terminal *terminal)
{
    kill_and_reap(&terminal->restorer);
    close_fd(&terminal->lifeline);
    close_fd(&terminal->fd);
}
