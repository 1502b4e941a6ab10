/* Loads a library when it is first needed, so that other runs neither need it nor pay for it. The static
 * binary has it linked in. */
#pragma once

#include "util/error.h"

#include <dlfcn.h>
#include <stddef.h>

struct library_function {
    const char *name;
    void **slot, *linked;
};

/* A table is a structure with one of these for each function. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a member's name. */
#define LIBRARY_POINTER(name) __typeof__(name) *name;
#ifdef SBXRUN_STATIC
#define LIBRARY_FUNCTION(table, name) {#name, (void **)&(table).name, (void *)name},
#define LIBRARY_OPEN(file) ((void)(file), NULL)
#else
#define LIBRARY_FUNCTION(table, name) {#name, (void **)&(table).name, NULL},
#define LIBRARY_OPEN(file) dlopen(file, RTLD_NOW)
#endif

static inline int library_load(const char *file, const struct library_function *wanted, size_t count,
                               struct error *error)
{
    void *handle = LIBRARY_OPEN(file);
    for (size_t i = 0; i < count; i++)
        if (!(*wanted[i].slot = handle ? dlsym(handle, wanted[i].name) : wanted[i].linked))
            return fail(error, "%s", dlerror());
    return 0;
}
