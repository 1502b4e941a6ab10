/* Asks git about the work tree and its submodules. The tree's own .git may be hostile, so it is not believed
 * when it leads to some other repository of the caller's. */
#include "policy/repository.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/units.h"
#include "workspace/hiding.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define LOCATE \
    GIT_WORDS("rev-parse", "--show-object-format", "--show-toplevel", "--git-dir", "--git-common-dir", \
              "--git-path", "index")
#define LIST_IGNORED GIT_WORDS("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
#define LIST_UNTRACKED GIT_WORDS("ls-files", "-z", "--others", "--directory")

enum { MAX_SUBMODULES = 256 };

char *checkout_ask(const struct checkout *checkout, const char *const *words, struct error *error)
{
    scoped_buffer answer = {.limit = GIB};
    if (git_capture(&checkout->git, words, &answer, error) < 0)
        return NULL;
    return arena_bytes(buffer_text(&answer), answer.length - ends_with(buffer_text(&answer), "\n"));
}

static int locate(struct checkout *checkout, struct error *error)
{
    char *rest = checkout_ask(checkout, LOCATE, error);
    if (!rest)
        return -1;
    checkout->object_format = strsep(&rest, "\n");
    const char **folders[] = {&checkout->top, &checkout->git_folder, &checkout->common_folder};
    for (size_t i = 0; i < LENGTH(folders); i++)
        if (!(*folders[i] = path_real(path_join(checkout->git.folder, rest ? strsep(&rest, "\n") : ""))))
            return fail_errno(error, "git named a folder that cannot be used");
    if (!rest)
        return fail(error, "git named a folder that cannot be used");
    checkout->index = path_join(checkout->git.folder, rest);
    checkout_read_settings(checkout);
    return 0;
}

bool leads_to(const char *folder, const char *path, const char *wanted)
{
    const char *real = path ? path_real(path_join(folder, path)) : NULL;
    return real && same(real, wanted);
}

/* A repository that lies elsewhere has to name this checkout in turn, where a hostile tree cannot write. */
static bool is_own_repository(const struct checkout *checkout)
{
    const char *own = path_join(checkout->top, ".git"), *folder = checkout->git_folder,
               *common = checkout->common_folder;
    char named[PATH_MAX];
    if (!same(folder, common))
        return same(path_parent(folder), path_join(common, "worktrees")) &&
               read_text_at(AT_FDCWD, path_join(folder, "gitdir"), named, sizeof named) > 0 &&
               leads_to(folder, arena_bytes(named, strcspn(named, "\n")), own);
    return same(folder, own) || leads_to(folder, checkout_setting(checkout, "core.worktree"), checkout->top);
}

/* A submodule that is checked out is added to `pending`. */
static int list_tracked(struct policy *policy, struct checkout *checkout, struct tree_facts *facts,
                        git_index *pending, struct error *error)
{
    if (!(checkout->tracked = tracked_files_read(policy, &checkout->git, error)))
        return -1;
    FOR_EACH (entry, checkout->tracked->entries) {
        const char *path = path_join(checkout->path, entry->path);
        const char *folder =
            entry->mode == GIT_SUBMODULE_MODE ? path_join(checkout->git.folder, entry->path) : NULL;
        PUSH(facts->tracked, path);
        if (folder && leads_to("/", folder, folder) && access(path_join(folder, ".git"), F_OK) == 0)
            PUSH(*pending, (struct index_entry){path, entry->id, GIT_SUBMODULE_MODE});
    }
    FOR_EACH (path, checkout->tracked->encrypted)
        PUSH(facts->encrypted, path_join(checkout->path, *path));
    return git_list(&checkout->git, LIST_IGNORED, checkout->path, &facts->ignored, error);
}

/* Returns why the job gets no repository there, or NULL. */
static const char *why_no_repository(const struct policy *policy, const struct checkout *checkout,
                                     const char *staged_commit)
{
    if (!same(checkout->top, checkout->git.folder))
        return "it is only a part of one, whose history would show the rest; give the top folder to -C";
    if (!is_own_repository(checkout))
        return "its .git leads to a repository that does not name it in turn";
    const char *head = staged_commit && policy->request->staged
                           ? checkout_ask(checkout, GIT_WORDS("rev-parse", "HEAD"), &(struct error){0})
                           : NULL;
    return head && !same(head, staged_commit) ? "another commit is staged than is checked out" : NULL;
}

