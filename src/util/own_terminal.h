/* The terminal at which this process was started. */
#pragma once

#include <stdbool.h>

/* The controlling terminal, or else the one on standard input. Returns -1 if there is none. */
int own_terminal_open(void);
bool own_terminal_is_in_background(int terminal);
/* Whether `fd` leads to that terminal. */
bool own_terminal_is_at(int terminal, int fd);
