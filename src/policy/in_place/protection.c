/* Keeps a job in place from planting what the host runs unasked (workdir.protect). */
#include "policy/in_place/notes.h"

#include "policy/secrets/search.h"
#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/remove.h"
#include "util/units.h"
#include "workspace/copy.h"
#include "workspace/hiding.h"

#include <fnmatch.h>
#include <stdio.h>

/* The kernel follows no more links than this. The other two bound what is hashed of one protected folder. */
enum { MAX_LINKS = 40, MAX_REMEMBERED = 64, MAX_REMEMBERED_BYTES = 256 * KIB };

/* Packages ship their authors' settings, which no tool reads from there. */
static bool is_in_package(const char *own)
{
    char name[NAME_MAX + 1];
    for (const char *end; (end = strchr(own, '/')) && strchr(end + 1, '/'); own = end + 1) {
        snprintf(name, sizeof name, "%.*s", (int)(end - own), own);
        if (is_dependency_name(name) &&
            (end[1] != '.' || starts_with(end, "/.pnpm/") || starts_with(end, "/.store/")))
            return true;
    }
    return false;
}

bool is_protected(const struct policy *policy, const char *path)
{
    const char *own = below(path, policy->spec.workspace.top);
    return own && is_hidden(&policy->protected_names, own) &&
           fnmatch("*" ASIDE_SUFFIX "?(-+([0-9a-f]))", own, FNM_EXTMATCH) != 0 &&
           (!is_in_package(own) || is_among_paths(&policy->protected_names.found, own));
}

bool is_unprotected(const struct project_scan *scan, const char *path)
{
    const char *own = below(path, scan->policy->spec.workspace.top);
    return own && scan->policy->protected_names.show.count &&
           !is_within_hidden(&(struct hiding){.show = scan->policy->protected_names.show, .found = {&own, 1}},
                             own);
}

/* The job may have taken the owner's right to write. */
static int open_for_rename(const char *path)
{
    struct stat status;
    int folder = open_through_no_link(path, O_PATH | O_DIRECTORY);
    if (folder >= 0 && fstat(folder, &status) == 0 && !(status.st_mode & S_IWUSR))
        folder_set_mode(folder, ".", status.st_mode | S_IWUSR);
    return folder;
}

int scan_move_aside_to(struct project_scan *scan, const char *path, const char *place, struct error *error)
{
    char id[2 * ID_BYTES + 1];
    random_id(id);
    const char *name = path_name(path), *aside = arena_format("%.200s" ASIDE_SUFFIX, name);
    /* A secret may be hidden for its path alone. The built-in list has this ending. */
    if (scan_holds_secret(scan, path) && !is_hidden(&scan->policy->spec.workspace.hidden, aside))
        aside = arena_format("%.200s.secret" ASIDE_SUFFIX, name);
    scoped_fd to = open_for_rename(place);
    scoped_fd from = open_for_rename(path_parent(path));
    if (to >= 0 && faccessat(to, aside, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) == 0)
        aside = arena_format("%s-%.8s", aside, id);
    if (from < 0 || renameat(from, name, to, aside) < 0)
        return errno == ENOENT ? 0
                               : fail_errno(error, "cannot move aside %s, which the job may have made", path);
    const char *own = below(path, scan->policy->spec.workspace.top);
    PUSH(scan->moved_aside, arena_format("%s to %s", own ? own : path, aside));
    if (faccessat(to, path_join(aside, "."), F_OK, AT_EACCESS) == 0 && !link_target(path_join(place, aside)))
        PUSH(scan->renamed, path_join(place, aside));
    return 0;
}

int scan_move_aside(struct project_scan *scan, const char *path, struct error *error)
{
    return scan_move_aside_to(scan, path, path_parent(path), error);
}

struct contents {
    struct project_scan *scan;
    const char *top;
    size_t count;
};

/* NULL for a link, or a large file. */
static const char *describe(const char *path, unsigned char type)
{
    scoped_buffer text = {.limit = MAX_REMEMBERED_BYTES};
    return type == DT_DIR                                          ? path
           : type == DT_REG && read_project_file(path, &text) == 0 ? note_of_content(path, &text)
                                                                   : NULL;
}

static int remember(struct contents *contents, const char *path, unsigned char type)
{
    const char *note = contents->count++ < MAX_REMEMBERED ? describe(path, type) : NULL;
    if (note && is_in_reach(contents->scan, path)) {
        note_add(contents->scan, NOTE_HOSTS, path);
        note_add(contents->scan, NOTE_HOSTS, note);
    }
    if (type == DT_LNK)
        note_add(contents->scan, NOTE_RESERVED, path);
    return type == DT_DIR && !is_dependency_name(path_name(path)) &&
                   faccessat(AT_FDCWD, path, R_OK | X_OK, AT_EACCESS) == 0
               ? WALK_ENTER
               : WALK_SKIP;
}

static int remember_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    (void)error;
    struct contents *contents = context;
    int choice = remember(contents, path_join(contents->top, entry->path), entry->type);
    return entry->depth < WALK_MAX_DEPTH / 2 && is_in_reach(contents->scan, contents->top) ? choice
                                                                                           : WALK_SKIP;
}

/* git makes a file, and then fills it. */
static bool is_as_remembered(const struct project_scan *scan, const char *path, unsigned char type)
{
    const char *note = describe(path, type);
    return note && note_was_made(scan, NOTE_HOSTS,
                                 same(note, note_of_content(path, &(struct buffer){0})) ? path : note);
}

