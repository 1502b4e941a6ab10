/* The error object. Callers add context as they return it, and only the front end prints it. */
#pragma once

#include "util/minmax.h"

#include <stdbool.h>

#define PRINTF_LIKE(format, first) __attribute__((__format__(__printf__, format, first)))

enum exit_status {
    EXIT_OUTPUT_REJECTED = 123,
    EXIT_TIMEOUT = 124,
    EXIT_OWN_FAILURE = 125,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
    EXIT_CEILING = 137,
};

struct error {
    char text[2048];
    int exit_status;
    int number; /* the errno behind it, or 0 */
    int detail; /* a code by which a caller tells failures apart, or 0 */
};

void error_set(struct error *error, int exit_status, int number, const char *format, ...) PRINTF_LIKE(4, 5);
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* Whether the errno says that the host has run out of processes, descriptors, namespaces or memory. */
bool is_shortage(int number);

/* Each evaluates to -1, so that a caller can write `return fail(...)`. */
#define fail(error, ...) (error_set(error, EXIT_OWN_FAILURE, 0, __VA_ARGS__), -1)
#define fail_errno(error, ...) (error_set(error, EXIT_OWN_FAILURE, errno, __VA_ARGS__), -1)
#define fail_with(error, status, ...) (error_set(error, status, 0, __VA_ARGS__), -1)
#define fail_within(error, ...) (error_prefix(error, __VA_ARGS__), -1)
