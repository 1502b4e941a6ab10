/* The job's sockets. It never has an internet socket: a Unix socket stands for each, and a name of the run's
 * own for each port of the loopback. The wall is that every address is one that the tracer wrote. */
#include "core/landlock/internal.h"

#include "util/random_id.h"

#include <arpa/inet.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
    TYPE_MASK = 0xF,
    FIRST_CHOSEN_PORT = 32768,
    CHOSEN_PORTS = 28000,
    PATH_START = offsetof(struct sockaddr_un, sun_path)
};

union address {
    sa_family_t family;
    struct sockaddr_in inet;
    struct sockaddr_un local;
    char bytes[sizeof(struct sockaddr_storage) + 1];
};

struct socket_facts {
    int marks;
    uint16_t port, peer_port;
};

static struct socket_facts facts_of(const struct task *task, uint64_t fd)
{
    struct stat status;
    scoped_fd socket = task_open_fd(task, (int)fd);
    if (fstat(socket, &status) < 0 || !S_ISSOCK(status.st_mode) || !socket_marks(&status))
        return (struct socket_facts){0};
    return (struct socket_facts){socket_marks(&status), (uint16_t)(status.st_atime >> 16),
                                 (uint16_t)status.st_atime};
}

static void set_facts(const struct task *task, uint64_t fd, struct socket_facts facts)
{
    char name[PATH_MAX];
    scoped_fd socket = task_open_fd(task, (int)fd);
    struct stat status;
    if (fstat(socket, &status) < 0)
        return;
    facts.marks |= socket_marks(&status) & SOCKET_LISTENS;
    const struct timespec times[] = {{(time_t)facts.port << 16 | facts.peer_port, 0},
                                     {(time_t)status.st_ino * SOCKET_MARK_RANGE + facts.marks, 0}};
    if (path_of_fd(socket, name) && starts_with(name, "socket:"))
        utimensat(AT_FDCWD, own_fd(socket).path, times, 0);
}

static uint16_t choose_port(void)
{
    static unsigned chosen;
    return (uint16_t)(FIRST_CHOSEN_PORT + chosen++ % CHOSEN_PORTS);
}

static void mark_as_inet(const struct task *task, const uint64_t *args, long fd)
{
    (void)args;
    set_facts(task, (uint64_t)fd, (struct socket_facts){.marks = SOCKET_IS_INET});
}

static long on_socket(struct call *call)
{
    int family = (int)call->args[0], type = (int)call->args[1] & TYPE_MASK;
    if (family != AF_UNIX && (family != AF_INET || !same(call->handler->name, "socket")))
        return -EAFNOSUPPORT;
    if (type != SOCK_STREAM && type != SOCK_DGRAM && type != SOCK_SEQPACKET)
        return note_attempt(false, "socket"), -EPERM;
    /* A datagram socket could send to any address, with no call that the tracer sees. */
    if (type == SOCK_DGRAM)
        call->args[1] = (call->args[1] & ~(uint64_t)TYPE_MASK) | SOCK_SEQPACKET;
    if (family == AF_INET) {
        call->args[0] = AF_UNIX;
        call->args[2] = 0;
        call->task->after = mark_as_inet;
    }
    return PROCEED;
}

/* An empty `path` stands for the abstract name in `name`. */
static long use_address(struct call *call, const char *path, const char *name, size_t name_length)
{
    static char prefix[2 * ID_BYTES + 1];
    enum { PREFIX_BYTES = 20 };
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!*prefix)
        random_id(prefix);
    size_t own = name_length > PREFIX_BYTES && memcmp(name, prefix, PREFIX_BYTES) == 0 ? 0 : PREFIX_BYTES;
    size_t length = *path ? strlen(path) + 1 : 1 + own + name_length;
    if (length > sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, strlen(path));
    if (!*path)
        memcpy(mempcpy(address.sun_path + 1, prefix, own), name, name_length);
    call->args[1] = call_put(call, &address, sizeof address);
    call->args[2] = PATH_START + length;
    return PROCEED;
}

static long use_port(struct call *call, uint16_t port)
{
    char name[16];
    return use_address(call, "", name, (size_t)snprintf(name, sizeof name, ":%u", port));
}

