/* Follows a program's links and its #! line, and adds each step to the view. A work tree may be hostile, so
 * what its files name is brought only for a program that the caller asked for. */
#include "policy/tools/exposure.h"

#include "core/control.h"
#include "policy/profile/values.h"
#include "policy/tools/version_managers.h"
#include "util/fd.h"
#include "util/path.h"
#include "workspace/exclusions.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_LINKS = 40, MAX_NEEDED_PROGRAMS = 8 };

/* Every user can read all of these, and a program in one needs many of its neighbours. */
static const char *const package_stores[] = {"/nix/store", "/gnu/store"};

/* The links that the kernel would meet on the way to a file. */
struct route {
    struct hop {
        const char *path, *target;
        bool is_last_name; /* it stands for the file, and not for a folder above it */
    } hops[MAX_LINKS];
    size_t count;
    const char *end;
    bool named_by_work_tree;
};

/* A program, and those that it turns out to need. */
struct needs {
    struct need {
        const char *path;
        bool named_by_work_tree;
    } items[MAX_NEEDED_PROGRAMS];
    size_t count;
};

void exposure_free(struct exposure *exposure)
{
    free(exposure->index.items);
    set_free(&exposure->programs);
    set_free(&exposure->prefixes);
    set_free(&exposure->mounted);
}

struct exposure_mark exposure_mark(const struct exposure *exposure)
{
    return (struct exposure_mark){exposure->policy->spec.view.count, exposure->programs.added.count,
                                  exposure->prefixes.added.count, exposure->mounted.added.count};
}

void exposure_undo(struct exposure *exposure, struct exposure_mark mark)
{
    exposure->policy->spec.view.count = mark.entries;
    set_truncate(&exposure->programs, mark.programs);
    set_truncate(&exposure->prefixes, mark.prefixes);
    set_truncate(&exposure->mounted, mark.mounted);
}

const char *project_folder(const struct policy *policy)
{
    return policy->spec.workspace.top ? policy->spec.workspace.top : path_real(".");
}

const char *in_tree(const struct policy *policy, const char *path)
{
    const char *tree = policy->spec.workspace.top;
    if (!tree || path_within("/usr", tree) || !path_within(path, tree) || same(path, tree))
        return NULL;
    return path + strlen(tree) + 1;
}

/* With --staged, an untracked program, such as a venv's, is not in the copy, so it is mounted from the host.
 */
bool is_in_copy(const struct exposure *exposure, const char *path)
{
    const struct request *request = exposure->policy->request;
    const char *placed = in_tree(exposure->policy, path);
    if (!placed || request->workdir || (request->session && !request->session->is_staged))
        return placed;
    FOR_EACH (with, exposure->policy->spec.workspace.with)
        if (path_within(placed, *with) || path_within(*with, placed))
            return true;
    FOR_EACH (entry, exposure->index)
        if (path_within(entry->path, placed))
            return true;
    scoped_fd kept = request->session ? open_beneath(request->session->scratch,
                                                     path_join(SCRATCH_JOB, placed), O_PATH | O_NOFOLLOW, 0)
                                      : -1;
    return kept >= 0;
}

static bool is_within_mounted(const struct exposure *exposure, const char *path)
{
    scoped_buffer folder = {0};
    buffer_add_string(&folder, path);
    for (const char *slash; !set_has(&exposure->mounted, buffer_text(&folder));) {
        if (folder.length <= 1 || !(slash = strrchr(folder.data, '/')))
            return false;
        buffer_truncate(&folder, MAX((size_t)(slash - folder.data), 1));
    }
    return true;
}

bool is_provided(const struct exposure *exposure, const char *path)
{
    if (is_within_mounted(exposure, path))
        return true;
    return in_tree(exposure->policy, path) ? is_in_copy(exposure, path) : view_is_system_path(path);
}

int admit_from_tree(struct exposure *exposure, const char *path)
{
    struct policy *policy = exposure->policy;
    const char *placed = in_tree(policy, path);
    int is_excluded = placed ? tree_path_is_excluded(&policy->spec, placed, exposure->error) : 0;
    if (is_excluded > 0)
        return fail_with(
            exposure->error, EXIT_CANNOT_RUN,
            "cannot run %s: it is in the work tree, and hidden from the job (mounts.hide); move it, or "
            "change that list",
            path);
    if (is_excluded < 0 ||
        (placed && policy->request->staged && !exposure->index.count &&
         git_read_index(&(struct repository){.program = policy->spec.workspace.git, .is_callers = true},
                        &exposure->index, exposure->error) < 0))
        return -1;
    return 0;
}

