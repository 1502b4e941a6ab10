/* Whether a session's keeper still listens. It is not asked anything, so a stopped one delays nobody. */
#include "run/session/internal.h"

#include "util/fd.h"

bool session_is_gone(const char *id)
{
    struct sockaddr_un address;
    socklen_t length = server_address(server_name(id), &address);
    scoped_fd server = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (server < 0 || connect(server, (struct sockaddr *)&address, length) < 0)
        return errno == ECONNREFUSED;
    return !peer_is_caller(server);
}
