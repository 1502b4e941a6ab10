/* Guards git's folders: the job can commit, but cannot change what the host's git runs. The names are from
 * gitrepository-layout(5). */
#include "policy/in_place/git_guard.h"

#include "policy/internal.h"
#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "workspace/copy.h"
#include "workspace/hiding.h"

#include <fnmatch.h>

static const char *top_of(const struct project_scan *scan)
{
    return scan->policy->spec.workspace.top;
}

static bool exists(const char *folder, const char *name)
{
    return faccessat(AT_FDCWD, path_join(folder, name), F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) == 0;
}

static bool is_folder(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* A file system may ignore the case of letters. */
static bool is_marker(const char *path)
{
    return strcasecmp(path_name(path), ".git") == 0;
}

bool belongs_to_git(const struct policy *policy, const char *path)
{
    const char *top = policy->spec.workspace.top;
    return !path_within(path, top) || strcasestr(path + strlen(top), "/.git/") ||
           (!same(path, top) && is_marker(path));
}

bool is_git_folder(const char *folder)
{
    return exists(folder, "HEAD") &&
           (exists(folder, "commondir") || (exists(folder, "objects") && exists(folder, "refs")));
}

void scan_note_git_folder(struct project_scan *scan, const char *path)
{
    static const char *const signs[] = {"HEAD", "objects", "refs", "commondir"};
    const char *name = path_name(path);
    for (size_t i = 0; i < LENGTH(signs); i++)
        if (strcasecmp(name, signs[i]) == 0 && is_git_folder(path_parent(path)))
            note_add(scan, NOTE_GIT_FOLDER, path_parent(path));
}

const char *git_folder_of(const char *marker)
{
    const char *real = path_real(marker), *named = real ? git_path_in_file(real, "gitdir: ") : NULL;
    return named ? path_real(named) : real && is_folder(real) ? real : NULL;
}

const char *git_common_folder(const char *folder)
{
    const char *named = folder ? git_path_in_file(path_join(folder, "commondir"), "") : NULL;
    return named ? path_real(named) : folder;
}

bool is_projects_repository(const struct project_scan *scan, const char *folder)
{
    const char *own = git_folder_of(path_join(top_of(scan), ".git")), *common = git_common_folder(own);
    return common && (same(folder, own) || (path_within(folder, common) && !exists(folder, "commondir")));
}

/* The entries of a git folder. */

struct git_walk {
    struct project_scan *scan;
    const char *start;
    linked_files *linked; /* NULL for a bare repository, which the survey of the project watches */
};

static bool may_hold_credential(const struct project_scan *scan, const char *path)
{
    const char *name = path_name(path);
    return strspn(name, "0123456789abcdef") < 38 &&
           (fnmatch("@(config!(|.worktree|.lock|.worktree.lock|*" ASIDE_SUFFIX "*)|*credential*|*cookie*)",
                    name, FNM_EXTMATCH) == 0 ||
            is_on_built_in_list(&scan->policy->spec.workspace.hidden, name)) &&
           is_git_folder(path_parent(path));
}

static bool is_log(const char *path)
{
    const char *folder = strstr(path, "/logs/") || ends_with(path, "/FETCH_HEAD") ? path_parent(path) : NULL;
    while (folder && !is_git_folder(folder))
        folder = folder_above(folder);
    return folder && (below(path, path_join(folder, "logs")) || same(path, path_join(folder, "FETCH_HEAD")));
}

/* Further down, any name can be that of a ref. */
static const char *outermost_folder(const struct git_walk *walk, const char *path)
{
    const char *place = path_parent(path);
    while (belongs_to_git(walk->scan->policy, path_parent(place)) &&
           is_in_reach(walk->scan, path_parent(place)))
        place = path_parent(place);
    return !walk->linked                                           ? walk->start
           : belongs_to_git(walk->scan->policy, path_parent(path)) ? place
                                                                   : path_parent(path);
}

static int guard_entry(const struct git_walk *walk, int folder, const char *path, unsigned char type,
                       struct error *error)
{
    struct project_scan *scan = walk->scan;
    const char *name = path_name(path),
               *own = path + (path_within(path, top_of(scan)) ? strlen(top_of(scan)) : 0);
    scan_note_git_folder(scan, path);
    if (is_marker(path))
        note_add(scan, NOTE_MARKER, path);
    if (walk->linked && type != DT_LNK && scan_for_outside(scan, folder, path, walk->linked))
        return WALK_SKIP;
    if (type == DT_DIR && is_marker(path) && is_hidden_by_user(&scan->policy->spec.workspace.hidden, own + 1))
        return scan_cover(scan, path, COVER_HIDDEN, FOR_GIT), WALK_SKIP;
    if (type == DT_DIR && !walk->linked)
        return exists(path, ".git") && !same(path, walk->start) ? WALK_SKIP : WALK_ENTER;
    if (type == DT_DIR)
        return scan_enter_folder(scan, path, strstr(own, "/objects/") != NULL, error);
    if (type == DT_REG && may_hold_credential(scan, path))
        scan_cover(scan, path, COVER_HIDDEN, FOR_GIT);
    if (type == DT_REG && is_log(path))
        git_guard_log(scan, path);
    if (type == DT_SOCK || type == DT_REG)
        return WALK_SKIP;
    /* The host's git would write through a link, as to a log, and would wait for ever on a FIFO. */
    const char *place = outermost_folder(walk, path);
    if (scan_is_jobs(scan, path))
        return strstr(name, ASIDE_SUFFIX) && same(path_parent(path), place)
                   ? WALK_SKIP
                   : scan_move_aside_to(scan, path, place, error);
    scan_cover(scan, path, type == DT_LNK ? COVER_READ_ONLY : COVER_HIDDEN, FOR_GIT);
    return WALK_SKIP;
}

/* Only the first scan looks at these, since a local clone shares them with its origin. */
static bool is_loose_object(const struct walk_entry *entry)
{
    return entry->type == DT_REG && strspn(entry->name, "0123456789abcdef") >= 38;
}

static int visit(const struct walk_entry *entry, void *context, struct error *error)
{
    const struct git_walk *walk = context;
    return is_loose_object(entry) && walk->scan->began != NEVER
               ? WALK_SKIP
               : guard_entry(walk, entry->folder, path_join(walk->start, entry->path), entry->type, error);
}

static int walk_entries(struct git_walk *walk, struct error *error)
{
    struct stat status;
    scoped_fd entry = open_through_no_link(walk->start, O_PATH | O_NOFOLLOW);
    if (entry < 0 || fstat(entry, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP
                   ? 0
                   : fail_errno(error, "cannot examine %s", walk->start);
    scoped_fd parent = open_through_no_link(path_parent(walk->start), O_PATH | O_DIRECTORY);
    int choice = guard_entry(walk, parent, walk->start, (unsigned char)IFTODT(status.st_mode), error);
    return choice == WALK_ENTER ? walk_folder(entry, &(struct walk){.visit = visit, .context = walk}, error)
                                : choice;
}

int scan_git_path(struct project_scan *scan, const char *path, linked_files *linked, struct error *error)
{
    return walk_entries(&(struct git_walk){scan, path, linked}, error);
}

/* What decides which programs git runs. */

static enum author author_of(struct project_scan *scan, const char *path, bool is_projects)
{
    bool was_jobs = note_was_made(scan, NOTE_JOBS, path);
    /* The job can get a file of its own covered, as a secret, before it makes a repository around it. */
    const struct cover *cover = cover_find(scan->earlier, path);
    if (is_unprotected(scan, path))
        return BY_HOST;
    if (is_in_reach(scan, path) &&
        (was_jobs || (cover && cover->cause != FOR_GIT && cover->cause != FOR_PROTECTION)
             ? scan->job_has_run(scan)
             : scan_is_jobs(scan, path)))
        return BY_JOB;
    return is_projects && !was_jobs ? BY_HOST_FOR_PROJECT : BY_HOST;
}

/* Returns whether it is the job's, and has to go. */
static bool settle(struct project_scan *scan, const char *path, enum author author, bool is_harmless)
{
    if (author == BY_JOB || (is_harmless && note_was_made(scan, NOTE_JOBS, path)))
        note_add(scan, NOTE_JOBS, path);
    else if ((!is_harmless || author == BY_HOST_FOR_PROJECT) && !is_unprotected(scan, path))
        scan_cover(scan, path, COVER_READ_ONLY, FOR_GIT);
    return author == BY_JOB && !is_harmless;
}

static int guard_hooks(struct project_scan *scan, const char *path, bool is_projects, struct error *error)
{
    if (!is_folder(path))
        return scan_protect(scan, path, FOR_GIT, false, error);
    enum author author = author_of(scan, path, is_projects);
    string_list names = names_in(path);
    int outcome = 0;
    bool runs_nothing = true;
    FOR_EACH (name, names)
        if (!ends_with(*name, ".sample") && !strstr(*name, ASIDE_SUFFIX)) {
            const char *file = path_join(path, *name);
            /* A job can make a git folder of one that has the person's files. git would run none of these. */
            bool stays = is_folder(file) || (strpbrk(*name, "._") && scan_holds_secret(scan, file));
            runs_nothing = false;
            outcome |= author == BY_JOB && !stays ? scan_move_aside(scan, file, error) : 0;
        }
    settle(scan, path, author, runs_nothing);
    return author == BY_JOB || runs_nothing ? outcome : scan_protect(scan, path, FOR_GIT, true, error);
}

/* Where the path leads, if that is through no link; it need not exist. */
static const char *plain_path(const char *path)
{
    const char *reached = "/";
    string_list parts = split(path, "/");
    FOR_EACH (part, parts)
        if (link_target(reached = path_tidy(path_join(reached, *part))))
            return NULL;
    return reached;
}

int git_guard_way(struct project_scan *scan, const char *path, struct error *error)
{
    const char *reached = "/";
    string_list parts = split(path, "/");
    FOR_EACH (part, parts) {
        reached = path_tidy(path_join(reached, *part));
        if (!link_target(reached))
            continue;
        if (is_in_reach(scan, reached) && scan_is_jobs(scan, reached))
            return scan_move_aside(scan, reached, error);
        scan_cover(scan, reached, COVER_READ_ONLY, FOR_GIT);
        if (!(reached = path_real(reached)))
            break;
    }
    return 0;
}

/* A .git file or a commondir. It may lead to any folder that is guarded in turn. */
static int guard_pointer(struct project_scan *scan, const char *path, const char *prefix, bool is_projects,
                         struct error *error)
{
    if (!exists(path, path))
        return 0;
    const char *named = git_path_in_file(path, prefix), *folder = named ? plain_path(named) : NULL;
    /* A commondir in a repository's own folder would give it other settings than the person's. */
    bool is_harmless =
        !link_target(path) &&
        (!named || (folder && is_in_reach(scan, folder) &&
                    (*prefix || same(path_parent(path_parent(path)), path_join(folder, "worktrees")))));
    if (settle(scan, path, author_of(scan, path, is_projects), is_harmless))
        return scan_move_aside(scan, path, error);
    int outcome = named ? git_guard_way(scan, named, error) : 0;
    if (named && (folder = path_real(named)))
        note_add(scan, NOTE_GIT_FOLDER, folder);
    return outcome;
}

/* The host's git, and the guard's, would bring in the objects of a repository outside the project. */
static int guard_alternates(struct project_scan *scan, const char *folder, bool is_projects,
                            struct error *error)
{
    const char *objects = path_join(folder, "objects"), *path = path_join(objects, "info/alternates");
    scoped_buffer text = {0};
    bool is_harmless = read_project_file(path, &text) == 0 && strlen(buffer_text(&text)) == text.length;
    if (!exists(path, path) || is_folder(path))
        return 0;
    string_list lines = split(buffer_text(&text), "\n");
    FOR_EACH (line, lines) {
        const char *other = **line == '"' ? NULL : plain_path(path_join(objects, *line));
        if (other && is_in_reach(scan, other) && same(path_name(other), "objects"))
            note_add(scan, NOTE_GIT_FOLDER, path_parent(other));
        else
            is_harmless = false;
    }
    if (settle(scan, path, author_of(scan, path, is_projects), is_harmless))
        return scan_move_aside(scan, path, error);
    int outcome = 0;
    FOR_EACH (line, lines)
        outcome |= git_guard_way(scan, path_join(objects, *line), error);
    return outcome;
}

/* git takes a worktree that it cannot see for a deleted one. Its HEAD stays readable, so gc keeps its
 * commits. */
static void guard_other_worktree(struct project_scan *scan, const char *folder)
{
    const char *marker = git_path_in_file(path_join(folder, "gitdir"), "");
    if (!marker || path_within(marker = path_tidy(marker), top_of(scan)))
        return;
    const char *named = git_folder_of(marker);
    if ((named && same(named, folder)) || author_of(scan, folder, true) == BY_HOST_FOR_PROJECT)
        scan_cover(scan, folder, COVER_READ_ONLY, FOR_GIT);
    else
        note_add(scan, NOTE_JOBS, folder);
}

/* The project is a linked worktree, and these belong to the main one. */
static void guard_main_worktree(struct project_scan *scan, const char *folder)
{
    static const char *const names[] = {"HEAD",         "index",     "rebase-merge",
                                        "rebase-apply", "sequencer", "modules"};
    const char *own = git_folder_of(path_join(top_of(scan), ".git"));
    if (!own || path_within(own, top_of(scan)) || !same(path_parent(own), path_join(folder, "worktrees")))
        return;
    scan_cover(scan, path_join(own, "gitdir"), COVER_READ_ONLY, FOR_GIT);
    for (size_t i = 0; i < LENGTH(names); i++)
        if (exists(folder, names[i]) && (i < 2 || !scan_is_jobs(scan, path_join(folder, names[i]))))
            scan_cover(scan, path_join(folder, names[i]), COVER_READ_ONLY, FOR_GIT);
}

static int guard_repository(struct project_scan *scan, const char *folder, struct error *error)
{
    static const char *const configs[] = {"config", "config.worktree"};
    bool is_projects = is_projects_repository(scan, folder);
    int outcome = 0;
    if (!belongs_to_git(scan->policy, folder) &&
        (has_changed(scan, folder) || !note_was_made(scan, NOTE_GIT_FOLDER, folder)))
        outcome = walk_entries(&(struct git_walk){.scan = scan, .start = folder}, error);
    outcome |= guard_pointer(scan, path_join(folder, "commondir"), "", is_projects, error);
    for (size_t i = 0; i < LENGTH(configs); i++) {
        const char *path = path_join(folder, configs[i]);
        if (exists(path, path) && !is_folder(path))
            outcome |= git_guard_config(scan, folder, path, author_of(scan, path, is_projects), error);
    }
    outcome |= guard_hooks(scan, path_join(folder, "hooks"), is_projects, error);
    if (!is_in_reach(scan, folder))
        return outcome;
    guard_other_worktree(scan, folder);
    guard_main_worktree(scan, folder);
    outcome |= guard_alternates(scan, folder, is_projects, error);
    return outcome | git_guard_index(scan, folder, error) | git_guard_rebase(scan, folder, error);
}

/* With core.hooksPath = ., the folder itself cannot be read-only. */
static int protect_hooks_in(struct project_scan *scan, const char *path, bool is_new, struct error *error)
{
    static const char hooks[] =
        "@(@(pre|post)-+([a-z-])|?(prepare-)commit-msg|applypatch-msg|update|proc-receive|"
        "reference-transaction|push-to-checkout|sendemail-validate|fsmonitor-watchman)";
    const char *real = path_real(path);
    string_list names = real && same(real, top_of(scan)) ? names_in(real) : (string_list){0};
    int outcome = scan_protect(scan, path, FOR_GIT, is_new, error);
    FOR_EACH (name, names)
        if (fnmatch(hooks, *name, FNM_EXTMATCH) == 0)
            outcome |= scan_protect(scan, path_join(real, *name), FOR_GIT, is_new, error);
    return outcome;
}

/* Hooks run in the work tree, and those of a push in the git folder. */
static int guard_named_hooks(struct project_scan *scan, const char *place, const char *folder,
                             struct error *error)
{
    const char *note, *path;
    int outcome = 0;
    for (size_t i = 0; (note = note_next(&scan->notes, NOTE_HOOKS, &i));) {
        const char *owner = note_split(note, &path), *common = git_common_folder(folder);
        if (!*owner || (common && (same(owner, folder) || same(owner, common))))
            outcome |=
                protect_hooks_in(scan, path_join(place, path), !note_was_made(scan, NOTE_HOOKS, note), error);
    }
    return outcome;
}

int scan_repositories(struct project_scan *scan, struct error *error)
{
    const char *path, *own = path_join(top_of(scan), ".git");
    int outcome = 0;
    /* A repository around the project may have its hooks within it. */
    for (path = top_of(scan); (path = folder_above(path));)
        if (exists(path, ".git"))
            note_add(scan, NOTE_MARKER, path_join(path, ".git"));
    for (size_t i = 0; (path = note_next(scan->earlier_notes, NOTE_MARKER, &i));)
        if (exists(path, path) && plain_path(path_parent(path)))
            note_add(scan, NOTE_MARKER, path);
    for (size_t i = 0; (path = note_next(scan->earlier_notes, NOTE_GIT_FOLDER, &i));)
        if (is_git_folder(path) && plain_path(path))
            note_add(scan, NOTE_GIT_FOLDER, path);
    for (size_t i = 0; (path = note_next(&scan->notes, NOTE_MARKER, &i));) {
        outcome |= is_folder(path) ? 0 : guard_pointer(scan, path, "gitdir: ", same(path, own), error);
        const char *folder = git_folder_of(path);
        if (folder)
            note_add(scan, NOTE_GIT_FOLDER, folder);
    }
    for (size_t i = 0; (path = note_next(&scan->notes, NOTE_GIT_FOLDER, &i));)
        outcome |= guard_repository(scan, path, error);
    outcome |= git_guard_includes(scan, error) | guard_named_hooks(scan, top_of(scan), NULL, error);
    for (size_t i = 0; (path = note_next(&scan->notes, NOTE_MARKER, &i));)
        outcome |= guard_named_hooks(scan, path_parent(path), git_folder_of(path), error);
    for (size_t i = 0; (path = note_next(&scan->notes, NOTE_GIT_FOLDER, &i));)
        outcome |= guard_named_hooks(scan, path, path, error);
    return outcome;
}
