/* The limiter seam: measures a job against its ceilings. It can stop a job, and never grants it anything. */
#pragma once

#include "limits/cgroup.h"
#include "limits/idle_check.h"
#include "limits/kernel_memory.h"
#include "limits/shared_disk.h"
#include "result/result.h"

/* In milliseconds. */
struct cpu_time {
    uint64_t total;  /* of the whole sandbox; it never falls */
    uint64_t before; /* the part of that from before the job or the step */
    uint64_t limit;  /* 0 for none */
    bool is_final;
    nanoseconds of_init;                 /* which a cgroup counts too */
    const _Atomic uint64_t *unwaited_us; /* the tracer's count of processes that nobody waited for; or NULL */
};

struct limiter {
    const struct limiter_ops *ops; /* NULL for a job in a sandbox whose ceilings another supervisor keeps */
    struct cgroup *cgroup;
    void *state; /* the implementation's own */
    const struct sandbox *sandbox;
    const struct limits *limits; /* the sandbox's, which are higher than the job's if it holds an engine */
    const struct limits *job_limits;
    const struct job_spec *job;

    /* The run sets these before limiter_start. */
    uint64_t copied_bytes;  /* of the work tree and the inputs */
    bool has_earlier_files; /* in the scratch, charged to the cgroups of a session's earlier steps */
    bool starts_full;       /* a step must be able to clear up after the one that filled the disk */

    nanoseconds next_sample, last_sample, interval;
    struct tasks tasks;
    struct disk_use disk;
    struct shared_disk shared_disk;
    struct cpu_time cpu_time;
    uint64_t engine_memory; /* what gVisor held before the job started */
    uint64_t memory_limit;  /* includes that */
    uint64_t last_memory, peak_memory, peak_file_backed, peak_threads, peak_disk;
    bool throttles, wants_pause;
    nanoseconds cpu_debt;
    bool init_is_pinned;
    bool is_between_steps; /* so an idle job is sampled as seldom as is safe */

    /* Only for the watchdog. */
    struct kernel_memory kernel_memory;
    struct idle_check idle_check;
    uint64_t own_estimate; /* the last exact measure, plus all that can have been added since */
    nanoseconds next_exact_measure;

    enum run_status breach; /* STATUS_OK until a ceiling is hit, or measuring fails */
    int failure;
    bool host_ran_out;        /* killed for want of memory outside its own cgroup */
    bool was_late;            /* a sample came too late to keep the memory limit */
    bool passed_limit_unseen; /* by the high-water mark, which may be of mapped files */
};

struct limiter_ops {
    const char *memory_by, *processes_by; /* for the result's enforced_by */
    const char *disk_by;                  /* NULL for tmpfs, with `measure_disk` */
    struct disk_use (*measure_disk)(const struct limiter *limiter);
    const struct kernel_meters *meters; /* NULL for a namespace sandbox's */
    /* Before the sandbox is created. May be NULL. */
    int (*attach)(struct limiter *limiter, struct resources *resources, struct error *error);
    /* Whether a sample can be left out. May be NULL. */
    bool (*is_idle)(struct limiter *limiter);
    /* Checks memory and processes. Returns an upper bound on memory, and may shorten `interval`. */
    uint64_t (*sample)(struct limiter *limiter, nanoseconds now, nanoseconds *interval);
    /* In place of process_tree_find_vfork_children. May be NULL. */
    pid_list (*find_vfork_children)(const struct limiter *limiter);
    /* The last check, once the job has ended. May be NULL. */
    void (*finish)(struct limiter *limiter, const struct init_report *last);
    bool needs_tasks;        /* `sample` reads `tasks` */
    bool init_works_for_job; /* so it stays on the job's cores */
};

extern const struct limiter_ops watchdog_limiter, engine_watchdog_limiter, cgroup_limiter,
    engine_cgroup_limiter, tracer_limiter;

int limiter_attach(struct limiter *limiter, const struct sandbox_spec *spec, struct cgroup *cgroup,
                   struct resources *resources, struct error *error);
void limiter_start(struct limiter *limiter, const struct sandbox *sandbox, const struct limits *job_limits,
                   const struct job_spec *job, struct result *result);

/* When a job that starts later begins. */
void limiter_restart(struct limiter *limiter);

/* The memory that is in use now is the engine's, and does not count against the job. */
void limiter_discount_engine(struct limiter *limiter);

void limiter_sample(struct limiter *limiter);

/* cpu_time.c. The CPU time of the job or the step, as last measured. */
uint64_t limiter_cpu_ms(const struct limiter *limiter);
/* Counts from the last measure on, against the sandbox's own limit. */
void limiter_restart_cpu_time(struct limiter *limiter);
/* Takes the last measure. What an engine does after that is not the job's. */
void limiter_stop_cpu_time(struct limiter *limiter);

/* The job is about to make a thread, or a shared mapping. */
void limiter_on_thread(struct limiter *limiter);
void limiter_on_mapping(struct limiter *limiter, uint64_t length);

/* Returns an estimate of what the job has added to the host's folders. */
uint64_t limiter_check_shared_disk(struct limiter *limiter, bool is_last);

void limiter_finish(struct limiter *limiter, const struct init_report *last);
const char *limiter_explain_breach(const struct limiter *limiter);

/* For the implementations. Only the first breach is recorded. */
void limiter_set_breach(struct limiter *limiter, enum run_status status);
void limiter_refresh_tasks(struct limiter *limiter);
void limiter_check_disk(struct limiter *limiter);
uint64_t limiter_unwaited_ms(const struct limiter *limiter);
void limiter_raise_cpu_time(struct limiter *limiter, uint64_t at_least_ms);
/* Returns the least time in which the job could reach the limit. */
nanoseconds limiter_check_cpu_time(struct limiter *limiter);
void limiter_finish_cpu_time(struct limiter *limiter, const struct init_report *last);
void limiter_check_memory(struct limiter *limiter, uint64_t bytes);
void limiter_check_threads(struct limiter *limiter, uint64_t threads);
uint64_t limiter_high_water(const struct limiter *limiter, const struct init_report *last);

enum { FILL_RATE = 8 };        /* the fastest that one core fills memory or a file, in bytes a nanosecond */
enum { TOLERANCE_PARTS = 12 }; /* a job may get this fraction past a limit between two samples */
#define SHORTEST_INTERVAL MILLISECOND