/* Returns 1 if the profile has mounted this very path already, and fails if something else has its place. */
static int check_place(struct exposure *exposure, const char *path)
{
    bool is_taken =
        path_within(path, JOB_FOLDER) || path_within(path, OUT_FOLDER) || path_within(path, "/proc");
    for (size_t i = 0; !is_taken && i < exposure->earlier_entries; i++) {
        const struct view_entry *entry = &exposure->policy->spec.view.items[i];
        bool is_around = path_within(path, entry->target);
        bool shows_host = has_host_source(entry) ? same(entry->source, entry->target)
                                                 : entry->kind == VIEW_SCRATCH && entry->is_asked_for;
        /* view_finish makes a folder of that link if anything lies behind it. */
        bool has_room = entry->kind == VIEW_SCRATCH || same(entry->target, "/var/tmp");
        if (!shows_host)
            is_taken = path_within(entry->target, path) || (is_around && !has_room);
        else if (is_around)
            return 1;
    }
    if (!is_taken)
        return 0;
    (void)fail(exposure->error, "the sandbox has something else at %s", path);
    exposure->error->number = EEXIST;
    return -1;
}

int expose_link(struct exposure *exposure, const char *path, const char *target)
{
    int is_there = exposure->found_on_path ? check_place(exposure, path) : 0;
    if (is_there == 0)
        view_add(exposure->policy, VIEW_LINK, path, target, exposure->reason);
    return is_there < 0 ? -1 : 0;
}

int check_remapping(struct exposure *exposure, struct view_entry *entry)
{
    static dev_t last_good;
    struct sandbox_spec trial = {.identity = exposure->policy->spec.identity, .view = {entry, 1}};
    scoped_fd tree = -1;
    if (!trial.identity.switched || !entry->is_private || entry->device == last_good)
        return 0;
    if (identity_open_trees(&trial, &tree, exposure->error) < 0)
        return fail(exposure->error, "root's job runs as another user, who cannot read %s", entry->source);
    last_good = entry->device;
    return 0;
}

static int mount_path(struct exposure *exposure, const char *path, bool is_private, enum search_scope search)
{
    int is_there = exposure->found_on_path ? check_place(exposure, path) : 0;
    if (is_there != 0)
        return is_there < 0 ? -1 : 0;
    struct view_entry *entry =
        view_mount(exposure->policy, path, path, search, exposure->reason, exposure->error);
    if (!entry)
        return -1;
    entry->is_private |= is_private;
    if (exposure->found_on_path)
        set_add(&exposure->mounted, path);
    return exposure->found_on_path ? check_remapping(exposure, entry) : 0;
}

int expose_real_path(struct exposure *exposure, const char *path, enum search_scope search)
{
    return is_provided(exposure, path) ? 0 : mount_path(exposure, path, false, search);
}

/* A shim becomes a link to the program that it would start. */
static int read_hop(const struct exposure *exposure, const char *path, bool is_last_name, const char **target)
{
    *target = link_target(path);
    if (!is_last_name || !is_shim(path))
        return 0;
    const char *program = path, *start = project_folder(exposure->policy);
    if (shim_resolve(&program, start, exposure->error) < 0 ||
        (!program && program_find_from(start, path_name(path), &program, exposure->error) < 0))
        return -1;
    *target = same(program, path) ? *target : program;
    return 0;
}

/* Resolves the path as the kernel will. */
static int find_route(const struct exposure *exposure, const char *path, struct route *route)
{
    route->end = "/";
    for (char *rest = arena_string(path); rest;) {
        const char *next = path_tidy(path_join(route->end, strsep(&rest, "/"))), *target;
        if (read_hop(exposure, next, !rest, &target) < 0)
            return -1;
        if (!target) {
            route->end = next;
            continue;
        }
        if (route->count == MAX_LINKS)
            return fail_with(exposure->error, EXIT_CANNOT_RUN, "%s leads through too many links", path);
        route->hops[route->count++] = (struct hop){next, target, !rest};
        route->named_by_work_tree |= exposure->found_on_path && in_tree(exposure->policy, next);
        route->end = target[0] == '/' ? "/" : route->end;
        rest = arena_format("%s%s%s", target, rest ? "/" : "", rest ? rest : "");
    }
    return 0;
}

