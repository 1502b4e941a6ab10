/* The names of the job's sockets on the host, and the count of connections that wait there to be accepted. */
#include "core/landlock/internal.h"

#include "util/path.h"
#include "util/units.h"

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NAME_START = 1 + PORT_PREFIX_BYTES + 1,
    FIRST_CHOSEN_PORT = 32768,
    CHOSEN_PORTS = 28000,
    PATH_START = offsetof(struct sockaddr_un, sun_path),
    MAX_UNCOUNTED = 16,
    COUNT_SHARE = 50, /* counts that are only due take one part in this many of a core */
};

int address_of_path(struct sockaddr_un *address, const char *path)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path, sizeof address->sun_path, "%s", path) + 1;
    return length > (int)sizeof address->sun_path ? -ENAMETOOLONG : PATH_START + length;
}

int address_of_name(struct sockaddr_un *address, const char *name, size_t length)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    /* Many programs fill the whole address with zeros, which would leave no room. One byte counts those. */
    size_t kept = length;
    while (kept && !name[kept - 1])
        kept--;
    if (NAME_START + kept > sizeof address->sun_path)
        return -ENAMETOOLONG;
    memcpy(address->sun_path + 1, tracer->socket_prefix, PORT_PREFIX_BYTES);
    address->sun_path[NAME_START - 1] = (char)(length - kept);
    memcpy(address->sun_path + NAME_START, name, kept);
    return PATH_START + NAME_START + (int)kept;
}

int address_of_port(struct sockaddr_un *address, uint16_t port)
{
    char name[16];
    return address_of_name(address, name, (size_t)snprintf(name, sizeof name, ":%u", port));
}

socklen_t address_for_job(struct sockaddr_un *address, socklen_t length)
{
    char host[sizeof address->sun_path + 1] = "", path[PATH_MAX], *name = address->sun_path + 1;
    struct sockaddr_un shown;
    if (length >= PATH_START + NAME_START && !*address->sun_path &&
        memcmp(name, tracer->socket_prefix, PORT_PREFIX_BYTES) == 0) {
        size_t kept = length - PATH_START - NAME_START,
               zeros = (unsigned char)address->sun_path[NAME_START - 1];
        memmove(name, address->sun_path + NAME_START, kept);
        memset(name + kept, 0, sizeof address->sun_path - 1 - kept);
        return (socklen_t)MIN(PATH_START + 1 + kept + zeros, sizeof *address);
    }
    memcpy(host, address->sun_path, excess(length, PATH_START));
    int shown_length = *host && view_from_host(host, path) ? address_of_path(&shown, path) : -1;
    if (shown_length < 0)
        return length;
    *address = shown;
    return (socklen_t)shown_length;
}

uint16_t port_choose(void)
{
    static unsigned chosen;
    return (uint16_t)(FIRST_CHOSEN_PORT + chosen++ % CHOSEN_PORTS);
}

uint16_t port_choose_free(void)
{
    struct sockaddr_un address;
    scoped_fd trial = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    for (int tries = 0; trial >= 0 && tries < CHOSEN_PORTS; tries++) {
        uint16_t port = port_choose();
        socklen_t length = (socklen_t)address_of_port(&address, port);
        if (bind(trial, (struct sockaddr *)&address, length) == 0)
            return port;
    }
    return 0;
}

static uint64_t uncounted;
static nanoseconds next_count;

/* A waiting connection holds data, and is in no descriptor table. The kernel lists it under its listener's
 * name, with the state 02. If that list cannot be read, every connection that was ever made counts. */
static void count_connections(void)
{
    nanoseconds started = read_clock(CLOCK_THREAD_CPUTIME_ID);
    FILE *table = fopen("/proc/self/net/unix", "re");
    uint64_t count = 0;
    if (!table)
        return;
    for (char line[512], state[3]; fgets(line, sizeof line, table);)
        count += (strstr(line, tracer->socket_prefix) || strstr(line, tracer->scratch) ||
                  strstr(line, tracer->store)) &&
                 sscanf(line, "%*s %*s %*s %*s %*s %2s", state) == 1 && same(state, "02");
    if (!ferror(table))
        tracer->counts->waiting_connections = count;
    fclose(table);
    uncounted = 0;
    next_count = clock_now() + (read_clock(CLOCK_THREAD_CPUTIME_ID) - started) * COUNT_SHARE;
}

void connections_add(void)
{
    tracer->counts->waiting_connections++;
    if (++uncounted >= MAX_UNCOUNTED)
        count_connections();
}

void connections_check(void)
{
    if (tracer->counts->waiting_connections && clock_now() >= next_count)
        count_connections();
}
