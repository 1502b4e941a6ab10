/* A scan of the whole project where there is no sandbox, as for --undo. */
#include "policy/in_place/scan.h"

#include "util/cache.h"
#include "util/fd.h"

static bool never_ran(const struct project_scan *scan)
{
    (void)scan;
    return false;
}

static bool has_run(const struct project_scan *scan)
{
    (void)scan;
    return true;
}

static bool has_no_socket(const struct project_scan *scan, const struct stat *file)
{
    (void)scan, (void)file;
    return false;
}

static void watch_nothing(struct project_scan *scan, const char *folder, bool can_wait)
{
    (void)scan, (void)folder, (void)can_wait;
}

int scan_once(struct project_scan *scan, struct policy *policy, const struct project_scan *earlier,
              struct error *error)
{
    static const struct project_scan nothing;
    scoped_fd state = state_open(error);
    *scan = (struct project_scan){.policy = policy,
                                  .is_thorough = true,
                                  .is_for_undo = true,
                                  .earlier = earlier ? &earlier->covers : &nothing.covers,
                                  .lately_covered = &nothing.changed,
                                  .earlier_notes = earlier ? &earlier->notes : &nothing.notes,
                                  .job_has_run = earlier ? has_run : never_ran,
                                  .job_has_socket = has_no_socket,
                                  .began = NEVER,
                                  .state = state,
                                  .watch = watch_nothing};
    FOR_EACH (entry, policy->spec.view)
        if (entry->is_guarded)
            PUSH(scan->changed, entry->target);
    return state < 0 ? -1 : project_scan_run(scan, NULL, error);
}
