/* The process that holds a session's file systems. No code of a job's ever runs in its namespaces. */
#include "jail/steps.h"

#include "base/fd.h"

void jail_hold(struct jail *jail)
{
    struct root root;
    leave_caller(jail);
    jail_await(JAIL_MAPPED);
    begin_root(jail, &root);
    jail_tell(&(struct jail_report){.news = JAIL_HAS_STORAGE},
              (int[]){[STORAGE_STORE] = root.store, [STORAGE_SCRATCH] = root.scratch}, STORAGE_FDS);
    jail_await(JAIL_STAGED);
    root_hold(jail, &root);
    must(close_all_but((int[]){jail->control, jail->supervisor, root.store, root.scratch}, 4),
         "close descriptors");
    forget_caller("sbxrun session");
    for (;; jail_await(JAIL_LEND))
        root_lend(&root);
}
