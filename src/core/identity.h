/* The job's uid and gid on the host, and how the supervisor creates files that belong to them. */
#pragma once

#include <stdbool.h>
#include <sys/fsuid.h>
#include <sys/types.h>
#include <unistd.h>

/* Who the job is, as the host sees it. */
struct identity {
    uid_t uid;
    gid_t gid;
    bool switched; /* not the caller, because the caller is root */

    /* For a template of root's: the ids that its forks will have, which its namespace has to map. */
    unsigned first_fork_id, fork_ids;
};

/* Root has no id in the sandbox's file systems, so the kernel refuses what it creates there as itself. */
static inline void create_as_job(const struct identity *job)
{
    if (job->switched) {
        setfsgid(job->gid);
        setfsuid(job->uid);
    }
}

static inline void create_as_caller(const struct identity *job)
{
    if (job->switched) {
        setfsuid(geteuid());
        setfsgid(getegid());
    }
}
