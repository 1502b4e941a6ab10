/* Parses and formats sizes, times and counts, such as 1.5G and 500ms. */
#include "util/units.h"

#include "util/memory.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { MAX_DECIMALS = 6, MINUTE_MS = 60000, HOUR_MS = 60 * MINUTE_MS, DAY_MS = 24 * HOUR_MS };

/* Spellings are matched without regard to case. The first is the one that is printed. */
struct unit {
    uint64_t factor;
    const char *spellings[6];
};

static const struct unit size_units[] = {
    {TIB, {"T", "TB", "TiB", "Ti"}}, {GIB, {"G", "GB", "GiB", "Gi"}}, {MIB, {"M", "MB", "MiB", "Mi"}},
    {KIB, {"K", "KB", "KiB", "Ki"}}, {1, {"B", "byte", "bytes", ""}}, {0, {NULL}},
};
static const struct unit time_units[] = {
    {DAY_MS, {"d", "day", "days"}},
    {HOUR_MS, {"h", "hr", "hour", "hours"}},
    {MINUTE_MS, {"m", "min", "mins", "minute", "minutes"}},
    {1000, {"s", "sec", "secs", "second", "seconds", ""}},
    {1, {"ms", "msec", "milliseconds"}},
    {0, {NULL}},
};
static const struct unit whole_units[] = {{1, {""}}, {0, {NULL}}};
static const struct unit thousandth_units[] = {{1000, {""}}, {0, {NULL}}};

static uint64_t unit_factor(const struct unit *units, const char *spelling)
{
    for (; units->factor; units++)
        for (size_t i = 0; i < LENGTH(units->spellings) && units->spellings[i]; i++)
            if (strcasecmp(spelling, units->spellings[i]) == 0)
                return units->factor;
    return 0;
}

/* A number too large to hold becomes UINT64_MAX, which every range refuses. */
static bool parse_quantity(const char *text, const struct unit *units, uint64_t *value)
{
    uint64_t whole = 0, fraction = 0, scale = 1;
    bool overflow = false;
    const char *at = text;
    for (; isdigit((unsigned char)*at); at++)
        overflow |=
            __builtin_mul_overflow(whole, 10, &whole) || __builtin_add_overflow(whole, *at - '0', &whole);
    if (*at == '.' && isdigit((unsigned char)at[1]))
        for (int decimals = 0; isdigit((unsigned char)*++at); decimals++)
            if (decimals < MAX_DECIMALS) {
                fraction = fraction * 10 + (uint64_t)(*at - '0');
                scale *= 10;
            }
    uint64_t factor = at == text ? 0 : unit_factor(units, at + strspn(at, " \t"));
    if (!factor || (factor == 1 && scale > 1))
        return false;
    if (overflow || __builtin_mul_overflow(whole, factor, value) ||
        __builtin_add_overflow(*value, fraction * factor / scale, value))
        *value = UINT64_MAX;
    return true;
}

int parse_size(const char *text, bool needs_unit, uint64_t *bytes, struct error *error)
{
    if (!parse_quantity(text, size_units, bytes))
        return fail(error, "'%s' is not a size; write one like 64K, 256M or 1.5G", text);
    if (needs_unit && *bytes && !isalpha((unsigned char)text[strlen(text) - 1]))
        return fail(error, "'%s' has no unit; write %sM for mebibytes, or use B, K or G", text, text);
    return 0;
}

int parse_duration(const char *text, uint64_t *milliseconds, struct error *error)
{
    if (!parse_quantity(text, time_units, milliseconds))
        return fail(error, "'%s' is not a time; write one like 500ms, 2.5s, 1m or 30d", text);
    return 0;
}

int parse_count(const char *text, uint64_t *count, struct error *error)
{
    return parse_quantity(text, whole_units, count) ? 0 : fail(error, "'%s' is not a whole number", text);
}

int parse_thousandths(const char *text, uint64_t *thousandths, struct error *error)
{
    if (!parse_quantity(text, thousandth_units, thousandths))
        return fail(error, "'%s' is not a number; write one like 2 or 0.5", text);
    return 0;
}

static struct quantity_text format_in(uint64_t value, uint64_t factor, int decimals, const char *unit)
{
    struct quantity_text out;
    int length = snprintf(out.text, sizeof out.text, "%.*f", decimals, (double)value / (double)factor);
    while (out.text[length - 1] == '0')
        length--;
    length -= out.text[length - 1] == '.';
    snprintf(out.text + length, sizeof out.text - (size_t)length, "%s", unit);
    return out;
}

struct quantity_text format_size(uint64_t bytes)
{
    const struct unit *unit = size_units;
    while (unit->factor > 1 && bytes < unit->factor)
        unit++;
    return format_in(bytes, unit->factor, 1, unit->spellings[0]);
}

struct quantity_text format_duration(uint64_t milliseconds)
{
    const struct unit *unit = time_units;
    while (unit->factor > 1 &&
           (milliseconds < unit->factor || (unit->factor > 1000 && milliseconds % unit->factor)))
        unit++;
    return format_in(milliseconds, unit->factor, 3, unit->spellings[0]);
}

struct quantity_text format_count(uint64_t count)
{
    struct quantity_text out;
    snprintf(out.text, sizeof out.text, "%" PRIu64, count);
    return out;
}

struct quantity_text format_thousandths(uint64_t thousandths)
{
    return format_in(thousandths, 1000, 3, "");
}
