/* Run by a child of the guard. The job may be changing the project meanwhile, and may have made any of it. */
#include "policy/in_place/scan.h"

#include "policy/in_place/git_config.h"
#include "policy/in_place/notes.h"
#include "policy/secrets/remembered.h"
#include "policy/secrets/search.h"
#include "policy/secrets/tracked.h"
#include "util/fd.h"
#include "util/remove.h"
#include "workspace/copy.h"
#include "workspace/hiding.h"
#include "workspace/path_warning.h"

#include <stdlib.h>

/* The kernel allows 100,000 mounts in a namespace. */
enum { MAX_COVERS = 20000, MANY_CHANGES = 64 };

void scan_cover(struct project_scan *scan, const char *path, enum cover_kind kind, enum cover_cause cause)
{
    PUSH(scan->covers, (struct cover){.path = arena_string(path), .kind = kind, .cause = cause});
}

static bool keeps_job_out(const struct cover *cover)
{
    return cover && cover->proof != PROVES_NOTHING;
}

bool scan_is_jobs(const struct project_scan *scan, const char *path)
{
    bool was_covered = list_has(scan->lately_covered, path);
    for (const char *above = path; !was_covered && !same(above, "/"); above = path_parent(above))
        was_covered = keeps_job_out(cover_find(scan->earlier, above));
    return !was_covered && scan->job_has_run(scan);
}

bool scan_holds_secret(const struct project_scan *scan, const char *path)
{
    FOR_EACH (cover, *scan->earlier)
        if (cover->cause == FOR_SECRET && path_within(cover->path, path))
            return true;
    return false;
}

/* Only the covers for protection and for git's settings follow a judgement of who made the file. */
static enum cover_proof proof_of(const struct project_scan *scan, const struct cover *cover)
{
    const struct cover *earlier = cover_find(scan->earlier, cover->path);
    if (cover->kind == COVER_PINNED)
        return PROVES_NOTHING;
    if (cover->cause == FOR_PROTECTION || (cover->cause == FOR_GIT && cover->kind != COVER_HIDDEN))
        return PROVES_HOSTS;
    return earlier && earlier->kind != COVER_PINNED ? earlier->proof
           : scan_is_jobs(scan, cover->path)        ? PROVES_NOTHING
                                                    : PROVES_EARLIER;
}

static const char *top_of(const struct project_scan *scan)
{
    return scan->policy->spec.workspace.top;
}

bool project_name_is_guarded(const struct policy *policy, const char *path)
{
    const char *own = below(path, policy->spec.workspace.top);
    return !own || strstr(path, "/.git/") || is_protected(policy, path) ||
           is_within_hidden(&policy->spec.workspace.hidden, own);
}

struct survey {
    struct project_scan *scan;
    const char *start;
    const char *rebuilt; /* the last dependency or build folder that was entered */
    string_list unread;  /* from the project's top: what the search for secrets must not enter */
    linked_files linked;
};

static size_t depth_of(const char *path)
{
    size_t depth = 0;
    for (; *path; path++)
        depth += *path == '/';
    return depth;
}

int scan_enter_folder(struct project_scan *scan, const char *path, bool can_wait, struct error *error)
{
    const char *top = top_of(scan);
    bool is_deep = depth_of(path + (path_within(path, top) ? strlen(top) : 0)) >= WALK_MAX_DEPTH ||
                   strlen(path) > PATH_MAX - 2 * NAME_MAX;
    bool is_closed = !is_deep && faccessat(AT_FDCWD, path, R_OK | X_OK, AT_EACCESS) < 0 && errno != ENOENT;
    bool lacks_permission = is_closed && errno == EACCES;
    /* The host's tools could find in it what the scan cannot. */
    if (is_deep && scan_is_jobs(scan, path))
        return scan_move_aside_to(scan, path, top, error);
    if (lacks_permission && scan_is_jobs(scan, path)) {
        scoped_fd parent = open_through_no_link(path_parent(path), O_PATH | O_DIRECTORY);
        is_closed = folder_set_mode(parent, path_name(path), S_IRWXU) < 0;
    }
    if (is_deep || is_closed)
        return scan_cover(scan, path, COVER_HIDDEN, FOR_SECRET), WALK_SKIP;
    scan->watch(scan, path, can_wait);
    return WALK_ENTER;
}

