/* The address of a session server's abstract socket, and checks of who is at the other end of it. */
#include "run/session/internal.h"

#include "util/fd.h"
#include "util/sha256.h"

#include <stdio.h>
#include <string.h>

#define NAME_PREFIX "sbxrun/session/%u/"

const char *server_name_prefix(void)
{
    return arena_format(NAME_PREFIX, geteuid());
}

const char *server_name(const char *id)
{
    char hex[SHA256_HEX + 1];
    sha256_of(id, strlen(id), hex);
    /* An MCP server asks for each call, so this must not take memory. */
    static char name[sizeof(struct sockaddr_un)];
    snprintf(name, sizeof name, NAME_PREFIX "%s", geteuid(), hex);
    return name;
}

socklen_t server_address(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "%s", name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

struct ucred peer_of(int socket)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

bool peer_is_caller(int socket)
{
    return peer_of(socket).uid == geteuid();
}

/* Only connects, and sends no request, so a stopped session server cannot delay the caller. */
bool session_is_gone(const char *id)
{
    struct sockaddr_un address;
    socklen_t length = server_address(server_name(id), &address);
    scoped_fd server = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (server < 0 || connect(server, (struct sockaddr *)&address, length) < 0)
        return errno == ECONNREFUSED;
    return !peer_is_caller(server);
}
