/* Clocks and times, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

typedef int64_t nanoseconds;

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define NEVER INT64_MAX

static inline nanoseconds read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline nanoseconds clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

static inline struct timespec time_until(nanoseconds moment)
{
    nanoseconds left = moment - clock_now();
    return left > 0 ? (struct timespec){left / SECOND, left % SECOND} : (struct timespec){0, 0};
}
