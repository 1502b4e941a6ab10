/* Decides what /job starts with, when that is a work tree: what is hidden, what comes beside the git index,
 * and which folders are layers. The tree may be hostile. */
#include "policy/internal.h"

#include "policy/secrets/search.h"
#include "policy/secrets/tracked.h"
#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/path_pattern.h"
#include "workspace/exclusions.h"
#include "workspace/git.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* A tree with fewer entries is copied without asking git what it ignores. */
enum { SMALL_TREE_ENTRIES = 1000 };

static const char *find_top(const struct request *request)
{
    if (!has_work_tree(request))
        return request->session ? request->session->work_tree : NULL;
    const char *named = request->workdir ? request->workdir : getenv("GIT_WORK_TREE");
    const char *top = path_real(named ? named : ".");
    while (!named && top && !same(top, "/") && !has(top, ".git"))
        top = path_parent(top);
    return top;
}

static bool is_environment(const char *folder)
{
    return has(folder, "pyvenv.cfg") || has(folder, "conda-meta");
}

/* The index has no more than what was staged. */
static void exempt_index(struct hiding *hidden, const struct tree_facts *facts)
{
    FOR_EACH (path, facts->tracked)
        if (is_on_built_in_list(hidden, *path))
            PUSH(hidden->exempt, *path);
    SORT(hidden->exempt, compare_paths);
}

/* A venv is often named .env. */
static bool may_come_with(const struct workspace_spec *workspace, const char *path)
{
    return !is_within_hidden(&workspace->hidden, path) ||
           (is_environment(path_join(workspace->top, path)) && !is_hidden_by_user(&workspace->hidden, path));
}

/* Gives the paths that a layer must not hold. */
static int find_secrets(struct policy *policy, const struct tree_facts *facts, string_list *secrets,
                        struct error *error)
{
    struct workspace_spec *workspace = &policy->spec.workspace;
    struct secret_search search = {.policy = policy, .folder = workspace->top, .prefix = "", .facts = facts};
    int outcome = policy->request->staged ? 0 : secret_search_run(&search, "", error);
    for (size_t i = 0; outcome == 0 && i < workspace->with.count; i++)
        outcome = secret_search_run(&search, workspace->with.items[i], error);
    FOR_EACH (file, search.replacements)
        PUSH(workspace->replacements, *file);
    FOR_EACH (path, search.secrets)
        PUSH(*secrets, *path);
    SORT(*secrets, compare_paths);
    secret_search_warn(&search, &policy->warnings);
    secret_search_end(&search, &workspace->hidden);
    return outcome < 0 ? fail_within(error, "%s (mounts.hide leaves names out)", workspace->top) : 0;
}

/* A profile's pattern is for many trees, so it need not match. One with no slash matches at any depth. */
static void add_matches(struct workspace_spec *workspace, const string_list *untracked, const char *pattern)
{
    FOR_EACH (path, *untracked) {
        const char *whole = path_join(workspace->top, *path);
        if (same(pattern, "auto")
                ? is_environment(whole) || has(whole, "CMakeCache.txt") || has(whole, "meson-private")
                : fnmatch(pattern, path_name(*path), 0) == 0)
            PUSH(workspace->with, *path);
    }
}

