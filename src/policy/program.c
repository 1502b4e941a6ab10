/* Makes the caller's own interpreter visible, wherever it is installed, and nothing that lies beside it.
 * Nothing is executed to find it. */
#include "policy/internal.h"

#include "policy/profile/values.h"
#include "util/fd.h"
#include "util/path.h"
#include "workspace/exclusions.h"
#include "workspace/git.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_LINKS = 40, MAX_PROGRAMS = 8 };

/* The parts of an installation. The rest of its folder may be a project, or settings with tokens in them. */
static const char *const installation_parts[] = {"bin", "lib",       "lib64", "libexec", "include",   "share",
                                                 "ssl", "etc/fonts", "conf",  "release", "pyvenv.cfg"};

struct exposure {
    struct policy *policy;
    const char *reason;
    string_list programs; /* the one asked for, then those that it needs */
    string_list prefixes;
    git_index index; /* read once a path in a --staged tree is met */
    struct error *error;
};

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* Relative entries are skipped: they would let the job's folder choose the interpreter. */
int program_find(const char *name, const char **found, struct error *error)
{
    const char *search = getenv("PATH");
    char *rest = arena_string(search && *search ? search : "/usr/local/bin:/usr/bin:/bin");
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        *found = folder[0] == '/' ? path_join(folder, name) : NULL;
        if (!*found || !is_program(*found))
            continue;
        if (shim_resolve(found, error) < 0)
            return -1;
        if (*found)
            return 0;
    }
    return fail_with(error, EXIT_NOT_FOUND, "%s was not found on PATH; install it, or give its full path",
                     name);
}

/* Whether many programs share this prefix, with the user's own files among them. */
static bool is_shared_prefix(const char *prefix)
{
    const char *home = getenv("HOME");
    home = home ? path_real(home) : NULL;
    return same(prefix, "/") || same(prefix, "/root") || same(path_parent(prefix), "/home") ||
           same(path_name(prefix), ".local") || (home && path_within(home, prefix));
}

static bool has(const char *folder, const char *name)
{
    return access(path_join(folder, name), F_OK) == 0;
}

/* The path from the top of the work tree, or NULL if it is not in one. Its folder part has no link. */
static const char *in_tree(const struct policy *policy, const char *path)
{
    const char *tree = policy->spec.workspace.top;
    if (!tree || path_within("/usr", tree) || !path_within(path, tree) || same(path, tree))
        return NULL;
    return path + strlen(tree) + 1;
}

/* Whether the sandbox's copy of the tree answers for this path, so that the live one must not be mounted. A
 * copy of the index does not answer for what git does not track, such as a venv. */
static bool is_in_copy(const struct exposure *exposure, const char *path)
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

/* Whether the path is there with no step of its own. */
static bool is_provided(const struct exposure *exposure, const char *path)
{
    return in_tree(exposure->policy, path) ? is_in_copy(exposure, path) : view_is_system_path(path);
}

static int admit_from_tree(struct exposure *exposure, const char *path)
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
    if (is_excluded < 0 || (placed && policy->request->staged && !exposure->index.count &&
                            git_read_index(&(struct repository){policy->spec.workspace.git, NULL, true},
                                           &exposure->index, exposure->error) < 0))
        return -1;
    policy->runs_from_tree |= is_in_copy(exposure, path);
    return 0;
}

static bool is_environment(const char *prefix)
{
    return has(prefix, "pyvenv.cfg") || has(prefix, "conda-meta") || has(prefix, "lib/node_modules");
}

/* A project can look like an installation, and has its secrets among those folders. */
static bool is_project(const struct policy *policy, const char *prefix)
{
    const char *here = path_real(".");
    return in_tree(policy, path_join(prefix, "bin")) ||
           (!is_environment(prefix) && (has(prefix, ".git") || (here && path_within(here, prefix))));
}

