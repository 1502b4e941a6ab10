/* Applies the rule for secrets to the mounts, once the view has them all. So a mount that is added anywhere
 * in the policy is searched, unless its entry says why it need not be. */
#include "policy/secrets/search.h"

#include "policy/secrets/file.h"
#include "util/fd.h"
#include "util/memo.h"
#include "util/path.h"
#include "workspace/hiding.h"
#include "workspace/path_warning.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static bool has_own_entry(const struct policy *policy, const char *target)
{
    FOR_EACH (entry, policy->spec.view)
        if (entry->kind == VIEW_COVER && path_within(target, entry->target))
            return true;
    return false;
}

static const char *replacement_for(const struct secret_search *search, const char *path)
{
    FOR_EACH (file, search->replacements)
        if (same(file->target, path))
            return file->bytes.data;
    return NULL;
}

/* Returns false if the path needs none. */
static bool make_cover(const struct secret_search *search, const struct view_entry *mount, const char *path,
                       struct view_entry *cover)
{
    const struct policy *policy = search->policy;
    const char *rest = path + strlen(search->prefix), *text = replacement_for(search, path);
    const char *host = arena_format("%s%s", search->folder, rest),
               *target = arena_format("%s%s", mount->target, rest);
    struct stat status;
    if (list_has(&policy->named_programs, host) || has_own_entry(policy, target) ||
        view_shows_copy_at(policy, mount, host) || lstat(host, &status) < 0 || S_ISLNK(status.st_mode))
        return false;
    *cover = (struct view_entry){.kind = VIEW_COVER,
                                 .target = target,
                                 .source = text ? text : "",
                                 .reason = *rest ? "it holds a secret" : mount->reason,
                                 .is_folder = S_ISDIR(status.st_mode),
                                 .device = *rest ? 0 : status.st_dev,
                                 .inode = *rest ? 0 : status.st_ino};
    return true;
}

/* Returns false if the whole mount has to go. */
static bool withhold(const struct secret_search *search, size_t index, const char *path, string_list *named)
{
    struct policy *policy = search->policy;
    struct view_entry *mount = &policy->spec.view.items[index], cover;
    if (!make_cover(search, mount, path, &cover))
        return true;
    PUSH(policy->withheld, cover.target);
    if (!mount->is_system && list_has(&search->by_content, path))
        PUSH(*named, cover.target);
    if (!same(cover.target, mount->target))
        PUSH(policy->spec.view, cover);
    else if (replacement_for(search, path))
        *mount = cover;
    else
        return false;
    return true;
}

/* Every run has the system's mounts, so what their search finds is kept until they change. The memo has two
 * strings for each file that is left out: its path, and "=" with its replacement, or "" for none. */
static int search_system_mount(struct secret_search *search, struct error *error)
{
    struct policy *policy = search->policy;
    const struct hiding *lists = &policy->spec.workspace.hidden;
    scoped_memo memo = {0};
    string_list answer = {0};
    int outcome = 0;
    memo_add_key(&memo, search->folder);
    memo_add_key(&memo, search->prefix);
    memo_add_keys(&memo, &lists->hide);
    memo_add_keys(&memo, &lists->show);
    memo_add_keys(&memo, &lists->built_in_hide);
    if (memo_recall_early(&memo, &answer)) {
        for (size_t i = 0; i + 1 < answer.count; i += 2) {
            const char *path = answer.items[i], *text = answer.items[i + 1];
            PUSH(search->left_out, path);
            if (*text)
                PUSH(search->replacements,
                     (struct input){.target = path, .bytes = {text + 1, strlen(text + 1)}});
        }
    } else {
        /* What this run excludes, a later one may not. */
        struct policy any_run = *policy;
        any_run.spec.workspace.exclusions.count = 0;
        search->policy = &any_run;
        memo_watch_tree(&memo, search->folder);
        outcome = secret_search_run(search, "", error);
        search->policy = policy;
        FOR_EACH (path, search->left_out) {
            const char *text = replacement_for(search, *path);
            PUSH(answer, *path);
            PUSH(answer, text ? arena_format("=%s", text) : "");
        }
        if (outcome == 0)
            memo_keep(&memo, &answer);
    }
    free(answer.items);
    return outcome;
}

static struct secret_search search_of(struct policy *policy, const struct view_entry *mount)
{
    const char *real = path_real(mount->source);
    return (struct secret_search){.policy = policy,
                                  .folder = real ? real : mount->source,
                                  .prefix = mount->source + 1,
                                  .is_mount = true,
                                  .ignores_git = mount->search != SEARCH_PROJECT,
                                  .skips_content = mount->search == SEARCH_NAMES};
}

