/* The job's sockets. It never has an internet socket: a Unix socket stands for each, and a name of the run's
 * own for each port of the loopback. The wall is that every address is one that the tracer wrote. */
#include "core/landlock/internal.h"

#include "util/path.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

enum { TYPE_MASK = 0xF, PATH_START = offsetof(struct sockaddr_un, sun_path) };

/* The tracer keeps what it knows of a socket in the socket's times, which the job cannot set. A new socket
 * may have an old one's times, so they also hold its inode number. No wall or limit rests on these facts. */
enum { IS_INET = 1, IS_DATAGRAM = 2, HAS_ADDRESS = 4, MARK_RANGE = 8 };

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
    if (fstat(socket, &status) < 0 || !S_ISSOCK(status.st_mode) ||
        (ino_t)status.st_mtime / MARK_RANGE != status.st_ino)
        return (struct socket_facts){0};
    return (struct socket_facts){(int)(status.st_mtime % MARK_RANGE), (uint16_t)(status.st_atime >> 16),
                                 (uint16_t)status.st_atime};
}

static void set_facts(const struct task *task, uint64_t fd, struct socket_facts facts)
{
    char name[PATH_MAX];
    scoped_fd socket = task_open_fd(task, (int)fd);
    struct stat status;
    if (fstat(socket, &status) < 0)
        return;
    const struct timespec times[] = {{(time_t)facts.port << 16 | facts.peer_port, 0},
                                     {(time_t)status.st_ino * MARK_RANGE + facts.marks, 0}};
    if (path_of_fd(socket, name) && starts_with(name, "socket:"))
        utimensat(AT_FDCWD, own_fd(socket).path, times, 0);
}

static long mark_socket(const struct task *task, const uint64_t *args, long fd)
{
    int marks =
        ((int)args[0] == AF_INET ? IS_INET : 0) | ((args[1] & TYPE_MASK) == SOCK_DGRAM ? IS_DATAGRAM : 0);
    set_facts(task, (uint64_t)fd, (struct socket_facts){.marks = marks});
    return fd;
}

static long on_socket(struct call *call)
{
    int family = (int)call->args[0], type = (int)call->args[1] & TYPE_MASK, protocol = (int)call->args[2];
    bool is_pair = same(call->handler->name, "socketpair");
    if (family == AF_VSOCK || family == AF_PACKET || family == AF_ALG ||
        (type == SOCK_RAW && (family == AF_INET || family == AF_INET6)))
        return note_attempt(false, "socket"), -EPERM;
    tracer->counts->has_met[LACKS_IPV6] |= family == AF_INET6 && type == SOCK_STREAM;
    if (family != AF_UNIX && (family != AF_INET || is_pair))
        return -EAFNOSUPPORT;
    if (type != SOCK_STREAM && type != SOCK_DGRAM && (type != SOCK_SEQPACKET || family == AF_INET))
        return -ESOCKTNOSUPPORT;
    if (family == AF_INET && protocol && protocol != (type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP))
        return -EPROTONOSUPPORT;
    /* A datagram socket could send to any address, with no call that the tracer sees. */
    if (type == SOCK_DGRAM)
        call->args[1] = (call->args[1] & ~(uint64_t)TYPE_MASK) | SOCK_SEQPACKET;
    if (family == AF_INET) {
        call->args[0] = AF_UNIX;
        call->args[2] = 0;
    }
    if (!is_pair && (family == AF_INET || type == SOCK_DGRAM))
        call->task->after = mark_socket;
    return PROCEED;
}

/* `length` may be a negative errno. */
static long use_address(struct call *call, const struct sockaddr_un *address, int length)
{
    if (length < 0)
        return length;
    call->args[1] = call_put(call, address, sizeof *address);
    call->args[2] = (uint64_t)length;
    return PROCEED;
}

static long use_path(struct call *call, const char *path)
{
    struct sockaddr_un address;
    return use_address(call, &address, address_of_path(&address, path));
}