/* No answer depends on another, so git is asked for all of them at once. */
static void ask_ahead(const struct checkout *checkout, bool wants_repository, bool wants_untracked)
{
    const char *const *commands[] = {LOCATE,
                                     LIST_SETTINGS,
                                     LIST_TRACKED,
                                     LIST_IGNORED,
                                     wants_repository ? LIST_REFS : NULL,
                                     wants_untracked ? LIST_UNTRACKED : NULL};
    git_drop_unwanted();
    if (access(path_join(checkout->git.folder, ".git"), F_OK) == 0)
        for (size_t i = 0; i < LENGTH(commands); i++)
            if (commands[i])
                git_ask_ahead(&checkout->git, commands[i]);
}

/* `submodule` has no id for the work tree itself. */
static int read_checkout(struct policy *policy, struct index_entry submodule, struct tree_facts *facts,
                         git_index *pending, struct error *error)
{
    struct workspace_spec *workspace = &policy->spec.workspace;
    const struct request *request = policy->request;
    const char *folder = submodule.id ? path_join(workspace->top, submodule.path) : workspace->top;
    bool is_callers = !submodule.id && (request->staged || leads_to("/proc/self", "cwd", folder));
    struct checkout checkout = {
        .git = {.program = workspace->git, .folder = folder, .is_callers = is_callers},
        .path = submodule.id ? arena_format("%s/", submodule.path) : ""};
    /* The user may have shown the real .git, or hidden the submodule. */
    bool wants_repository = request->profile.workdir.git.value &&
                            is_hidden(&workspace->hidden, arena_format("%s.git", checkout.path)) &&
                            !is_within_hidden(&workspace->hidden, submodule.path);
    bool wants_untracked = request->staged && !submodule.id && request->profile.workdir.with.count;
    ask_ahead(&checkout, wants_repository, wants_untracked);
    bool is_known =
        locate(&checkout, error) == 0 && list_tracked(policy, &checkout, facts, pending, error) == 0 &&
        (!wants_untracked || git_list(&checkout.git, LIST_UNTRACKED, "", &facts->untracked, error) == 0);
    const char *why = is_known ? why_no_repository(policy, &checkout, submodule.id) : error->text;
    if (!is_known && request->staged && !submodule.id)
        return fail_within(error, "--staged");
    /* With an error number, git has not said that this is no repository. Ignored files would come back. */
    if (!is_known && error->number && policy->spec.changes.is_wanted)
        return fail_within(error, "cannot tell what git ignores");
    facts->is_known |= is_known;
    if (is_known && submodule.id && same(checkout.top, folder) && is_own_repository(&checkout))
        PUSH(workspace->submodules, submodule.path);
    else if (submodule.id && request->staged)
        PUSH(policy->warnings,
             arena_format("the submodule %s is empty in the sandbox: %s", submodule.path, why));
    why = why || !wants_repository ? why : job_repository_obstacle(policy, &checkout);
    if (wants_repository && why && (is_known || access(path_join(folder, ".git"), F_OK) == 0))
        PUSH(policy->warnings,
             arena_format("%s is no git repository in the sandbox (workdir.git): %s", folder, why));
    if (!is_known)
        return 0;
    struct checkout_spec spec = checkout_describe(&checkout);
    spec.is_given = wants_repository && !why;
    PUSH(workspace->checkouts, spec);
    return spec.is_given ? job_repository_make(policy, &checkout, &spec, facts, error) : 0;
}

int repository_read(struct policy *policy, struct tree_facts *facts, struct error *error)
{
    git_index pending = {0};
    int outcome = read_checkout(policy, (struct index_entry){.path = ""}, facts, &pending, error);
    for (size_t i = 0; outcome == 0 && i < pending.count; i++)
        outcome = i < MAX_SUBMODULES
                      ? read_checkout(policy, pending.items[i], facts, &pending, error)
                      : fail(error, "the work tree has more than %d submodules; give one of them to -C",
                             MAX_SUBMODULES);
    git_drop_unwanted();
    free(pending.items);
    SORT(facts->tracked, compare_paths);
    SORT(facts->ignored, compare_paths);
    SORT(facts->encrypted, compare_paths);
    return outcome;
}
