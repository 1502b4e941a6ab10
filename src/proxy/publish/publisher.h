/* The publisher: the process that carries connections from the host's loopback to the job's. */
#pragma once

#include "proxy/publish/loopback.h"

enum { MAX_PUBLISHED_PORTS = 64 };

struct port_pair {
    uint16_t host, job;
};

struct publisher {
    pid_t pid; /* 0 if there is none */
    int control;
};

int publisher_start(struct publisher *publisher, const struct backend *backend, struct error *error);
/* Hands over the listeners, and closes them here. With NULL, the publisher closes those of `pair.host`. */
int publisher_set_port(const struct publisher *publisher, struct port_pair pair, int listeners[FAMILIES]);
/* Once the job is dead. What it had sent is still delivered to a client that reads within a second. */
void publisher_stop(struct publisher *publisher);

/* relay.c. Runs in the publisher, until `control` closes. */
_Noreturn void relay_published_ports(const struct job_loopback *loopback, int control);
