/* Run by the supervisor: says how to give a job a file, module or command that it lacks. The name comes from
 * the job, and is hostile. */
#include "run/hints/internal.h"

#include "policy/system/system.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/text.h"
#include "workspace/exclusions.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

bool host_has(const char *path)
{
    return access(path, F_OK) == 0;
}

/* Whether a hint may say to give this host path to the job. A link must not lead to anything that it may not.
 */
static bool may_suggest(const struct run *run, const char *path)
{
    const struct sandbox_spec *spec = &run->policy.spec;
    const char *real = path_real(path), *here = path_real(".");
    const char *own =
        real && here && path_within(real, here) && !same(here, "/") ? real + strlen(here) : real;
    struct stat status;
    if (run->request->is_from_model || !real || stat(real, &status) < 0 ||
        (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
        return false;
    const char *home = getenv("HOME") ? path_real(getenv("HOME")) : NULL;
    return *own && !strstr(own, "/.") && !(home && path_within(home, real)) &&
           !is_on_built_in_list(&spec->workspace.hidden, real + 1) &&
           !is_within_hidden(&spec->workspace.hidden, own + 1) &&
           path_is_excluded(spec, "", real + 1, &(struct error){0}) == 0;
}

static bool is_in_job_folder(const struct run *run, const char *path)
{
    scoped_fd entry = open_beneath(run->backend.sandbox.storage[STORAGE_SCRATCH],
                                   path_join(SCRATCH_JOB, path), O_PATH | O_NOFOLLOW, 0);
    return entry >= 0;
}

static bool is_in_view(const struct run *run, const char *path)
{
    FOR_EACH (entry, run->policy.spec.view)
        if (has_host_source(entry) && path_within(path, entry->target))
            return true;
    return false;
}

/* The current folder as a work tree, which leaves out the hidden names. */
static const char *for_missing_project(const struct run *run)
{
    const char *here = path_real("."), *home = getenv("HOME") ? path_real(getenv("HOME")) : NULL;
    if (run->request->is_from_model || run->policy.spec.workspace.top || !here || same(here, "/") ||
        strstr(here, "/.") || (home && path_within(home, here)))
        return NULL;
    return "the job starts in an empty folder; to run it in a copy of this one, add -C .";
}

/* A tool that wants one of these wants the files around it too. */
static bool is_project_file(const char *path)
{
    static const char names[] =
        "@([Mm]akefile|GNUmakefile|CMakeLists.txt|meson.build|build.ninja|Cargo.toml|go.mod|"
        "package.json|tsconfig.json|pom.xml|build.gradle*|pyproject.toml|Gemfile|composer.json)";
    return fnmatch(names, path, FNM_EXTMATCH) == 0;
}

/* `path` starts at /job. */
static const char *for_file_of_tree(const struct run *run, const char *path)
{
    const struct workspace_spec *workspace = &run->policy.spec.workspace;
    if (run->request->is_from_model || !host_has(path_join(workspace->top, path)))
        return NULL;
    if (is_within_hidden(&workspace->hidden, path))
        return arena_format(
            "%s is hidden from the job (mounts.hide); if it holds no secret, name it in mounts.show",
            hint_quote(path));
    if (!run->request->staged || !may_suggest(run, path_join(workspace->top, path)))
        return NULL;
    FOR_EACH (ignored, run->policy.spec.changes.ignored)
        if (path_within(path, *ignored))
            return arena_format(
                "%s is not in the git index, since git ignores it; add --with ignored, or --with %s",
                hint_quote(path), hint_quote(path));
    return arena_format("%s is not in the git index; git add it, or add --with %s", hint_quote(path),
                        hint_quote(path));
}

static const char *for_missing_input(const struct run *run, const char *path)
{
    const struct request *request = run->request;
    const char *folder = request->kind == JOB_FILE ? path_real(path_parent(request->name)) : NULL;
    const char *first = arena_bytes(path, strcspn(path, "/"));
    /* An absolute input appears under its own name, and a relative one at its own path. */
    const char *input =
        may_suggest(run, path) ? path
        : folder && may_suggest(run, path_join(folder, path)) && may_suggest(run, path_join(folder, first))
            ? path_join(folder, first)
            : NULL;
    if (input == path && is_project_file(path) && for_missing_project(run))
        return for_missing_project(run);
    if (input)
        return arena_format(
            "the job has only the files that it is given; add -i %s, or give it a whole folder with -C",
            hint_quote(input));
    if (!request->is_from_model && is_within_hidden(&run->policy.spec.workspace.hidden, path) &&
        host_has(path))
        return arena_format(
            "%s may hold a secret, so the job does not have it; pass the values that it needs with -e",
            hint_quote(path));
    return NULL;
}

/* An unpacked application has its files beside its program, which alone is mounted. */
static const char *folder_of_lone_program(const struct run *run, const char *path)
{
    FOR_EACH (entry, run->policy.spec.view) {
        if (entry->kind != VIEW_BIND || entry->is_folder || entry->is_system || entry->is_asked_for)
            continue;
        const char *folder = path_parent(entry->target), *wanted = path_join(folder, path);
        if (path_within(wanted, folder) && host_has(wanted) && !same(path_name(folder), "bin") &&
            access(entry->target, X_OK) == 0 && !host_has(path_join(folder, ".git")) &&
            may_suggest(run, folder) && !is_in_view(run, wanted))
            return folder;
    }
    return NULL;
}

/* `path` is absolute, or the name of a library. */
const char *hint_for_lone_program(const struct run *run, const char *path)
{
    const char *folder = folder_of_lone_program(run, path);
    return folder ? arena_format("the job has a program without the files beside it; if that folder holds no "
                                 "secret, add -s mounts.read_only=%s",
                                 hint_quote(folder))
                  : NULL;
}

/* Where the job finds a real host path that it was given as an input; or NULL. */
static const char *path_of_input(const struct run *run, const char *real)
{
    FOR_EACH (input, run->policy.spec.inputs) {
        const char *source = input->source ? path_real(input->source) : NULL;
        if (!source || !path_within(real, source))
            continue;
        const char *inside = arena_format("%s%s", input->target, real + strlen(source));
        return hint_can_name(inside) ? inside : NULL;
    }
    return NULL;
}

static const char *for_missing_host_path(const struct run *run, const char *path)
{
    static const char *const system_folders[] = {"/dev", "/etc",  "/proc",    "/run",     "/sys",
                                                 "/var", "/boot", OUT_FOLDER, HOME_FOLDER};
    const char *real =
        run->request->is_from_model || run->policy.image.folder || !host_has(path) ? NULL : path_real(path);
    if (!real)
        return NULL;
    for (size_t i = 0; i < LENGTH(system_folders); i++)
        if (path_within(path, system_folders[i]) || path_within(real, system_folders[i]))
            return NULL;
    if (is_in_view(run, path) || !strchr(path + 1, '/') || strstr(path, "->") || !may_suggest(run, path))
        return NULL;
    if (folder_of_lone_program(run, path))
        return hint_for_lone_program(run, path);
    const char *inside = path_of_input(run, real);
    if (inside)
        return arena_format("the job has that input as %s; use that name, or add -s mounts.read_only=%s",
                            hint_quote(inside), hint_quote(path));
    return arena_format("the job sees none of the host's own files; add -s mounts.read_only=%s",
                        hint_quote(path));
}

/* A job that is told to write in the folder of -o, which it does not see. */
static const char *for_output_folder(const struct run *run, const char *path)
{
    const char *given = run->policy.job.output.folder, *here = path_real(".");
    const char *folder = given ? path_real(given) : NULL;
    if (run->request->is_from_model || !folder || !here || path_within(here, folder))
        return NULL;
    /* Then the job has a folder of that name, and the file is just missing from it. */
    if (path[0] == '/' ? path_within(path, OUT_FOLDER) || same(folder, "/tmp")
                       : is_in_job_folder(run, arena_bytes(path, strcspn(path, "/"))))
        return NULL;
    const char *wanted = path[0] == '/' ? path : path_tidy(path_join(here, path));
    if (!path_within(wanted, folder) || (!same(wanted, folder) && host_has(wanted)))
        return NULL;
    return arena_format("the job does not see the folder of -o; have it write to %s, which is copied there",
                        hint_quote(arena_format(OUT_FOLDER "%s", wanted + strlen(folder))));
}

/* `path` is relative, and empty for the folder itself. */
const char *hint_for_image_folder(const struct run *run, const char *path)
{
    const struct policy *policy = &run->policy;
    const char *folder = run->request->session ? run->request->session->image_start : policy->image.workdir;
    struct stat status;
    if (!folder || same(folder, "/") || policy->spec.workspace.top || policy->spec.start_folder ||
        !hint_can_name(folder) || !image_resolve(policy, path_join(folder, path), &status))
        return NULL;
    return arena_format("a job with inputs starts beside them, in " JOB_FOLDER
                        "; for the image's working folder, have it cd to %s",
                        hint_quote(folder));
}

const char *hint_for_missing_file(const struct run *run, const char *name)
{
    const char *path = path_tidy(name), *top = run->policy.spec.workspace.top;
    if (starts_with(path, JOB_FOLDER "/"))
        path += sizeof JOB_FOLDER;
    else if (top && path_within(path, top) && !same(path, top))
        path += strlen(top) + 1;
    const char *about_output = for_output_folder(run, path);
    if (about_output)
        return about_output;
    if (path[0] == '/')
        return for_missing_host_path(run, path);
    if (!path_stays_below(path) || is_in_job_folder(run, path) ||
        is_within_input(&run->policy.spec.inputs, path))
        return NULL;
    if (top)
        return for_file_of_tree(run, path);
    const char *about_image = hint_for_image_folder(run, path);
    return about_image ? about_image : for_missing_input(run, path);
}

const char *hint_for_missing_module(const struct run *run, const char *name)
{
    static const char *const suffixes[] = {"", ".py", ".js", ".mjs", ".cjs", ".json", ".ts", ".rb", ".php"};
    bool is_path = strchr(name, '/') || ends_with(name, ".pm");
    char *path = arena_string(name);
    for (char *dot = path; !is_path && (dot = strchr(dot, '.'));)
        *dot = '/';
    const char *hint = NULL;
    for (size_t i = 0; !hint && i < LENGTH(suffixes); i++)
        hint = hint_for_missing_file(run, arena_format("%s%s", path, suffixes[i]));
    if (!hint && !is_path && !is_in_job_folder(run, "node_modules") &&
        host_has(path_join("node_modules", name)))
        hint = hint_for_missing_file(run, "node_modules");
    if (hint || name[0] == '.' || name[0] == '/' ||
        is_in_job_folder(run, arena_bytes(path, strcspn(path, "/"))))
        return hint;
    if (run->policy.image.folder)
        return arena_format(
            "the module %s is not in the image; install it within the job, or use an image that has it",
            hint_quote(name));
    return arena_format("the module %s is not installed for the job's interpreter; use another module, or "
                        "install it outside the sandbox, as in a venv that is active when sbxrun starts",
                        hint_quote(name));
}

const char *hint_for_missing_command(const struct run *run, const char *name)
{
    const char *found;
    if (strchr(name, '/'))
        return hint_for_missing_file(run, name);
    if (run->policy.image.folder)
        return arena_format("the command %s is not on the image's PATH; use another, or an image that has it",
                            hint_quote(name));
    if (run->request->is_from_model)
        return arena_format(
            "the command %s is not in the sandbox; use another, or ask the user to add it with --tool",
            hint_quote(name));
    if (program_find(name, &found, &(struct error){0}) < 0)
        return arena_format("the command %s is not on the caller's PATH either; install it",
                            hint_quote(name));
    return is_in_view(run, found)
               ? NULL
               : arena_format("%s is not in the sandbox; add --tool %s", hint_quote(name), hint_quote(name));
}

/* A program that could not be started is reported as a file that is not there. */
const char *hint_for_missing_file_or_command(const struct run *run, const char *name)
{
    const char *hint = hint_for_missing_file(run, name), *found;
    bool is_command = !hint && !run->request->is_from_model && !strchr(name, '/') &&
                      !run->policy.image.folder && program_find(name, &found, &(struct error){0}) == 0;
    return is_command ? hint_for_missing_command(run, name) : hint;
}

const char *hint_for_missing_makefile(const struct run *run, const char *name)
{
    const char *hint = hint_for_missing_file(run, "Makefile");
    (void)name;
    return hint ? hint : hint_for_missing_file(run, "makefile");
}

static bool job_wrote(const struct run *run, const char *path)
{
    struct stat status;
    scoped_fd entry = open_beneath(run->backend.sandbox.storage[STORAGE_SCRATCH],
                                   path_join(SCRATCH_JOB, path), O_PATH | O_NOFOLLOW, 0);
    return entry >= 0 && fstat(entry, &status) == 0 && status.st_size > 0;
}

/* Once the caller has given inputs, a file of another kind is more likely the output of an earlier run. */
static bool is_like_the_inputs(const input_list *inputs, const char *path)
{
    const char *suffix = strrchr(path, '.');
    FOR_EACH (input, *inputs)
        if (suffix && ends_with(input->target, suffix))
            return true;
    return !inputs->count;
}

/* Some programs do not name the file that they lack, or make an empty one in its place, as SQLite does. */
const char *hint_for_missing_argument(const struct run *run)
{
    const struct request *request = run->request;
    const char *previous = "", *hint = NULL;
    if (request->is_from_model || request->session || has_work_tree(request))
        return NULL;
    FOR_EACH (word, request->args) {
        const char *value = **word == '-' && strchr(*word, '=') ? strchr(*word, '=') + 1 : *word;
        bool is_output = same(previous, "-o") || same(previous, "--output") || starts_with(*word, "--out");
        /* A script's own errors say what it lacks, unless it was handed an -i that was meant for sbxrun. */
        bool is_late_input = request->kind != JOB_COMMAND && request->has_typed_args && same(previous, "-i");
        previous = *word;
        /* A bare word may be a subcommand, such as "test". */
        if (hint || is_output || (request->kind != JOB_COMMAND && !is_late_input) || !strpbrk(value, "./") ||
            !hint_can_name(value))
            continue;
        const char *path = path_tidy(value);
        if (same(value, ".") && !run->policy.spec.inputs.count)
            hint = for_missing_project(run);
        else if (path_stays_below(path) && !is_within_input(&run->policy.spec.inputs, path) &&
                 (is_late_input || is_like_the_inputs(&run->policy.spec.inputs, path)) &&
                 !job_wrote(run, path))
            hint = for_missing_input(run, path);
    }
    return hint;
}
