/* Decides what appears in /job: the job file and the inputs. */
#include "policy/internal.h"

#include "policy/secrets/search.h"
#include "util/fd.h"
#include "util/path.h"
#include "workspace/exclusions.h"
#include "workspace/path_warning.h"
#include "workspace/sqlite.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define OWN_PREFIX "sbxrun-"

/* A work tree, a session or the inputs may well have a main.py of their own. */
static const char *generated_job_name(const struct policy *policy)
{
    const struct request *request = policy->request;
    const list_setting *suffixes = &request->profile.suffixes;
    const char *name = arena_format("main%s", suffixes->count ? suffixes->items[0].value : "");
    bool is_taken = has_work_tree(request) || request->session;
    FOR_EACH (input, policy->spec.inputs)
        is_taken |= path_within(input->target, name);
    return is_taken ? arena_format(OWN_PREFIX "%s", name) : name;
}

/* The code has to lie in the tree to import its modules, but is no part of the project. A session's steps
 * may be in any language. */
static void hide_job_file_from_git(struct policy *policy)
{
    FOR_EACH (file, policy->spec.workspace.repository)
        if (same(file->target, ".git/info/exclude")) {
            const char *text = arena_format("%.*s\n/" OWN_PREFIX "main\n/" OWN_PREFIX "main.*\n",
                                            (int)file->bytes.length, file->bytes.data);
            file->bytes = (struct bytes){text, strlen(text)};
        }
}

/* A job file that is part of the work tree, or of an input folder, keeps its place there. */
static const char *job_file_name(const struct policy *policy)
{
    const char *name = policy->request->name, *folder = path_real(path_parent(name));
    const char *whole = folder ? path_join(folder, path_name(name)) : NULL,
               *placed = below(whole, policy->spec.workspace.top);
    FOR_EACH (input, policy->spec.inputs) {
        const char *source = input->is_folder && input->source ? path_real(input->source) : NULL;
        const char *within = below(whole, source), *real = within ? path_real(name) : NULL;
        /* A link that leads out of the folder would lead nowhere in its copy. */
        if (!placed && real && path_within(real, source))
            placed = path_join(input->target, within);
    }
    return placed ? placed : arena_string(path_name(name));
}

/* The tree may be hostile, and an interpreter's error message would quote the file that a link leads to. */
static int check_link_in_tree(const struct policy *policy, const char *name, struct error *error)
{
    const char *folder = policy->spec.workspace.top ? path_real(path_parent(name)) : NULL,
               *real = path_real(name);
    if (!folder || !real || !path_within(folder, policy->spec.workspace.top) ||
        same(real, path_join(folder, path_name(name))))
        return 0;
    const char *placed = below(real, policy->spec.workspace.top);
    int is_excluded = placed ? tree_path_is_excluded(&policy->spec, placed, error)
                             : is_within_hidden(&policy->spec.workspace.hidden, real + 1);
    return is_excluded > 0
               ? fail(error, "%s is a link to %s, which is hidden from the job (mounts.hide)", name, real)
               : is_excluded;
}

