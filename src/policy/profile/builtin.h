/* The files of profiles/ and profiles/loaders/, which embed.sh builds into the binary. */
#pragma once

struct builtin_file {
    const char *name, *text;
};

/* Each table ends with a NULL name. A profile's name has no ".ini". */
extern const struct builtin_file builtin_profiles[], builtin_loaders[];
