/* This binary as the first process of a guest. */
#pragma once

/* `engine` is "gvisor" or "microvm". */
int guest_main(const char *engine);
