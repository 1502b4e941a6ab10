/* The job's processes, as read from the sandbox's own /proc. Sizes are in bytes. */
#pragma once

#include "util/clock.h"
#include "util/fd.h"
#include "util/memory.h"

struct task {
    int pid, parent; /* as the sandbox numbers them */
    int stat_fd;
    char state;
    char folder[40]; /* in /proc: its own, or a live thread's if the first thread has ended */
    uint64_t threads, faults, resident, cpu_ticks;
    uint64_t reaped_ticks, reaped_faults; /* of the children that it has waited for */
    uint64_t own;                         /* anonymous and swapped, shared with a parent or not */
    uint64_t inherited;                   /* the most of that which can have come from a parent */
    uint64_t page_tables;
    uint64_t shared, file_backed, descriptor_slots;
};

typedef ARRAY(struct task) task_list;

struct tasks {
    int proc;
    DIR *listing;
    long first_process; /* in the listing; what comes before costs more to list than the processes do */
    task_list list;     /* by pid, without PID 1 */
    uint64_t threads;
    bool counts_cpu, has_executed;
    uint64_t ticks, reaped_faults; /* of the whole job so far */
    /* Since the previous refresh: */
    uint64_t growth; /* the most memory that they can have taken */
    nanoseconds cpu_used;
    bool lost_figures;
};

int tasks_refresh(struct tasks *tasks);
uint64_t tasks_cpu_ms(const struct tasks *tasks);
void tasks_kill(struct tasks *tasks);
/* Their own pages, each counted once. Slow: it walks the page tables. `init` is PID 1 as we number it. */
uint64_t tasks_measure_exactly(struct tasks *tasks, pid_t init);
