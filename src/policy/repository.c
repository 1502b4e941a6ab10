/* Asks git about the work tree and its submodules, and makes the repository that the job gets.
 *
 * The job's .git is written afresh from a short list: HEAD, the refs, the index and a few settings that
 * describe the checkout. It reads the history from the caller's objects, which are mounted read-only. The
 * tree's own .git may be hostile, so it is not believed when it leads to some other repository of the
 * caller's. */
#include "policy/internal.h"

#include "policy/profile/values.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/units.h"
#include "workspace/git.h"
#include "workspace/hiding.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define OBJECTS_MOUNT "/run/git/%zu"

enum { MAX_SUBMODULES = 256 };

/* One checkout: the work tree, or a submodule in it. */
struct checkout {
    struct repository git;
    const char *path; /* from the top of the work tree, with a final slash; or "" */
    const char *top, *git_folder, *common_folder, *index, *object_format;
    const char *settings; /* core.*, as "name value" lines */
};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Without its last newline. NULL if git fails. */
static char *ask(const struct checkout *checkout, const char *const *words, struct error *error)
{
    scoped_buffer answer = {.limit = GIB};
    if (git_capture(&checkout->git, words, &answer, error) < 0)
        return NULL;
    return arena_bytes(buffer_text(&answer), answer.length - ends_with(buffer_text(&answer), "\n"));
}

static int locate(struct checkout *checkout, struct error *error)
{
    char *rest = ask(checkout,
                     WORDS("rev-parse", "--show-object-format", "--show-toplevel", "--git-dir",
                           "--git-common-dir", "--git-path", "index"),
                     error);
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
    const char *settings =
        ask(checkout,
            WORDS("config", "--get-regexp", "^core\\.(worktree|filemode|symlinks|ignorecase|autocrlf|eol)$"),
            error);
    checkout->settings = arena_format("\n%s\n", settings ? settings : "");
    return 0;
}

/* The last value stands. */
static const char *core_setting(const struct checkout *checkout, const char *name)
{
    const char *label = arena_format("\ncore.%s ", name), *value = NULL;
    for (const char *at = checkout->settings; (at = strstr(at, label)); at++)
        value = at + strlen(label);
    return value ? arena_bytes(value, strcspn(value, "\n")) : NULL;
}

static bool leads_to(const char *folder, const char *path, const char *wanted)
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
    return same(folder, own) || leads_to(folder, core_setting(checkout, "worktree"), checkout->top);
}

static void add_file(struct policy *policy, const struct checkout *checkout, const char *name,
                     const char *text)
{
    PUSH(policy->spec.workspace.repository,
         (struct input){.target = arena_format("%s.git/%s", checkout->path, name),
                        .bytes = {text, text ? strlen(text) : 0},
                        .is_folder = !text});
}

/* Never a link, which could lead to a secret. */
static void copy_if_present(struct policy *policy, const struct checkout *checkout, const char *source,
                            const char *name)
{
    struct stat status;
    if (lstat(source, &status) == 0 && S_ISREG(status.st_mode))
        PUSH(policy->spec.workspace.repository,
             (struct input){.target = arena_format("%s.git/%s", checkout->path, name),
                            .source = source,
                            .was_listed = true});
}

/* The copies have new inodes and change times, so git is told to go by size and time of modification. */
static const char *make_config(const struct checkout *checkout)
{
    static const char *const carried[] = {"filemode", "symlinks", "ignorecase", "autocrlf", "eol"};
    bool is_sha1 = !same(checkout->object_format, "sha256");
    const char *config = arena_format("[core]\n\trepositoryformatversion = %d\n\tbare = false\n\tcheckstat = "
                                      "minimal\n\ttrustctime = false\n",
                                      !is_sha1);
    for (size_t i = 0; i < LENGTH(carried); i++) {
        const char *value = core_setting(checkout, carried[i]);
        if (value && strlen(value) <= strlen("native") &&
            !value[strspn(value, "01abcdefghijklmnopqrstuvwxyzFT")])
            config = arena_format("%s\t%s = %s\n", config, carried[i], value);
    }
    return arena_format("%s[submodule]\n\tactive = .\n%s", config,
                        is_sha1 ? "" : "[extensions]\n\tobjectformat = sha256\n");
}

