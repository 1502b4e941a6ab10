/* Run by the proxy, which keeps the host's network and gives up the rest. */
#include "jail/steps.h"

#include "base/fd.h"
#include "jail/filter.h"

int jail_confine_proxy(struct jail *jail)
{
    struct root root;
    leave_caller(jail);
    must(close_all_but((int[]){jail->control, jail->supervisor}, 2), "close inherited descriptors");
    must(fill_standard_fds(), "open /dev/null");
    must(unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWIPC), "create namespaces");
    jail_tell(&(struct jail_report){.news = JAIL_WANTS_MAPS}, NULL, 0);
    jail_await(JAIL_MAPPED);

    begin_root(jail, &root);
    root_fill(jail, &root);
    root_enter(&root);
    must(close_all_but((int[]){0, 1, 2, jail->control}, 4), "close descriptors");
    forget_caller("sbxrun proxy");
    privileges_drop();
    must(filter_load(FILTER_PROXY, false), "load the system call filter");
    jail_tell(&(struct jail_report){.news = JAIL_READY}, NULL, 0);

    /* A supervisor that died before the death signal was set shows here, as the end of the socket. */
    int listener;
    if (receive_with_fds(jail->control, &(char){0}, 1, &listener, 1) != 1)
        _exit(EXIT_OWN_FAILURE);
    return listener;
}
