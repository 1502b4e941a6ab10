/* The files that the proxy keeps: the system's libraries, and what its resolver reads. */
#include "policy/internal.h"

#include <unistd.h>

int proxy_view_make(view *entries, struct error *error)
{
    static const char *const resolver_files[] = {"/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf",
                                                 "/etc/gai.conf", "/etc/ld.so.cache"};
    struct policy proxy = {0};
    for (size_t i = 0; i < LENGTH(resolver_files); i++)
        if (access(resolver_files[i], R_OK) == 0 &&
            view_bind(&proxy.spec.view, resolver_files[i], resolver_files[i], "proxy", error) < 0)
            return -1;
    /* For the resolver's modules. */
    int outcome = view_add_system_folders(&proxy, error);
    *entries = proxy.spec.view;
    return outcome;
}
