#include "backend/vm/host/cores.h"

#include "util/process_tree.h"

enum { PIN_TRIES = 16 };

bool cores_free_init(const struct sandbox *sandbox)
{
    cpu_set_t ours;
    return sched_getaffinity(0, sizeof ours, &ours) == 0 &&
           sched_setaffinity(sandbox->pid, sizeof ours, &ours) == 0;
}

bool cores_spread_gvisor(const struct sandbox *sandbox)
{
    cpu_set_t ours, others;
    if (sched_getaffinity(0, sizeof ours, &ours) < 0 || sandbox->spec->cpu_count > 1 || CPU_COUNT(&ours) == 1)
        return true;
    CPU_XOR(&others, &ours, &sandbox->spec->cpus);
    return process_tree_move(sandbox->pid, "runsc-gofer", &others) != 0;
}

/* Again until none has to be moved, since a thread may have made another meanwhile. */
int cores_pin_engine(const struct sandbox *sandbox)
{
    int moved = 1;
    for (int tries = 0; moved > 0 && tries < PIN_TRIES; tries++)
        moved = process_tree_move(sandbox->pid, NULL, &sandbox->spec->cpus);
    return moved ? -1 : 0;
}