int secrets_apply_to_view(struct policy *policy, struct error *error)
{
    view *entries = &policy->spec.view;
    string_list named = {0};
    int outcome = 0;
    policy->searched_at = read_clock(CLOCK_REALTIME_COARSE);
    for (size_t i = entries->count; outcome == 0 && i-- > 0;) {
        const struct view_entry *mount = &entries->items[i];
        if (!has_host_source(mount) || mount->is_asked_for || mount->search == SEARCH_NOTHING)
            continue;
        const char *reason = mount->reason;
        struct secret_search search = search_of(policy, mount);
        PUSH(policy->searched, mount->source);
        bool stays = true;
        bool is_in_etc = mount->is_system && mount->search == SEARCH_WHOLE && below(mount->source, "/etc");
        if ((is_in_etc ? search_system_mount(&search, error) : secret_search_run(&search, "", error)) < 0)
            outcome = fail_within(error, "%s: cannot search %s for secrets", reason, search.folder);
        FOR_EACH (path, search.left_out)
            stays &= withhold(&search, i, *path, &named);
        if (!stays)
            memmove(&entries->items[i], &entries->items[i + 1],
                    (--entries->count - i) * sizeof *entries->items);
        secret_search_end(&search, NULL);
    }
    warn_of_paths(&policy->warnings, "secrets in your tools are kept from the job", named,
                  "mounts.show shows a name");
    return outcome;
}

bool is_watched(const struct policy *policy, const struct view_entry *mount)
{
    struct stat status;
    return has_host_source(mount) && !mount->is_asked_for && mount->search != SEARCH_NOTHING &&
           list_has(&policy->searched, mount->source) &&
           (!mount->is_folder || (stat(mount->source, &status) == 0 && status.st_dev == mount->device &&
                                  status.st_ino == mount->inode));
}

int secrets_search_view_again(struct policy *policy, struct late_secrets *found, struct error *error)
{
    policy->repositories = NULL; /* git may track other files by now */
    FOR_EACH (mount, policy->spec.view) {
        if (!is_watched(policy, mount))
            continue;
        struct secret_search search = search_of(policy, mount);
        search.is_repeat = true;
        int outcome = secret_search_run(&search, "", error);
        FOR_EACH (path, search.left_out) {
            struct view_entry cover;
            struct stat status;
            /* An empty file may be about to get certificates, and is judged again once it is written. */
            if (!make_cover(&search, mount, *path, &cover) ||
                view_entry_around(&policy->spec.view, cover.target) != mount ||
                lstat(arena_format("%s%s", search.folder, *path + strlen(search.prefix)), &status) < 0 ||
                (S_ISREG(status.st_mode) && !status.st_size))
                continue;
            PUSH(found->covers, cover);
            if (list_has(&search.secrets, *path))
                PUSH(found->targets, cover.target);
            found->changed = MAX(found->changed, status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec);
        }
        secret_search_end(&search, NULL);
        if (outcome < 0)
            return fail_within(error, "cannot search %s for secrets", search.folder);
    }
    return 0;
}

struct cache_search {
    struct clean_files clean;
    const char *folder, *names;
    string_list *found;
};

/* uv keeps unpacked sources beside its own. */
static int check_request(const struct walk_entry *entry, void *context, struct error *error)
{
    struct cache_search *search = context;
    if (entry->type == DT_DIR)
        return same(entry->name, "src") && entry->depth > 2 ? WALK_SKIP : WALK_ENTER;
    if (entry->type != DT_REG || fnmatch(search->names, entry->name, FNM_EXTMATCH) != 0)
        return WALK_SKIP;
    int is_secret = request_holds_secret(&search->clean, entry);
    if (is_secret > 0)
        PUSH(*search->found, path_join(search->folder, entry->path));
    return is_secret < 0 ? fail_errno(error, "cannot check %s for secrets", entry->path) : WALK_SKIP;
}

int secrets_find_in_cache(const char *cache, const string_list *folders, const char *names,
                          string_list *found, struct error *error)
{
    struct cache_search search = {.clean.folder = cache, .names = names, .found = found};
    int outcome = 0;
    for (size_t i = 0; outcome == 0 && i < folders->count; i++) {
        scoped_fd folder = open(folders->items[i], O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        search.folder = below(folders->items[i], cache);
        if (folder >= 0 || errno != ENOTDIR)
            outcome = walk_folder(folder, &(struct walk){.visit = check_request, .context = &search}, error);
    }
    clean_files_close(&search.clean);
    return outcome;
}
