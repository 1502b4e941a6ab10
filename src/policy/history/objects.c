/* Runs git's plumbing on a repository that may be hostile. Nothing is written to that repository. */
#include "policy/history/objects.h"

#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/memo.h"
#include "util/path.h"
#include "util/temporary_folder.h"
#include "util/units.h"
#include "util/walk.h"
#include "workspace/hiding.h"

#include <stdlib.h>
#include <string.h>

/* A rebase seldom goes further back. */
#define SKIP_RECENT_COMMITS "--skip=30"

enum { MAX_REMEMBERED_BYTES = 64 << 10 };

static int ask(const struct history *history, const char *const *words, const struct buffer *input,
               struct buffer *output, struct error *error)
{
    struct repository git = history->repository->git;
    /* The job's repository has no grafts, so it needs the parents that they hide. */
    git.variable = "GIT_GRAFT_FILE=/dev/null/none";
    return git_exchange(&git, words, input, output, error);
}

/* An object never changes, so an answer about ids holds for good. One about the index holds until that is
 * written. */
static int ask_once(const struct history *history, const char *const *words, const struct buffer *input,
                    const char *index, struct buffer *output, struct error *error)
{
    if (!history->index)
        return ask(history, words, input, output, error);
    scoped_memo memo = {0};
    string_list answer = {0};
    size_t start = output->length;
    const char *keys[] = {history->objects, history->state, index ? index : "", buffer_text(input)};
    memo_add_keys(&memo, &(string_list){keys, LENGTH(keys)});
    for (size_t i = 0; words[i]; i++)
        memo_add_key(&memo, words[i]);
    if (memo_recall(&memo, &answer)) {
        FOR_EACH (text, answer)
            buffer_add_string(output, *text);
        free(answer.items);
        return output->overflowed ? fail(error, "git's answer is too long") : 0;
    }
    if (index)
        memo_watch(&memo, index);
    /* A fetch or a repair may bring objects that were missing. */
    memo_watch(&memo, path_join(history->objects, "pack"));
    if (ask(history, words, input, output, error) < 0)
        return -1;
    if (output->length - start <= MAX_REMEMBERED_BYTES)
        memo_keep(&memo, &(string_list){&(const char *){buffer_text(output) + start}, 1});
    return 0;
}

static void add_lines(struct buffer *text, const char *mark, const string_list *ids)
{
    FOR_EACH (id, *ids)
        buffer_format(text, "%s%s\n", mark, *id);
}

bool has_id(const string_list *sorted, const char *id)
{
    return sorted->count && bsearch(&id, sorted->items, sorted->count, sizeof id, compare_strings);
}

/* Returns false if there is plainly nothing between them. */
static bool add_range(struct buffer *range, const string_list *tips, const string_list *known)
{
    FOR_EACH (tip, *tips)
        if (!has_id(known, *tip))
            buffer_format(range, "%s\n", *tip);
    if (!range->length)
        return false;
    add_lines(range, "^", known);
    return true;
}

/* A partial clone lacks some objects, and so will the job. */
#define LIST_OBJECTS "rev-list", "--objects", "--no-object-names", "--missing=allow-any"

int objects_list(const struct history *history, const string_list *tips, const string_list *known,
                 struct buffer *ids, struct error *error)
{
    scoped_buffer range = {0};
    return add_range(&range, tips, known)
               ? ask_once(history, GIT_WORDS(LIST_OBJECTS, "--ignore-missing", "--stdin"), &range, NULL, ids,
                          error)
               : 0;
}

int objects_list_staged(const struct history *history, struct buffer *ids, struct error *error)
{
    const char *committed = history->head ? arena_format("^%s^{tree}", history->head) : NULL;
    return ask_once(history, GIT_WORDS(LIST_OBJECTS, "--single-worktree", "--indexed-objects", committed),
                    &(struct buffer){0}, history->index, ids, error);
}

bool objects_are_reached(const struct history *history, const string_list *earlier)
{
    scoped_buffer range = {0};
    scoped_buffer lost = {.limit = KIB};
    return !add_range(&range, earlier, &history->tips) ||
           (ask_once(history, GIT_WORDS("rev-list", "--objects", "--max-count=1", "--stdin"), &range, NULL,
                     &lost, &(struct error){0}) == 0 &&
            !lost.length);
}

