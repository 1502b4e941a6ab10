/* The job's processes, as read from the sandbox's own /proc. Sizes are in bytes. */
#pragma once

#include "util/clock.h"
#include "util/fd.h"
#include "util/memory.h"
#include "util/process_tree.h"

struct task {
    int pid, parent; /* in the sandbox's PID namespace */
    int stat_fd, exit_signal;
    char state;
    char folder[40]; /* under /proc: the process's, or a live thread's if the main thread has exited */
    uint64_t threads, faults, resident, cpu_ticks;
    uint64_t reaped_ticks, reaped_faults; /* of the children that it has waited for */
    uint64_t own;                         /* anonymous and swapped pages, shared or not */
    uint64_t inherited;                   /* upper bound on the part of `own` from a parent */
    uint64_t page_tables;
    uint64_t shared, file_backed, descriptor_slots;
};

typedef ARRAY(struct task) task_list;

struct tasks {
    int proc;
    DIR *listing;
    long first_pid_offset; /* skips /proc's other entries, which cost more to list than the pids */
    task_list list;        /* sorted by pid, without PID 1 */
    uint64_t threads;
    bool job_has_own_memory, has_reapers;
    uint64_t ticks, reaped_faults; /* of the whole job so far */
    uint64_t reaped_ticks;         /* of the ended processes that someone waited for */
    uint64_t gone_ticks;           /* of all ended processes, as each was last seen */
    /* Since the previous refresh: */
    uint64_t growth; /* upper bound on the memory that the processes gained */
    nanoseconds cpu_used;
    bool lost_cpu_time; /* a process exited unreaped, so its CPU time is unknown */
};

int tasks_refresh(struct tasks *tasks);
/* A lower bound for the whole job. `unwaited_ms` is that of ended processes that nobody waited for, and must
 * have been read before the refresh. */
uint64_t tasks_cpu_ms(const struct tasks *tasks, uint64_t unwaited_ms);
void tasks_kill(struct tasks *tasks);
/* All `own` memory, each page counted once. Slow: it walks the page tables. Frees the list. */
uint64_t tasks_measure_exactly(struct tasks *tasks, pid_list vfork_children);
