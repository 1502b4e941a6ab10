/* Includes cmocka, and declares the groups of unit tests. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* cmocka's fail() would clash with the one in util/error.h. */
#undef fail

int test_base(void);
int test_parsers(void);
int test_network(void);
int test_spec(void);
