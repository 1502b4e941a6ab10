/* Run by a template, which preloads this: leaves out OpenSSL's exit handler, as OPENSSL_INIT_NO_ATEXIT would.
 * It only frees memory, for which each fork would copy some hundred pages. */
#include <dlfcn.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): atexit calls this. */
__attribute__((visibility("default"))) int __cxa_atexit(void (*handler)(void *), void *argument,
                                                        void *library);

int __cxa_atexit(void (*handler)(void *), void *argument, void *library)
{
    static int (*next)(void (*)(void *), void *, void *);
    Dl_info found;
    /* A destructor has an argument, and there are too many of those to look each one up. */
    if (!argument && dladdr((void *)handler, &found) && found.dli_sname &&
        strcmp(found.dli_sname, "OPENSSL_cleanup") == 0)
        return 0;
    if (!next)
        next = (__typeof__(next))dlsym(RTLD_NEXT, "__cxa_atexit");
    return next(handler, argument, library);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
