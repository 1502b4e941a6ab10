/* The list of steps that builds the job's file system. */
#include "policy/internal.h"

#include "util/fd.h"
#include "util/path.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *const system_folders[] = {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"};

static const struct view_entry fixed_steps[] = {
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
    {.kind = VIEW_LINK, .target = "/etc/os-release", .source = "/usr/lib/os-release"},
    {.kind = VIEW_LINK, .target = "/etc/localtime", .source = "/usr/share/zoneinfo/Etc/UTC"},
    {.kind = VIEW_LINK, .target = "/var/tmp", .source = "/tmp"},
    {.kind = VIEW_SCRATCH, .target = JOB_FOLDER, .source = SCRATCH_JOB, .is_folder = true},
    {.kind = VIEW_SCRATCH, .target = OUT_FOLDER, .source = SCRATCH_OUT, .is_folder = true},
    {.kind = VIEW_SCRATCH, .target = "/tmp", .source = SCRATCH_TMP, .is_folder = true},
    {.kind = VIEW_SCRATCH, .target = "/dev/shm", .source = "shm", .is_folder = true},
    {.kind = VIEW_SCRATCH, .target = HOME_FOLDER, .source = "home", .is_folder = true},
};

void view_add(struct spec *spec, enum view_kind kind, const char *target, const char *source,
              const char *reason)
{
    PUSH(spec->view, (struct view_entry){.kind = kind, .target = target, .source = source, .reason = reason});
}

void view_cover(struct spec *spec, const char *target, bool is_folder, const char *reason)
{
    view_add(spec, VIEW_COVER, target, "", reason);
    spec->view.items[spec->view.count - 1].is_folder = is_folder;
}

bool view_is_system_path(const char *path)
{
    for (size_t i = 0; i < LENGTH(system_folders); i++)
        if (path_within(path, system_folders[i]))
            return true;
    return false;
}

