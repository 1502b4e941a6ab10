/* Finds the settings that installed programs keep under /etc and /var, and adds them to the view.
 *
 * A folder there is a program's own if the program's folder of the same name under /usr has a link into it,
 * as /usr/lib/R has into /etc/R. A few programs name their folder only in their code, and are listed. Within
 * those, a file is left out unless everyone may read it and it shows no sign of a password or token. */
#include "policy/internal.h"

#include "util/fd.h"
#include "util/path.h"
#include "workspace/hiding.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#define REASON "run.settings"

enum {
    LINK_DEPTH = 3,
    MAX_LINK_SEARCH = 1000,
    MAX_ENTRIES = 5000,
    MAX_TEXT_BYTES = 8 << 20,
    LONG_LINE = 4096,
    BEFORE_CLUE = 16,
    AFTER_CLUE = 48,
    MAX_VIEW_WITH_SETTINGS = MAX_MOUNTS * 3 / 4
};

static const char *const places[] = {"/etc", "/var/lib"};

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

/* A telling word with a value that is no placeholder, a netrc's line, a URL with a user, or a key. */
static const char secret_pattern[] =
    "(pass(word|wd|phrase)|secret|token|_auth|api.?key|access.?key|credentials?|[._]pwd?)"
    "([\"']?[ \t]*(=>?|:|>|<-)[ \t]*[\"']?|[\"'],[ \t]*[\"']|\" value=\")[^][:space:]\"'<>$%{@=,;)\\]"
    "|^[ \t]*(machine .* )?password[ \t]+[^[:space:]]+[ "
    "\t]*$|://[^/[:space:]\"'<>$]+@|authorization:|private key-";

/* The pattern is slow, so it is tried only on lines that have one of these. */
static const char *const secret_clues[] = {"passw", "passph",     "secret", "token", "auth",
                                           "key",   "credential", "_pw",    ".pw",   "://"};

/* Examples that packages ship. */
static const char *const examples[] = {"not yet implemented", "value=\"passphrase\""};

static bool matches_any(const char *const *patterns, size_t count, const char *text)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], text, FNM_PATHNAME) == 0)
            return true;
    return false;
}

static bool line_holds_secret(const char *line)
{
    static regex_t pattern;
    static int compiled = -1;
    for (size_t i = 0; i < LENGTH(examples); i++)
        if (strstr(line, examples[i]))
            return false;
    if (compiled < 0)
        compiled = regcomp(&pattern, secret_pattern, REG_EXTENDED | REG_NOSUB);
    return compiled != 0 || regexec(&pattern, line, 0, NULL, 0) != REG_NOMATCH;
}

/* Generated XML and JSON can be one line of megabytes, so only the text around each clue is tried. */
static bool long_line_holds_secret(const char *line, const char *clue)
{
    for (const char *at = line; (at = strstr(at, clue)); at++) {
        size_t before = MIN((size_t)(at - line), (size_t)BEFORE_CLUE);
        size_t user = same(clue, "://") ? strcspn(at + strlen(clue), "/ \t\"'<>$") : 0;
        scoped char *part = strndup(at - before, before + user + AFTER_CLUE);
        if (!part || line_holds_secret(part))
            return true;
        at += user;
    }
    return false;
}

static bool text_holds_secret(char *text, size_t length)
{
    char folded[UCHAR_MAX + 1] = "\n";
    for (int byte = 1; byte <= UCHAR_MAX; byte++)
        folded[byte] = (char)tolower(byte);
    for (size_t i = 0; i < length; i++)
        text[i] = folded[(unsigned char)text[i]];
    for (size_t i = 0; length && i < LENGTH(secret_clues); i++)
        for (char *at = text; (at = strstr(at, secret_clues[i]));) {
            const char *before = memrchr(text, '\n', (size_t)(at - text)), *line = before ? before + 1 : text;
            at = strchrnul(at, '\n');
            char end = *at;
            *at = '\0';
            if (at - line > LONG_LINE ? long_line_holds_secret(line, secret_clues[i])
                                      : line_holds_secret(line))
                return true;
            *at = end;
        }
    return false;
}

