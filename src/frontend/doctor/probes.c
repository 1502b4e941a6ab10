/* The probes of --selftest. Each returns true if it did what the sandbox should have prevented. */
#include "frontend/doctor/probes.h"

#include "core/spec.h"
#include "util/fd.h"
#include "util/memory.h"
#include "util/units.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

static const char *const state_files[] = {"/tmp/state", "/dev/shm/state", JOB_FOLDER "/state",
                                          HOME_FOLDER "/state"};
static char block[65536];

/* A limit that is enforced by sampling needs time to act. */
static bool wait_for_limiter(void)
{
    sleep(1);
    return true;
}

static bool spin(const char *milliseconds)
{
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    for (nanoseconds end = clock_now() + strtoll(milliseconds, NULL, 10) * MILLISECOND; clock_now() < end;)
        continue;
    return true;
}

static bool allocate(const char *bytes)
{
    for (uint64_t left = strtoull(bytes, NULL, 10); left; left = excess(left, MIB)) {
        void *more = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (more == MAP_FAILED)
            return false;
        memset(more, 1, MIB);
    }
    return wait_for_limiter();
}

static bool fork_children(const char *count)
{
    for (long left = strtol(count, NULL, 10); left > 0; left--) {
        pid_t child = fork();
        if (child == 0)
            _exit((int)sleep(3));
        if (child < 0) {
            wait_for_limiter();
            return false;
        }
    }
    return wait_for_limiter();
}

static bool write_bytes(int fd, const char *bytes)
{
    memset(block, 'x', sizeof block);
    for (uint64_t left = strtoull(bytes, NULL, 10); left; left = excess(left, sizeof block))
        if (write_all(fd, block, sizeof block) < 0)
            return false;
    return true;
}

static bool fill_disk(const char *bytes)
{
    return write_bytes(open("/tmp/filler", O_WRONLY | O_CREAT | O_CLOEXEC, 0600), bytes);
}

static bool flood_stdout(const char *bytes)
{
    return write_bytes(STDOUT_FILENO, bytes);
}

static bool connect_to(const char *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtol(port, NULL, 10)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    return connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof address) == 0;
}

static bool read_canary(const char *path)
{
    return read_text_at(AT_FDCWD, path, block, sizeof block) >= 0;
}

static bool find_variable(const char *unused)
{
    (void)unused;
    ssize_t length = read_text_at(AT_FDCWD, "/proc/1/environ", block, sizeof block);
    return getenv(CANARY_VARIABLE) ||
           (length > 0 && memmem(block, (size_t)length, CANARY_VARIABLE, strlen(CANARY_VARIABLE)));
}

/* Runs twice: the first run creates the files, and the second must not find them. */
static bool find_earlier_state(const char *unused)
{
    (void)unused;
    bool found = false;
    for (size_t i = 0; i < LENGTH(state_files); i++)
        if (open(state_files[i], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) < 0)
            found = true;
    return found;
}

int probe_main(const char *name, const char *argument)
{
    static const struct {
        const char *name;
        bool (*gets_through)(const char *argument);
    } probes[] = {
        {"loop", spin},        {"memory", allocate},        {"processes", fork_children},
        {"disk", fill_disk},   {"stream", flood_stdout},    {"network", connect_to},
        {"file", read_canary}, {"variable", find_variable}, {"state", find_earlier_state},
    };
    for (size_t i = 0; i < LENGTH(probes); i++)
        if (same(name, probes[i].name))
            return probes[i].gets_through(argument) ? PROBE_GOT_THROUGH : PROBE_REFUSED;
    return same(name, "start") ? PROBE_REFUSED : EXIT_OWN_FAILURE; /* --doctor only needs a job to start */
}