static int add_path(struct policy *policy, const struct text_setting *setting, struct error *error)
{
    struct workspace_spec *workspace = &policy->spec.workspace;
    bool is_typed = setting->origin.kind == ORIGIN_OPTION;
    const char *value = setting->value, *place = setting->origin.place;
    const char *here = is_typed ? path_real(".") : NULL;
    /* A typed path starts at the current folder if it can. Otherwise it starts at the top. */
    const char *starts[] = {here ? here : workspace->top, workspace->top};
    const char *whole;
    string_list paths = {0};
    for (size_t i = 0; !paths.count && i < LENGTH(starts); i++) {
        whole = path_tidy(path_join(starts[i], value));
        bool exists = faccessat(AT_FDCWD, whole, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
        paths = exists ? (string_list){&whole, 1} : glob_paths(whole, 0);
    }
    int outcome = paths.count || !is_typed ? 0 : fail(error, "%s: the work tree has no %s", place, value);
    for (size_t i = 0; outcome == 0 && i < paths.count; i++) {
        const char *folder = path_real(path_parent(paths.items[i]));
        const char *path =
            folder ? below(path_join(folder, path_name(paths.items[i])), workspace->top) : NULL;
        if (!path)
            outcome = fail(
                error,
                "%s: %s is not a part of the work tree; give the job other paths with -i or mounts.layer",
                place, value);
        else if (may_come_with(workspace, path))
            PUSH(workspace->with, path);
        else if (is_typed)
            outcome =
                fail(error, "%s: %s is hidden from the job (mounts.hide); to show it, add -s mounts.show=%s",
                     place, path, path);
    }
    return outcome;
}

static void add_ignored(struct workspace_spec *workspace, const struct tree_facts *facts)
{
    FOR_EACH (path, facts->ignored)
        if (may_come_with(workspace, *path))
            PUSH(workspace->with, *path);
}

static int choose_with(struct policy *policy, const struct tree_facts *facts, struct error *error)
{
    struct workspace_spec *workspace = &policy->spec.workspace;
    const list_setting *settings = &policy->request->profile.workdir.with;
    int outcome = 0;
    FOR_EACH (setting, *settings) {
        if (same(setting->value, "ignored")) {
            add_ignored(workspace, facts);
            continue;
        }
        bool is_auto = same(setting->value, "auto");
        if (outcome == 0 &&
            (is_auto || (setting->origin.kind != ORIGIN_OPTION && !strchr(setting->value, '/'))))
            add_matches(workspace, &facts->untracked, setting->value);
        if (outcome == 0 && !is_auto && !is_built_in(setting->origin.kind))
            outcome = add_path(policy, setting, error);
    }
    size_t kept = 0;
    SORT(workspace->with, compare_paths);
    FOR_EACH (path, workspace->with)
        if (!kept || !path_within(*path, workspace->with.items[kept - 1]))
            workspace->with.items[kept++] = *path;
    workspace->with.count = kept;
    return outcome;
}

/* The supervisor cannot see into a layer once the job has ended. */
static bool may_be_read_back(const struct policy *policy, const char *folder, bool is_ignored)
{
    const struct sandbox_spec *spec = &policy->spec;
    return patterns_match(&policy->job.output.collect, folder) ||
           (spec->changes.is_wanted && (!is_ignored || patterns_match(&spec->changes.apply, folder)));
}

/* Folders that git ignores or --with names. In a tree that is no repository, those at its top. */
static int choose_layers(struct policy *policy, const struct tree_facts *facts, const string_list *secrets,
                         struct error *error)
{
    const struct workspace_spec *workspace = &policy->spec.workspace;
    string_list top_names = facts->is_known ? (string_list){0} : names_in(workspace->top);
    int outcome = 0;
    const string_list *candidates = policy->request->staged ? &workspace->with
                                    : facts->is_known       ? &facts->ignored
                                                            : &top_names;
    FOR_EACH (path, *candidates) {
        const char *ignored = first_path_within(&facts->ignored, *path);
        if (outcome == 0 && !first_path_within(&facts->tracked, *path) &&
            !may_be_read_back(policy, *path, ignored && same(ignored, *path)))
            outcome = view_offer_tree_layer(policy, *path, secrets, error);
    }
    return outcome;
}

static int count_entry(const struct walk_entry *entry, void *count, struct error *error)
{
    (void)error;
    return ++*(size_t *)count > SMALL_TREE_ENTRIES ? -1 : same(entry->name, ".git") ? WALK_SKIP : WALK_ENTER;
}

static bool is_large(const char *top)
{
    size_t count = 0;
    scoped_fd folder = open(top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    walk_folder(folder, &(struct walk){.visit = count_entry, .context = &count}, &(struct error){0});
    return count > SMALL_TREE_ENTRIES;
}

static int read_tree(struct policy *policy, struct error *error)
{
    const struct request *request = policy->request;
    const struct workdir_settings *settings = &request->profile.workdir;
    struct tree_facts facts = {0};
    bool shows_tracked = settings->tracked.value == TRACKED_SHOW;
    bool asks_git = request->staged || settings->git.value || shows_tracked || wants_changes(request) ||
                    is_large(policy->spec.workspace.top);
    string_list secrets = {0};
    policy->spec.workspace.git = asks_git ? git_find(policy->spec.workspace.top) : NULL;
    int outcome = asks_git ? repository_read(policy, &facts, error) : 0;
    if (outcome == 0 && shows_tracked && request->staged)
        exempt_index(&policy->spec.workspace.hidden, &facts);
    if (outcome == 0 && request->staged && choose_with(policy, &facts, error) < 0)
        outcome = fail_within(error, "--staged");
    outcome = outcome < 0 ? -1 : find_secrets(policy, &facts, &secrets, error);
    outcome = outcome < 0 || !asks_git ? outcome : choose_layers(policy, &facts, &secrets, error);
    free(secrets.items);
    free(facts.untracked.items);
    policy->spec.changes.has_repository = facts.is_known;
    policy->spec.changes.tracked = facts.tracked;
    policy->spec.changes.ignored = facts.ignored;
    if (outcome == 0 && request->patch_path && !policy->spec.workspace.git)
        return fail(error, "--diff needs git, which was not found on PATH; install it");
    return outcome;
}

struct changes_spec changes_spec_of(const struct request *request)
{
    const struct workdir_settings *settings = &request->profile.workdir;
    return (struct changes_spec){.is_wanted = wants_changes(request),
                                 .applies = request->applies,
                                 .undo_size = settings->undo_size.value,
                                 .undo_retain_ms = settings->undo_retain_ms.value,
                                 .apply = values_of(&settings->apply)};
}

static void choose_what_comes_back(struct policy *policy)
{
    const struct request *request = policy->request;
    const list_setting *apply = &request->profile.workdir.apply;
    struct sandbox_spec *spec = &policy->spec;
    spec->changes = changes_spec_of(request);
    spec->workspace.is_read_back = spec->changes.is_wanted || policy->job.output.collect.count;
    if (!spec->changes.is_wanted && apply->count &&
        apply->items[apply->count - 1].origin.kind == ORIGIN_OPTION)
        PUSH(policy->warnings, "workdir.apply writes nothing back without --apply");
}

int work_tree_choose(struct policy *policy, struct error *error)
{
    const struct request *request = policy->request;
    struct workspace_spec *workspace = &policy->spec.workspace;
    bool is_sessions = request->session || request->kind == JOB_NONE;
    workspace->kind = request->staged    ? WORKSPACE_GIT_INDEX
                      : request->workdir ? WORKSPACE_FOLDER
                                         : WORKSPACE_EMPTY;
    workspace->folder = request->workdir;
    workspace->top = find_top(request);
    workspace->new_inputs = is_sessions ? STORE_INPUTS "/" INPUTS_NEW : STORE_INPUTS;
    workspace->mounted_inputs = is_sessions ? STORE_INPUTS "/" INPUTS_KEPT : STORE_INPUTS;
    policy->spec.links_out = !workspace->top;
    exclusions_find(policy);
    choose_what_comes_back(policy);
    code_loaders_add(policy);
    if (works_in_place(request))
        return project_choose(policy, error) < 0 ? -1 : project_check_named_files(policy, error);
    if (!request->session)
        return workspace->top ? read_tree(policy, error) : 0;
    workspace->hidden.exempt = request->session->exempt;
    workspace->hidden.found = request->session->found;
    if (request->session->step == 1)
        FOR_EACH (warning, request->session->warnings)
            PUSH(policy->warnings, *warning);
    FOR_EACH (objects, request->session->git_objects)
        if (repository_mount_objects(policy, *objects, error) < 0)
            return -1;
    return 0;
}