static int survey_entry(struct survey *survey, int folder, const char *path, unsigned char type,
                        struct error *error)
{
    struct project_scan *scan = survey->scan;
    bool can_wait = survey->rebuilt && path_within(path, survey->rebuilt);
    if (belongs_to_git(scan->policy, path))
        return scan_git_path(scan, arena_string(path), &survey->linked, error);
    scan_note_git_folder(scan, path);
    if (scan_protect_entry(scan, path, type, error) < 0)
        return -1;
    if (type != DT_LNK && scan_for_outside(scan, folder, path, &survey->linked))
        return WALK_SKIP;
    if (type != DT_DIR)
        return WALK_SKIP;
    if (!can_wait && (can_wait = is_rebuilt_name(path_name(path))))
        survey->rebuilt = arena_string(path);
    int choice = scan_enter_folder(scan, path, can_wait, error);
    if (choice == WALK_SKIP)
        PUSH(survey->unread, arena_string(below(path, top_of(scan))));
    return choice;
}

static int visit(const struct walk_entry *entry, void *context, struct error *error)
{
    struct survey *survey = context;
    scoped_buffer path = {0};
    buffer_add_string(&path, survey->start);
    buffer_add(&path, "/", 1);
    buffer_add_string(&path, entry->path);
    return survey_entry(survey, entry->folder, path.data, entry->type, error);
}

