/* The view: the list of mounts, links and files that make the job's file system. */
#include "policy/internal.h"

#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/path.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *const system_folders[] = {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"};

static const struct view_entry fixed_entries[] = {
    {.kind = VIEW_PROC, .target = "/proc", .is_folder = true},
    {.kind = VIEW_TERMINALS, .target = "/dev/pts", .is_folder = true},
    {.kind = VIEW_DEVICE, .target = "/dev/null", .source = "/dev/null"},
    {.kind = VIEW_DEVICE, .target = "/dev/full", .source = "/dev/full"},
    {.kind = VIEW_DEVICE, .target = "/dev/urandom", .source = "/dev/urandom"},
    {.kind = VIEW_LINK, .target = "/dev/random", .source = "urandom"},
    {.kind = VIEW_DEVICE, .target = "/dev/tty", .source = "/dev/tty"},
    {.kind = VIEW_LINK, .target = "/dev/ptmx", .source = "pts/ptmx"},
    {.kind = VIEW_LINK, .target = "/dev/fd", .source = "/proc/self/fd"},
    {.kind = VIEW_LINK, .target = "/dev/stdin", .source = "/proc/self/fd/0"},
    {.kind = VIEW_LINK, .target = "/dev/stdout", .source = "/proc/self/fd/1"},
    {.kind = VIEW_LINK, .target = "/dev/stderr", .source = "/proc/self/fd/2"},
    {.kind = VIEW_LINK, .target = "/etc/mtab", .source = "/proc/self/mounts"},
    {.kind = VIEW_SCRATCH, .target = JOB_FOLDER, .source = SCRATCH_JOB, .is_folder = true},
    {.kind = VIEW_SCRATCH, .target = OUT_FOLDER, .source = SCRATCH_OUT, .is_folder = true},
    {.kind = VIEW_SCRATCH, .target = "/tmp", .source = SCRATCH_TMP, .is_folder = true},
    {.kind = VIEW_SCRATCH, .target = "/dev/shm", .source = "shm", .is_folder = true},
    {.kind = VIEW_SCRATCH, .target = HOME_FOLDER, .source = "home", .is_folder = true},
};

struct view_entry *view_add(struct policy *policy, enum view_kind kind, const char *target,
                            const char *source, const char *reason)
{
    view *entries = &policy->spec.view;
    PUSH(*entries, (struct view_entry){.kind = kind, .target = target, .source = source, .reason = reason});
    return &entries->items[entries->count - 1];
}

struct view_entry *view_mount(struct policy *policy, const char *source, const char *target,
                              enum search_scope search, const char *reason, struct error *error)
{
    view *entries = &policy->spec.view;
    if (view_bind(entries, source, target, reason, error) < 0)
        return NULL;
    entries->items[entries->count - 1].search = search;
    return &entries->items[entries->count - 1];
}

struct view_entry *view_cover(struct policy *policy, const char *target, bool is_folder, const char *reason)
{
    struct view_entry *entry = view_add(policy, VIEW_COVER, target, "", reason);
    entry->is_folder = is_folder;
    return entry;
}

bool view_is_system_path(const char *path)
{
    for (size_t i = 0; i < LENGTH(system_folders); i++)
        if (path_within(path, system_folders[i]))
            return true;
    return false;
}

int view_add_system_folders(struct policy *policy, struct error *error)
{
    for (size_t i = 0; i < LENGTH(system_folders); i++) {
        const char *folder = system_folders[i], *link = link_target(folder);
        if (link) {
            view_add(policy, VIEW_LINK, folder, link, "system");
        } else if (errno != ENOENT) {
            if (errno != EINVAL)
                return fail_errno(error, "cannot examine %s", folder);
            struct view_entry *entry = view_mount(policy, folder, folder, SEARCH_NOTHING, "system", error);
            if (!entry)
                return -1;
            entry->is_system = true;
        }
    }
    return 0;
}

void view_add_sandbox_own(struct policy *policy)
{
    for (size_t i = 0; i < LENGTH(fixed_entries); i++) {
        const struct view_entry *fixed = &fixed_entries[i];
        view_add(policy, fixed->kind, fixed->target, fixed->source, "system")->is_folder = fixed->is_folder;
    }
    /* A shared mapping of /dev/zero is memory that the watchdog cannot see. /dev/full reads the same zeros,
     * and cannot be mapped. */
    view_add(policy, VIEW_DEVICE, "/dev/zero", policy->spec.bounds_kernel_memory ? "/dev/full" : "/dev/zero",
             "system");
}

int view_add_host_system(struct policy *policy, struct error *error)
{
    view_add_sandbox_own(policy);
    view_add(policy, VIEW_LINK, "/etc/os-release", "/usr/lib/os-release", "system");
    view_add(policy, VIEW_LINK, "/etc/localtime", "/usr/share/zoneinfo/Etc/UTC", "system");
    view_add(policy, VIEW_LINK, "/var/tmp", "/tmp", "system");
    return view_add_system_folders(policy, error);
}

