/* The copies of profiles/ that embed.sh builds into the binary. */
#pragma once

#include <stddef.h>

struct builtin_profile {
    const char *name;
    const unsigned char *bytes;
    size_t length;
};

extern const struct builtin_profile builtin_profiles[];
extern const size_t builtin_profile_count;
