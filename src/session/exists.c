/* Whether a session's keeper still listens. It is not asked anything, so a stopped one delays nobody. */
#include "session/parts.h"

#include "base/fd.h"

bool session_is_gone(const char *id)
{
    struct sockaddr_un address;
    socklen_t length = keeper_address(keeper_name(id), &address);
    scoped_fd keeper = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (keeper < 0 || connect(keeper, (struct sockaddr *)&address, length) < 0)
        return errno == ECONNREFUSED;
    return !peer_is_caller(keeper);
}