static bool is_python_installation(const char *program)
{
    return (starts_with(path_name(program), "python") || starts_with(path_name(program), "pypy")) &&
           same(path_name(path_parent(program)), "bin") &&
           paths_matching(path_parent(path_parent(program)), "lib/{python,pypy}*/os.py").count;
}

static const char *store_of(const char *path)
{
    for (size_t i = 0; i < LENGTH(package_stores); i++)
        if (path_within(path, package_stores[i]))
            return package_stores[i];
    return NULL;
}

/* A venv has to name its base interpreter. That is all that a tree may choose outside itself. */
static int repeat_route(struct exposure *exposure, const struct route *route)
{
    if (route->named_by_work_tree && !in_tree(exposure->policy, route->end) &&
        !is_provided(exposure, route->end) && !is_python_installation(route->end))
        return fail(exposure->error,
                    "a link in the work tree leads out of it; mount its target (mounts.read_only)");
    const char *store = exposure->found_on_path ? store_of(route->end) : NULL;
    if (store && expose_real_path(exposure, store, SEARCH_NOTHING) < 0)
        return -1;
    for (const struct hop *hop = route->hops; hop < route->hops + route->count; hop++)
        if (admit_from_tree(exposure, hop->path) < 0 ||
            (!is_provided(exposure, hop->path) && expose_link(exposure, hop->path, hop->target) < 0))
            return -1;
    return admit_from_tree(exposure, route->end);
}

int expose_links(struct exposure *exposure, const char *path, const char **real)
{
    struct route route = {0};
    if (find_route(exposure, path, &route) < 0)
        return -1;
    *real = route.end;
    return repeat_route(exposure, &route);
}

static void need_program(struct exposure *exposure, struct needs *needs, const char *path,
                         bool named_by_work_tree)
{
    if (needs->count == MAX_NEEDED_PROGRAMS || set_has(&exposure->programs, path) || !is_program(path))
        return;
    set_add(&exposure->programs, path);
    needs->items[needs->count++] = (struct need){path, named_by_work_tree && exposure->found_on_path};
}

/* A venv made with --copies names its base interpreter only here. */
static void need_venv_base(struct exposure *exposure, struct needs *needs, const char *prefix)
{
    const char *config = path_join(prefix, "pyvenv.cfg");
    char *rest = read_small_file(config);
    if (!rest)
        return;
    for (char *value; (value = strsep(&rest, "\r\n"));) {
        char *key = strsep(&value, "=");
        if (value && same(trim(key), "home") && trim(value)[0] == '/')
            need_program(exposure, needs,
                         path_join(trim(value), has(trim(value), "python3") ? "python3" : "python"),
                         in_tree(exposure->policy, config));
    }
    need_program(exposure, needs, path_join(prefix, "bin/python"), false);
}

/* `path` has no link in its folder part. It is the program itself, or a link on the way to it. */
static int expose_surroundings(struct exposure *exposure, struct needs *needs, const char *path, bool is_link)
{
    const char *folder = path_parent(path), *modules = strstr(path, "/lib/node_modules/");
    if (is_in_copy(exposure, path))
        need_venv_base(exposure, needs, path_parent(folder));
    if (is_provided(exposure, path))
        return 0;
    /* What npm installs under a shared prefix. */
    if (exposure->found_on_path && modules && !is_link && !in_tree(exposure->policy, path))
        return expose_real_path(exposure,
                                arena_bytes(path, (size_t)(modules - path) + strlen("/lib/node_modules")),
                                SEARCH_NOTHING);
    /* A package's program needs the packages beside it. */
    modules = strstr(path, "/node_modules/");
    if (modules && !starts_with(modules - MIN(modules - path, 4), "/lib/"))
        return expose_real_path(
            exposure, arena_bytes(path, (size_t)(modules - path) + strlen("/node_modules")), SEARCH_NAMES);
    const char *prefix = installation_of(exposure, folder);
    if (!prefix || (is_link && !is_environment(prefix)))
        return is_link ? 0 : expose_own_libraries(exposure, path);
    need_venv_base(exposure, needs, prefix);
    return expose_installation(exposure, prefix);
}

