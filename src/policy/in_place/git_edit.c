/* A job's git writes config.lock, and cannot rename it over the cover. If each change in it runs nothing, and
 * leaves where the person fetches and pushes as it is, the guard makes them in the real file. */
#include "policy/in_place/git_guard.h"

#include "policy/secrets/tracked.h"
#include "util/cache.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/random_id.h"
#include "util/units.h"
#include "workspace/copy.h"

#include <fnmatch.h>
#include <stdlib.h>

enum { MAX_CHANGED_KEYS = 16, MAX_CONFIG_BYTES = 128 * KIB };

struct edit {
    struct project_scan *scan;
    git_config shown, wanted, real, effective;
    string_list keys;       /* those that differ */
    const char *new_remote; /* if the repository has others */
};

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* Each is followed by a newline. */
static const char *values_in(const git_config *config, const char *key)
{
    scoped_buffer values = {0};
    FOR_EACH (entry, *config)
        if (same(entry->key, key))
            buffer_format(&values, "%s\n", entry->value);
    return arena_string(buffer_text(&values));
}

static bool host_has(const struct edit *edit, const char *key, const char *value)
{
    const git_config *configs[] = {&edit->real, &edit->effective};
    for (size_t i = 0; i < LENGTH(configs); i++)
        FOR_EACH (entry, *configs[i])
            if (matches(key, entry->key) && matches(value, entry->value))
                return true;
    return false;
}

/* An editor fetches unasked, with the person's credentials. So beside their own remotes, one of the job's is
 * left out of git fetch --all, and no branch may follow it. */
static bool may_set(struct edit *edit, struct git_entry entry)
{
    if (!git_entry_is_harmless(entry) || git_entry_has_credential(entry))
        return false;
    if (matches("branch.*.remote", entry.key))
        return same(entry.value, ".") ||
               (matches("+([[:alnum:]_-])", entry.value) &&
                host_has(edit, arena_format("remote.%s.url", entry.value), "*") &&
                !host_has(edit, arena_format("remote.%s.skipfetchall", entry.value), "*"));
    if (!starts_with(entry.key, "remote."))
        return true;
    const char *name = entry.key + strlen("remote.");
    name = arena_bytes(name, strcspn(name, "."));
    if (ends_with(entry.key, ".fetch"))
        return matches(arena_format("+refs/heads/*([!:]):refs/remotes/%s/*([!:])", name), entry.value);
    bool has_others = host_has(edit, "remote.*.url", "*");
    if (edit->new_remote || (has_others && same(name, "origin")) ||
        host_has(edit, arena_format("remote.%s.*", name), "*") ||
        host_has(edit, "@(branch.*remote|remote.pushdefault)", name))
        return false;
    edit->new_remote = has_others ? name : NULL;
    return true;
}

static bool may_change(struct edit *edit, const char *key)
{
    const char *before = values_in(&edit->real, key);
    if (!same(before, values_in(&edit->shown, key)) ||
        !(matches("@(@(user|author|committer).@(name|email)|branch.*.@(remote|merge|rebase|description|"
                  "vscode-merge-base)|"
                  "pull.@(rebase|ff)|push.autosetupremote|init.defaultbranch|core.@(autocrlf|eol|quotepath|"
                  "filemode)|"
                  "@(advice|color).*)",
                  key) ||
          (!*before && matches("remote.+([[:alnum:]_-]).@(url|fetch)", key))))
        return false;
    FOR_EACH (entry, edit->wanted)
        if (same(entry->key, key) && !may_set(edit, *entry))
            return false;
    return true;
}

static bool find_changes(struct edit *edit)
{
    const git_config *configs[] = {&edit->wanted, &edit->shown};
    for (size_t i = 0; i < LENGTH(configs); i++)
        FOR_EACH (entry, *configs[i]) {
            if (list_has(&edit->keys, entry->key) ||
                same(values_in(&edit->shown, entry->key), values_in(&edit->wanted, entry->key)))
                continue;
            if (edit->keys.count == MAX_CHANGED_KEYS || !may_change(edit, entry->key))
                return false;
            PUSH(edit->keys, entry->key);
        }
    return true;
}

