/* The two loopbacks that a published port joins: the job's and the host's. */
#pragma once

#include "backend/backend.h"

enum { FAMILIES = 2 /* IPv4, then IPv6 */ };

struct port_set {
    uint8_t bits[(UINT16_MAX + 1) / 8];
};

static inline void port_set_add(struct port_set *set, uint16_t port)
{
    set->bits[port / 8] |= (uint8_t)(1U << port % 8);
}

static inline bool port_set_has(const struct port_set *set, uint16_t port)
{
    return set->bits[port / 8] >> port % 8 & 1;
}

/* Adds the ports on which a connection to 127.0.0.1 or ::1 would find a listener in the sandbox. */
int loopback_find_listeners(const struct job_loopback *loopback, struct port_set *ports);
/* Begins a connection to the job. The caller must be in the job's network namespace, if it has one. */
int loopback_connect(const struct job_loopback *loopback, unsigned family, uint16_t port);
/* Listens on 127.0.0.1 and on ::1, or on neither. A host with no ::1 gets -1 for that one. */
int loopback_listen(uint16_t port, int listeners[FAMILIES]);