/* Folders before what they hold; for one path, the order in which the entries were added. */
static int compare_entries(const void *a, const void *b)
{
    const struct view_entry *first = *(const struct view_entry *const *)a;
    const struct view_entry *second = *(const struct view_entry *const *)b;
    int order = path_compare(first->target, second->target);
    return order ? order : first < second ? -1 : 1;
}

static bool mirrors_host(const struct view_entry *entry)
{
    return entry->kind == VIEW_BIND && same(entry->source, entry->target);
}

bool view_shows_copy_at(const struct policy *policy, const struct view_entry *mount, const char *path)
{
    const char *tree = policy->spec.workspace.top;
    return tree && mirrors_host(mount) && same(tree, policy->spec.job_folder) &&
           path_within(tree, mount->target) && path_within(path, tree);
}

const struct view_entry *view_entry_around(const view *finished, const char *path)
{
    for (size_t i = finished->count; i-- > 0;)
        if (path_within(path, finished->items[i].target))
            return &finished->items[i];
    return NULL;
}

/* A private folder within a shared one keeps its own mount, which is what lets a root caller's job read it.
 */
static bool is_redundant(const struct view_entry *entry, const struct view_entry *around)
{
    if (around->kind == VIEW_LINK)
        return entry->kind == VIEW_LINK || mirrors_host(entry);
    if (around->kind == VIEW_COVER)
        return entry->kind == VIEW_COVER;
    if (around->kind != VIEW_BIND)
        return around->is_guarded && (entry->kind == VIEW_LINK || entry->kind == VIEW_COVER);
    if (entry->kind == VIEW_LINK)
        return true;
    return mirrors_host(around) && mirrors_host(entry) && (!entry->is_private || around->is_private);
}

static int check_mount_point(const struct view_entry *entry, const struct view_entry *around,
                             struct error *error)
{
    if (around->kind == VIEW_LINK)
        return fail(error, "%s: %s lies behind the link %s; mount it at the real path", entry->reason,
                    entry->target, around->target);
    if (around->kind == VIEW_COVER)
        return fail(error, "%s: %s lies within %s, which is left out (%s); move it", entry->reason,
                    entry->target, around->target, around->reason);
    if (around->kind != VIEW_BIND && !around->is_guarded)
        return 0;
    const char *point = arena_format("%s%s", around->source, entry->target + strlen(around->target));
    if (entry->kind == VIEW_FILE || access(point, F_OK) < 0)
        return fail(error, "%s: %s cannot be made inside the %s %s (%s); mount narrower paths", entry->reason,
                    entry->target, around->is_guarded ? "project" : "read-only mount", around->target,
                    around->reason);
    return 0;
}

/* /var/tmp is a link to /tmp, which is cheaper than a second mount. But nothing can be put behind a link. */
static void make_room_in_var_tmp(view *entries)
{
    bool is_used = false;
    FOR_EACH (entry, *entries)
        is_used |= below(entry->target, "/var/tmp") != NULL;
    FOR_EACH (entry, *entries)
        if (is_used && entry->kind == VIEW_LINK && same(entry->target, "/var/tmp"))
            *entry = (struct view_entry){.kind = VIEW_SCRATCH,
                                         .target = entry->target,
                                         .source = SCRATCH_TMP,
                                         .reason = entry->reason,
                                         .is_folder = true};
}

static bool is_same_for_all(const struct view_entry *entry)
{
    return entry->kind == VIEW_LINK || entry->kind == VIEW_FILE || entry->kind == VIEW_DEVICE ||
           (entry->kind == VIEW_BIND && entry->is_system && !entry->is_private);
}

int view_finish(struct policy *policy, struct error *error)
{
    make_room_in_var_tmp(&policy->spec.view);
    if (policy->spec.view.count > MAX_MOUNTS)
        return fail(error, "more than %d mounts; mount a folder that holds them instead", MAX_MOUNTS);
    const struct view_entry *order[MAX_MOUNTS];
    for (size_t i = 0; i < policy->spec.view.count; i++)
        order[i] = &policy->spec.view.items[i];
    qsort(order, policy->spec.view.count, sizeof(void *), compare_entries);

    view finished = {0};
    int outcome = 0;
    for (size_t i = 0; outcome == 0 && i < policy->spec.view.count; i++) {
        const struct view_entry *entry = order[i];
        if (i + 1 < policy->spec.view.count && same(entry->target, order[i + 1]->target))
            continue; /* the last word on a path stands */
        const struct view_entry *around = view_entry_around(&finished, entry->target);
        if (around && is_redundant(entry, around))
            continue;
        outcome = around ? check_mount_point(entry, around, error) : 0;
        bool is_common = policy->spec.isolation == ISOLATION_NAMESPACE && (!around || around->is_common) &&
                         is_same_for_all(entry);
        PUSH(finished, *entry);
        finished.items[finished.count - 1].is_common = is_common;
    }
    free(policy->spec.view.items);
    policy->spec.view = finished;
    return outcome;
}
