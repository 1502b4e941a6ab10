/* Makes the caller's own interpreter visible, wherever it is installed, and nothing that lies beside it.
 * Nothing is executed to find it. */
#include "plan/parts.h"

#include "base/fd.h"
#include "base/path.h"
#include "profile/values.h"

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
    struct plan *plan;
    const char *reason;
    string_list programs; /* the one asked for, then those that it needs */
    string_list prefixes;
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
    char *rest = keep_string(search && *search ? search : "/usr/local/bin:/usr/bin:/bin");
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
        if (!real)
            continue;
        /* A part that is a link stays one, so that it cannot lead the mount somewhere else. */
        if (!same(real, part))
            view_add(exposure->plan, STEP_LINK, part, real, exposure->reason);
        else if (view_bind(exposure->plan, part, part, exposure->reason, exposure->error) < 0)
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
        glob(keep_format("%s/lib/{,lib}%.*s*", prefix, stem, name), GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = 0; outcome == 0 && i < found.gl_pathc; i++) {
            const char *path = path_tidy(found.gl_pathv[i]), *real = path_real(path);
            if (real && path_within(real, path_parent(path)))
                outcome = view_bind(exposure->plan, path, path, exposure->reason, exposure->error);
        }
    globfree(&found);
    return outcome;
}

/* `path` has no link in its folder part. It is the program itself, or a link on the way to it. */
static int expose_surroundings(struct exposure *exposure, const char *path, bool is_link)
{
    const char *folder = path_parent(path), *prefix = path_parent(folder);
    if (view_is_system_path(path))
        return 0;
    bool in_bin = same(path_name(folder), "bin");
    if (in_bin && !is_shared_prefix(prefix) &&
        (has(prefix, "pyvenv.cfg") || has(prefix, "conda-meta") || has(prefix, "lib/node_modules") ||
         (!is_link && has(prefix, "lib")))) {
        if (expose_installation(exposure, prefix) < 0)
            return -1;
    } else if (in_bin && !is_link && expose_own_libraries(exposure, prefix, path_name(path)) < 0) {
        return -1;
    }
    return is_link ? 0 : view_bind(exposure->plan, path, path, exposure->reason, exposure->error);
}

static int need_script_interpreter(struct exposure *exposure, const char *path)
{
    char line[256], *rest = line + 2;
    if (view_is_system_path(path) || read_text_at(AT_FDCWD, path, line, sizeof line) < 3 ||
        !starts_with(line, "#!"))
        return 0;
    rest[strcspn(rest, "\r\n")] = '\0';
    rest = trim(rest);
    const char *program = keep_string(strsep(&rest, " \t"));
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
    char *rest = keep_string(path), link[PATH_MAX];
    for (int links = 0; rest;) {
        const char *next = path_tidy(path_join(done, strsep(&rest, "/")));
        ssize_t length = readlink(next, link, sizeof link);
        if (length <= 0) {
            done = next;
            continue;
        }
        if (++links > MAX_LINKS)
            return fail_with(exposure->error, EXIT_CANNOT_RUN, "%s leads through too many links", path);
        const char *target = keep_bytes(link, (size_t)length);
        if (!view_is_system_path(next))
            view_add(exposure->plan, STEP_LINK, next, target, exposure->reason);
        if (!rest && expose_surroundings(exposure, next, true) < 0)
            return -1;
        done = target[0] == '/' ? "/" : done;
        rest = keep_format("%s%s%s", target, rest ? "/" : "", rest ? rest : "");
    }
    return expose_surroundings(exposure, done, false) < 0 ? -1 : need_script_interpreter(exposure, done);
}

static bool is_in_view(const struct plan *plan, const char *path)
{
    FOR_EACH (step, plan->view)
        if (step->kind == STEP_BIND && !same(step->source, step->target) && path_within(path, step->target))
            return true;
    return path_within(path, JOB_FOLDER);
}

int program_expose(struct plan *plan, const char *name, const char **path, struct error *error)
{
    *path = name;
    if (!strchr(name, '/')) {
        if (program_find(name, path, error) < 0)
            return -1;
    } else if (name[0] != '/' || is_in_view(plan, name)) {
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

    struct exposure exposure = {.plan = plan, .reason = keep_format("needed by %s", name), .error = error};
    PUSH(exposure.programs, *path);
    int outcome = 0;
    for (size_t i = 0; outcome == 0 && i < exposure.programs.count; i++)
        outcome = expose_chain(&exposure, exposure.programs.items[i]);
    free(exposure.programs.items);
    free(exposure.prefixes.items);
    return outcome;
}