static bool is_loopback(const struct sockaddr_in *address)
{
    return address->sin_addr.s_addr == INADDR_ANY || ntohl(address->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static int read_address(const struct call *call, union address *address)
{
    uint32_t length = (uint32_t)call->args[2];
    memset(address, 0, sizeof *address);
    if (length < sizeof address->family || length >= sizeof *address)
        return -EINVAL;
    if (!task_read(call->task, call->args[1], address, length))
        return -EFAULT;
    return address->family == AF_UNIX || address->family == AF_INET ? 0 : -EAFNOSUPPORT;
}

static long use_abstract_name(struct call *call, const union address *address)
{
    uint32_t length = (uint32_t)call->args[2];
    return length > PATH_START
               ? use_address(call, "", address->bytes + PATH_START + 1, length - PATH_START - 1)
               : use_port(call, choose_port());
}

static long on_bind(struct call *call)
{
    union address address;
    struct location location = {0};
    int outcome = read_address(call, &address);
    if (outcome < 0)
        return outcome;
    if (address.family == AF_INET) {
        struct socket_facts facts = facts_of(call->task, call->args[0]);
        if (!is_loopback(&address.inet))
            return -EADDRNOTAVAIL;
        facts.port = address.inet.sin_port ? ntohs(address.inet.sin_port) : choose_port();
        if (facts.port < IPPORT_RESERVED)
            return -EACCES;
        set_facts(call->task, call->args[0], facts);
        return use_port(call, facts.port);
    }
    if (!address.local.sun_path[0])
        return use_abstract_name(call, &address);
    outcome = resolve(call->task, AT_FDCWD, address.bytes + PATH_START, false, &location);
    return outcome < 0                      ? outcome
           : location.area != AREA_WRITABLE ? -EROFS
                                            : use_address(call, location.host, "", 0);
}

static long connect_to_port(struct call *call, const struct sockaddr_in *address)
{
    char text[PATH_MAX];
    struct socket_facts facts = facts_of(call->task, call->args[0]);
    facts.peer_port = ntohs(address->sin_port);
    if (!is_loopback(address)) {
        char host[INET_ADDRSTRLEN];
        snprintf(text, sizeof text, "%s:%u", inet_ntop(AF_INET, &address->sin_addr, host, sizeof host),
                 facts.peer_port);
        return note_attempt(true, text), -ENETUNREACH;
    }
    facts.port = facts.port ? facts.port : choose_port();
    set_facts(call->task, call->args[0], facts);
    snprintf(text, sizeof text, "%s/" PROXY_SOCKET, tracer->store);
    return facts.peer_port == PROXY_PORT && tracer->setup.spec->network.has_proxy
               ? use_address(call, text, "", 0)
               : use_port(call, facts.peer_port);
}

/* The job could swap a name on the path for a link to a socket of the host's. So it connects to a hard link
 * of the socket that was checked, in a folder that it cannot change. */
static long connect_to_path(struct call *call, const char *path)
{
    struct location location = {0};
    struct stat status;
    int outcome = resolve(call->task, AT_FDCWD, path, true, &location);
    scoped_fd socket = outcome < 0 ? -1 : open(location.host, O_PATH | O_CLOEXEC);
    if (socket < 0)
        return outcome < 0 ? outcome : -errno;
    if (fstat(socket, &status) < 0 || !S_ISSOCK(status.st_mode) || !is_in_scratch(socket) ||
        !task_take_slot(call->task))
        return -ECONNREFUSED;
    snprintf(location.host, PATH_MAX, "%s/" STORE_SOCKETS "/%u", tracer->store, call->task->slot);
    unlink(location.host);
    if (linkat(AT_FDCWD, own_fd(socket).path, AT_FDCWD, location.host, AT_SYMLINK_FOLLOW) < 0)
        return -errno;
    return use_address(call, location.host, "", 0);
}

static long on_connect(struct call *call)
{
    union address address;
    int outcome = read_address(call, &address);
    if (outcome < 0)
        return outcome;
    if (address.family == AF_INET)
        return connect_to_port(call, &address.inet);
    return address.local.sun_path[0] ? connect_to_path(call, address.bytes + PATH_START)
                                     : use_abstract_name(call, &address);
}

/* The watchdog cannot see what waiting connections hold, and charges a listener for a full backlog. */
static long on_listen(struct call *call)
{
    struct socket_facts facts = facts_of(call->task, call->args[0]);
    facts.marks |= SOCKET_LISTENS;
    set_facts(call->task, call->args[0], facts);
    call->args[1] = MIN((uint32_t)call->args[1], MAX_BACKLOG - 1);
    return PROCEED;
}

/* `args` are where the value goes, and where its length is. */
static long give_value(const struct task *task, const uint64_t *args, const void *value, socklen_t length)
{
    socklen_t room;
    return task_read(task, args[1], &room, sizeof room) &&
                   task_write(task, args[0], value, MIN(room, length)) &&
                   task_write(task, args[1], &length, sizeof length)
               ? 0
               : -EFAULT;
}

static long give_address(const struct task *task, const uint64_t *args, uint16_t port)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(port),
                                  .sin_addr.s_addr = htonl(port ? INADDR_LOOPBACK : INADDR_ANY)};
    return give_value(task, args + 1, &address, sizeof address);
}

static void describe_connection(const struct task *task, const uint64_t *args, long fd)
{
    struct socket_facts facts = {SOCKET_IS_INET, facts_of(task, args[0]).port, choose_port()};
    set_facts(task, (uint64_t)fd, facts);
    if (args[1])
        give_address(task, args, facts.peer_port);
}

static long on_accept(struct call *call)
{
    if (facts_of(call->task, call->args[0]).marks & SOCKET_IS_INET) {
        call->args[1] = call->args[2] = 0;
        call->task->after = describe_connection;
    }
    return PROCEED;
}

static long on_get_name(struct call *call)
{
    struct socket_facts facts = facts_of(call->task, call->args[0]);
    if (!(facts.marks & SOCKET_IS_INET))
        return PROCEED;
    if (same(call->handler->name, "getsockname"))
        return give_address(call->task, call->args, facts.port);
    return facts.peer_port ? give_address(call->task, call->args, facts.peer_port) : -ENOTCONN;
}

static long on_get_option(struct call *call)
{
    int level = (int)call->args[1], option = (int)call->args[2];
    if ((level == SOL_SOCKET && option != SO_DOMAIN && option != SO_PROTOCOL) ||
        !(facts_of(call->task, call->args[0]).marks & SOCKET_IS_INET))
        return PROCEED;
    int value = level != SOL_SOCKET ? 0 : option == SO_DOMAIN ? AF_INET : IPPROTO_TCP;
    return give_value(call->task, call->args + 3, &value, sizeof value);
}

const struct handler socket_handlers[] = {
    {.name = "socket", on_socket},
    {.name = "socketpair", on_socket},
    {.name = "bind", on_bind},
    {.name = "connect", on_connect},
    {.name = "listen", on_listen},
    {.name = "accept", on_accept},
    {.name = "accept4", on_accept},
    {.name = "getsockname", on_get_name},
    {.name = "getpeername", on_get_name},
    {.name = "getsockopt", on_get_option},
    {0},
};
