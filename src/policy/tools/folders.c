/* Brings one folder of the caller's PATH: with its installation if it has one, else its programs alone. */
#include "policy/tools/tools.h"

#include "policy/tools/version_managers.h"
#include "util/fd.h"
#include "util/path.h"
#include "workspace/exclusions.h"

#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>

/* Above this many programs, one mount of their folder is worth its covers. */
enum { MAX_SINGLE_MOUNTS = 12 };

enum scan {
    SCAN_FOREIGN_LINKS, /* links that leave /usr, in a folder of the distribution's */
    SCAN_LINKS,         /* links that leave the folder */
    SCAN_PROGRAMS,
};

static bool may_need_more(const struct tools *tools, DIR *listing, const struct dirent *entry, enum scan scan)
{
    struct stat status;
    char target[256];
    if (scan == SCAN_PROGRAMS)
        return entry->d_type == DT_REG || entry->d_type == DT_LNK;
    if (entry->d_type == DT_REG)
        return scan == SCAN_LINKS && tools->exposure.policy->spec.identity.switched &&
               fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 && !(status.st_mode & S_IXOTH);
    ssize_t length =
        entry->d_type == DT_LNK ? readlinkat(dirfd(listing), entry->d_name, target, sizeof target - 1) : 0;
    target[length > 0 ? length : 0] = '\0';
    if (scan == SCAN_FOREIGN_LINKS && starts_with(target, "/etc/alternatives/")) {
        const char *chosen = link_target(target);
        return chosen && !view_is_system_path(chosen);
    }
    if (scan == SCAN_FOREIGN_LINKS)
        return target[0] == '/' ? !view_is_system_path(target) : starts_with(target, "../../");
    return strchr(target, '/');
}

static bool has_namesake_on_path(const char *program)
{
    FOR_EACH (folder, *caller_path()) {
        const char *other = path_join(*folder, path_name(program)), *real = path_real(*folder);
        if (real && !same(real, path_parent(program)) && is_program(other))
            return true;
    }
    return false;
}

static void bring_program(struct tools *tools, const char *path)
{
    struct exposure_mark mark = exposure_mark(&tools->exposure);
    if (expose_program(&tools->exposure, path) == 0)
        return;
    /* Most such files are documents with the wrong mode. */
    if (tools->error.number == ENOEXEC && !has_namesake_on_path(path))
        exposure_undo(&tools->exposure, mark);
    else
        tools_keep_or_undo(tools, mark, -1, path);
}

static int scan_folder(struct tools *tools, const char *folder, enum scan scan)
{
    scoped_dir listing = open_listing(AT_FDCWD, folder);
    if (!listing)
        return fail_errno(&tools->error, "cannot list it");
    for (struct dirent *entry; (entry = next_entry(listing));) {
        const char *path =
            may_need_more(tools, listing, entry, scan) ? path_join(folder, entry->d_name) : NULL;
        if (path && !(entry->d_type == DT_LNK && is_shim(path)))
            bring_program(tools, path);
    }
    return 0;
}

static bool is_single_mount(const struct view_entry *entry, const char *folder)
{
    return entry->kind == VIEW_BIND && !entry->is_folder && same(path_parent(entry->target), folder);
}

/* Replaces the mounts of a folder's programs with one of the folder, in which all else is covered. */
static void merge_mounts(struct tools *tools, const char *folder, size_t first_entry)
{
    struct policy *policy = tools->exposure.policy;
    view *entries = &policy->spec.view;
    string_list programs = {0};
    for (size_t i = tools->exposure.earlier_entries; i < entries->count; i++)
        if (is_single_mount(&entries->items[i], folder))
            PUSH(programs, path_name(entries->items[i].target));
    programs = kept_list(programs);
    bool can_merge = programs.count > MAX_SINGLE_MOUNTS;
    FOR_EACH (exclusion, policy->spec.workspace.exclusions)
        can_merge &= !exclusion->path || !path_within(exclusion->path, folder);
    FOR_EACH (entry, *entries)
        can_merge &= !path_within(entry->target, folder) || is_single_mount(entry, folder) ||
                     (entry->kind == VIEW_LINK && same(path_parent(entry->target), folder));
    if (!can_merge || (policy->spec.workspace.top && path_within(policy->spec.workspace.top, folder)))
        return;

    struct exposure_mark mark = exposure_mark(&tools->exposure);
    scoped_dir listing = open_listing(AT_FDCWD, folder);
    can_merge = listing && expose_real_path(&tools->exposure, folder, SEARCH_WHOLE) == 0 &&
                entries->count > mark.entries;
    for (struct dirent *entry; can_merge && (entry = next_entry(listing));) {
        /* A subfolder may hold what is brought later, which cannot be mounted within a cover. */
        can_merge = entry->d_type != DT_DIR || same(entry->d_name, "__pycache__");
        if (entry->d_type != DT_LNK && !list_has(&programs, entry->d_name))
            view_cover(policy, path_join(folder, entry->d_name), entry->d_type == DT_DIR, "not a program");
    }
    if (!can_merge || entries->count - mark.entries > programs.count) {
        exposure_undo(&tools->exposure, mark);
        return;
    }
    size_t kept = first_entry;
    for (size_t i = kept; i < entries->count; i++)
        if (!is_single_mount(&entries->items[i], folder) || entries->items[i].is_private)
            entries->items[kept++] = entries->items[i];
    entries->count = kept;
}

