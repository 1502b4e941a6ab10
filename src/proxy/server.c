/* Run by the proxy: reads the secrets, which no other process does, and accepts the job's connections. It
 * distrusts both the job and the servers. */
#include "proxy/connection.h"

#include "util/fd.h"
#include "util/text.h"

#include <ifaddrs.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum { MAX_SECRET_BYTES = 16384, STACK_BYTES = 524288 };

static int read_secret(struct proxy *proxy, const struct credential *credential, struct error *error)
{
    scoped_buffer secret = {.limit = MAX_SECRET_BYTES};
    const char *value = credential->variable ? getenv(credential->variable) : NULL;
    if (value)
        buffer_add_string(&secret, value);
    if (credential->file && buffer_read_file(&secret, AT_FDCWD, credential->file) < 0)
        return fail_errno(error, "cannot read %s", credential->file);
    while (secret.length && !secret.overflowed && strchr(" \t\r\n", secret.data[secret.length - 1]))
        buffer_truncate(&secret, secret.length - 1);
    /* A server drops the space around a header's value, and would echo a form that is not masked. */
    buffer_drop_front(&secret, starts_with(buffer_text(&secret), "\xEF\xBB\xBF") ? 3 : 0);
    buffer_drop_front(&secret, strspn(buffer_text(&secret), " \t"));
    const char *source = credential->file ? credential->file : credential->variable;
    if (!secret.length)
        return fail(error, "%s is %s; put the secret in it", source,
                    credential->file ? "empty" : "not set, or is empty");
    if (secret.overflowed || strlen(secret.data) != secret.length || !is_plain_text(secret.data))
        return fail(error, "%s must be one line of text, of at most 16K", source);
    PUSH(proxy->secrets, arena_string(secret.data));
    return 0;
}

int proxy_prepare(struct proxy *proxy, struct buffer *authority, struct error *error)
{
    FOR_EACH (credential, proxy->network->credentials)
        if (read_secret(proxy, credential, error) < 0)
            return fail_within(error, "[credential %s]", credential->name);

    struct ifaddrs *interfaces;
    struct in6_addr address;
    if (getifaddrs(&interfaces) < 0)
        return fail_errno(error, "cannot list this host's own addresses");
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next)
        if (address_of_socket(interface->ifa_addr, &address))
            PUSH(proxy->own_addresses, address);
    freeifaddrs(interfaces);
    return proxy->network->opens_tls ? tls_start(proxy->network, authority, error) : 0;
}

/* Threads start on demand, up to MAX_CONNECTIONS. Below that limit, one always waits for a connection. */
static struct {
    const struct proxy *proxy;
    int listeners; /* an epoll descriptor */
    pthread_attr_t attributes;
    atomic_int started, waiting;
} pool;

bool proxy_is_full(void)
{
    return pool.waiting == 0 && pool.started >= MAX_CONNECTIONS;
}

/* A listener wakes one thread, and no other until it is watched again. */
static int watch_listener(int operation, int fd)
{
    return epoll_ctl(pool.listeners, operation, fd,
                     &(struct epoll_event){EPOLLIN | EPOLLONESHOT, {.fd = fd}});
}

static int accept_next(void)
{
    for (struct epoll_event ready;;) {
        if (TEMP_FAILURE_RETRY(epoll_wait(pool.listeners, &ready, 1, -1)) < 0)
            _exit(EXIT_OWN_FAILURE);
        int fd = accept4(ready.data.fd, NULL, NULL, SOCK_CLOEXEC);
        if (watch_listener(EPOLL_CTL_MOD, ready.data.fd) < 0)
            _exit(EXIT_OWN_FAILURE);
        if (fd >= 0)
            return fd;
        if (errno == EMFILE) /* until another connection ends */
            poll(NULL, 0, 10);
        else if (errno != ECONNABORTED && errno != EINTR && errno != EAGAIN)
            _exit(EXIT_OWN_FAILURE);
    }
}

/* A supervisor that died before the death signal was set shows here, as the end of the socket. */
static int receive_listeners(int control)
{
    pool.listeners = epoll_create1(EPOLL_CLOEXEC);
    for (int fd; receive_with_fds(control, &(char){0}, 1, &fd, 1) == 1;) {
        if (fd < 0)
            return 0;
        if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || watch_listener(EPOLL_CTL_ADD, fd) < 0)
            break;
    }
    return -1;
}

static void *accept_connections(void *unused)
{
    for (;;) {
        pool.waiting++;
        int fd = accept_next();
        pthread_t another;
        if (--pool.waiting == 0 && pool.started < MAX_CONNECTIONS && pool.started++ < MAX_CONNECTIONS &&
            pthread_create(&another, &pool.attributes, accept_connections, NULL) != 0)
            pool.started--;
        connection_serve(pool.proxy, fd);
    }
    return unused;
}

void proxy_serve(const struct proxy *proxy, int control)
{
    pool.proxy = proxy;
    pool.started = 1;
    mallopt(M_ARENA_MAX, 1);
    if (receive_listeners(control) == 0 && pthread_attr_init(&pool.attributes) == 0 &&
        pthread_attr_setstacksize(&pool.attributes, STACK_BYTES) == 0)
        accept_connections(NULL);
    _exit(EXIT_OWN_FAILURE);
}