static void need_script_interpreter(struct exposure *exposure, struct needs *needs, char *line)
{
    char *rest = line + strlen("#!");
    rest[strcspn(rest, "\r\n")] = '\0';
    rest = trim(rest);
    const char *program = arena_string(strsep(&rest, " \t"));
    struct error ignored;
    /* Unasked, all of PATH is brought anyway. */
    if (same(path_name(program), "env") && rest && !exposure->found_on_path) {
        rest = trim(rest);
        if (program_find_from(project_folder(exposure->policy), strsep(&rest, " \t"), &program, &ignored) < 0)
            return;
    }
    if (program[0] == '/')
        need_program(exposure, needs, program, false);
}

/* The mode alone does not make a program: on some file systems every file is executable. */
static int check_unasked_program(struct exposure *exposure, const char *path, const char *start)
{
    const char *prefix = path_parent(path_parent(path));
    if (!starts_with(start, "#!") && !starts_with(start, "\177ELF")) {
        (void)fail(exposure->error, "%s is neither a binary nor a script with a #! line", path);
        exposure->error->number = ENOEXEC;
        return -1;
    }
    if (is_within_hidden(&exposure->policy->spec.workspace.hidden,
                         is_environment(prefix) ? path_name(path) : path))
        return fail(exposure->error, "%s is hidden from the job (mounts.hide)", path);
    return 0;
}

/* Root's job runs as another user, whose shell would pass over such a program for the next of its name. */
static bool only_root_can_run(const struct exposure *exposure, const char *path)
{
    struct stat status;
    return exposure->policy->spec.identity.switched && !in_tree(exposure->policy, path) &&
           !view_is_system_path(path) && stat(path, &status) == 0 &&
           (status.st_mode & (S_IROTH | S_IXOTH)) != (S_IROTH | S_IXOTH);
}

static int expose_need(struct exposure *exposure, struct needs *needs, struct need need)
{
    struct route route = {.named_by_work_tree = need.named_by_work_tree};
    if (find_route(exposure, need.path, &route) < 0 || repeat_route(exposure, &route) < 0)
        return -1;
    const char *path = route.end;
    bool is_in_tree = in_tree(exposure->policy, path);
    if (!exposure->found_on_path)
        PUSH(exposure->policy->named_programs, path);
    char line[256] = "";
    if (exposure->found_on_path ? !is_in_tree || !is_in_copy(exposure, path)
                                : is_in_tree || !view_is_system_path(path))
        read_text_at(AT_FDCWD, path, line, sizeof line);
    if (exposure->found_on_path && !is_provided(exposure, path) &&
        check_unasked_program(exposure, path, line) < 0)
        return -1;
    for (const struct hop *hop = route.hops; hop < route.hops + route.count; hop++)
        if (hop->is_last_name && (!route.named_by_work_tree || in_tree(exposure->policy, hop->path)) &&
            expose_surroundings(exposure, needs, hop->path, true) < 0)
            return -1;
    if (expose_surroundings(exposure, needs, path, false) < 0)
        return -1;
    bool is_private = !set_has(&exposure->mounted, path) && only_root_can_run(exposure, path);
    if ((is_private || !is_provided(exposure, path)) &&
        mount_path(exposure, path, is_private, SEARCH_WHOLE) < 0)
        return -1;
    if (starts_with(line, "#!") && !(exposure->found_on_path && (is_in_tree || route.named_by_work_tree)))
        need_script_interpreter(exposure, needs, line);
    return 0;
}

static int expose_needs(struct exposure *exposure, struct needs *needs)
{
    for (size_t i = 0; i < needs->count; i++)
        if (expose_need(exposure, needs, needs->items[i]) < 0)
            return -1;
    return 0;
}

int expose_program(struct exposure *exposure, const char *path)
{
    struct needs needs = {0};
    need_program(exposure, &needs, path, false);
    return expose_needs(exposure, &needs);
}

int expose_venv_base(struct exposure *exposure, const char *prefix)
{
    struct needs needs = {0};
    need_venv_base(exposure, &needs, prefix);
    return expose_needs(exposure, &needs);
}
