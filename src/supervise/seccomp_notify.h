/* Answers the calls that the filter reports, and records those that the walls will refuse. */
#pragma once

#include "core/host_addresses.h"
#include "limits/limiter.h"
#include "supervise/call_restart.h"
#include "supervise/debuggers.h"
#include "supervise/job_writes.h"

enum { MAX_UNANSWERED_PORTS = 32 };

struct seccomp_notify {
    const struct sandbox *sandbox;
    struct limiter *limiter;
    struct blocked *blocked;
    struct wildcard_names *names; /* NULL if there is no proxy */
    struct job_writes *writes;    /* NULL unless the job works in place */
    int guard;
    struct restarter restarter;
    struct debuggers debuggers;
    bool has_terminal; /* the job has opened a pseudo-terminal */
    /* Connections to the loopback where nothing listened. They are dropped if the job later listens there. */
    struct unanswered {
        uint16_t port;
        uint64_t count;
        char detail[64];
    } unanswered[MAX_UNANSWERED_PORTS];
    size_t unanswered_count;
    uint16_t last_own_port;
};

void notify_watch_writes(struct seccomp_notify *notify, int guard, struct job_writes *writes);

/* Each handles one event, so that a flood cannot hold up the loop. */
void notify_handle_call(struct seccomp_notify *notify);
void notify_handle_dns_query(struct seccomp_notify *notify);
/* Adds the connections to the loopback that found nobody listening to the blocked attempts. */
void notify_report_ports(struct seccomp_notify *notify);
void notify_finish(struct seccomp_notify *notify);

/* Whether to report this absolute, tidy path. It never looks at the host. */
bool path_is_outside_view(const struct sandbox_spec *spec, const char *path);
/* Whether the path is under /tmp and starts with a name that the job's own /tmp does not have. */
bool path_is_hosts_temporary(const struct sandbox *sandbox, const char *path);
/* The name that a DNS query asks about, and the length of the query up to the end of its question; or 0. */
size_t dns_question(const unsigned char *packet, size_t length, char name[256]);
/* Whether it is where a database, or Docker, listens on a host. The host is not looked at. */
bool socket_is_hosts_service(const struct sandbox_spec *spec, const char *path);
