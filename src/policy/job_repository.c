/* Makes the repository that the job gets.
 *
 * Its .git is written afresh from a short list: HEAD, the refs, the index, a few settings that describe the
 * checkout, and the objects that those reach. The tree's own .git may be hostile. */
#include "policy/repository.h"

#include "policy/history/history.h"
#include "policy/profile/values.h"
#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/signals.h"
#include "util/units.h"
#include "workspace/hiding.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define OBJECTS_MOUNT "/run/git/%zu"

enum { LFS_SHARE_OF_DISK = 4 };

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

static void add_index(struct policy *policy, const struct checkout *checkout)
{
    copy_if_present(policy, checkout, checkout->index, "index");
    scoped_dir listing = open_listing(AT_FDCWD, checkout->git_folder);
    for (struct dirent *entry; listing && (entry = next_entry(listing));)
        if (starts_with(entry->d_name, "sharedindex."))
            copy_if_present(policy, checkout, path_join(checkout->git_folder, entry->d_name), entry->d_name);
}

static void add_settings(struct policy *policy, const struct checkout *checkout,
                         const struct checkout_spec *spec, const struct history *history)
{
    /* Only in a partial clone does git commit an entry that is skipped and has no object. */
    static const char partial[] = "[extensions]\n\tpartialclone = outside-the-sandbox\n";
    static const char lfs[] =
        "[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n\tsmudge = git-lfs smudge -- %f\n"
        "\tprocess = git-lfs filter-process\n\trequired = true\n";
    const char *found;
    bool has_lfs = list_has(&spec->filters, "lfs") &&
                   program_find("git-lfs", &found, &(struct error){0}) == 0 &&
                   (starts_with(found, "/usr/") || policy->request->profile.tools.count);
    add_file(policy, checkout, "config",
             arena_format("%s[submodule]\n\tactive = .\n%s%s", spec->config,
                          history->is_partial ? partial : "", has_lfs ? lfs : ""));
    if (*spec->own_attributes)
        add_file(policy, checkout, "info/attributes", spec->own_attributes);
    if (*spec->user_attributes)
        add_file(policy, checkout, USER_ATTRIBUTES_FILE, spec->user_attributes);
    if (spec->is_sparse)
        add_file(policy, checkout, "info/sparse-checkout",
                 git_rules_in(path_join(checkout->git_folder, "info/sparse-checkout")));
}

/* They are copies that limits.input does not count, so they may take only a part of the job's disk. */
static int add_lfs_objects(struct policy *policy, const struct checkout *checkout,
                           const struct history *history, struct error *error)
{
    string_list paths = {0};
    uint64_t room = policy->spec.limits.disk / LFS_SHARE_OF_DISK;
    bool is_full = false;
    struct stat status;
    if (access(path_join(checkout->common_folder, "lfs/objects"), F_OK) < 0)
        return 0;
    int outcome = history_list_lfs_objects(history, &paths, error);
    FOR_EACH (path, paths) {
        const char *source = path_join(checkout->common_folder, *path);
        if ((path > paths.items && same(*path, path[-1])) || !leads_to("/", source, source) ||
            stat(source, &status) < 0 || !S_ISREG(status.st_mode))
            continue;
        if ((uint64_t)status.st_size > room) {
            is_full = true;
            continue;
        }
        room -= (uint64_t)status.st_size;
        PUSH(policy->spec.workspace.repository,
             (struct input){.target = arena_format("%s.git/%s", checkout->path, *path),
                            .source = source,
                            .was_listed = true,
                            .is_uncounted = true,
                            .through_no_link = true});
    }
    free(paths.items);
    if (is_full)
        PUSH(policy->warnings,
             "the job's git cannot restore every Git LFS file: their objects would take more "
             "than a quarter of limits.disk");
    return outcome;
}

void git_exclude_path(struct buffer *text, const char *path)
{
    buffer_add(text, "/", 1);
    for (const char *at = path; *at; at++) {
        buffer_add(text, "\\", strchr("\\*?[ ", *at) != NULL);
        buffer_add(text, *at == '\n' || *at == '\r' ? "?" : at, 1);
    }
    buffer_add(text, "\n", 1);
}

/* The caller's own lists of what to ignore stay outside, so what they ignore today is named path by path. */
static const char *make_exclude(const struct checkout *checkout, const string_list *ignored)
{
    scoped_buffer text = {0};
    FOR_EACH (path, *ignored)
        if (starts_with(*path, checkout->path))
            git_exclude_path(&text, *path + strlen(checkout->path));
    return arena_string(buffer_text(&text));
}

