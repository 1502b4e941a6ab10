/* Picks the job's cores so that parallel runs spread out.
 *
 * A run claims a seat on a core by binding an abstract socket name: there is no file and no daemon, and the
 * claim ends with the process. Claims only steer the choice, so someone who squats on them gains nothing. */
#include "policy/internal.h"

#include "util/fd.h"

#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

/* A run that is given more cores than MAX_CLAIMS leaves the rest unclaimed, to save descriptors. */
enum { SEATS_PER_CORE = 32, MAX_CLAIMS = 64 };

static ARRAY(int) claims;

static bool claim(int *spare_socket, size_t core, unsigned seat)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "sbxrun/core/%zu/%u", core, seat);
    if (*spare_socket < 0)
        *spare_socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (*spare_socket < 0)
        return true;
    if (bind(*spare_socket, (struct sockaddr *)&name,
             (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)) < 0)
        return errno != EADDRINUSE;
    PUSH(claims, take_fd(spare_socket));
    return true;
}

void cpus_release(void)
{
    while (claims.count)
        close_fd(&claims.items[--claims.count]);
}

int cpus_choose(struct policy *policy, struct error *error)
{
    cpu_set_t allowed;
    if (policy->request->cores)
        allowed = *policy->request->cores;
    else if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return fail_errno(error, "cannot find which CPUs may be used");
    unsigned wanted = (unsigned)((policy->spec.limits.millicpus + 999) / 1000);
    if (wanted >= (unsigned)CPU_COUNT(&allowed) || policy->request->kind == JOB_NONE) {
        policy->spec.cpus = allowed;
        policy->spec.cpu_count = (unsigned)CPU_COUNT(&allowed);
        return 0;
    }

    scoped_fd spare_socket = -1;
    size_t first = (size_t)sched_getcpu();
    for (unsigned seat = 0; policy->spec.cpu_count < wanted; seat++)
        for (size_t i = 0; i < CPU_SETSIZE && policy->spec.cpu_count < wanted; i++) {
            size_t core = (first + i) % CPU_SETSIZE;
            if (!CPU_ISSET(core, &allowed) || CPU_ISSET(core, &policy->spec.cpus))
                continue;
            if (seat >= SEATS_PER_CORE || policy->spec.cpu_count >= MAX_CLAIMS ||
                claim(&spare_socket, core, seat)) {
                CPU_SET(core, &policy->spec.cpus);
                policy->spec.cpu_count++;
            }
        }
    return 0;
}