const char *objects_find_old_commit(const struct history *history)
{
    scoped_buffer id = {.limit = KIB};
    if (history->head)
        ask(history,
            GIT_WORDS("rev-list", "--first-parent", SKIP_RECENT_COMMITS, "--max-count=1", history->head,
                      "--"),
            &(struct buffer){0}, &id, &(struct error){0});
    return id.length ? arena_bytes(id.data, strcspn(id.data, "\n")) : NULL;
}

static bool has_hidden_name(const struct history *history, const string_list *old_names, const char *path)
{
    scoped_buffer whole = {0};
    buffer_add_string(&whole, history->prefix);
    buffer_add_string(&whole, path);
    return has_id(old_names, path) || is_within_hidden(history->hidden, buffer_text(&whole));
}

/* An empty file says nothing, and other files may be empty too. */
static void add_unless_empty(struct bytes id, string_list *ids)
{
    if (strspn(id.data, "0") < id.length && !starts_with(id.data, "e69de29bb2d1d643") &&
        !starts_with(id.data, "473a0f4c3be8a936"))
        PUSH(*ids, arena_bytes(id.data, id.length));
}

/* Adds the names that hidden files had before this commit. A partial clone may lack the content that shows a
 * rename, and then each name that the commit removes counts. */
static int add_old_names(const struct history *history, const char *commit, string_list *old_names,
                         struct error *error)
{
#define LIST_NAMES "diff-tree", "-r", "-z", "--name-status", "--no-commit-id"
    scoped_buffer changes = {.limit = GIB};
    const struct buffer none = {0};
    if (ask(history, GIT_WORDS(LIST_NAMES, "-M", "-l0", "--diff-filter=R", commit), &none, &changes,
            &(struct error){0}) < 0) {
        buffer_truncate(&changes, 0);
        if (ask(history, GIT_WORDS(LIST_NAMES, "--no-renames", "--diff-filter=D", commit), &none, &changes,
                error) < 0)
            return -1;
    }
    const char *at = buffer_text(&changes), *end = at + changes.length;
    for (const char *old, *last; at < end; at = last + strlen(last) + 1) {
        if ((old = at + strlen(at) + 1) >= end || (last = *at == 'R' ? old + strlen(old) + 1 : old) >= end)
            return fail(error, "git listed a rename that cannot be read");
        if (last == old || has_hidden_name(history, old_names, last)) {
            PUSH(*old_names, arena_string(old));
            SORT(*old_names, compare_strings);
        }
    }
    return 0;
}

/* Each commit's id is followed by its changes: a line that ends with "NEW_ID STATUS", and then a path. The
 * newest comes first, so a file that later took an old name is not hidden. */
static int add_hidden_changes(const struct history *history, struct buffer *changes, string_list *old_names,
                              string_list *ids, struct error *error)
{
    const char *commit = NULL;
    for (const char *at = buffer_text(changes), *end = at + changes->length; at < end; at += strlen(at) + 1) {
        if (*at != ':') {
            commit = at;
            continue;
        }
        const char *status = strrchr(at, ' '), *id = status ? memrchr(at, ' ', (size_t)(status - at)) : NULL;
        if ((at += strlen(at) + 1) >= end || !id)
            return fail(error, "git listed a change that cannot be read");
        if (!has_hidden_name(history, old_names, at))
            continue;
        add_unless_empty((struct bytes){id + 1, (size_t)(status - id - 1)}, ids);
        if (commit && same(status, " A")) {
            if (add_old_names(history, commit, old_names, error) < 0)
                return -1;
            commit = NULL;
        }
    }
    return 0;
}

/* rev-list gives only one of an object's paths, so each commit's changes are read. */
int objects_find_hidden(const struct history *history, const string_list *known, string_list *ids,
                        struct error *error)
{
    scoped_buffer range = {0};
    scoped_buffer commits = {.limit = GIB};
    scoped_buffer changes = {.limit = 4 * GIB};
    string_list old_names = {0};
    if (!history->hidden)
        return 0;
    if (add_range(&range, &history->tips, known) &&
        (ask(history, GIT_WORDS("rev-list", "--date-order", "--ignore-missing", "--stdin"), &range, &commits,
             error) < 0 ||
         ask(history,
             GIT_WORDS("diff-tree", "--stdin", "-r", "-c", "--root", "--raw", "-z", "--no-abbrev",
                       "--no-renames"),
             &commits, &changes, error) < 0))
        return -1;
    FOR_EACH (entry, history->repository->entries)
        if (has_hidden_name(history, &old_names, entry->path))
            add_unless_empty((struct bytes){entry->id, strlen(entry->id)}, ids);
    int outcome = add_hidden_changes(history, &changes, &old_names, ids, error);
    free(old_names.items);
    SORT(*ids, compare_strings);
    return outcome;
}

