/* Questions about the sandbox's sockets, put to the kernel through a sock_diag socket made inside it. */
#pragma once

#include <stdint.h>

struct socket_census {
    uint64_t count, bytes;
};

/* Those that the kernel can list. One that it cannot, for want of a module, is left out. */
struct socket_census sockets_measure_local(int diag);
struct socket_census sockets_measure_internet(int diag);
/* 1 if some TCP socket listens on the port, 0 if none does, -1 if the kernel cannot say. */
int sockets_has_listener(int diag, uint16_t port);