int view_bind(struct spec *spec, const char *source, const char *target, const char *reason,
              struct error *error)
{
    struct stat status;
    if (stat(source, &status) < 0)
        return fail_errno(error, "%s: cannot mount %s", reason, source);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return fail(error,
                    "%s: cannot mount %s: only files and folders can be, not sockets, pipes or devices",
                    reason, source);
    mode_t open_to_all = S_ISDIR(status.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
    PUSH(spec->view, (struct view_entry){.kind = VIEW_BIND,
                                         .target = target,
                                         .source = source,
                                         .reason = reason,
                                         .is_folder = S_ISDIR(status.st_mode),
                                         .device = status.st_dev,
                                         .inode = status.st_ino,
                                         .owner = status.st_uid,
                                         .group = status.st_gid,
                                         .is_private = (status.st_mode & open_to_all) != open_to_all});
    return 0;
}

int view_add_system_folders(struct spec *spec, struct error *error)
{
    for (size_t i = 0; i < LENGTH(system_folders); i++) {
        char link[PATH_MAX];
        ssize_t length = readlink(system_folders[i], link, sizeof link);
        if (length > 0) {
            view_add(spec, VIEW_LINK, system_folders[i], arena_bytes(link, (size_t)length), "system");
        } else if (errno != ENOENT) {
            if (errno != EINVAL)
                return fail_errno(error, "cannot examine %s", system_folders[i]);
            if (view_bind(spec, system_folders[i], system_folders[i], "system", error) < 0)
                return -1;
            spec->view.items[spec->view.count - 1].is_system = true;
        }
    }
    return 0;
}

int view_add_system(struct spec *spec, struct error *error)
{
    if (view_add_system_folders(spec, error) < 0)
        return -1;
    for (size_t i = 0; i < LENGTH(fixed_steps); i++) {
        PUSH(spec->view, fixed_steps[i]);
        spec->view.items[spec->view.count - 1].reason = "system";
    }
    /* A shared mapping of /dev/zero is memory that the watchdog cannot see. /dev/full reads the same zeros,
     * and cannot be mapped. */
    view_add(spec, VIEW_DEVICE, "/dev/zero", spec->has_cgroup ? "/dev/zero" : "/dev/full", "system");
    return 0;
}

/* Folders before what they hold; for one path, the order in which the steps were added. */
static int compare_steps(const void *a, const void *b)
{
    const struct view_entry *first = *(const struct view_entry *const *)a;
    const struct view_entry *second = *(const struct view_entry *const *)b;
    int order = path_compare(first->target, second->target);
    return order ? order : first < second ? -1 : 1;
}

static bool mirrors_host(const struct view_entry *step)
{
    return step->kind == VIEW_BIND && same(step->source, step->target);
}

bool view_shows_copy_at(const struct spec *spec, const struct view_entry *mount, const char *path)
{
    const char *tree = spec->work_tree;
    return tree && mirrors_host(mount) && !mount->is_asked_for && path_within(tree, mount->target) &&
           path_within(path, tree);
}

void view_add_tree_path(struct spec *spec)
{
    const char *tree = spec->work_tree;
    bool is_shown = false, holds_steps = false;
    if (!tree || path_within(tree, JOB_FOLDER))
        return;
    FOR_EACH (step, spec->view) {
        bool is_within = path_within(step->target, tree);
        /* The sandbox has its own folder there, as for /tmp, or the profile has asked for the live tree. */
        if ((is_within && same(step->reason, "system")) ||
            (step->is_asked_for && path_within(tree, step->target)))
            return;
        is_shown |= view_shows_copy_at(spec, step, tree);
        holds_steps |= is_within;
    }
    if (!is_shown && !spec->runs_from_tree)
        return;
    /* A link cannot stand in a read-only mount, or hold one. */
    bool is_link = !is_shown && !holds_steps;
    view_add(spec, is_link ? VIEW_LINK : VIEW_SCRATCH, tree, is_link ? JOB_FOLDER : SCRATCH_JOB,
             "the work tree");
    spec->view.items[spec->view.count - 1].is_folder = !is_link;
}

static const struct view_entry *innermost_around(const view *steps, const char *target)
{
    for (size_t i = steps->count; i-- > 0;)
        if (path_within(target, steps->items[i].target))
            return &steps->items[i];
    return NULL;
}

/* A private folder within a shared one keeps its own mount, which is what lets a root caller's job read it.
 */
static bool is_redundant(const struct view_entry *step, const struct view_entry *around)
{
    if (around->kind == VIEW_LINK)
        return step->kind == VIEW_LINK || mirrors_host(step);
    if (around->kind == VIEW_COVER)
        return step->kind == VIEW_COVER;
    if (around->kind != VIEW_BIND)
        return false;
    if (step->kind == VIEW_LINK)
        return true;
    return mirrors_host(around) && mirrors_host(step) && (!step->is_private || around->is_private);
}

static int check_mount_point(const struct view_entry *step, const struct view_entry *around,
                             struct error *error)
{
    if (around->kind == VIEW_LINK)
        return fail(error, "%s: %s lies behind the link %s; mount it at the real path", step->reason,
                    step->target, around->target);
    if (around->kind == VIEW_COVER)
        return fail(error, "%s: %s lies within %s, which is left out (%s); move it", step->reason,
                    step->target, around->target, around->reason);
    if (around->kind != VIEW_BIND)
        return 0;
    const char *point = arena_format("%s%s", around->source, step->target + strlen(around->target));
    if (step->kind == VIEW_FILE || access(point, F_OK) < 0)
        return fail(error, "%s: %s cannot be made inside the read-only mount %s (%s); mount narrower paths",
                    step->reason, step->target, around->target, around->reason);
    return 0;
}

int view_finish(struct spec *spec, struct error *error)
{
    if (spec->view.count > MAX_MOUNTS)
        return fail(error, "more than %d mounts; mount a folder that holds them instead", MAX_MOUNTS);
    const struct view_entry *order[MAX_MOUNTS];
    for (size_t i = 0; i < spec->view.count; i++)
        order[i] = &spec->view.items[i];
    qsort(order, spec->view.count, sizeof(void *), compare_steps);

    view finished = {0};
    int outcome = 0;
    for (size_t i = 0; outcome == 0 && i < spec->view.count; i++) {
        const struct view_entry *step = order[i];
        if (i + 1 < spec->view.count && same(step->target, order[i + 1]->target))
            continue; /* the last word on a path stands */
        const struct view_entry *around = innermost_around(&finished, step->target);
        if (around && is_redundant(step, around))
            continue;
        outcome = around ? check_mount_point(step, around, error) : 0;
        PUSH(finished, *step);
    }
    free(spec->view.items);
    spec->view = finished;
    return outcome;
}
