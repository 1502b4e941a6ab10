/* For a work tree that is a subfolder of a repository: gives the job the tracked files that tools find by
 * looking upwards, such as a monorepo's pytest.ini. Without them a suite runs by other rules, in silence. */
#include "policy/internal.h"

#include "policy/secrets/search.h"
#include "policy/secrets/tracked.h"
#include "policy/tools/exposure.h"
#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/units.h"
#include "workspace/exclusions.h"
#include "workspace/path_warning.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_BYTES = 8 << 20, MAX_ALL_BYTES = 32 << 20, MAX_FILES = MAX_MOUNTS / 3 };

/* Folders in which tools look, in each folder on their way up. */
#define SETTINGS_FOLDERS "@(.cargo|.config|.mvn|.bundle|.yarn|.mise)/*"

/* These tools refuse a workspace unless they can load each member, used or not. */
static const struct {
    const char *name, *members;
} workspaces[] = {{"go.work", "?(*/)go.@(mod|sum)"},
                  {"Cargo.toml", "?(*/)@(Cargo.toml|src/lib.rs|src/main.rs)"}};

struct parent_files {
    struct policy *policy;
    const struct tracked_files *tracked;
    struct secret_search search;
    size_t count, bytes;
    string_list hidden, left_out;
};

/* Both paths start at the top of the repository. */
static bool is_found_from(const char *tree, const char *path)
{
    const char *rest = path;
    for (size_t i = 0; path[i] && path[i] == tree[i]; i++)
        if (path[i] == '/')
            rest = path + i + 1;
    return !path_within(path, tree) &&
           (!strchr(rest, '/') ||
            (fnmatch(SETTINGS_FOLDERS, rest, FNM_EXTMATCH) == 0 && !starts_with(rest, ".yarn/cache/")));
}

/* Whether a mount shows the path already, or the sandbox has something of its own there. */
static bool has_entry(const struct policy *policy, const char *path)
{
    FOR_EACH (entry, policy->spec.view)
        if (path_within(entry->target, path) ||
            (path_within(path, entry->target) && (entry->kind != VIEW_SCRATCH || entry->is_asked_for) &&
             !same(entry->target, "/var/tmp")))
            return true;
    return false;
}

/* Gives what the rule for secrets leaves of the file: all, another version, or nothing (NULL). */
static int read_permitted(struct parent_files *files, const char *path, struct bytes *content,
                          struct error *error)
{
    struct secret_search *search = &files->search;
    const struct hiding *hidden = &files->policy->spec.workspace.hidden;
    int is_excluded = path_is_excluded(&files->policy->spec, search->folder, path, error);
    if (is_excluded < 0 || secret_search_run(search, path, error) < 0)
        return -1;
    bool is_hidden = is_excluded || is_hidden_by_user(hidden, path);
    FOR_EACH (file, search->replacements)
        if (!is_hidden && same(file->target, path)) {
            *content = file->bytes;
            return 0;
        }
    if (is_hidden || list_has(&search->left_out, path)) {
        PUSH(files->hidden, path_join(search->folder, path));
        return 0;
    }
    scoped_buffer text = {.limit = MAX_FILE_BYTES};
    scoped_fd top = open(search->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped_fd file = open_beneath(top, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (file < 0 || buffer_read(&text, file) < 0)
        PUSH(files->left_out, path_join(search->folder, path));
    else
        *content = (struct bytes){arena_bytes(buffer_text(&text), text.length), text.length};
    return 0;
}

static int add_file(struct parent_files *files, const char *path, struct error *error)
{
    const char *top = files->search.folder, *target = path_join(top, path), *real = path_real(target);
    struct stat status;
    if (!real || stat(real, &status) < 0 || !S_ISREG(status.st_mode) || has_entry(files->policy, target))
        return 0;
    /* The repository may be hostile, so a link may lead only to another tracked file. */
    const char *own = below(real, top);
    if (!own || !tracked_entry_within(files->tracked, own) || files->count == MAX_FILES ||
        files->bytes > MAX_ALL_BYTES) {
        PUSH(files->left_out, target);
        return 0;
    }
    struct bytes content = {0};
    if (read_permitted(files, own, &content, error) < 0)
        return -1;
    /* Settings are text. */
    if (!content.data || memchr(content.data, 0, content.length))
        return 0;
    files->count++;
    files->bytes += content.length;
    view_add(files->policy, VIEW_FILE, target, arena_bytes(content.data, content.length),
             "tracked, above the work tree");
    return 0;
}

static int add_members(struct parent_files *files, const char *tree, const char *workspace,
                       struct error *error)
{
    const char *name = path_name(workspace);
    size_t length = (size_t)(name - workspace);
    for (size_t i = 0; i < LENGTH(workspaces); i++) {
        if (!same(name, workspaces[i].name))
            continue;
        FOR_EACH (entry, files->tracked->entries)
            if (strncmp(entry->path, workspace, length) == 0 && !path_within(entry->path, tree) &&
                fnmatch(workspaces[i].members, entry->path + length, FNM_EXTMATCH) == 0 &&
                add_file(files, entry->path, error) < 0)
                return -1;
    }
    return 0;
}

/* A new package is one before its first git add. A folder that git ignores is not. */
static bool is_part_of_repository(const struct tracked_files *tracked, const char *folder)
{
    scoped_buffer found = {.limit = MIB};
    return tracked_entry_within(tracked, folder) ||
           (git_capture(&tracked->git,
                        GIT_WORDS("ls-files", "--others", "--exclude-standard", "--directory",
                                  "--no-empty-directory", "--", arena_format(":(literal)%s", folder)),
                        &found, &(struct error){0}) == 0 &&
            found.length);
}

const struct tracked_files *repository_above_tree(struct policy *policy, const char **own)
{
    const char *tree = policy->spec.workspace.top;
    if (!tree || policy->request->profile.workdir.tracked.value != TRACKED_SHOW ||
        policy->request->kind == JOB_NONE || !same(tree, policy->spec.job_folder) || has(tree, ".git"))
        return NULL;
    const struct tracked_files *tracked = tracked_files_around(policy, tree, own);
    /* A repository of dotfiles is no part of the projects that lie below it. */
    return tracked && !is_home_folder(tracked->git.folder) && is_part_of_repository(tracked, *own) ? tracked
                                                                                                   : NULL;
}

int parent_files_add(struct policy *policy, struct error *error)
{
    const char *tree = policy->spec.workspace.top, *own;
    struct parent_files files = {.policy = policy, .tracked = repository_above_tree(policy, &own)};
    if (!files.tracked)
        return 0;
    files.search =
        (struct secret_search){.policy = policy, .folder = files.tracked->git.folder, .prefix = ""};
    int outcome = 0;
    FOR_EACH (entry, files.tracked->entries)
        if (outcome == 0 && is_found_from(own, entry->path))
            outcome = add_file(&files, entry->path, error);
    FOR_EACH (entry, files.tracked->entries)
        if (outcome == 0 && is_found_from(own, entry->path))
            outcome = add_members(&files, own, entry->path, error);
    secret_search_end(&files.search, NULL);
    warn_of_hidden(&policy->warnings, files.hidden);
    warn_of_paths(&policy->warnings, "the job lacks these files from above the work tree", files.left_out,
                  "give the repository's top folder to -C");
    return outcome < 0 ? fail_within(error, "the files above %s", tree) : 0;
}
