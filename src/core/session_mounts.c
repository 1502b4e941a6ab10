/* The session mounts process: holds a session's file systems, and clones them for each step. No job runs in
 * its namespaces. */
#include "core/internal.h"

#include "util/fd.h"

static _Noreturn void session_mounts_main(struct setup *setup)
{
    struct root root;
    leave_caller(setup);
    setup_wait(COMMAND_IDS_MAPPED);
    begin_root(setup, &root);
    root_report_storage(setup, &root);
    setup_wait(COMMAND_FILES_READY);
    root_hold(setup, &root);
    must(close_all_but((int[]){setup->control, setup->supervisor, root.store, root.scratch, root.folder}, 5),
         "close descriptors");
    forget_caller("sbxrun session");
    for (;; setup_wait(COMMAND_CLONE_MOUNTS))
        root_lend(&root);
}

const struct init_ops init_for_session = {.main = session_mounts_main};
