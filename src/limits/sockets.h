/* Lets the supervisor query the job's sockets. `diag` is a sock_diag socket made inside the sandbox. */
#pragma once

#include "util/memory.h"

#include <stdint.h>
#include <sys/stat.h>

struct socket_totals {
    uint64_t count, bytes;
    const inode_list *only; /* the sorted inodes of the Unix stream sockets to count; NULL for every socket */
    uint64_t matches;
    const struct stat *file; /* if given, only the Unix sockets that are bound to it match */
};

/* Unix sockets, and TCP and UDP ones. A kind whose sock_diag module is not loaded is left out. */
struct socket_totals sockets_measure_local(int diag);
struct socket_totals sockets_measure_internet(int diag);
struct socket_totals sockets_measure_streams(int diag, const inode_list *only);
bool sockets_has_file(int diag, const struct stat *file);
/* 1 if some TCP socket listens on the port, 0 if none does, -1 if the kernel cannot say. */
int sockets_has_listener(int diag, uint16_t port);
