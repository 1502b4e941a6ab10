/* Measures the job against its ceilings. With no cgroup, this is the watchdog. */
#pragma once

#include "limits/idle_check.h"
#include "limits/kernel_memory.h"
#include "result/result.h"

struct disk_use {
    uint64_t bytes, inodes;
    bool out_of_bytes, out_of_inodes;
};

struct meter {
    const struct sandbox *sandbox;
    const struct limit_settings *limits;
    struct tasks tasks;
    struct kernel_memory held;
    struct idle_check idle_check;
    nanoseconds next_sample, last_sample, interval;

    struct disk_use disk;
    bool starts_full;       /* a session's step must be able to clear up after the one that filled the disk */
    uint64_t engine_memory; /* what gVisor held before the job started */
    uint64_t memory_limit;  /* with that */
    uint64_t last_memory, peak_memory, peak_file_backed, peak_threads;
    uint64_t own_estimate; /* the last exact measure, plus all that can have been added since */
    nanoseconds next_exact_measure;

    bool throttles, wants_pause;
    nanoseconds cpu_debt;
    bool init_is_pinned, may_spread;

    enum run_status breach; /* STATUS_OK until a ceiling is hit, or measuring fails */
    int failure;
    bool was_starved;
    bool was_late;            /* a sample came too late to keep the memory limit */
    bool passed_limit_unseen; /* by the high-water mark, which may be of mapped files */
    uint64_t peak_disk;
};

void meter_start(struct meter *meter, const struct sandbox *sandbox, struct result *result);
/* When a job that starts later does. Returns the milliseconds of CPU used until then. */
uint64_t meter_restart(struct meter *meter);
void meter_sample(struct meter *meter);
void meter_note_thread(struct meter *meter);
void meter_note_mapping(struct meter *meter, uint64_t length);
/* Looks once more, after the job has ended. */
void meter_finish(struct meter *meter, const struct init_report *last);
const char *meter_explain_breach(const struct meter *meter);
