/* This binary as the first process of a guest. */
#pragma once

/* `engine` is "gvisor" or "microvm". "relay=MARKER" runs a live step's relay instead. */
int guest_main(const char *engine);
