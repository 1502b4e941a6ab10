/* Finds the settings that installed programs keep under /etc and /var, and adds them to the view.
 *
 * A folder there is a program's own if the program's folder of the same name under /usr has a link into it,
 * as /usr/lib/R has into /etc/R. A few programs name their folder only in their code, and are listed. Within
 * those, a file is left out unless everyone may read it and it shows no sign of a password or token.
 *
 * The search takes tens of milliseconds, so its outcome is kept until a file or folder that it saw changes.
 */
#include "policy/internal.h"

#include "policy/secrets/file.h"
#include "policy/secrets/search.h"
#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/memo.h"
#include "util/path.h"
#include "workspace/hiding.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define REASON "run.settings"

enum {
    LINK_DEPTH = 3,
    MAX_LINK_SEARCH = 1000,
    MAX_ENTRIES = 5000,
    MAX_VIEW_WITH_SETTINGS = MAX_MOUNTS * 3 / 4
};

static const char *const places[] = {"/etc", "/var/lib"};
/* Where programs have their own folders. */
static const char *const homes[] = {"/usr/lib", "/usr/lib64", "/usr/share", "/usr/local/lib",
                                    "/usr/local/share"};

static const char *const named_in_code[] = {"/etc/ImageMagick-*",
                                            "/etc/GraphicsMagick*",
                                            "/etc/OpenCL",
                                            "/etc/asciidoc*",
                                            "/etc/chromium*",
                                            "/etc/dotnet",
                                            "/etc/firefox*",
                                            "/etc/ghostscript",
                                            "/etc/libreoffice",
                                            "/etc/magic*",
                                            "/etc/manpath.config",
                                            "/etc/mono",
                                            "/etc/octave*",
                                            "/etc/papersize",
                                            "/etc/paperspecs",
                                            "/etc/perl",
                                            "/etc/php",
                                            "/etc/php.d",
                                            "/etc/php.ini",
                                            "/etc/sgml",
                                            "/etc/texmf",
                                            "/etc/xml",
                                            "/var/lib/aspell",
                                            "/var/lib/gems",
                                            "/var/lib/ghc",
                                            "/var/lib/libreoffice",
                                            "/var/lib/sgml-base",
                                            "/var/lib/texmf"};

/* They are about the host, whatever links to them. */
static const char *const never[] = {
    "alternatives", "apt",          "cloud",   "dbus*",      "default",    "dnf",      "docker",
    "dpkg",         "environment*", "hosts",   "localtime",  "machine-id", "mysql",    "NetworkManager",
    "pam*",         "pki",          "polkit*", "postgresql", "resolv*",    "security", "shadow*",
    "ssh",          "ssl",          "sudo*",   "systemd",    "udev",       "yum*"};

/* Their folders under /usr are large, and they run without what those link to. */
static const char *const not_searched[] = {"X11",   "bash*",   "fish",     "fonts", "java*",
                                           "perl*", "python*", "terminfo", "vim",   "zsh"};

static bool matches_any(const char *const *patterns, size_t count, const char *text)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], text, FNM_PATHNAME) == 0)
            return true;
    return false;
}

/* A finding is one of these letters, and then a path. */
enum finding { FOUND_SAFE = 's', FOUND_LINK = 'l', FOUND_UNSAFE = 'u' };

struct survey {
    struct memo *memo;
    struct hiding hiding;
    struct clean_files clean;
    string_list taken; /* the paths that the view has already, in or above the places */
    string_list findings;
};

static void add_finding(struct survey *survey, enum finding finding, const char *path)
{
    PUSH(survey->findings, arena_format("%c%s", finding, path));
}

struct settings_search {
    struct survey *survey;
    const char *top;
    size_t entries;
    string_list found;
};

