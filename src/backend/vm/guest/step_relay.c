/* Started by the bash loader under gVisor, which shares no FIFO with the host. It is one of the job's
 * processes. For each marker that it is sent, it answers with the paths of two new pipes, which are a step's
 * stdout and stderr. It passes on what comes up to the marker, and marks what comes later. */
#include "backend/vm/guest/internal.h"

#include "supervise/end_marker.h"
#include "util/fd.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

/* The loader's descriptors. */
enum { LOADER_STEPS = 200, LOADER_STDOUT, LOADER_STDERR, CHUNK_BYTES = 65536 };

struct stream {
    int ends[2], to;
    struct end_marker marker;
};

typedef ARRAY(struct stream) stream_list;

static void move(struct stream *stream)
{
    static char room[MARKED_BYTES + CHUNK_BYTES];
    char *chunk = room + MARKED_BYTES;
    scoped_buffer out = {0};
    ssize_t got = read_some(stream->ends[0], chunk, CHUNK_BYTES);
    if (got <= 0) {
        close_fd(&stream->ends[0]);
    } else if (stream->marker.is_found) {
        mark_as_background(&out, (struct bytes){chunk, (size_t)got});
        write_all(LOADER_STDERR, out.data, out.length);
    } else {
        size_t length = end_marker_filter(&stream->marker, &chunk, (size_t)got);
        write_all(stream->to, chunk, length);
        if (!stream->marker.is_found)
            return;
        close_fd(&stream->ends[1]);
        dprintf(stream->to, "%s%03d", stream->marker.text, stream->marker.exit_code);
    }
}

/* gVisor may lack close_range. */
static void close_inherited(void)
{
    scoped_dir listing = open_listing(AT_FDCWD, "/proc/self/fd");
    for (struct dirent *entry; listing && (entry = next_entry(listing));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && (fd < LOADER_STEPS || fd > LOADER_STDERR) && fd != dirfd(listing))
            close(fd);
    }
}

static void print_paths(int to, pid_t pid, int first, int second)
{
    dprintf(to, "/proc/%d/fd/%d /proc/%d/fd/%d\n", pid, first, pid, second);
}

static void add_step(stream_list *streams, int requests, int answers)
{
    struct stream out = {{-1, -1}, .to = LOADER_STDOUT}, err = {{-1, -1}, .to = LOADER_STDERR};
    read_some(requests, out.marker.text, MARKER_BYTES);
    err.marker = out.marker;
    if (pipe(out.ends) == 0 && pipe(err.ends) == 0) {
        PUSH(*streams, out);
        PUSH(*streams, err);
        print_paths(answers, getpid(), out.ends[1], err.ends[1]);
        return;
    }
    close_fd(&out.ends[0]), close_fd(&out.ends[1]);
    write_all(answers, "\n", 1);
}

/* Until there are no more steps, and no pipe has a writer. */
static void serve(int requests, int answers)
{
    stream_list streams = {0};
    ARRAY(struct pollfd) ready = {0};
    for (int steps = LOADER_STEPS; steps >= 0 || streams.count;) {
        size_t kept = ready.count = 0;
        FOR_EACH (stream, streams)
            PUSH(ready, (struct pollfd){stream->ends[0], POLLIN, 0});
        PUSH(ready, (struct pollfd){requests, POLLIN, 0});
        PUSH(ready, (struct pollfd){steps, 0, 0});
        poll(ready.items, ready.count, -1);
        for (size_t i = 0; i < streams.count; i++) {
            if (ready.items[i].revents)
                move(&streams.items[i]);
            if (streams.items[i].ends[0] >= 0)
                streams.items[kept++] = streams.items[i];
        }
        streams.count = kept;
        if (ready.items[ready.count - 2].revents)
            add_step(&streams, requests, answers);
        if (ready.items[ready.count - 1].revents)
            steps = -1;
    }
    free(streams.items);
    free(ready.items);
}

/* Prints the paths for the markers and for the answers. */
int step_relay_main(void)
{
    int requests[2], answers[2];
    close_inherited();
    if (getauxval(AT_SECURE) || chdir("/") < 0 || pipe(requests) < 0 || pipe(answers) < 0)
        return EXIT_OWN_FAILURE;
    signal(SIGINT, SIG_IGN), signal(SIGTERM, SIG_IGN), signal(SIGHUP, SIG_IGN);
    pid_t pid = fork();
    if (pid > 0)
        print_paths(STDOUT_FILENO, pid, requests[1], answers[0]);
    if (pid != 0)
        return pid < 0 ? EXIT_OWN_FAILURE : 0;
    close(0), close(1), close(2);
    serve(requests[0], answers[1]);
    return 0;
}