static int expose_part(struct exposure *exposure, const char *prefix, const char *part)
{
    struct policy *policy = exposure->policy;
    bool hides = is_project(policy, prefix);
    if (is_in_copy(exposure, part) || (hides && is_hidden(&policy->spec.workspace.hidden, part)))
        return 0;
    if (view_bind(&policy->spec.view, part, part, exposure->reason, exposure->error) < 0)
        return -1;
    return hides && policy->spec.view.items[policy->spec.view.count - 1].is_folder
               ? view_cover_hidden(policy, part, exposure->error)
               : 0;
}

static void need_program(struct exposure *exposure, const char *path)
{
    if (exposure->programs.count < MAX_PROGRAMS && !list_has(&exposure->programs, path) && is_program(path))
        PUSH(exposure->programs, path);
}

/* A venv made with --copies names its base interpreter only here. */
static void need_venv_base(struct exposure *exposure, const char *prefix)
{
    char text[4096], *rest = text;
    read_text_at(AT_FDCWD, path_join(prefix, "pyvenv.cfg"), text, sizeof text);
    for (char *value; (value = strsep(&rest, "\r\n"));) {
        char *key = strsep(&value, "=");
        if (value && same(trim(key), "home") && trim(value)[0] == '/')
            need_program(exposure,
                         path_join(trim(value), has(trim(value), "python3") ? "python3" : "python"));
    }
    need_program(exposure, path_join(prefix, "bin/python"));
}

static int expose_installation(struct exposure *exposure, const char *prefix)
{
    if (list_has(&exposure->prefixes, prefix))
        return 0;
    PUSH(exposure->prefixes, prefix);
    for (size_t i = 0; i < LENGTH(installation_parts); i++) {
        const char *part = path_join(prefix, installation_parts[i]), *real = path_real(part);
        if (!real || is_in_copy(exposure, part))
            continue;
        /* A part that is a link stays one, so that it cannot lead the mount somewhere else. */
        if (!same(real, part))
            view_add(exposure->policy, VIEW_LINK, part, real, exposure->reason);
        else if (expose_part(exposure, prefix, part) < 0)
            return -1;
    }
    if (has(prefix, "pyvenv.cfg"))
        need_venv_base(exposure, prefix);
    return 0;
}