/* Returns 1 or 0, or -1 with errno set. */
static int is_unsafe(const struct settings_search *search, const struct walk_entry *entry)
{
    const struct hiding *hiding = &search->survey->hiding;
    struct clean_files *clean = &search->survey->clean;
    struct stat status;
    /* A link shows only what is in the view anyway. */
    if (entry->type == DT_LNK)
        return false;
    if (is_hidden(hiding, entry->path))
        return is_hidden_by_user(hiding, entry->path) || file_is_certificates(clean, entry) <= 0;
    if (fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    if (S_ISDIR(status.st_mode) || S_ISLNK(status.st_mode))
        return (status.st_mode & (S_IROTH | S_IXOTH)) != (S_IROTH | S_IXOTH);
    if (!S_ISREG(status.st_mode) || !(status.st_mode & S_IROTH))
        return true;
    /* Under /var, a file that is not text is generated data, such as a TeX format. */
    int is_secret = settings_hold_secret(clean, entry, !starts_with(search->top, "/var/"));
    return is_secret > 0 ? !is_shown_anyway(hiding, entry->path) : is_secret;
}

static int find_unsafe(const struct walk_entry *entry, void *context, struct error *error)
{
    struct settings_search *search = context;
    if (++search->entries > MAX_ENTRIES)
        return fail(error, "it holds more than %d entries", MAX_ENTRIES);
    if (entry->type != DT_LNK)
        memo_watch(search->survey->memo, path_join(search->top, entry->path));
    int outcome = is_unsafe(search, entry);
    if (outcome < 0 && errno != ENOENT && errno != EACCES)
        return fail_errno(error, REASON ": cannot examine %s/%s", search->top, entry->path);
    if (outcome == 0)
        return WALK_ENTER;
    PUSH(search->found, path_join(search->top, entry->path));
    return WALK_SKIP;
}

/* A folder that holds something unsafe is added entry by entry, so that the unsafe file is absent, and not
 * empty. */
/* NOLINTNEXTLINE(misc-no-recursion): the walk that found `unsafe` had a bounded depth. */
static void find_safe_parts(struct survey *survey, const char *path, const string_list *unsafe)
{
    const char *first = first_path_within(unsafe, path);
    if (!first)
        add_finding(survey, readlink(path, &(char){0}, 1) > 0 ? FOUND_LINK : FOUND_SAFE, path);
    scoped_dir listing = first && !same(first, path) ? open_listing(AT_FDCWD, path) : NULL;
    for (struct dirent *entry; listing && (entry = next_entry(listing));)
        find_safe_parts(survey, path_join(path, entry->d_name), unsafe);
}

static int search_place(struct survey *survey, const char *path, struct error *error)
{
    FOR_EACH (taken, survey->taken)
        if (path_within(path, *taken) || path_within(*taken, path))
            return 0;
    struct settings_search search = {.survey = survey, .top = path};
    memo_watch(survey->memo, path);
    if (is_unsafe(&search, &(struct walk_entry){.folder = AT_FDCWD, .name = path, .path = path + 1}))
        return 0;
    scoped_fd folder = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 && errno != ENOTDIR)
        return errno == ENOENT ? 0 : fail_errno(error, REASON ": cannot examine %s", path);
    int outcome =
        folder < 0 ? 0 : walk_folder(folder, &(struct walk){.visit = find_unsafe, .context = &search}, error);
    SORT(search.found, compare_paths);
    FOR_EACH (unsafe, search.found)
        add_finding(survey, FOUND_UNSAFE, *unsafe);
    if (outcome < 0)
        add_finding(survey, FOUND_UNSAFE, path);
    else
        find_safe_parts(survey, path, &search.found);
    free(search.found.items);
    /* A folder that is too large to search is left out. Any other failure stops the run. */
    return outcome < 0 && error->number ? -1 : 0;
}

/* Adds "/etc/NAME" or "/var/lib/NAME", if the path lies in one. */
static void add_top(string_list *tops, const char *path)
{
    for (size_t i = 0; i < LENGTH(places); i++) {
        const char *rest = below(path, places[i]);
        const char *top = rest ? arena_bytes(path, (size_t)(strchrnul(rest, '/') - path)) : NULL;
        if (top && !list_has(tops, top) && !matches_any(never, LENGTH(never), path_name(top)))
            PUSH(*tops, top);
    }
}

static int find_link(const struct walk_entry *entry, void *context, struct error *error)
{
    struct settings_search *search = context;
    char link[PATH_MAX] = "";
    (void)error;
    if (entry->type == DT_LNK && readlinkat(entry->folder, entry->name, link, sizeof link - 1) > 0 &&
        (strstr(link, "etc/") || strstr(link, "var/")))
        add_top(&search->found, path_tidy(path_join(path_parent(path_join(search->top, entry->path)), link)));
    if (++search->entries > MAX_LINK_SEARCH)
        return -1;
    if (entry->type != DT_DIR || entry->depth >= LINK_DEPTH)
        return WALK_SKIP;
    memo_watch(search->survey->memo, path_join(search->top, entry->path));
    return WALK_ENTER;
}

