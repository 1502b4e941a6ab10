/* Parses and formats sizes, times and counts. A parser fails unless it understands the whole text. */
#pragma once

#include "util/error.h"

#include <stdbool.h>
#include <stdint.h>

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)
#define TIB (KIB * GIB)

struct quantity_text {
    char text[32];
};

int parse_size(const char *text, bool needs_unit, uint64_t *bytes, struct error *error);
int parse_duration(const char *text, uint64_t *milliseconds, struct error *error);
int parse_count(const char *text, uint64_t *count, struct error *error);
int parse_thousandths(const char *text, uint64_t *thousandths, struct error *error);

struct quantity_text format_size(uint64_t bytes);
struct quantity_text format_duration(uint64_t milliseconds);
struct quantity_text format_count(uint64_t count);
struct quantity_text format_thousandths(uint64_t thousandths);

/* Subtracts, and stops at 0. */
static inline uint64_t excess(uint64_t amount, uint64_t over)
{
    return amount > over ? amount - over : 0;
}
