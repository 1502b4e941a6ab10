/* Part of the build tool. The kernel's time to load a filter grows with its length, and libseccomp spends an
 * instruction on each call. This rewrites a filter to test ranges of calls, at under a third of the length.
 */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_CALL_NUMBER = 1024 };

struct program {
    struct sock_filter steps[BPF_MAXINSNS];
    size_t length;
};

void require(bool holds, const char *what, const char *subject);
void compact(const struct program *original, uint32_t architecture, struct program *compacted);
/* Runs both on every call number, with each combination of the values that the original tests for. */
void require_same_verdicts(const struct program *original, const struct program *compacted,
                           uint32_t architecture);