static void find_linked_places(struct survey *survey, string_list *tops, const char *name)
{
    for (size_t i = 0; i < LENGTH(homes); i++) {
        struct settings_search search = {.survey = survey, .top = path_join(homes[i], name), .found = *tops};
        if (faccessat(AT_FDCWD, search.top, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        memo_watch(survey->memo, search.top);
        scoped_fd folder = open(search.top, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (folder >= 0)
            walk_folder(folder, &(struct walk){.visit = find_link, .context = &search}, &(struct error){0});
        *tops = search.found;
    }
}

static int search_host(struct survey *survey, struct error *error)
{
    string_list tops = {0};
    for (size_t i = 0; i < LENGTH(homes); i++)
        memo_watch(survey->memo, homes[i]);
    for (size_t i = 0; i < LENGTH(places); i++) {
        memo_watch(survey->memo, places[i]);
        scoped_dir listing = open_listing(AT_FDCWD, places[i]);
        for (struct dirent *entry; listing && (entry = next_entry(listing));) {
            const char *path = path_join(places[i], entry->d_name);
            if (matches_any(named_in_code, LENGTH(named_in_code), path))
                add_top(&tops, path);
            if (entry->d_type == DT_DIR && !matches_any(never, LENGTH(never), entry->d_name) &&
                !matches_any(not_searched, LENGTH(not_searched), entry->d_name))
                find_linked_places(survey, &tops, entry->d_name);
        }
    }
    int outcome = 0;
    FOR_EACH (top, tops)
        outcome = outcome < 0 ? -1 : search_place(survey, *top, error);
    free(tops.items);
    buffer_free(&survey->clean.seen);
    return outcome;
}

static int apply_finding(struct policy *policy, const char *finding, struct error *error)
{
    const char *path = finding + 1;
    if (*finding == FOUND_UNSAFE)
        PUSH(policy->withheld, path);
    if (*finding == FOUND_UNSAFE || policy->spec.view.count > MAX_VIEW_WITH_SETTINGS)
        return 0;
    if (*finding == FOUND_LINK) {
        const char *link = link_target(path);
        if (link)
            view_add(policy, VIEW_LINK, path, link, REASON);
        return 0;
    }
    struct view_entry *entry = view_mount(policy, path, path, SEARCH_NOTHING, REASON, error);
    if (!entry)
        return error->number == ENOENT ? 0 : -1;
    entry->is_system = true;
    return 0;
}

int settings_add(struct policy *policy, struct error *error)
{
    if (policy->request->profile.settings.value == SETTINGS_NEVER || policy->request->keeps_files)
        return 0;
    generated_files_add_hardware(policy);
    const struct hiding *lists = &policy->spec.workspace.hidden;
    scoped_memo memo = {0};
    /* The memo stands in for the list of clean files, so none is loaded or saved. */
    struct survey survey = {
        .memo = &memo,
        .hiding = {.hide = lists->hide, .show = lists->show, .built_in_hide = lists->built_in_hide},
        .clean.is_loaded = true};
    FOR_EACH (entry, policy->spec.view)
        for (size_t i = 0; i < LENGTH(places); i++)
            if (path_within(entry->target, places[i]) || path_within(places[i], entry->target))
                PUSH(survey.taken, entry->target);
    memo_add_key(&memo, REASON);
    const string_list *keys[] = {&survey.taken, &lists->hide, &lists->show, &lists->built_in_hide};
    for (size_t i = 0; i < LENGTH(keys); i++)
        memo_add_keys(&memo, keys[i]);

    int outcome = 0;
    if (!memo_recall_early(&memo, &survey.findings) && (outcome = search_host(&survey, error)) == 0)
        memo_keep(&memo, &survey.findings);
    FOR_EACH (finding, survey.findings)
        outcome = outcome < 0 ? -1 : apply_finding(policy, *finding, error);
    free(survey.taken.items);
    free(survey.findings.items);
    return outcome;
}