/* Listing /usr/bin would double the cost of a small run, and few of its links leave /usr. */
static int bring_system_folder(struct tools *tools, const char *real)
{
    if (path_within(real, "/usr/local"))
        return scan_folder(tools, real, SCAN_PROGRAMS);
    return tools->exposure.policy->spec.workspace.top ? scan_folder(tools, real, SCAN_FOREIGN_LINKS) : 0;
}

static int bring_tree_folder(struct tools *tools, const char *real)
{
    struct exposure *exposure = &tools->exposure;
    const char *prefix = path_parent(real);
    if (!is_in_copy(exposure, real)) {
        if (!same(path_name(real), "bin") || !is_environment(prefix))
            return fail(&tools->error, "git does not track it; add --with %s",
                        in_tree(exposure->policy, real));
        if (expose_installation(exposure, prefix) < 0)
            return -1;
    }
    return expose_venv_base(exposure, prefix) < 0 ? -1 : scan_folder(tools, real, SCAN_LINKS);
}

static bool holds_program(const char *folder)
{
    string_list names = names_in(folder);
    FOR_EACH (name, names)
        if (is_program(path_join(folder, *name)))
            return true;
    return false;
}

static int bring_own_folder(struct tools *tools, const char *real)
{
    struct exposure *exposure = &tools->exposure;
    const char *prefix = installation_of(exposure, real);
    size_t first_entry = exposure->policy->spec.view.count;
    if (is_home_folder(real))
        return holds_program(real) ? fail(&tools->error, "it is a home folder; name a program with --tool")
                                   : 0;
    if (!(prefix && is_environment(prefix)) &&
        is_within_hidden(&exposure->policy->spec.workspace.hidden, real))
        return fail(&tools->error, "it is hidden from the job (mounts.hide)");
    if (prefix && !is_provided(exposure, real) &&
        (expose_installation(exposure, prefix) < 0 || expose_venv_base(exposure, prefix) < 0))
        return -1;
    if (scan_folder(tools, real, prefix && is_known_installation(prefix) ? SCAN_LINKS : SCAN_PROGRAMS) < 0)
        return -1;
    if (!prefix)
        merge_mounts(tools, real, first_entry);
    return 0;
}

/* WSL puts Windows's folders on PATH. They take long to list, and their programs cannot run in a sandbox. */
static bool is_windows_folder(const char *folder)
{
    struct statfs status;
    return path_within(folder, "/mnt") && variable("WSL_DISTRO_NAME") && statfs(folder, &status) == 0 &&
           status.f_type == V9FS_MAGIC;
}

static int bring_real_folder(struct tools *tools, const char *real)
{
    const struct policy *policy = tools->exposure.policy;
    if (list_has(&tools->folders, real))
        return 0;
    if (in_tree(policy, real))
        return bring_tree_folder(tools, real);
    if (view_is_system_path(real))
        return bring_system_folder(tools, real);
    return in_tree(policy, path_join(real, "any")) ? 0 : bring_own_folder(tools, real);
}

const char *folder_bring(struct tools *tools, const char *folder)
{
    struct exposure *exposure = &tools->exposure;
    struct policy *policy = exposure->policy;
    struct exposure_mark mark = exposure_mark(exposure);
    bool is_in_tree = in_tree(policy, path_join(folder, "any"));
    /* The job may yet make a folder of the tree. */
    if (access(path_join(folder, "."), X_OK) < 0 || is_windows_folder(folder))
        return is_in_tree ? folder : NULL;
    const char *real = NULL;
    int outcome = expose_links(exposure, folder, &real);
    /* Where /home is itself a link, it cannot be repeated. */
    if (outcome < 0 && real && tools->error.number == EEXIST && !is_in_tree) {
        exposure_undo(exposure, mark);
        outcome = expose_links(exposure, folder = real, &real);
    }
    if (!tools_keep_or_undo(tools, mark, outcome < 0 ? -1 : bring_real_folder(tools, real), folder))
        return is_in_tree ? folder : NULL;
    PUSH(tools->folders, real);
    return is_home_folder(real) && !is_in_tree ? NULL : folder;
}