/* The stash is the caller's private work, and may hold untracked files. */
static const char *without_stash(char *refs)
{
    scoped_buffer kept = {0};
    for (const char *line; (line = strsep(&refs, "\n"));)
        if (*line && !ends_with(line, " refs/stash"))
            buffer_format(&kept, "%s\n", line);
    return arena_string(buffer_text(&kept));
}

/* The caller's own lists of what to ignore stay outside, so what they ignore today is named path by path. */
static const char *make_exclude(const struct checkout *checkout, const string_list *ignored)
{
    scoped_buffer text = {0};
    FOR_EACH (path, *ignored) {
        if (!starts_with(*path, checkout->path))
            continue;
        buffer_add(&text, "/", 1);
        for (const char *at = *path + strlen(checkout->path); *at; at++) {
            buffer_add(&text, "\\", strchr("\\*?[ ", *at) != NULL);
            buffer_add(&text, *at == '\n' || *at == '\r' ? "?" : at, 1);
        }
        buffer_add(&text, "\n", 1);
    }
    return arena_string(buffer_text(&text));
}

int repository_mount_objects(struct policy *policy, const char *objects, struct error *error)
{
    const char *target = arena_format(OBJECTS_MOUNT, policy->git_objects.count),
               *urls = "info/http-alternates";
    PUSH(policy->git_objects, objects);
    if (!leads_to("/", objects, objects)) {
        PUSH(policy->warnings,
             arena_format("git has no history in the sandbox: %s is missing, or is a link (workdir.git)",
                          objects));
        return 0;
    }
    if (view_bind(&policy->spec.view, objects, target, "workdir.git", error) < 0)
        return -1;
    if (leads_to(objects, urls, path_join(objects, urls)))
        view_cover(policy, path_join(target, urls), false, "workdir.git");
    return view_cover_sockets(policy, objects, target, "workdir.git", error);
}

/* As after git clone --reference. A hostile tree could name any repository here, so the user has to allow it.
 */
