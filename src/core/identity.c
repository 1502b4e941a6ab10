/* Run by the supervisor: maps the job's user onto the host's. */
#include "core/control.h"

#include "util/fd.h"
#include "util/mount.h"
#include "util/signals.h"

#include <grp.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/prctl.h>

static int write_maps(pid_t pid, uid_t uid_inside, gid_t gid_inside, const struct identity *outside)
{
    scoped_fd process = open(arena_format("/proc/%d", pid), O_PATH | O_DIRECTORY | O_CLOEXEC);
    const char *more = !outside->fork_ids ? ""
                                          : arena_format("\n%u %u %u", outside->first_fork_id,
                                                         outside->first_fork_id, outside->fork_ids);
    if (process < 0 || write_text_at(process, "setgroups", "deny") < 0 ||
        write_text_at(process, "gid_map", arena_format("%u %u 1%s", gid_inside, outside->gid, more)) < 0)
        return -1;
    return write_text_at(process, "uid_map", arena_format("%u %u 1%s", uid_inside, outside->uid, more));
}

int identity_drop_groups(const struct identity *identity, struct error *error)
{
    /* Inside, setgroups is denied, so root's groups have to go first. */
    if (identity->switched && getgroups(0, NULL) != 0 && setgroups(0, NULL) < 0)
        return fail_errno(error, "cannot drop root's groups");
    return 0;
}

int identity_write_maps(pid_t pid, const struct identity *identity, struct error *error)
{
    /* The job inherits this, and cannot undo it: its /proc is read-only, or is a guest's. */
    if (write_text_at(AT_FDCWD, arena_format("/proc/%d/oom_score_adj", pid), "1000") < 0)
        return fail_errno(error, "cannot make the job the first choice when memory runs out");
    if (write_maps(pid, SANDBOX_ID, SANDBOX_ID, identity) < 0)
        return fail_errno(error, "cannot map the job's user");
    return 0;
}

static int wait_to_be_killed(void *parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == *(pid_t *)parent)
        pause();
    return 0;
}

/* It takes a process to make one. That one borrows our memory, which saves copying it. */
int identity_make_namespace(uid_t uid, gid_t gid, const struct identity *outside)
{
    static alignas(max_align_t) char stack[16384];
    pid_t parent = getpid();
    pid_t child = clone(wait_to_be_killed, stack + sizeof stack, CLONE_NEWUSER | CLONE_VM | SIGCHLD, &parent);
    if (child < 0)
        return -1;
    int map = write_maps(child, uid, gid, outside) < 0
                  ? -1
                  : open(arena_format("/proc/%d/ns/user", child), O_RDONLY | O_CLOEXEC);
    kill_and_reap(&child);
    return map;
}

static int open_tree_for_job(const struct view_entry *entry, const struct identity *job, int *tree)
{
    *tree = mount_clone(AT_FDCWD, entry->source);
    /* Root in a container may not be allowed to. PID 1 then reaches what root owns, and no more. */
    if (*tree < 0)
        return errno == EPERM && !entry->is_private ? 0 : -1;
    /* In this namespace the source's owner is the job. */
    scoped_fd id_map = entry->is_private
                           ? identity_make_namespace(entry->owner, entry->group,
                                                     &(struct identity){.uid = job->uid, .gid = job->gid})
                           : -1;
    if (entry->is_private && id_map < 0)
        return -1;
    return mount_restrict(*tree, mount_flags_of(entry), id_map);
}

int identity_open_trees(const struct sandbox_spec *spec, int *trees, struct error *error)
{
    for (size_t i = 0; i < spec->view.count; i++) {
        const struct view_entry *entry = &spec->view.items[i];
        trees[i] = -1;
        if (!spec->identity.switched || !has_host_source(entry) || entry->is_system ||
            entry->is_in_given_root || open_tree_for_job(entry, &spec->identity, &trees[i]) == 0)
            continue;
        if (entry->kind == VIEW_LAYER) {
            (void)fail_errno(error, "%s: cannot remap the owner of %s", entry->reason, entry->source);
            error->detail = STAGE_LAYER;
            return -1;
        }
        if (entry->kind == VIEW_SHARED)
            return fail_errno(error,
                              "%s: run sbxrun as the owner of %s, since root cannot remap its owner here",
                              entry->reason, entry->source);
        if (!entry->is_private)
            return fail_errno(error, "%s: cannot mount %s", entry->reason, entry->source);
        return fail_errno(
            error,
            "%s: root's job runs as another user, who cannot read %s; make it readable by all, since "
            "this host cannot remap its owner",
            entry->reason, entry->source);
    }
    return 0;
}
