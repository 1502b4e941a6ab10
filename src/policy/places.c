/* Puts the work tree and the home folder at the paths that they have outside, since tools record those paths
 * and compare them. /job and /home/sandbox become links, and what is mounted in them moves along. */
#include "policy/internal.h"

#include "policy/tools/host_files.h"
#include "util/path.h"

#include <string.h>

/* Whether the sandbox needs the path, or a part of it, for itself. */
static bool is_reserved(const struct policy *policy, const char *path)
{
    FOR_EACH (entry, policy->spec.view)
        if (view_entry_is_fixed(policy, entry) && path_within(entry->target, path))
            return true;
    return path_within(path, JOB_FOLDER) || path_within(path, OUT_FOLDER) || path_within(path, "/proc") ||
           path_within(PROGRAM_PATH, path);
}

static bool shows_own_path(const struct view_entry *entry)
{
    const char *source = entry->kind == VIEW_BIND ? path_real(entry->source) : NULL;
    return source && same(source, entry->target);
}

/* A mount of a folder around the tree has a place for the copy, if it is the host's own. */
static const char *tree_obstacle(const struct policy *policy, const char *tree)
{
    if (is_reserved(policy, tree))
        return "the sandbox has a folder of its own there";
    FOR_EACH (entry, policy->spec.view)
        if (entry->is_asked_for && path_within(tree, entry->target) &&
            (same(tree, entry->target) || !shows_own_path(entry)))
            return arena_format("a mount has that place (%s)", entry->reason);
    return NULL;
}

void place_work_tree(struct policy *policy)
{
    const char *tree = policy->spec.workspace.top;
    if (!tree || same(tree, JOB_FOLDER))
        return;
    const char *obstacle = tree_obstacle(policy, tree);
    if (obstacle)
        PUSH(policy->warnings,
             arena_format("the work tree is at " JOB_FOLDER ", and not at %s: %s", tree, obstacle));
    else
        policy->spec.job_folder = tree;
}

/* Where the path will be, once the two folders have moved. */
static const char *moved(const struct policy *policy, const char *path)
{
    if (path_within(path, JOB_FOLDER))
        return arena_format("%s%s", policy->spec.job_folder, path + strlen(JOB_FOLDER));
    if (path_within(path, HOME_FOLDER) && !same(policy->home, HOME_FOLDER))
        return arena_format("%s%s", policy->home, path + strlen(HOME_FOLDER));
    return path;
}

/* Whether something meant for the home folder would land in a host's folder that has no place for it. */
static bool blocks_home_entry(const struct policy *policy, const struct view_entry *other, const char *home)
{
    FOR_EACH (entry, policy->spec.view) {
        const char *own = below(entry->target, HOME_FOLDER), *target = own ? path_join(home, own) : NULL;
        if (!target || !path_within(target, other->target))
            continue;
        if (other->kind != VIEW_BIND || entry->kind == VIEW_FILE ||
            access(arena_format("%s%s", other->source, target + strlen(other->target)), F_OK) < 0)
            return true;
    }
    return false;
}

/* The home folder has to be private and writable, and must hide nothing. Within the tree, what tools keep
 * there would count as the job's changes. */
static bool has_room_for_home(const struct policy *policy, const char *home)
{
    const char *tree = policy->spec.workspace.top;
    if (is_reserved(policy, home) || path_within(home, HOME_FOLDER) || path_within(home, tree) ||
        path_within(tree, HOME_FOLDER))
        return false;
    FOR_EACH (entry, policy->spec.view) {
        bool is_around = path_within(home, entry->target);
        if (is_around && !(view_entry_is_fixed(policy, entry) &&
                           (entry->kind == VIEW_SCRATCH || same(entry->target, "/var/tmp"))))
            return false;
        if (!is_around && path_within(entry->target, home) && blocks_home_entry(policy, entry, home))
            return false;
    }
    return true;
}

/* Makes a path that goes through a link on the host lead to the same place. Returns whether it does. */
static bool add_other_name(struct policy *policy, const char *path, const char *real, const char *reason)
{
    if (is_reserved(policy, path) || path_within(path, policy->spec.job_folder) || path_within(real, path))
        return false;
    bool holds_entries = false;
    FOR_EACH (entry, policy->spec.view) {
        /* The view shows the link already. */
        if (path_within(path, entry->target) && !view_entry_is_fixed(policy, entry) &&
            (entry->kind == VIEW_LINK || (has_host_source(entry) && same(entry->source, entry->target))))
            return true;
        holds_entries |=
            path_within(entry->target, path) || (has_host_source(entry) && path_within(path, entry->target));
    }
    if (!holds_entries)
        view_add(policy, VIEW_LINK, path, real, reason);
    return !holds_entries;
}

/* Tools record the path that the shell came by, which may go through a link. */
static void add_shells_path(struct policy *policy)
{
    const char *tree = policy->spec.workspace.top, *named = policy->request->workdir, *here = variable("PWD");
    const char *path = here && here[0] == '/' ? path_tidy(path_join(here, named ? named : ".")) : "/", *real;
    while (!named && (real = path_real(path)) && below(real, tree) && !same(path, "/"))
        path = path_parent(path);
    if ((real = path_real(path)) && same(real, tree) && !same(path, tree))
        add_other_name(policy, path, policy->spec.job_folder, "the work tree");
}

const char *place_home(struct policy *policy)
{
    if (!policy->spec.workspace.top)
        return HOME_FOLDER;
    const char *named = folder_from("HOME", "/"), *real = path_real(named);
    real = real ? real : named;
    bool has_name = false;
    /* It becomes a field of /etc/passwd. */
    if (!strpbrk(real, ":\n") && !strpbrk(named, ":\n") && has_room_for_home(policy, real)) {
        policy->home = real;
        has_name = !same(named, real) && add_other_name(policy, named, real, "the home folder");
    }
    add_shells_path(policy);
    return has_name ? named : policy->home;
}

void places_apply_to_view(struct policy *policy)
{
    view *entries = &policy->spec.view;
    for (size_t i = 0, count = entries->count; i < count; i++) {
        struct view_entry entry = entries->items[i];
        const char *target = entries->items[i].target = moved(policy, entry.target);
        /* The last word on a path stands, and a tool's mount must not put the host's folder in their place.
         */
        if (i < policy->fixed_entries && !same(target, entry.target)) {
            entry.target = target;
            PUSH(*entries, entry);
        }
    }
    if (!same(policy->spec.job_folder, JOB_FOLDER))
        view_add(policy, VIEW_LINK, JOB_FOLDER, policy->spec.job_folder, "the work tree");
    if (!same(policy->home, HOME_FOLDER))
        view_add(policy, VIEW_LINK, HOME_FOLDER, policy->home, "the home folder");
}
