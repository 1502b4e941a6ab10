/* A cgroup v2 for one run, made only within a subtree that was delegated to the caller. */
#pragma once

#include "core/spec.h"
#include "limits/cgroup_cleaner.h"
#include "util/clock.h"

struct cgroup {
    /* Set before cgroup_open. */
    const char *setting, *origin;  /* limits.cgroup */
    bool is_required, needs_quota; /* by limits.enforce */

    /* Set by cgroup_open. */
    int parent; /* the delegated folder, or -1 if there is none */
    const char *path;
    const char *why_none;
    bool has_cpu;
    /* The supervisor has moved into a leaf, because a cgroup with children cannot hold processes. */
    bool is_in_leaf;
    struct cleaner cleaner;

    char name[48];
    int folder; /* the run's own, or -1 */
    const struct limits *limits;
    uint64_t disk_allowance;
};

struct cgroup_use {
    uint64_t pinned;        /* all that is charged and cannot be dropped, scratch space included */
    uint64_t in_files;      /* of that, what is in a tmpfs or shared */
    bool killed_for_memory; /* by its own limit or, if it never reached that, for want of memory outside */
    bool reached_its_limit, refused_a_process;
};

/* Finds and prepares the delegated folder. Having none is an error only if the limits insist on one. */
int cgroup_open(struct cgroup *cgroup, struct error *error);
int cgroup_create(struct cgroup *cgroup, const struct limits *limits, struct error *error);
void cgroup_kill(const struct cgroup *cgroup);
/* Undoes cgroup_open and cgroup_create. */
int cgroup_close(struct cgroup *cgroup, struct error *error);

int cgroup_measure(const struct cgroup *cgroup, struct cgroup_use *use);
/* Of every process that has been in the cgroup; or -1. */
nanoseconds cgroup_cpu_time(const struct cgroup *cgroup);
/* Files in a tmpfs are charged as memory, so the memory limit has to follow them. */
uint64_t cgroup_disk_charge(uint64_t bytes, uint64_t inodes);
int cgroup_allow_for_disk(struct cgroup *cgroup, uint64_t charge, uint64_t pinned);
