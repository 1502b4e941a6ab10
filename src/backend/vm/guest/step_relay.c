/* Run by the bash loader for each live step under gVisor, which shares no FIFO with the host. It is one of
 * the job's processes. It prints the paths of two new pipes, which are the step's stdout and stderr. It
 * passes on what comes up to the step's marker, and marks what comes later. */
#include "backend/vm/guest/internal.h"

#include "supervise/end_marker.h"
#include "util/fd.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

/* The loader's copies of the interpreter's streams. */
enum { LOADER_STDOUT = 201, LOADER_STDERR, CHUNK_BYTES = 65536 };

struct stream {
    int ends[2], to;
    struct end_marker marker;
};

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
        if (fd > STDERR_FILENO && fd != LOADER_STDOUT && fd != LOADER_STDERR && fd != dirfd(listing))
            close(fd);
    }
}

int step_relay_main(const char *marker)
{
    struct stream streams[] = {{.to = LOADER_STDOUT}, {.to = LOADER_STDERR}};
    close_inherited();
    if (getauxval(AT_SECURE) || chdir("/") < 0)
        return EXIT_OWN_FAILURE;
    for (size_t i = 0; i < LENGTH(streams); i++) {
        snprintf(streams[i].marker.text, sizeof streams[i].marker.text, "%s", marker);
        if (pipe(streams[i].ends) < 0)
            return EXIT_OWN_FAILURE;
    }
    signal(SIGINT, SIG_IGN), signal(SIGTERM, SIG_IGN), signal(SIGHUP, SIG_IGN);
    pid_t pid = fork();
    if (pid > 0)
        printf("/proc/%d/fd/%d /proc/%d/fd/%d", pid, streams[0].ends[1], pid, streams[1].ends[1]);
    if (pid != 0)
        return pid < 0 ? EXIT_OWN_FAILURE : 0;
    close(0), close(1), close(2);
    while (streams[0].ends[0] >= 0 || streams[1].ends[0] >= 0) {
        struct pollfd ready[] = {{streams[0].ends[0], POLLIN, 0}, {streams[1].ends[0], POLLIN, 0}};
        poll(ready, LENGTH(ready), -1);
        for (size_t i = 0; i < LENGTH(streams); i++)
            if (ready[i].revents)
                move(&streams[i]);
    }
    return 0;
}
