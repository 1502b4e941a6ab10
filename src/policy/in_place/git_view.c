/* What a job in place needs for git, besides the project. Its .git may have been made by an earlier job. */
#include "policy/in_place/git_config.h"

#include "policy/repository.h"
#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/path.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define REASON "git, for --in-place"
#define SETTINGS_PATH "/etc/gitconfig"

const char *git_path_in_file(const char *file, const char *prefix)
{
    scoped_buffer text = {.limit = PATH_MAX};
    scoped_fd fd = open(file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    /* git would read a longer one, so it must not pass for an empty one. */
    if (fd >= 0 && buffer_read(&text, fd) < 0 && errno == EFBIG)
        return "/";
    while (text.length && strchr("\r\n", text.data[text.length - 1]))
        buffer_truncate(&text, text.length - 1);
    return text.length > strlen(prefix) && starts_with(text.data, prefix)
               ? path_join(path_parent(file), arena_string(text.data + strlen(prefix)))
               : NULL;
}

static const char *real_path_in_file(const char *file, const char *prefix)
{
    const char *path = git_path_in_file(file, prefix);
    return path ? path_real(path) : NULL;
}

static const char *last_value(const git_config *config, const char *key)
{
    const char *value = NULL;
    FOR_EACH (entry, *config)
        value = same(entry->key, key) ? entry->value : value;
    return value;
}

/* Those that say how one repository is laid out, or where its remotes are, must not apply to all. */
static bool suits_any_repository(const char *key)
{
    return fnmatch("@(core.@(repositoryformatversion|bare|filemode|ignorecase|symlinks|sparse*|shared*|"
                   "hookspath|logallrefupdates)|@(extensions|remote|lfs|index|receive).*|@(branch|submodule)."
                   "*.*)",
                   key, FNM_EXTMATCH) != 0;
}

static void add_settings(struct policy *policy, const git_config *config)
{
    static const char *const variables[][2] = {{"GIT_AUTHOR_NAME", "author.name"},
                                               {"GIT_AUTHOR_EMAIL", "author.email"},
                                               {"GIT_COMMITTER_NAME", "committer.name"},
                                               {"GIT_COMMITTER_EMAIL", "committer.email"}};
    scoped_buffer text = {0};
    if (variable("EMAIL"))
        git_config_write(&text, (struct git_entry){"user.email", variable("EMAIL")});
    FOR_EACH (entry, *config) {
        struct git_entry shown = *entry;
        /* Without the filter of Git LFS, the job would commit large files whole, and check out pointers. */
        if ((git_entry_is_harmless(shown) || starts_with(shown.key, "filter.lfs.")) &&
            suits_any_repository(shown.key) && git_entry_for_job(&shown))
            git_config_write(&text, shown);
    }
    for (size_t i = 0; i < LENGTH(variables); i++)
        if (variable(variables[i][0]))
            git_config_write(&text, (struct git_entry){variables[i][1], variable(variables[i][0])});
    /* A gc in the background would be killed with the job. Other worktrees' reflogs are read-only. */
    buffer_add_string(
        &text, "[core]\n\texcludesfile = " GIT_EXCLUDES_PATH "\n[gc]\n\tautodetach = false\n"
               "\treflogexpire = never\n\treflogexpireunreachable = never\n\tworktreepruneexpire = never\n");
    view_add(policy, VIEW_FILE, SETTINGS_PATH, arena_string(buffer_text(&text)), REASON);
    /* A git that was built for another prefix looks elsewhere. */
    variable_set(policy, "GIT_CONFIG_SYSTEM", SETTINGS_PATH, REASON);
}

/* A list within the project could be a link of the job's, to any file. */
static void add_excludes(struct policy *policy, const git_config *config)
{
    const char *top = policy->spec.workspace.top, *named = last_value(config, "core.excludesfile");
    const char *path =
        named ? git_config_path(top, named) : in_xdg_folder("XDG_CONFIG_HOME", ".config", "git/ignore");
    const char *rules = git_rules_in(!path || path_within(path, top) ? path : path_real(path));
    view_add(policy, VIEW_FILE, GIT_EXCLUDES_PATH, arena_format("%s*.sbxrun-untrusted*\n", rules), REASON);
}

/* For a linked worktree or a submodule. The repository has to name this tree in turn, where no job that had
 * only the tree could write. */
static int add_repository(struct policy *policy, const git_config *config, struct error *error)
{
    const char *top = policy->spec.workspace.top, *marker = path_join(top, ".git");
    const char *folder = real_path_in_file(marker, "gitdir: ");
    if (!folder || path_within(folder, top))
        return 0;
    const char *common = real_path_in_file(path_join(folder, "commondir"), "");
    bool names_tree = common ? same(path_parent(folder), path_join(common, "worktrees")) &&
                                   leads_to("/", git_path_in_file(path_join(folder, "gitdir"), ""), marker)
                             : leads_to(folder, last_value(config, "core.worktree"), top);
    common = common ? common : folder;
    if (!names_tree || path_within(top, common) || project_check(common, &(struct error){0}) < 0) {
        PUSH(policy->warnings,
             arena_format("git does not work in the sandbox: %s leads to a repository that %s", marker,
                          names_tree ? "holds more than git's files"
                                     : "does not name it in turn (see git worktree repair)"));
        return 0;
    }
    if (view_share(policy, common, common, REASON, error) < 0)
        return -1;
    policy->spec.view.items[policy->spec.view.count - 1].is_guarded = true;
    return 0;
}

int git_add_to_view(struct policy *policy, struct error *error)
{
    git_config config = git_config_in(policy, policy->spec.workspace.top);
    add_settings(policy, &config);
    add_excludes(policy, &config);
    int outcome = add_repository(policy, &config, error);
    free(config.items);
    return outcome;
}