static int recognise_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    const struct contents *contents = context;
    (void)error;
    return is_as_remembered(contents->scan, path_join(contents->top, entry->path), entry->type) ? WALK_ENTER
                                                                                                : -1;
}

static int walk_contents(struct contents *contents, __typeof__(remember_entry) *visit)
{
    scoped_fd folder = open_through_no_link(contents->top, O_PATH | O_DIRECTORY);
    return walk_folder(folder, &(struct walk){.visit = visit, .context = contents}, &(struct error){0});
}

/* A job that is busy, as a server is, cannot have made a file unless it made some call to write. */
static bool is_newer_than_jobs_writes(const struct project_scan *scan, const char *path)
{
    struct statx file;
    return scan->job_has_only_read &&
           statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_TYPE | STATX_BTIME, &file) == 0 &&
           file.stx_mask & STATX_BTIME && !S_ISSOCK(file.stx_mode) &&
           scan->job_has_only_read(scan, file.stx_btime.tv_sec * SECOND + file.stx_btime.tv_nsec);
}

static int protect(struct project_scan *scan, const char *path, enum cover_cause cause, bool is_hosts,
                   struct error *error)
{
    struct contents contents = {.scan = scan, .top = path};
    struct stat status;
    if (lstat(path, &status) < 0 || is_unprotected(scan, path))
        return 0;
    unsigned char type = (unsigned char)IFTODT(status.st_mode);
    bool is_jobs = !is_hosts && is_in_reach(scan, path) && scan_is_jobs(scan, path) &&
                   !is_newer_than_jobs_writes(scan, path);
    /* A checkout may bring back what the person had. The job could have it open, so a cover would not do. */
    if ((is_jobs || note_was_made(scan, NOTE_RESTORED, path)) && is_as_remembered(scan, path, type) &&
        (type != DT_DIR || walk_contents(&contents, recognise_entry) == 0))
        return note_add(scan, NOTE_RESTORED, path), 0;
    if (is_jobs)
        return scan_move_aside(scan, path, error);
    scan_cover(scan, path, COVER_READ_ONLY, cause);
    if ((!cover_find(scan->earlier, path) || has_changed(scan, path)) && remember(&contents, path, type))
        walk_contents(&contents, remember_entry);
    return 0;
}

int scan_protect(struct project_scan *scan, const char *path, enum cover_cause cause, bool is_hosts,
                 struct error *error)
{
    const char *reached = "/", *rest = path;
    for (unsigned links = 0; *rest && links <= MAX_LINKS;) {
        size_t length = strcspn(rest, "/");
        const char *next = path_tidy(path_join(reached, arena_bytes(rest, length))),
                   *target = link_target(next);
        rest += length + strspn(rest + length, "/");
        if (target && is_in_reach(scan, next) && protect(scan, next, cause, is_hosts, error) < 0)
            return -1;
        if (target && !link_target(next))
            return 0;
        links += target != NULL;
        rest = target ? arena_format("%s/%s", target, rest) : rest;
        reached = !target ? next : *target == '/' ? "/" : reached;
    }
    return path_within(scan->policy->spec.workspace.top, reached)
               ? 0
               : protect(scan, reached, cause, is_hosts, error);
}

/* With .config/mise protected, a link named .config says where that is. */
static int reserve_through(struct project_scan *scan, const char *link, struct error *error)
{
    FOR_EACH (pattern, scan->policy->protected_names.hide)
        for (const char *slash = *pattern; (slash = strchr(slash, '/')); slash++) {
            const char *path = path_join(link, slash + 1);
            if (!is_protected(scan->policy, path) ||
                fnmatch(arena_format("*/%.*s", (int)(slash - *pattern), *pattern), link, FNM_CASEFOLD) != 0)
                continue;
            if (scan_is_jobs(scan, link))
                return scan_move_aside(scan, link, error);
            note_add(scan, NOTE_RESERVED, path);
        }
    return 0;
}

int scan_protect_entry(struct project_scan *scan, const char *path, unsigned char type, struct error *error)
{
    if (type == DT_LNK && reserve_through(scan, arena_string(path), error) < 0)
        return -1;
    if (!is_protected(scan->policy, path) || is_protected(scan->policy, path_parent(path)))
        return 0;
    return protect(scan, arena_string(path), FOR_PROTECTION, false, error);
}

/* The last part of a path that comes through a link may be a pattern. */
static int protect_reserved(struct project_scan *scan, const char *path, struct error *error)
{
    bool is_new = !note_was_made(scan, NOTE_RESERVED, path);
    string_list names = strpbrk(path_name(path), "*?[") ? names_in(path_parent(path)) : (string_list){0};
    int outcome = scan_protect(scan, path, FOR_PROTECTION, is_new, error);
    FOR_EACH (name, names)
        if (fnmatch(path_name(path), *name, FNM_CASEFOLD) == 0)
            outcome |= scan_protect(scan, path_join(path_parent(path), *name), FOR_PROTECTION, is_new, error);
    return outcome;
}

int scan_protect_noted(struct project_scan *scan, struct error *error)
{
    int outcome = 0;
    const char *path;
    FOR_EACH (file, scan->policy->request->profile.files)
        note_add(scan, NOTE_RESERVED, *file);
    for (size_t i = 0; (path = note_next(scan->earlier_notes, NOTE_RESTORED, &i));)
        outcome |= protect(scan, path, FOR_PROTECTION, false, error);
    for (size_t i = 0; (path = note_next(&scan->notes, NOTE_RESERVED, &i));)
        outcome |= protect_reserved(scan, path, error);
    return outcome;
}