/* Under a shared prefix, python3.12 gets lib/python* and lib/libpython*. */
static int expose_own_libraries(struct exposure *exposure, const char *prefix, const char *name)
{
    int stem = (int)strspn(name, "abcdefghijklmnopqrstuvwxyz"), outcome = 0;
    glob_t found = {0};
    if (stem >= 3 &&
        glob(arena_format("%s/lib/{,lib}%.*s*", prefix, stem, name), GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = 0; outcome == 0 && i < found.gl_pathc; i++) {
            const char *path = path_tidy(found.gl_pathv[i]), *real = path_real(path);
            if (real && path_within(real, path_parent(path)))
                outcome = expose_part(exposure, prefix, path);
        }
    globfree(&found);
    return outcome;
}

/* `path` has no link in its folder part. It is the program itself, or a link on the way to it. */
static int expose_surroundings(struct exposure *exposure, const char *path, bool is_link)
{
    const char *folder = path_parent(path), *prefix = path_parent(folder);
    const char *tree = exposure->policy->spec.workspace.top;
    if (is_in_copy(exposure, path) && has(prefix, "pyvenv.cfg"))
        need_venv_base(exposure, prefix);
    if (is_provided(exposure, path))
        return 0;
    /* The tree's own bin and lib are not an installation. */
    bool in_bin = same(path_name(folder), "bin") && (!tree || !same(prefix, tree) || is_environment(prefix));
    if (in_bin && !is_shared_prefix(prefix) && (is_environment(prefix) || (!is_link && has(prefix, "lib")))) {
        if (expose_installation(exposure, prefix) < 0)
            return -1;
    } else if (in_bin && !is_link && expose_own_libraries(exposure, prefix, path_name(path)) < 0) {
        return -1;
    }
    return is_link ? 0
                   : view_bind(&exposure->policy->spec.view, path, path, exposure->reason, exposure->error);
}

static int need_script_interpreter(struct exposure *exposure, const char *path)
{
    char line[256], *rest = line + 2;
    if ((view_is_system_path(path) && !in_tree(exposure->policy, path)) ||
        read_text_at(AT_FDCWD, path, line, sizeof line) < 3 || !starts_with(line, "#!"))
        return 0;
    rest[strcspn(rest, "\r\n")] = '\0';
    rest = trim(rest);
    const char *program = arena_string(strsep(&rest, " \t"));
    struct error ignored;
    if (same(path_name(program), "env") && rest) {
        rest = trim(rest);
        if (program_find(strsep(&rest, " \t"), &program, &ignored) < 0)
            return 0;
    }
    if (program[0] == '/')
        need_program(exposure, program);
    return 0;
}

/* Resolves the path as the kernel will, and repeats inside the sandbox each link that it meets. */
static int expose_chain(struct exposure *exposure, const char *path)
{
    const char *done = "/";
    char *rest = arena_string(path), link[PATH_MAX];
    for (int links = 0; rest;) {
        const char *next = path_tidy(path_join(done, strsep(&rest, "/")));
        ssize_t length = readlink(next, link, sizeof link);
        if (length <= 0) {
            done = next;
            continue;
        }
        if (++links > MAX_LINKS)
            return fail_with(exposure->error, EXIT_CANNOT_RUN, "%s leads through too many links", path);
        const char *target = arena_bytes(link, (size_t)length);
        if (admit_from_tree(exposure, next) < 0)
            return -1;
        if (!is_provided(exposure, next))
            view_add(exposure->policy, VIEW_LINK, next, target, exposure->reason);
        if (!rest && expose_surroundings(exposure, next, true) < 0)
            return -1;
        done = target[0] == '/' ? "/" : done;
        rest = arena_format("%s%s%s", target, rest ? "/" : "", rest ? rest : "");
    }
    if (admit_from_tree(exposure, done) < 0 || expose_surroundings(exposure, done, false) < 0)
        return -1;
    return need_script_interpreter(exposure, done);
}

static bool is_in_view(const struct policy *policy, const char *path)
{
    FOR_EACH (entry, policy->spec.view)
        if (entry->kind == VIEW_BIND && !same(entry->source, entry->target) &&
            path_within(path, entry->target))
            return true;
    return path_within(path, JOB_FOLDER);
}

int program_expose(struct policy *policy, const char *name, const char **path, struct error *error)
{
    *path = name;
    if (!strchr(name, '/')) {
        if (program_find(name, path, error) < 0)
            return -1;
    } else if (name[0] != '/' || is_in_view(policy, name)) {
        return 0;
    } else if (access(name, F_OK) < 0) {
        return fail_with(error, errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s", name,
                         strerror(errno));
    } else if (!is_program(name)) {
        return fail_with(error, EXIT_CANNOT_RUN, "cannot run %s: it is not an executable file", name);
    } else if (shim_resolve(path, error) < 0 || (!*path && program_find(path_name(name), path, error) < 0)) {
        return -1;
    }
    *path = path_tidy(*path);

    struct exposure exposure = {
        .policy = policy, .reason = arena_format("needed by %s", name), .error = error};
    PUSH(exposure.programs, *path);
    int outcome = 0;
    for (size_t i = 0; outcome == 0 && i < exposure.programs.count; i++)
        outcome = expose_chain(&exposure, exposure.programs.items[i]);
    const char *folder = policy->runs_from_tree ? path_real(path_parent(*path)) : NULL;
    const char *named = folder ? path_join(folder, path_name(*path)) : NULL;
    if (named && is_in_copy(&exposure, named))
        *path = path_join(JOB_FOLDER, in_tree(policy, named));
    free(exposure.index.items);
    free(exposure.programs.items);
    free(exposure.prefixes.items);
    return outcome;
}