int repository_mount_objects(struct policy *policy, const char *objects, struct error *error)
{
    const char *target = arena_format(OBJECTS_MOUNT, policy->git_objects.count);
    if (!view_mount(policy, objects, target, SEARCH_NOTHING, "workdir.git", error))
        return -1;
    PUSH(policy->git_objects, objects);
    return 0;
}

static int check_object(const struct walk_entry *entry, void *promised_packs, struct error *error)
{
    if (ends_with(entry->name, ".promisor"))
        PUSH(*(string_list *)promised_packs, arena_string(entry->name));
    return entry->type == DT_REG || entry->type == DT_DIR
               ? WALK_ENTER
               : fail(error, "%.200s is no regular file", entry->path);
}

static bool is_mounted_by_profile(const struct policy *policy, const char *real)
{
    FOR_EACH (mount, policy->request->profile.read_only) {
        const char *source = path_real(mount_rule_parse(mount).source);
        if (real && source && path_within(real, source))
            return true;
    }
    return false;
}

/* Through a link, or the list that git clone --reference writes, a hostile tree could name any repository of
 * the caller's. */
const char *job_repository_obstacle(const struct policy *policy, struct checkout *checkout)
{
    const char *objects = path_join(checkout->common_folder, "objects");
    string_list promised = {0};
    struct error error;
    scoped_fd folder = open(objects, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int outcome =
        folder < 0 ? fail(&error, "it is missing, or is a link")
                   : walk_folder(folder, &(struct walk){.visit = check_object, .context = &promised}, &error);
    scoped_buffer names = {0};
    SORT(promised, compare_strings);
    FOR_EACH (name, promised)
        buffer_add_string(&names, *name);
    free(promised.items);
    checkout->promised_packs = arena_string(buffer_text(&names));
    if (outcome < 0)
        return arena_format("cannot use %s: %s", objects, error.text);
    scoped_buffer list = {.limit = MIB};
    if (buffer_read_file(&list, folder, "info/alternates") < 0 && errno != ENOENT)
        return "cannot read where git borrows its objects from";
    string_list borrowed = split(buffer_text(&list), "\n");
    FOR_EACH (line, borrowed)
        if (**line != '#' &&
            (**line == '"' || !is_mounted_by_profile(policy, path_real(path_join(objects, *line)))))
            return arena_format("git borrows objects from %.300s; add that to mounts.read_only", *line);
    return NULL;
}

/* Other refs are private: the stash, the backups of filter-branch, and the snapshots that editors and agents
 * take of untracked files. */
bool is_public_ref(const char *name)
{
    return fnmatch("refs/"
                   "@(heads|tags|remotes|notes|replace|bisect|pull|pull-requests|merge-requests|changes|"
                   "pipelines)/*",
                   name, FNM_EXTMATCH) == 0;
}

static void add_tip(string_list *tips, const char *line)
{
    size_t digits = strspn(line, "0123456789abcdef");
    if (digits == 40 || digits == 64)
        PUSH(*tips, arena_bytes(line, digits));
}

/* Each line is an id and a name, after a star if HEAD leads there. Returns the text of packed-refs. */
static const char *choose_refs(char *refs, struct history *history, const char **branch)
{
    scoped_buffer kept = {0};
    for (const char *line, *name; (line = strsep(&refs, "\n")) && *line && (name = strchr(line + 1, ' '));) {
        if (*line++ == '*') {
            history->head = arena_bytes(line, (size_t)(name - line));
            *branch = name + 1;
        }
        if (!is_public_ref(name + 1))
            continue;
        buffer_format(&kept, "%s\n", line);
        add_tip(&history->tips, line);
        if (starts_with(name, " refs/tags/") || starts_with(name, " refs/remotes/"))
            add_tip(&history->shared_tips, line);
    }
    return arena_string(buffer_text(&kept));
}

static const char *text_if_present(const char *folder, const char *name)
{
    scoped_buffer text = {.limit = GIB};
    scoped_fd file = open(path_join(folder, name), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return file >= 0 && buffer_read(&text, file) == 0 ? arena_string(buffer_text(&text)) : "";
}

/* The names whose files the job must not get back from the history; or NULL. */
static const struct hiding *hidden_in_history(const struct policy *policy)
{
    const struct hiding *lists = &policy->spec.workspace.hidden;
    bool shows_tracked = policy->request->profile.workdir.tracked.value == TRACKED_SHOW;
    struct hiding *hidden = arena_alloc(sizeof *hidden);
    *hidden = (struct hiding){lists->hide, lists->show,
                              .built_in_hide = shows_tracked ? (string_list){0} : lists->built_in_hide};
    return hidden->hide.count || hidden->built_in_hide.count ? hidden : NULL;
}

static bool has_hidden_entry(const struct history *history)
{
    for (size_t i = 0; history->hidden && i < history->repository->entries.count; i++)
        if (is_within_hidden(history->hidden,
                             path_join(history->prefix, history->repository->entries.items[i].path)))
            return true;
    return false;
}

/* With Landlock there is no mount, and root's job could not reach root's cache. */
static int add_objects(struct policy *policy, const struct checkout *checkout, const struct history *history,
                       struct error *error)
{
    bool can_mount = (policy->spec.isolation != ISOLATION_LANDLOCK || !policy->spec.identity.switched) &&
                     policy->spec.view.count < MAX_MOUNTS / 4;
    string_list folders = {0};
    input_list files = {0};
    scoped_buffer mounts = {0};
    int outcome = history_pack_in_cache(history, &folders, error);
    if (outcome < 0) {
        folders.count = 0;
        outcome = signals_pending_cancel() ? -1 : history_pack_once(history, &files, error);
    }
    for (size_t i = 0; outcome == 0 && i < folders.count; i++) {
        if (can_mount)
            buffer_format(&mounts, OBJECTS_MOUNT "\n", policy->git_objects.count);
        outcome = can_mount ? repository_mount_objects(policy, folders.items[i], error)
                            : history_open_packs(folders.items[i], &files, error);
    }
    add_file(policy, checkout, "objects/info/alternates", arena_string(buffer_text(&mounts)));
    FOR_EACH (file, files) {
        file->target = arena_format("%s.git/objects/pack/%s", checkout->path, file->target);
        PUSH(policy->spec.workspace.repository, *file);
    }
    free(folders.items);
    free(files.items);
    return outcome < 0 ? fail_within(error, "cannot give the job the history (workdir.git = no does without)")
                       : 0;
}

int job_repository_make(struct policy *policy, const struct checkout *checkout,
                        const struct checkout_spec *spec, const struct tree_facts *facts, struct error *error)
{
    static const char *const states[] = {"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"};
    static const char *const folders[] = {"refs", "refs/heads", "refs/tags", "hooks"};
    char *refs = checkout_ask(checkout, LIST_REFS, error);
    if (!refs)
        return fail_within(error, "workdir.git");
    struct history history = {.repository = checkout->tracked,
                              .objects = path_join(checkout->common_folder, "objects"),
                              .index = checkout->index,
                              .state =
                                  arena_format("%s%s", text_if_present(checkout->common_folder, "shallow"),
                                               checkout->promised_packs),
                              .hidden = hidden_in_history(policy),
                              .prefix = checkout->path};
    const char *branch = NULL, *packed_refs = choose_refs(refs, &history, &branch);
    /* HEAD is detached, or its branch has no commit yet. */
    if (!branch &&
        !(history.head = checkout_ask(checkout, GIT_WORDS("rev-parse", "-q", "--verify", "HEAD"), error)) &&
        !(branch = checkout_ask(checkout, GIT_WORDS("symbolic-ref", "-q", "HEAD"), error)))
        return fail_within(error, "workdir.git");
    history.is_partial = *checkout->promised_packs || has_hidden_entry(&history);
    add_tip(&history.tips, history.head ? history.head : "");
    for (size_t i = 0; i < LENGTH(folders); i++)
        add_file(policy, checkout, folders[i], NULL);
    add_file(policy, checkout, "HEAD",
             branch ? arena_format("ref: %s\n", branch) : arena_format("%s\n", history.head));
    add_file(policy, checkout, "packed-refs", packed_refs);
    add_settings(policy, checkout, spec, &history);
    add_file(policy, checkout, "info/exclude", make_exclude(checkout, &facts->ignored));
    if (!policy->request->staged)
        add_index(policy, checkout);
    copy_if_present(policy, checkout, path_join(checkout->common_folder, "shallow"), "shallow");
    /* ORIG_HEAD is no tip: after a reset it names the commit that was taken back. */
    copy_if_present(policy, checkout, path_join(checkout->git_folder, "ORIG_HEAD"), "ORIG_HEAD");
    for (size_t i = 0; i < LENGTH(states); i++) {
        string_list lines = split(text_if_present(checkout->git_folder, states[i]), "\n");
        FOR_EACH (line, lines)
            add_tip(&history.tips, *line);
        copy_if_present(policy, checkout, path_join(checkout->git_folder, states[i]), states[i]);
    }
    SORT(history.tips, compare_strings);
    int outcome = add_objects(policy, checkout, &history, error) < 0
                      ? -1
                      : add_lfs_objects(policy, checkout, &history, error);
    free(history.tips.items);
    free(history.shared_tips.items);
    return outcome;
}
