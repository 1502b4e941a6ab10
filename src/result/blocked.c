/* Counts a job's blocked attempts. The job chooses their text, so it is escaped and cut to size. */
#include "result/blocked.h"

#include "util/text.h"

#include <stdio.h>

static struct blocked_attempt *find(const struct blocked *blocked, enum blocked_kind kind, const char *detail)
{
    for (size_t i = 0; i < blocked->count; i++)
        if (blocked->attempts[i].kind == kind && same(blocked->attempts[i].detail, detail))
            return &blocked->attempts[i];
    return NULL;
}

void blocked_add(struct blocked *blocked, enum blocked_kind kind, const char *detail)
{
    blocked_add_many(blocked, kind, detail, 1);
}

void blocked_add_many(struct blocked *blocked, enum blocked_kind kind, const char *detail, uint64_t count)
{
    scoped_buffer shown = {.limit = BLOCKED_DETAIL_BYTES - 1};
    add_escaped(&shown, detail);
    while (!utf8_is_valid(shown.data, shown.length))
        buffer_truncate(&shown, shown.length - 1);
    detail = buffer_text(&shown);

    struct blocked_attempt *attempt = find(blocked, kind, detail);
    if (!attempt && blocked->of_kind[kind] >= BLOCKED_PER_KIND) {
        detail = BLOCKED_OVERFLOW;
        attempt = find(blocked, kind, detail);
    }
    if (!attempt) {
        blocked->attempts = array_grow(blocked->attempts, blocked->count, sizeof *attempt);
        attempt = &blocked->attempts[blocked->count++];
        blocked->of_kind[kind]++;
        *attempt = (struct blocked_attempt){.kind = kind};
        snprintf(attempt->detail, sizeof attempt->detail, "%s", detail);
    }
    attempt->count += count;
}

const char *blocked_kind_name(enum blocked_kind kind)
{
    static const char *const names[BLOCKED_KINDS] = {"network", "syscall", "path", "output"};
    return names[kind];
}