static long use_port(struct call *call, uint16_t port)
{
    struct sockaddr_un address;
    call->task->port = port;
    return use_address(call, &address, address_of_port(&address, port));
}

static long refuse_datagrams(struct socket_facts facts)
{
    tracer->counts->has_met[facts.marks & IS_INET ? LACKS_UDP : LACKS_DATAGRAMS] = true;
    return -EOPNOTSUPP;
}

static bool is_loopback(const struct sockaddr_in *address)
{
    return address->sin_addr.s_addr == INADDR_ANY || ntohl(address->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

/* `args` are where the address is, and its length. */
static int read_address(const struct task *task, const uint64_t *args, union address *address)
{
    uint32_t length = (uint32_t)args[1];
    memset(address, 0, sizeof *address);
    if (length < sizeof address->family || length >= sizeof *address)
        return -EINVAL;
    if (!task_read(task, args[0], address, length))
        return -EFAULT;
    return address->family == AF_UNIX || address->family == AF_INET ? 0 : -EAFNOSUPPORT;
}

static long use_abstract_name(struct call *call, const union address *address)
{
    struct sockaddr_un own;
    uint32_t length = (uint32_t)call->args[2];
    return length > PATH_START
               ? use_address(call, &own,
                             address_of_name(&own, address->bytes + PATH_START + 1, length - PATH_START - 1))
               : use_port(call, port_choose_free());
}

static long note_own_port(const struct task *task, const uint64_t *args, long result)
{
    struct socket_facts facts = facts_of(task, args[0]);
    facts.port = task->port;
    set_facts(task, args[0], facts);
    return result;
}

static long note_own_address(const struct task *task, const uint64_t *args, long result)
{
    struct socket_facts facts = facts_of(task, args[0]);
    set_facts(task, args[0], (struct socket_facts){facts.marks | HAS_ADDRESS, task->port, 0});
    return result;
}

static long bind_to_port(struct call *call, const struct sockaddr_in *address)
{
    uint16_t port = ntohs(address->sin_port);
    if (port && port < IPPORT_RESERVED)
        return -EACCES;
    if (!port && !(port = port_choose_free()))
        return -EADDRINUSE;
    call->task->after = address->sin_addr.s_addr ? note_own_address : note_own_port;
    return use_port(call, port);
}

static void name_short_path(const struct task *task, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/" SCRATCH_TMP "/.sbxrun-socket-%d", tracer->scratch, task->tid);
}

/* The job could have changed its address meanwhile, or any folder on either path. */
static long move_socket(const struct task *task, const uint64_t *args, long result)
{
    union address address;
    struct location to = {0};
    char from[PATH_MAX];
    name_short_path(task, from);
    char *slash = read_address(task, args + 1, &address) == 0 &&
                          resolve(task, AT_FDCWD, address.bytes + PATH_START, false, &to) == 0
                      ? strrchr(to.host, '/')
                      : NULL;
    if (slash)
        *slash = '\0';
    scoped_fd folder = slash ? open(to.host, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    errno = EACCES;
    if (slash && is_in_scratch(folder) && renameat2(AT_FDCWD, from, folder, slash + 1, RENAME_NOREPLACE) == 0)
        return result;
    result = errno == EEXIST ? -EADDRINUSE : -errno;
    scoped_fd left = open(from, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (left >= 0 && unlink(from) == 0)
        disk_hold_if_deleted(left);
    return result;
}

/* An address holds 108 bytes, and the host's form of a path is longer than the job's. */
static long bind_to_path(struct call *call, const char *path)
{
    struct location location = {0};
    struct stat status;
    int outcome = resolve(call->task, AT_FDCWD, path, false, &location);
    if (outcome < 0 || location.area != AREA_WRITABLE)
        return outcome < 0 ? outcome : -EROFS;
    long answer = use_path(call, location.host);
    if (answer != -ENAMETOOLONG)
        return answer;
    if (lstat(location.host, &status) == 0)
        return -EADDRINUSE;
    name_short_path(call->task, location.host);
    call->task->after = move_socket;
    return use_path(call, location.host);
}

static long on_bind(struct call *call)
{
    union address address;
    struct socket_facts facts = facts_of(call->task, call->args[0]);
    int outcome = read_address(call->task, call->args + 1, &address);
    if (outcome < 0 || (facts.marks & IS_DATAGRAM))
        return outcome < 0 ? outcome : refuse_datagrams(facts);
    if (address.family == AF_INET)
        return is_loopback(&address.inet) ? bind_to_port(call, &address.inet) : -EADDRNOTAVAIL;
    return address.local.sun_path[0] ? bind_to_path(call, address.bytes + PATH_START)
                                     : use_abstract_name(call, &address);
}

static long refuse_network(const struct sockaddr_in *address)
{
    char host[INET_ADDRSTRLEN], text[sizeof host + 8];
    snprintf(text, sizeof text, "%s:%u", inet_ntop(AF_INET, &address->sin_addr, host, sizeof host),
             ntohs(address->sin_port));
    return note_attempt(true, text), -ENETUNREACH;
}

static long note_connection(const struct task *task, const uint64_t *args, long result)
{
    struct socket_facts facts = facts_of(task, args[0]);
    connections_add();
    if (facts.marks & IS_INET)
        set_facts(task, args[0],
                  (struct socket_facts){facts.marks | HAS_ADDRESS, facts.port ? facts.port : port_choose(),
                                        task->port});
    return result;
}

static long connect_to_port(struct call *call, const struct sockaddr_in *address)
{
    char path[PATH_MAX];
    uint16_t port = call->task->port = ntohs(address->sin_port);
    if (!is_loopback(address))
        return refuse_network(address);
    /* getaddrinfo puts first the addresses to which this succeeds. If none did, it would offer IPv6. */
    struct socket_facts facts = facts_of(call->task, call->args[0]);
    if (facts.marks & IS_DATAGRAM) {
        set_facts(call->task, call->args[0],
                  (struct socket_facts){facts.marks | HAS_ADDRESS, port_choose(), port});
        return 0;
    }
    const struct network_spec *network = &tracer->setup.spec->network;
    struct tcp_address wanted = tcp_address_of((const struct sockaddr *)address);
    for (size_t i = 0; i < network->listeners.count; i++)
        if (tcp_address_equals(&network->listeners.items[i], &wanted)) {
            snprintf(path, sizeof path, "%s/" PROXY_SOCKET, tracer->store, i);
            return use_path(call, path);
        }
    return use_port(call, port);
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
    make_store_folder(STORE_SOCKETS);
    unlink(location.host);
    if (linkat(AT_FDCWD, own_fd(socket).path, AT_FDCWD, location.host, AT_SYMLINK_FOLLOW) < 0)
        return -errno;
    return use_path(call, location.host);
}

static long on_connect(struct call *call)
{
    union address address;
    int outcome = read_address(call->task, call->args + 1, &address);
    if (outcome < 0)
        return outcome;
    call->task->after = note_connection;
    if (address.family == AF_INET)
        return connect_to_port(call, &address.inet);
    return address.local.sun_path[0] ? connect_to_path(call, address.bytes + PATH_START)
                                     : use_abstract_name(call, &address);
}

/* Only for the report: the kernel ignores the address. */
static long on_send(struct call *call)
{
    union address address;
    struct socket_facts facts = facts_of(call->task, call->args[0]);
    if (!(facts.marks & IS_DATAGRAM) || read_address(call->task, call->args + 4, &address) < 0)
        return PROCEED;
    return address.family == AF_INET && !is_loopback(&address.inet) ? refuse_network(&address.inet)
                                                                    : refuse_datagrams(facts);
}

static long on_listen(struct call *call)
{
    struct socket_facts facts = facts_of(call->task, call->args[0]);
    if ((facts.marks & (IS_INET | IS_DATAGRAM)) != IS_INET)
        return PROCEED;
    if ((call->binds_first = !facts.port))
        return bind_to_port(call, &(struct sockaddr_in){0});
    /* With a full backlog, a TCP client would try again where this one would fail. */
    call->args[1] = SOMAXCONN;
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

static long give_address(const struct task *task, const uint64_t *args, uint16_t port, bool has_address)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(port),
                                  .sin_addr.s_addr = htonl(has_address ? INADDR_LOOPBACK : INADDR_ANY)};
    return give_value(task, args + 1, &address, sizeof address);
}

static long describe_connection(const struct task *task, const uint64_t *args, long fd)
{
    struct socket_facts facts = {IS_INET | HAS_ADDRESS, facts_of(task, args[0]).port, port_choose()};
    set_facts(task, (uint64_t)fd, facts);
    if (args[1])
        give_address(task, args, facts.peer_port, true);
    return fd;
}

static long on_accept(struct call *call)
{
    if (facts_of(call->task, call->args[0]).marks & IS_INET) {
        call->args[1] = call->args[2] = 0;
        call->task->after = describe_connection;
    }
    return PROCEED;
}

/* If the job gave too little room for the host's form, it keeps the part of that which fitted. */
static long translate_name(const struct task *task, const uint64_t *args, long result)
{
    struct sockaddr_un address = {0};
    socklen_t length;
    if (!task_read(task, args[2], &length, sizeof length) || length > MIN(task->room, sizeof address) ||
        !task_read(task, args[1], &address, length))
        return result;
    length = address_for_job(&address, length);
    task_write(task, args[2], &task->room, sizeof task->room);
    return give_value(task, args + 1, &address, length);
}

static long on_get_name(struct call *call)
{
    struct socket_facts facts = facts_of(call->task, call->args[0]);
    if (!(facts.marks & IS_INET)) {
        if (task_read(call->task, call->args[2], &call->task->room, sizeof call->task->room))
            call->task->after = translate_name;
        return PROCEED;
    }
    if (same(call->handler->name, "getsockname"))
        return give_address(call->task, call->args, facts.port, facts.marks & HAS_ADDRESS);
    return facts.peer_port ? give_address(call->task, call->args, facts.peer_port, true) : -ENOTCONN;
}

static long on_get_option(struct call *call)
{
    int level = (int)call->args[1], option = (int)call->args[2];
    if ((level == SOL_SOCKET && option != SO_DOMAIN && option != SO_PROTOCOL) ||
        !(facts_of(call->task, call->args[0]).marks & IS_INET))
        return PROCEED;
    /* A Unix socket never delays. */
    int value = level != SOL_SOCKET   ? level == IPPROTO_TCP && option == TCP_NODELAY
                : option == SO_DOMAIN ? AF_INET
                                      : IPPROTO_TCP;
    return give_value(call->task, call->args + 3, &value, sizeof value);
}

static long on_set_option(struct call *call)
{
    int option = (int)call->args[2], value;
    bool is_size = (int)call->args[1] == SOL_SOCKET && (option == SO_SNDBUF || option == SO_RCVBUF);
    /* Servers give up if they cannot tune TCP, and on the loopback its options change nothing that they need.
     */
    if (!is_size)
        return facts_of(call->task, call->args[0]).marks & IS_INET ? 0 : PROCEED;
    if (!task_read(call->task, call->args[3], &value, sizeof value))
        return -EFAULT;
    value = (int)MIN((unsigned)value, MAX_BUFFER_REQUEST);
    call->args[3] = call_put(call, &value, sizeof value);
    return PROCEED;
}

const struct handler socket_handlers[] = {
    {.name = "socket", on_socket},
    {.name = "socketpair", on_socket},
    {.name = "bind", on_bind},
    {.name = "connect", on_connect},
    {.name = "sendto", on_send},
    {.name = "listen", on_listen},
    {.name = "accept", on_accept},
    {.name = "accept4", on_accept},
    {.name = "getsockname", on_get_name},
    {.name = "getpeername", on_get_name},
    {.name = "setsockopt", on_set_option},
    {.name = "getsockopt", on_get_option},
    {0},
};