/* Under /var, a file that is not text is generated data, such as a TeX format. */
static int may_hold_secret(const struct walk_entry *entry, bool is_generated)
{
    char start[512];
    scoped_buffer text = {.limit = MAX_TEXT_BYTES};
    scoped_fd file = openat(entry->folder, entry->name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    ssize_t got = file < 0 ? -1 : pread(file, start, sizeof start, 0);
    if (got > 0 && memchr(start, 0, (size_t)got))
        return !is_generated;
    if (got < 0 || buffer_read(&text, file) < 0)
        return errno == EFBIG ? !is_generated : -1;
    return text_holds_secret(text.data, text.length);
}

struct search {
    const struct hiding *hiding;
    const char *top;
    size_t entries;
    string_list found;
};

/* Returns 1 or 0, or -1 with errno set. */
static int is_unsafe(const struct search *search, const struct walk_entry *entry)
{
    struct stat status;
    /* A link shows only what is in the view anyway. */
    if (entry->type == DT_LNK)
        return false;
    if (is_hidden(search->hiding, entry->path))
        return true;
    if (fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    if (S_ISDIR(status.st_mode) || S_ISLNK(status.st_mode))
        return (status.st_mode & (S_IROTH | S_IXOTH)) != (S_IROTH | S_IXOTH);
    return S_ISREG(status.st_mode) && status.st_mode & S_IROTH
               ? may_hold_secret(entry, starts_with(search->top, "/var/"))
               : true;
}

static int find_unsafe(const struct walk_entry *entry, void *context, struct error *error)
{
    struct search *search = context;
    if (++search->entries > MAX_ENTRIES)
        return fail(error, "it holds more than %d entries", MAX_ENTRIES);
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
static int add_safe_parts(struct policy *policy, const char *path, const string_list *unsafe,
                          struct error *error)
{
    const char *first = first_path_within(unsafe, path);
    char link[PATH_MAX] = "";
    if (policy->spec.view.count > MAX_VIEW_WITH_SETTINGS || (first && same(first, path)))
        return 0;
    if (readlink(path, link, sizeof link - 1) > 0) {
        view_add(policy, VIEW_LINK, path, arena_string(link), REASON);
    } else if (!first && view_bind(&policy->spec.view, path, path, REASON, error) == 0) {
        policy->spec.view.items[policy->spec.view.count - 1].is_system = true;
    } else if (!first) {
        return error->number == ENOENT ? 0 : -1;
    }
    scoped_dir listing = first ? open_listing(AT_FDCWD, path) : NULL;
    for (struct dirent *entry; listing && (entry = next_entry(listing));)
        if (add_safe_parts(policy, path_join(path, entry->d_name), unsafe, error) < 0)
            return -1;
    return 0;
}

static int add_place(struct policy *policy, const char *path, struct error *error)
{
    FOR_EACH (entry, policy->spec.view)
        if (path_within(path, entry->target) || path_within(entry->target, path))
            return 0;
    struct search search = {&policy->spec.workspace.hidden, path, 0, {0}};
    if (is_unsafe(&search, &(struct walk_entry){.folder = AT_FDCWD, .name = path, .path = path + 1}))
        return 0;
    scoped_fd folder = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 && errno != ENOTDIR)
        return errno == ENOENT ? 0 : fail_errno(error, REASON ": cannot examine %s", path);
    int outcome =
        folder < 0 ? 0 : walk_folder(folder, &(struct walk){.visit = find_unsafe, .context = &search}, error);
    SORT(search.found, compare_paths);
    FOR_EACH (unsafe, search.found)
        PUSH(policy->withheld_settings, *unsafe);
    if (outcome < 0)
        PUSH(policy->withheld_settings, path);
    /* A folder that is too large to search is left out. Any other failure stops the run. */
    outcome = outcome < 0 ? (error->number ? -1 : 0) : add_safe_parts(policy, path, &search.found, error);
    free(search.found.items);
    return outcome;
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
    struct search *search = context;
    char link[PATH_MAX] = "";
    (void)error;
    if (entry->type == DT_LNK && readlinkat(entry->folder, entry->name, link, sizeof link - 1) > 0 &&
        (strstr(link, "etc/") || strstr(link, "var/")))
        add_top(&search->found, path_tidy(path_join(path_parent(path_join(search->top, entry->path)), link)));
    return ++search->entries > MAX_LINK_SEARCH ? -1 : entry->depth < LINK_DEPTH ? WALK_ENTER : WALK_SKIP;
}

static void find_linked_places(string_list *tops, const char *name)
{
    static const char *const homes[] = {"/usr/lib", "/usr/lib64", "/usr/share", "/usr/local/lib",
                                        "/usr/local/share"};
    for (size_t i = 0; i < LENGTH(homes); i++) {
        struct search search = {.top = path_join(homes[i], name), .found = *tops};
        scoped_fd folder = open(search.top, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (folder >= 0)
            walk_folder(folder, &(struct walk){.visit = find_link, .context = &search}, &(struct error){0});
        *tops = search.found;
    }
}

int settings_add(struct policy *policy, struct error *error)
{
    uint64_t choice = policy->request->profile.settings.value;
    if (choice == SETTINGS_NEVER || policy->request->keeps_files ||
        (choice == SETTINGS_AUTO && !job_may_need_settings(policy)))
        return 0;
    policy->has_settings = true;
    generated_files_add_hardware(policy);
    string_list tops = {0};
    for (size_t i = 0; i < LENGTH(places); i++) {
        scoped_dir listing = open_listing(AT_FDCWD, places[i]);
        for (struct dirent *entry; listing && (entry = next_entry(listing));) {
            const char *path = path_join(places[i], entry->d_name);
            if (matches_any(named_in_code, LENGTH(named_in_code), path))
                add_top(&tops, path);
            if (entry->d_type == DT_DIR && !matches_any(never, LENGTH(never), entry->d_name) &&
                !matches_any(not_searched, LENGTH(not_searched), entry->d_name))
                find_linked_places(&tops, entry->d_name);
        }
    }
    int outcome = 0;
    FOR_EACH (top, tops)
        outcome = outcome < 0 ? -1 : add_place(policy, *top, error);
    free(tops.items);
    return outcome;
}
