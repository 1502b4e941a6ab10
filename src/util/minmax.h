/* MIN and MAX that evaluate each argument once. Those of <sys/param.h> evaluate one twice, which is wrong if
 * its value changes, as a clock does. */
#pragma once

#include <sys/param.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): `a` and `b` are names of variables. */
#define PICK_NAMED(first, order, second, a, b) \
    __extension__({ \
        __typeof__((first) + (second)) a = (__typeof__(a))(first), b = (__typeof__(b))(second); \
        a order b ? a : b; \
    })
/* NOLINTEND(bugprone-macro-parentheses) */
#define PICK_NUMBERED(first, order, second, number) PICK_NAMED(first, order, second, a##number, b##number)
#define PICK(first, order, second, number) PICK_NUMBERED(first, order, second, number)

#undef MIN
#undef MAX
#define MIN(first, second) PICK(first, <, second, __COUNTER__)
#define MAX(first, second) PICK(first, >, second, __COUNTER__)
