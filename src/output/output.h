/* Collects a dead sandbox's /out, and the files of /job that output.collect names. */
#pragma once

#include "core/spec.h"
#include "output/baseline.h"
#include "output/snapshot.h"
#include "result/result.h"
#include "util/caller.h"
#include "util/walk.h"

enum { MAX_OUTPUT_DEPTH = 16, MAX_OUTPUT_PATH = 1024 };

/* Before the run, so that a destination that cannot be used costs no work. `*folder` is -1 if there is none.
 */
int output_open_destination(const struct output_spec *contract, int *folder, struct error *error);
/* Only when every process of the sandbox is dead. A breach or a failure goes into the result. */
void output_collect(const struct output_spec *contract, const struct caller *caller,
                    const struct job_snapshot *snapshot, int scratch, int destination, struct result *result);
/* The same for the /job of a session, less the sorted paths in `skipped`. output.require does not apply. */
void output_collect_job(const struct output_spec *contract, const struct caller *caller, int scratch,
                        const string_list *skipped, const struct baseline *baseline, int destination,
                        struct result *result);
/* Before the collection. At most `keep` bytes of the value go into the result. */
void output_take_value(int scratch, size_t keep, struct result *result);

/* Before the job: says if the output folder has files that would refuse the delivery of their namesakes. */
void output_say_if_occupied(const struct output_spec *contract, const struct caller *caller);
/* After any run: warns if files in the output folder could be taken for this run's. */
void output_warn_of_earlier_files(const struct output_spec *contract, struct result *result);

/* For a guest's agent, which copies out only what could matter. */
bool output_allows(const struct output_spec *contract, const struct walk_entry *entry);
const char *output_why_too_many(const struct output_spec *contract);

struct screening {
    bool is_wanted;  /* it is in /out, or output.collect covers it or may cover something within it */
    const char *why; /* it is left behind; or NULL */
    bool is_too_deep;
};

/* What its name and type say of an entry of /out or /job. */
struct screening output_screen(const struct output_spec *contract, const struct walk_entry *entry,
                               bool is_in_job);
