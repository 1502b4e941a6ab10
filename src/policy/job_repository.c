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
        const char *value = checkout_setting(checkout, carried[i]);
        if (value && strlen(value) <= strlen("native") &&
            !value[strspn(value, "01abcdefghijklmnopqrstuvwxyzFT")])
            config = arena_format("%s\t%s = %s\n", config, carried[i], value);
    }
    return arena_format("%s[submodule]\n\tactive = .\n%s", config,
                        is_sha1 ? "" : "[extensions]\n\tobjectformat = sha256\n");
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
    view *entries = &policy->spec.view;
    if (view_bind(entries, objects, arena_format(OBJECTS_MOUNT, policy->git_objects.count), "workdir.git",
                  error) < 0)
        return -1;
    entries->items[entries->count - 1].search = SEARCH_NOTHING;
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
static bool is_public_ref(const char *name)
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

/* Each line is an id and a name. Returns the text of packed-refs. */
static const char *choose_refs(char *refs, struct history *history)
{
    scoped_buffer kept = {0};
    for (const char *line, *name; (line = strsep(&refs, "\n")) && (name = strchr(line, ' '));) {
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
                        const struct tree_facts *facts, struct error *error)
{
    static const char *const states[] = {"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"};
    static const char *const folders[] = {"refs", "refs/heads", "refs/tags", "hooks"};
    const char *branch = checkout_ask(checkout, GIT_WORDS("symbolic-ref", "-q", "HEAD"), error);
    const char *commit = checkout_ask(checkout, GIT_WORDS("rev-parse", "-q", "--verify", "HEAD"), error);
    char *refs =
        branch || commit
            ? checkout_ask(checkout, GIT_WORDS("for-each-ref", "--format=%(objectname) %(refname)"), error)
            : NULL;
    if (!refs)
        return fail_within(error, "workdir.git");
    struct history history = {.repository = checkout->tracked,
                              .objects = path_join(checkout->common_folder, "objects"),
                              .state =
                                  arena_format("%s%s", text_if_present(checkout->common_folder, "shallow"),
                                               checkout->promised_packs),
                              .head = commit,
                              .hidden = hidden_in_history(policy),
                              .prefix = checkout->path};
    add_tip(&history.tips, commit ? commit : "");
    for (size_t i = 0; i < LENGTH(folders); i++)
        add_file(policy, checkout, folders[i], NULL);
    add_file(policy, checkout, "HEAD",
             branch ? arena_format("ref: %s\n", branch) : arena_format("%s\n", commit));
    add_file(policy, checkout, "packed-refs", choose_refs(refs, &history));
    add_file(policy, checkout, "config", make_config(checkout));
    add_file(policy, checkout, "info/exclude", make_exclude(checkout, &facts->ignored));
    copy_if_present(policy, checkout, checkout->index, "index");
    copy_if_present(policy, checkout, path_join(checkout->common_folder, "shallow"), "shallow");
    /* ORIG_HEAD is no tip: after a reset it names the commit that was taken back. */
    copy_if_present(policy, checkout, path_join(checkout->git_folder, "ORIG_HEAD"), "ORIG_HEAD");
    for (size_t i = 0; i < LENGTH(states); i++) {
        string_list lines = split(text_if_present(checkout->git_folder, states[i]), "\n");
        FOR_EACH (line, lines)
            add_tip(&history.tips, *line);
        copy_if_present(policy, checkout, path_join(checkout->git_folder, states[i]), states[i]);
    }
    scoped_dir listing = open_listing(AT_FDCWD, checkout->git_folder);
    for (struct dirent *entry; listing && (entry = next_entry(listing));)
        if (starts_with(entry->d_name, "sharedindex."))
            copy_if_present(policy, checkout, path_join(checkout->git_folder, entry->d_name), entry->d_name);
    SORT(history.tips, compare_strings);
    int outcome = add_objects(policy, checkout, &history, error);
    free(history.tips.items);
    free(history.shared_tips.items);
    return outcome;
}
