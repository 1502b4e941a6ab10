/* Run by the proxy before it reads any request: keeps the host's network, and drops all other access. */
#include "core/internal.h"

#include "core/filter.h"
#include "util/fd.h"

int confine_proxy(struct setup *setup)
{
    struct root root;
    leave_caller(setup);
    must(close_all_but((int[]){setup->control, setup->supervisor}, 2), "close inherited descriptors");
    must(fill_standard_fds(), "open /dev/null");
    must_at(STAGE_UNSHARE, unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWIPC), "create namespaces");
    setup_report(&(struct init_report){.event = INIT_WANTS_MAPS}, NULL, 0);
    setup_wait(COMMAND_IDS_MAPPED);

    begin_root(setup, &root);
    root_fill(setup, &root);
    root_enter(&root);
    must(close_all_but((int[]){0, 1, 2, setup->control}, 4), "close descriptors");
    privileges_protect_process();
    privileges_drop();
    return proxy_finish_confinement(setup);
}

int proxy_finish_confinement(const struct setup *setup)
{
    forget_caller("sbxrun proxy");
    must(filter_load(FILTER_PROXY, false), "load the system call filter");
    setup_report(&(struct init_report){.event = INIT_READY}, NULL, 0);
    return setup->control;
}
