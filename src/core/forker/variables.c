/* Run by a template, which preloads this: notes each variable that the interpreter or a library asks for
 * while it starts. A fork cannot be given another value for one of those. */
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

/* Ends the noting, and returns the names with a newline after each; or NULL if there were too many. */
EXPORTED const char *variables_read(void);

static char names[1 << 18];
static atomic_size_t used;
static bool has_ended;

static void note(const char *name, size_t length)
{
    size_t at = atomic_fetch_add(&used, length + 1);
    if (at + length + 1 >= sizeof names)
        return;
    memcpy(names + at, name, length);
    names[at + length] = '\n';
}

const char *variables_read(void)
{
    has_ended = true;
    return used < sizeof names ? names : NULL;
}

/* It does not look for libc's, since that allocates, and an allocator may be the one that is asking. */
EXPORTED char *getenv(const char *name)
{
    size_t length = strlen(name);
    if (!has_ended)
        note(name, length);
    for (char **variable = environ; length && variable && *variable; variable++)
        if (strncmp(*variable, name, length) == 0 && (*variable)[length] == '=')
            return *variable + length + 1;
    return NULL;
}

/* No process of a sandbox gains privileges, so the two are the same. */
EXPORTED char *secure_getenv(const char *name)
{
    return getenv(name);
}