static bool set_in(const struct edit *edit, const char *file, const char *action, const char *key,
                   const char *value)
{
    struct repository git = {.program = git_find(edit->scan->policy->spec.workspace.top), .folder = "/"};
    scoped_buffer output = {0};
    return git_capture(&git, GIT_WORDS("config", "--file", file, action, key, value), &output,
                       &(struct error){0}) == 0;
}

/* git edits a copy that no job can reach, and so keeps the person's comments and order. */
static bool edit_text(const struct edit *edit, struct buffer *text)
{
    char id[2 * ID_BYTES + 1];
    random_id(id);
    const char *copy = arena_format("%s/config-%s", state_path(), id);
    scoped_fd file = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool is_done = file >= 0 && write_all(file, text->data, text->length) == 0;
    FOR_EACH (key, edit->keys) {
        size_t count = 0;
        FOR_EACH (entry, edit->wanted)
            if (is_done && same(entry->key, *key))
                is_done = count < MAX_CHANGED_KEYS &&
                          set_in(edit, copy, count++ ? "--add" : "--replace-all", *key, entry->value);
        is_done = is_done && (count || set_in(edit, copy, "--unset-all", *key, NULL));
    }
    if (is_done && edit->new_remote)
        is_done =
            set_in(edit, copy, "--add", arena_format("remote.%s.skipFetchAll", edit->new_remote), "true");
    buffer_truncate(text, 0);
    is_done = is_done && buffer_read_file(text, AT_FDCWD, copy) == 0;
    unlink(copy);
    return is_done;
}

/* A rename would take the cover off. The file first grows by empty lines, so a full disk leaves it whole. */
static bool overwrite(const char *path, size_t old_length, struct buffer *text)
{
    size_t length = text->length, growth = excess(length, old_length);
    scoped_fd file = open_through_no_link(path, O_WRONLY | O_NONBLOCK | O_NOCTTY);
    while (text->length < old_length)
        buffer_add(text, "\n", 1);
    return file >= 0 &&
           pwrite(file, memset(arena_alloc(growth + 1), '\n', growth), growth, (off_t)old_length) ==
               (ssize_t)growth &&
           pwrite(file, text->data, text->length, 0) == (ssize_t)text->length &&
           ftruncate(file, (off_t)length) == 0;
}

void scan_edit_config(struct project_scan *scan, const char *path)
{
    const struct cover *cover = cover_find(scan->earlier, path);
    const char *lock = arena_format("%s.lock", path);
    struct edit edit = {.scan = scan};
    struct error error;
    scoped_buffer shown = {0};
    scoped_buffer wanted = {.limit = MAX_CONFIG_BYTES};
    scoped_buffer text = {0};
    buffer_add(&shown, cover->content.data, cover->content.length);
    edit.effective = git_config_in(scan->policy, scan->policy->spec.workspace.top);
    bool is_allowed = read_project_file(lock, &wanted) == 0 && read_project_file(path, &text) == 0 &&
                      git_config_parse(scan->policy, &shown, &edit.shown, &error) > 0 &&
                      git_config_parse(scan->policy, &wanted, &edit.wanted, &error) > 0 &&
                      git_config_parse(scan->policy, &text, &edit.real, &error) > 0 && find_changes(&edit);
    size_t old_length = text.length;
    if (is_allowed && edit_text(&edit, &text) && overwrite(path, old_length, &text)) {
        scoped_fd folder = open_through_no_link(path_parent(path), O_PATH | O_DIRECTORY);
        unlinkat(folder, path_name(lock), 0);
        FOR_EACH (entry, edit.wanted)
            if (list_has(&edit.keys, entry->key) && matches("@(remote.*.url|*.@(name|email))", entry->key))
                PUSH(scan->alerts,
                     arena_format("the job set %s to %.200s in %s", entry->key, entry->value, path));
    }
    free(edit.shown.items), free(edit.wanted.items), free(edit.real.items), free(edit.effective.items);
    free(edit.keys.items);
}