static void warn_of_borrowed_objects(struct policy *policy, const char *objects)
{
    char borrowed[PATH_MAX];
    scoped_fd folder = open(objects, O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped_fd file = open_beneath(folder, "info/alternates", O_RDONLY | O_NONBLOCK, 0);
    if (reread_text(file, borrowed, sizeof borrowed) <= 0)
        return;
    borrowed[strcspn(borrowed, "\n")] = '\0';
    FOR_EACH (mount, policy->request->profile.read_only)
        if (path_within(borrowed, mount_rule_parse(mount).target))
            return;
    PUSH(policy->warnings, arena_format("git may lack some history in the sandbox, since the repository "
                                        "borrows objects from %.300s; add that to mounts.read_only",
                                        borrowed));
}

static int make_repository(struct policy *policy, const struct checkout *checkout,
                           const struct tree_facts *facts, struct error *error)
{
    static const char *const states[] = {"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "ORIG_HEAD"};
    static const char *const folders[] = {"refs", "refs/heads", "refs/tags", "hooks"};
    const char *branch = ask(checkout, WORDS("symbolic-ref", "-q", "HEAD"), error);
    const char *head =
        branch ? arena_format("ref: %s", branch) : ask(checkout, WORDS("rev-parse", "HEAD"), error);
    char *refs =
        head ? ask(checkout, WORDS("for-each-ref", "--format=%(objectname) %(refname)"), error) : NULL;
    if (!refs)
        return fail_within(error, "workdir.git");
    for (size_t i = 0; i < LENGTH(folders); i++)
        add_file(policy, checkout, folders[i], NULL);
    add_file(policy, checkout, "HEAD", arena_format("%s\n", head));
    add_file(policy, checkout, "packed-refs", without_stash(refs));
    add_file(policy, checkout, "config", make_config(checkout));
    add_file(policy, checkout, "info/exclude", make_exclude(checkout, &facts->ignored));
    add_file(policy, checkout, "objects/info/alternates",
             arena_format(OBJECTS_MOUNT "\n", policy->git_objects.count));
    copy_if_present(policy, checkout, checkout->index, "index");
    copy_if_present(policy, checkout, path_join(checkout->common_folder, "shallow"), "shallow");
    for (size_t i = 0; i < LENGTH(states); i++)
        copy_if_present(policy, checkout, path_join(checkout->git_folder, states[i]), states[i]);
    scoped_dir listing = open_listing(AT_FDCWD, checkout->git_folder);
    for (struct dirent *entry; listing && (entry = next_entry(listing));)
        if (starts_with(entry->d_name, "sharedindex."))
            copy_if_present(policy, checkout, path_join(checkout->git_folder, entry->d_name), entry->d_name);
    const char *objects = path_join(checkout->common_folder, "objects");
    warn_of_borrowed_objects(policy, objects);
    return repository_mount_objects(policy, objects, error);
}

/* Each entry is "MODE ID STAGE", a tab and the path. A submodule that is checked out is added to `pending`.
 */
static int list_tracked(const struct checkout *checkout, struct tree_facts *facts, git_index *pending,
                        struct error *error)
{
    scoped_buffer listing = {.limit = GIB};
    if (git_capture(&checkout->git, WORDS("ls-files", "-z", "--stage"), &listing, error) < 0)
        return -1;
    for (const char *at = buffer_text(&listing), *end = at + listing.length; at < end; at += strlen(at) + 1) {
        const char *name = strchr(at, '\t'),
                   *path = name ? arena_format("%s%s", checkout->path, name + 1) : "";
        if (!path_stays_below(path))
            continue;
        PUSH(facts->tracked, path);
        const char *folder = starts_with(at, "160000 ") ? path_join(checkout->git.folder, name + 1) : NULL,
                   *id = at + strlen("160000 ");
        if (folder && leads_to("/", folder, folder) && access(path_join(folder, ".git"), F_OK) == 0)
            PUSH(*pending, (struct index_entry){path, arena_bytes(id, strcspn(id, " ")), GIT_SUBMODULE_MODE});
    }
    return git_list(&checkout->git,
                    WORDS("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"),
                    checkout->path, &facts->ignored, error);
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
                           ? ask(checkout, WORDS("rev-parse", "HEAD"), &(struct error){0})
                           : NULL;
    return head && !same(head, staged_commit) ? "another commit is staged than is checked out" : NULL;
}

/* `submodule` has no id for the work tree itself. */
static int read_checkout(struct policy *policy, struct index_entry submodule, struct tree_facts *facts,
                         git_index *pending, struct error *error)
{
    struct workspace_spec *workspace = &policy->spec.workspace;
    const struct request *request = policy->request;
    const char *folder = submodule.id ? path_join(workspace->top, submodule.path) : workspace->top;
    bool is_callers = !submodule.id && (request->staged || leads_to("/proc/self", "cwd", folder));
    struct checkout checkout = {.git = {workspace->git, folder, is_callers},
                                .path = submodule.id ? arena_format("%s/", submodule.path) : ""};
    /* The user may have shown the real .git, or hidden the submodule. */
    bool wants_repository = request->profile.workdir.git.value &&
                            is_hidden(&workspace->hidden, arena_format("%s.git", checkout.path)) &&
                            !is_within_hidden(&workspace->hidden, submodule.path);
    bool is_known = locate(&checkout, error) == 0 && list_tracked(&checkout, facts, pending, error) == 0;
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
    if (wants_repository && why && (is_known || access(path_join(folder, ".git"), F_OK) == 0))
        PUSH(policy->warnings,
             arena_format("%s is no git repository in the sandbox (workdir.git): %s", folder, why));
    return wants_repository && !why ? make_repository(policy, &checkout, facts, error) : 0;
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
    free(pending.items);
    SORT(facts->tracked, compare_paths);
    SORT(facts->ignored, compare_paths);
    return outcome;
}
