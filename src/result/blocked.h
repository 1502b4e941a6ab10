/* What a job tried and was refused. The list has a fixed size, however many attempts there are. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum blocked_kind { BLOCKED_NETWORK, BLOCKED_SYSCALL, BLOCKED_PATH, BLOCKED_OUTPUT, BLOCKED_KINDS };

/* Each kind has its own share, so that noise of one kind cannot crowd out another. */
enum { BLOCKED_PER_KIND = 32, BLOCKED_DETAIL_BYTES = 320 };

#define BLOCKED_OVERFLOW "(others, not listed)"
/* In brackets after a host that is allowed, which the job tried to reach without the proxy. */
#define BLOCKED_DIRECT "allowed, but the client went round the proxy"
/* Begins the reason in brackets after a host that is allowed, to which the proxy could not connect. */
#define BLOCKED_UNREACHED "allowed, but not reached: "

struct blocked_attempt {
    enum blocked_kind kind;
    uint64_t count;
    char detail[BLOCKED_DETAIL_BYTES]; /* plain text */
};

struct blocked {
    size_t count, of_kind[BLOCKED_KINDS];
    struct blocked_attempt *attempts;
};

void blocked_add(struct blocked *blocked, enum blocked_kind kind, const char *detail);
void blocked_add_many(struct blocked *blocked, enum blocked_kind kind, const char *detail, uint64_t count);
const char *blocked_kind_name(enum blocked_kind kind);
