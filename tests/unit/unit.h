#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* cmocka's own is not used, and ours has the same name. */
#undef fail

int test_base(void);
int test_parsers(void);
int test_network(void);
