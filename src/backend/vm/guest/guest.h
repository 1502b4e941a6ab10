/* This binary as the first process of a guest. */
#pragma once

/* `engine` is "gvisor" or "microvm". "relay" runs the relay of live bash steps instead. */
int guest_main(const char *engine);