void objects_remove(struct buffer *ids, const string_list *sorted)
{
    size_t kept = 0;
    if (!sorted->count || !ids->length)
        return;
    for (char *rest = ids->data, *id; (id = strsep(&rest, "\n")) && *id;) {
        size_t length = strlen(id);
        if (has_id(sorted, id))
            continue;
        memmove(ids->data + kept, id, length);
        ids->data[kept + length] = '\n';
        kept += length + 1;
    }
    buffer_truncate(ids, kept);
}

/* Root's job runs as another user. The folders above keep other users out. */
static int open_to_all(const struct walk_entry *entry, void *context, struct error *error)
{
    (void)context;
    return fchmodat(entry->folder, entry->name, entry->type == DT_DIR ? 0755 : 0444, 0) < 0
               ? fail_errno(error, "cannot set the mode of a pack")
               : WALK_ENTER;
}

/* git writes a pack among its own objects. So the new folder is made those, and borrows the real ones. */
int objects_pack(const struct history *history, const struct buffer *ids, const char *folder,
                 struct error *error)
{
    struct repository git = history->repository->git;
    scoped_buffer names = {.limit = MIB};
    scoped_fd top = open_or_make_folder(folder, 0700);
    scoped_fd info = top < 0 || mkdirat(top, "pack", 0700) < 0 ? -1 : open_parent_beneath(top, "info/", 0700);
    scoped_fd borrowed = open_beneath(info, "alternates", O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (borrowed < 0 || write_all(borrowed, history->objects, strlen(history->objects)) < 0)
        return fail_errno(error, "cannot make %s", folder);
    git.variable = arena_format("GIT_OBJECT_DIRECTORY=%s", folder);
    /* With no window, git copies the deltas that it has, and looks for no others. */
    if (git_exchange(&git,
                     GIT_WORDS("pack-objects", "-q", "--window=0", "--compression=1", "--delta-base-offset",
                               path_join(folder, "pack/pack")),
                     ids, &names, error) < 0)
        return -1;
    /* git accepts that objects are missing if a pack that names them is marked as a partial clone's. */
    string_list packs = split(buffer_text(&names), "\n");
    for (size_t i = 0; history->is_partial && i < packs.count; i++)
        if (mknodat(top, arena_format("pack/pack-%s.promisor", packs.items[i]), S_IFREG | 0600, 0) < 0)
            return fail_errno(error, "cannot finish %s", folder);
    if (unlinkat(info, "alternates", 0) < 0 || fchmod(top, 0755) < 0)
        return fail_errno(error, "cannot finish %s", folder);
    return walk_folder(top, &(struct walk){.visit = open_to_all}, error);
}

int history_open_packs(const char *folder, input_list *files, struct error *error)
{
    scoped_dir listing = open_listing(AT_FDCWD, path_join(folder, "pack"));
    for (struct dirent *entry; listing && (entry = next_entry(listing));) {
        /* It stays open, since the folder may be gone before the sandbox is filled. */
        int file = open_beneath(dirfd(listing), entry->d_name, O_RDONLY, 0);
        if (file < 0)
            return fail_errno(error, "cannot read the pack %s", entry->d_name);
        PUSH(*files, (struct input){.target = arena_string(entry->d_name),
                                    .source = arena_format("/proc/self/fd/%d", file),
                                    .is_uncounted = true});
    }
    return listing && !errno ? 0 : fail_errno(error, "cannot list the packs in %s", folder);
}

int history_pack_once(const struct history *history, input_list *files, struct error *error)
{
    scoped_buffer ids = {.limit = 4 * GIB};
    const string_list none = {0};
    string_list hidden = {0};
    struct temporary_folder temporary;
    int outcome = objects_find_hidden(history, &none, &hidden, error) < 0 ||
                          objects_list(history, &history->tips, &none, &ids, error) < 0
                      ? -1
                      : objects_list_staged(history, &ids, error);
    objects_remove(&ids, &hidden);
    free(hidden.items);
    if (outcome < 0 || !ids.length)
        return outcome;
    outcome = temporary_folder_make(&temporary, "git", error);
    const char *folder = path_join(temporary.path, "objects");
    outcome = outcome < 0 || objects_pack(history, &ids, folder, error) < 0
                  ? -1
                  : history_open_packs(folder, files, error);
    temporary_folder_remove(&temporary);
    return outcome;
}