/* The absolute path of a regular file, with its last part as it was given; or NULL. */
static const char *locate_file(const char *here, const char *arg)
{
    struct stat status;
    if (!here || stat(arg, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    /* $PWD may lead here through a link, and ".." may lead back through one. */
    const char *folder = arg[0] == '/' || strstr(arg, "../") ? path_real(path_parent(arg)) : NULL;
    return path_tidy(folder ? path_join(folder, path_name(arg)) : path_join(here, arg));
}

static int add_job_file(struct policy *policy, struct error *error)
{
    const struct request *request = policy->request;
    struct input job = {.is_code = true, .target = generated_job_name(policy)};
    policy->spec.job_file = request->kind == JOB_FILE ? session_tree_path(policy, request->name) : NULL;
    policy->runs_session_file = policy->spec.job_file;
    if (policy->runs_session_file)
        return 0;
    if (request->kind == JOB_FILE) {
        struct stat status;
        if (stat(request->name, &status) < 0)
            return fail_errno(error, "cannot read the job file %s", request->name);
        if (!S_ISREG(status.st_mode))
            return fail(error, "the job file %s is not a regular file", request->name);
        if (check_link_in_tree(policy, request->name, error) < 0)
            return -1;
        const char *own = works_in_place(request) ? locate_file(path_real("."), request->name) : NULL;
        if (below(own, policy->spec.workspace.top)) {
            policy->spec.job_file = own;
            return 0;
        }
        policy->spec.job_file_is_in_tree = true;
        job = (struct input){.target = job_file_name(policy), .source = request->name};
    }
    policy->spec.job_file = job.target;
    PUSH(policy->spec.inputs, job);
    return 0;
}

static const char *as_argument(const char *arg, const char *target)
{
    return same(path_tidy(arg), target) && !strstr(arg, "../")
               ? arg
               : arena_format("%s%s", target[0] == '-' ? "./" : "", target);
}

/* Without them, an SQLite database shows old rows, or half of a change. */
static void add_sqlite_journals(struct policy *policy, const char *path, const char *target)
{
    static const char *const suffixes[] = {"-wal", "-journal"};
    scoped_fd file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    const char *real = sqlite_mode_of(file) == NOT_SQLITE ? NULL : path_real(path);
    struct stat status;
    for (size_t i = 0; real && i < LENGTH(suffixes); i++) {
        const char *journal = arena_format("%s%s", real, suffixes[i]);
        if (lstat(journal, &status) == 0 && S_ISREG(status.st_mode))
            PUSH(policy->spec.inputs, (struct input){.target = arena_format("%s%s", target, suffixes[i]),
                                                     .source = journal,
                                                     .was_listed = true});
    }
}

/* A hook's arguments come from the commit, so a link among them may lead neither out of the tree nor to a
 * secret in it. Returns the argument as the job needs it. */
static const char *add_if_local_file(struct policy *policy, const char *here, const char *arg)
{
    const char *target = below(locate_file(here, arg), here),
               *source = target ? below(path_real(arg), here) : NULL;
    struct error reported_later;
    if (!source || (!same(source, target) && is_within_hidden(&policy->spec.workspace.hidden, source)) ||
        path_is_excluded(&policy->spec, here, source, &reported_later) > 0)
        return arg;
    PUSH(policy->spec.inputs, (struct input){.target = target, .source = source, .through_no_link = true});
    add_sqlite_journals(policy, source, target);
    return as_argument(arg, target);
}

/* A work tree has its own copy, which is writable, and with --staged is the one that will be committed. */
static const char *add_argument(struct policy *policy, const char *here, const char *arg)
{
    if (works_in_place(policy->request))
        return arg;
    const char *placed = has_work_tree(policy->request)
                             ? below(locate_file(here, arg), policy->spec.workspace.top)
                         : here ? session_tree_path(policy, arg)
                                : NULL;
    return placed ? as_argument(arg, placed) : add_if_local_file(policy, here, arg);
}

/* The folder itself is given, whatever its name. */
static int find_secrets(struct policy *policy, const char *folder, const char *target, struct error *error)
{
    struct secret_search search = {.policy = policy, .folder = path_real(folder), .prefix = target};
    int outcome =
        search.folder ? secret_search_run(&search, "", error) : fail_errno(error, "cannot examine it");
    if (*target)
        PUSH(search.exempt, target);
    secret_search_end(&search, &policy->spec.workspace.hidden_in_inputs);
    return outcome < 0 ? fail_within(error, "the input %s", folder) : 0;
}

/* "-i ." cannot be /job itself, which is writable, so each entry becomes an input. */
static int add_current_folder(struct policy *policy, struct error *error)
{
    const struct hiding *hidden = &policy->spec.workspace.hidden_in_inputs;
    scoped_dir listing = open_listing(AT_FDCWD, ".");
    if (!listing)
        return fail_errno(error, "cannot list the input folder .");
    if (find_secrets(policy, ".", "", error) < 0)
        return -1;
    string_list left_out = {0};
    for (struct dirent *entry; (entry = next_entry(listing));) {
        const char *name = arena_string(entry->d_name),
                   *here = entry->d_type == DT_LNK ? path_real(".") : NULL;
        const char *behind = here ? below(path_real(name), here) : NULL;
        if (hiding_visit(hidden, name, &(struct walk_entry){.type = entry->d_type, .depth = 1},
                         &(unsigned){0}) == HIDDEN ||
            (behind && is_within_hidden(hidden, behind))) {
            if (!same(name, ".git"))
                PUSH(left_out, name);
        } else if (here) {
            add_if_local_file(policy, here, name);
        } else if ((entry->d_type == DT_REG || entry->d_type == DT_DIR) &&
                   entry_is_excluded(&policy->spec, AT_FDCWD, name, error) <= 0) {
            PUSH(policy->spec.inputs, (struct input){.target = name,
                                                     .source = name,
                                                     .is_folder = entry->d_type == DT_DIR,
                                                     .was_listed = true});
        }
    }
    warn_of_hidden(&policy->warnings, left_out);
    return 0;
}

static int add_path(struct policy *policy, const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return fail_errno(error, "cannot read the input %s", path);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return fail(error, "the input %s is not a regular file or a folder; send a stream to standard input",
                    path);
    const char *target = path_tidy(path);
    if (!*target)
        return add_current_folder(policy, error);
    if (!path_stays_below(target)) {
        const char *real = same(path_name(target), "..") ? path_real(path) : target;
        target = real ? path_name(real) : "";
    }
    if (!*target)
        return fail(error, "the input %s has no name to appear under; name what is in it", path);
    PUSH(policy->spec.inputs,
         (struct input){.target = target, .source = path, .is_folder = S_ISDIR(status.st_mode)});
    if (S_ISREG(status.st_mode))
        add_sqlite_journals(policy, path, target);
    return S_ISDIR(status.st_mode) ? find_secrets(policy, path, target, error) : 0;
}

static void add_arguments(struct policy *policy)
{
    const struct request *request = policy->request;
    const char *here = request->input_args ? path_real(".") : NULL;
    policy->command = request->name;
    if (here && request->kind == JOB_COMMAND && request->name[0] != '/' && strchr(request->name, '/')) {
        const char *placed = add_argument(policy, here, request->name);
        policy->command = strchr(placed, '/') ? placed : arena_format("./%s", placed);
    }
    FOR_EACH (arg, request->args)
        PUSH(policy->args, add_argument(policy, here, *arg));
}

static int compare_inputs(const void *a, const void *b)
{
    return path_compare(((const struct input *)a)->target, ((const struct input *)b)->target);
}

/* Whether `inner`, whose target lies within that of `outer`, would be there anyway. */
static bool is_part_of(const struct input *inner, const struct input *outer)
{
    struct stat own;
    if (inner->source && outer->source && inner->was_listed && access(inner->source, F_OK) < 0)
        return true;
    return inner->source && outer->source && stat(inner->source, &own) == 0 &&
           path_is_file(arena_format("%s%s", outer->source, inner->target + strlen(outer->target)), &own);
}

static const char *describe(const struct input *input)
{
    return input->source ? input->source : arena_format("the given content of %s", input->target);
}

/* A file that the caller names is given, also where it lies within an input folder. */
static void show_named(struct hiding *hidden, const input_list *inputs)
{
    FOR_EACH (input, *inputs)
        if (!input->was_listed && !input->is_folder && is_within_hidden(hidden, input->target))
            PUSH(hidden->named, input->target);
    SORT(hidden->named, compare_paths);
}

static int merge_overlaps(input_list *inputs, struct error *error)
{
    SORT(*inputs, compare_inputs);
    size_t kept = 0;
    FOR_EACH (input, *inputs) {
        const struct input *outer = kept ? &inputs->items[kept - 1] : NULL;
        if (!outer || !path_within(input->target, outer->target))
            inputs->items[kept++] = *input;
        else if (!is_part_of(input, outer))
            return fail(error,
                        "%s and %s would both appear at " JOB_FOLDER
                        "/%s; rename one, or give the folder that holds both with -C",
                        describe(outer), describe(input), outer->target);
    }
    inputs->count = kept;
    if (kept > MAX_INPUTS)
        return fail(error, "more than %d inputs; give their folder instead", MAX_INPUTS);
    return 0;
}

/* Equal means that the new input is the old one, holds it, or needs a folder where it is a file. */
static int compare_for_replacement(const void *earlier, const void *new)
{
    const struct input *was = earlier, *is = new;
    if (path_within(was->target, is->target) || (!was->is_folder && path_within(is->target, was->target)))
        return 0;
    return compare_inputs(earlier, new);
}

static int add_earlier_inputs(struct policy *policy, struct error *error)
{
    const input_list *new = &policy->spec.inputs;
    FOR_EACH (input, policy->request->session->inputs)
        if (!new->count || !bsearch(input, new->items, new->count, sizeof *input, compare_for_replacement))
            PUSH(policy->spec.earlier_inputs, *input);
    policy->spec.workspace.earlier_bytes = policy->request->session->work_tree_bytes;
    FOR_EACH (input, policy->spec.earlier_inputs)
        policy->spec.workspace.earlier_bytes += input->size;
    if (policy->spec.earlier_inputs.count + new->count > MAX_INPUTS)
        return fail(error, "the session would have more than %d inputs; give their folder instead",
                    MAX_INPUTS);
    return 0;
}

int inputs_choose(struct policy *policy, struct error *error)
{
    const struct request *request = policy->request;
    struct workspace_spec *workspace = &policy->spec.workspace;
    workspace->hidden_in_inputs = workspace->hidden;
    workspace->hidden_in_inputs.exempt = workspace->hidden_in_inputs.found = (string_list){0};
    FOR_EACH (path, request->input_paths)
        if (add_path(policy, *path, error) < 0)
            return -1;
    add_arguments(policy);
    FOR_EACH (file, request->inline_files) {
        if (!path_stays_below(file->target))
            return fail(error, "the file name '%.200s' must be a relative path with no '.' or '..'",
                        file->target);
        PUSH(policy->spec.inputs, *file);
    }
    if ((request->kind == JOB_FILE || request->kind == JOB_CODE) && add_job_file(policy, error) < 0)
        return -1;
    if (request->kind == JOB_CODE || request->kind == JOB_NONE)
        hide_job_file_from_git(policy);
    show_named(&workspace->hidden_in_inputs, &policy->spec.inputs);
    if (merge_overlaps(&policy->spec.inputs, error) < 0)
        return -1;
    if (request->build)
        policy->spec.inputs = request->build->inputs;
    return request->session ? add_earlier_inputs(policy, error) : 0;
}