static int survey_path(struct survey *survey, const char *path, struct error *error)
{
    struct project_scan *scan = survey->scan;
    if (belongs_to_git(scan->policy, path))
        return scan_git_path(scan, path, &survey->linked, error);
    const char *own = below(path, top_of(scan));
    scoped_fd top = open(top_of(scan), O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped_fd entry = open_beneath(top, own ? own : ".", O_PATH | O_NOFOLLOW, 0);
    struct stat status;
    if (entry < 0 || fstat(entry, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP
                   ? 0
                   : fail_errno(error, "cannot examine %s", path);
    scoped_fd parent = open_through_no_link(path_parent(path), O_PATH | O_DIRECTORY);
    if (!own)
        scan->watch(scan, path, false);
    int choice =
        own ? survey_entry(survey, parent, path, (unsigned char)IFTODT(status.st_mode), error) : WALK_ENTER;
    survey->start = path;
    return choice == WALK_ENTER ? walk_folder(entry, &(struct walk){.visit = visit, .context = survey}, error)
                                : choice;
}

/* So that tracked files need not be read. */
static struct tree_facts ask_git(struct project_scan *scan)
{
    struct tree_facts facts = {0};
    const char *own, *marker = path_join(top_of(scan), ".git");
    const struct tracked_files *files =
        access(marker, F_OK) == 0 ? tracked_files_around(scan->policy, marker, &own) : NULL;
    if (!files)
        return facts;
    FOR_EACH (entry, files->entries)
        PUSH(facts.tracked, entry->path);
    facts.encrypted = files->encrypted;
    return facts;
}

/* git writes files before its index, so a checkout's would be taken for new secrets, and the next would fail.
 */
static bool is_being_checked_out(struct project_scan *scan, const char *path)
{
    const char *own;
    struct stat status;
    if (cover_find(scan->earlier, path) || list_has(&scan->lately_hidden, path) ||
        !scan_is_jobs(scan, path) ||
        is_hidden_by_user(&scan->policy->spec.workspace.hidden, below(path, top_of(scan))))
        return false;
    const struct tracked_files *files = tracked_files_around(scan->policy, path, &own);
    if (!files || scan->policy->request->profile.workdir.tracked.value != TRACKED_SHOW)
        return false;
    /* Whatever changes it meanwhile causes another scan. */
    for (int try = 0; try < 2; try++)
        if (lstat(path, &status) < 0   ? errno == ENOENT
            : !S_ISREG(status.st_mode) ? false
            : status.st_size           ? file_is_in_objects(files, path)
                                       : tracked_entry_within(files, own) ||
                                   access(path_join(files->git.folder, ".git/index.lock"), F_OK) == 0)
            return true;
    return false;
}

static int cover_secrets(struct project_scan *scan, const string_list *paths, string_list unread,
                         struct error *error)
{
    const char *top = top_of(scan);
    bool is_large = paths->count > MANY_CHANGES || list_has(paths, top);
    struct tree_facts facts = is_large ? ask_git(scan) : (struct tree_facts){0};
    SORT(unread, compare_paths);
    struct secret_search search = {
        .policy = scan->policy, .folder = top, .prefix = "", .facts = &facts, .unread = unread};
    int outcome = 0;
    for (size_t i = 0; outcome == 0 && i < paths->count; i++)
        outcome =
            secret_search_run(&search, same(paths->items[i], top) ? "" : below(paths->items[i], top), error);
    string_list hidden = {0}, fresh = {0};
    FOR_EACH (path, search.secrets) {
        if (same(path_name(*path), ".git") ||
            (search.secrets.count <= MANY_CHANGES && is_being_checked_out(scan, path_join(top, *path))))
            continue;
        if (!is_among_paths(&search.remembered, *path))
            PUSH(fresh, path_join(top, *path));
        scan_cover(scan, path_join(top, *path), COVER_HIDDEN, FOR_SECRET);
        struct cover *cover = &scan->covers.items[scan->covers.count - 1];
        FOR_EACH (file, search.replacements)
            if (same(file->target, *path))
                *cover = (struct cover){
                    .path = cover->path, .kind = COVER_REPLACED, .cause = FOR_SECRET, .content = file->bytes};
        if (cover->kind == COVER_HIDDEN && !cover_find(scan->earlier, cover->path))
            PUSH(hidden, *path);
    }
    if (outcome == 0 && fresh.count)
        outcome = remember_secrets(scan->state, &fresh, error);
    free(fresh.items);
    warn_of_hidden(&scan->warnings, hidden);
    secret_search_warn(&search, &scan->warnings);
    secret_search_end(&search, NULL);
    free(facts.tracked.items);
    return outcome;
}

/* A file is judged with the folders above it, so the scan starts at the first of them that has a say. */
static const char *widen(const struct project_scan *scan, const char *path)
{
    const char *top = top_of(scan);
    if (belongs_to_git(scan->policy, path))
        return path;
    for (const char *end = path + strlen(top); *end && (end = strchr(end + 1, '/'));) {
        const char *above = arena_bytes(path, (size_t)(end - path));
        if (is_rebuilt_name(path_name(above)) || project_name_is_guarded(scan->policy, above))
            return above;
    }
    return path;
}

/* What git has staged decides whether a tracked secret is replaced, and with what. */
static void choose_starts(struct project_scan *scan)
{
    string_list starts = {0};
    bool index_changed = false;
    FOR_EACH (path, scan->changed) {
        PUSH(starts, widen(scan, *path));
        index_changed |= same(path_name(*path), "index");
    }
    FOR_EACH (cover, *scan->earlier)
        if (index_changed && cover->kind == COVER_REPLACED && cover->cause == FOR_SECRET)
            PUSH(starts, widen(scan, cover->path));
    SORT(starts, compare_paths);
    scan->changed = (string_list){0};
    FOR_EACH (path, starts)
        if (!scan->changed.count || !path_within(*path, scan->changed.items[scan->changed.count - 1]))
            PUSH(scan->changed, *path);
    free(starts.items);
}

/* A cover stays until its path changes. Only the host can do that, since the job cannot get at the file. */
static void keep_earlier(struct project_scan *scan, bool keeps_large)
{
    FOR_EACH (cover, *scan->earlier) {
        const char *above = cover->path;
        while (!same(above, "/") && !is_among_paths(&scan->changed, above))
            above = path_parent(above);
        bool exists = faccessat(AT_FDCWD, cover->path, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) == 0;
        if (exists &&
            (cover->cause == FOR_SIZE ? keeps_large
             : cover->cause == FOR_SECRET || (cover->cause == FOR_OUTSIDE && !strstr(cover->path, "/.git/"))
                 ? same(above, "/")
                 : cover->cause != FOR_OTHER_COVER))
            PUSH(scan->covers, *cover);
    }
}

/* For one path, the strongest comes first, and of two alike the newer. */
static int compare_covers(const void *a, const void *b)
{
    const struct cover *first = a, *second = b;
    int order = path_compare(first->path, second->path);
    order = order ? order : (int)second->kind - (int)first->kind;
    order = order ? order : (int)first->cause - (int)second->cause;
    return order ? order : (first->mount_id > 0) - (second->mount_id > 0);
}

static const char *guarded_mount_around(const struct sandbox_spec *spec, const char *path)
{
    FOR_EACH (entry, spec->view)
        if (entry->is_guarded && below(path, entry->target))
            return entry->target;
    return NULL;
}

/* Otherwise the job could rename the folder around a cover, and make a new one with a file of its own. */
static void pin_and_sort(struct project_scan *scan)
{
    const struct sandbox_spec *spec = &scan->policy->spec;
    FOR_EACH (cover, scan->covers)
        cover->proof = MAX(cover->proof, proof_of(scan, cover));
    for (size_t i = 0, count = scan->covers.count; i < count; i++)
        for (const char *above = path_parent(scan->covers.items[i].path); guarded_mount_around(spec, above);
             above = path_parent(above))
            scan_cover(scan, above, COVER_PINNED, FOR_OTHER_COVER);
    SORT(scan->covers, compare_covers);
    size_t kept = 0;
    FOR_EACH (cover, scan->covers) {
        struct cover *last = kept ? &scan->covers.items[kept - 1] : NULL;
        if (last && same(last->path, cover->path))
            last->proof = MAX(last->proof, cover->proof);
        if (guarded_mount_around(spec, cover->path) &&
            !(last && (last->kind == COVER_HIDDEN ? path_within : same)(cover->path, last->path)))
            scan->covers.items[kept++] = *cover;
    }
    scan->covers.count = kept;
}

int project_scan_run(struct project_scan *scan, const string_list *too_large, struct error *error)
{
    struct survey survey = {.scan = scan};
    string_list searched = {0};
    struct error later;
    int outcome = 0;
    scan->policy->repositories = NULL;
    git_limit_seconds(GIT_SECONDS);
    notes_carry_over(scan);
    if (scan->edited_config)
        scan_edit_config(scan, scan->edited_config);
    scan_append_to_logs(scan);
    choose_starts(scan);
    /* It goes on after a failure, so that as little as possible is left for the host to run. */
    FOR_EACH (path, scan->changed) {
        outcome |= survey_path(&survey, *path, outcome ? &later : error);
        if (!belongs_to_git(scan->policy, *path))
            PUSH(searched, *path);
    }
    for (size_t done = 0, round = 0; !round++ || done < scan->renamed.count;) {
        while (done < scan->renamed.count)
            outcome |= survey_path(&survey, scan->renamed.items[done++], outcome ? &later : error);
        outcome |= scan_repositories(scan, outcome ? &later : error);
        outcome |= scan_protect_noted(scan, outcome ? &later : error);
    }
    outcome = outcome < 0 || !searched.count ? outcome : cover_secrets(scan, &searched, survey.unread, error);
    free(searched.items);
    free(survey.unread.items);
    FOR_EACH (exclusion, scan->policy->spec.workspace.exclusions)
        if (exclusion->path)
            scan_cover(scan, exclusion->path, COVER_HIDDEN, FOR_SECRET);
    for (size_t i = 0; too_large && i < too_large->count; i++)
        scan_cover(scan, too_large->items[i], COVER_READ_ONLY, FOR_SIZE);
    keep_earlier(scan, !too_large);
    pin_and_sort(scan);
    if (hard_links_break(scan, survey.linked))
        pin_and_sort(scan);
    scan_git_commits(scan);
    outcome = outcome < 0 ? outcome : scan_git_objects(scan, error);
    scan_git_excludes(scan);
    if (outcome == 0 && scan->covers.count > MAX_COVERS)
        return fail(error,
                    "more than %d of the project's files are hidden or read-only; name their folder in "
                    "mounts.hide or workdir.protect",
                    MAX_COVERS);
    return outcome;
}
