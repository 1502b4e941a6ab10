/* Walks a folder that may be hostile, and that may change meanwhile, and judges each entry. */
#include "policy/secrets/search.h"

#include "policy/secrets/file.h"
#include "policy/secrets/filters.h"
#include "policy/secrets/remembered.h"
#include "policy/secrets/tracked.h"
#include "policy/secrets/words.h"
#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/path.h"
#include "workspace/exclusions.h"
#include "workspace/path_warning.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static bool name_is_among(const char *list, const char *name)
{
    return is_among(list, (struct bytes){name, strlen(name)});
}

bool is_dependency_name(const char *name)
{
    return name_is_among(
        " node_modules site-packages dist-packages bower_components jspm_packages vendor pods _deps"
        " __pypackages__ .eggs .pnpm-store .yarn ",
        name);
}

bool is_rebuilt_name(const char *name)
{
    static const char names[] =
        "@(?(_|.)build|build-*|cmake-build-*|dist|dist-newstyle|out|obj|target|deps|.tox|.nox|.pixi|"
        ".gradle|.next|.nuxt|.svelte-kit|.parcel-cache|.turbo|.stack-work|.dart_tool|?(.)zig-cache)";
    return is_dependency_name(name) || fnmatch(names, name, FNM_EXTMATCH) == 0;
}

static bool is_environment_here(int folder)
{
    return faccessat(folder, "pyvenv.cfg", F_OK, 0) == 0 || faccessat(folder, "conda-meta", F_OK, 0) == 0;
}

static bool is_environment_at(int parent, const char *name)
{
    scoped_fd folder = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return folder >= 0 && is_environment_here(folder);
}

bool holds_dependencies(const struct walk_entry *entry)
{
    return is_dependency_name(entry->name) ||
           (name_is_among(" lib lib64 libexec include share ", entry->name) &&
            is_environment_here(entry->folder));
}

/* A name with a dot before it is a tool's cache or somebody's settings, and not a part of a package. */
static bool is_shipped(const struct secret_search *search, const char *path)
{
    if (!search->dependency_depth)
        return false;
    const char *own = path + search->dependency_path_length;
    for (const char *at = own; (at = strstr(at, "/node_modules/")); at++)
        own = at + strlen("/node_modules");
    return strchr(own + 1, '/') && !strstr(own, "/.");
}

static const char *host_path(const struct secret_search *search, const char *path)
{
    const char *own = *search->prefix ? below(path, search->prefix) : path;
    return own ? path_join(search->folder, own) : search->folder;
}

static bool was_hidden(const struct secret_search *search, const char *path)
{
    const char *own = *search->prefix ? below(path, search->prefix) : path;
    return own && is_among_paths(&search->remembered, own);
}

static void recall_hidden(struct secret_search *search)
{
    string_list all = search->has_remembered ? (string_list){0} : remembered_secrets();
    FOR_EACH (path, all)
        if (below(*path, search->folder))
            PUSH(search->remembered, below(*path, search->folder));
    search->has_remembered = true;
    free(all.items);
}

bool is_shown_anyway(const struct hiding *hiding, const char *path)
{
    struct hiding if_found = {.show = hiding->show, .found = {&path, 1}};
    return (!hiding->hide.count && !hiding->built_in_hide.count) || !is_within_hidden(&if_found, path);
}

enum cause { AS_A_PRECAUTION, BY_NAME, BY_CONTENT };

static int leave_out(struct secret_search *search, const char *path, enum cause cause)
{
    path = arena_string(path);
    PUSH(search->left_out, path);
    if (cause != AS_A_PRECAUTION)
        PUSH(search->secrets, path);
    if (cause == BY_CONTENT)
        PUSH(search->by_content, path);
    return WALK_SKIP;
}

static int exempt(struct secret_search *search, const char *path)
{
    PUSH(search->exempt, arena_string(path));
    return WALK_SKIP;
}

static void replace(struct secret_search *search, const char *path, struct bytes content)
{
    PUSH(search->replacements, (struct input){.target = arena_string(path), .bytes = content});
}

struct tracking {
    const struct tracked_files *files; /* NULL outside a repository */
    const struct index_entry *entry;   /* the file's, or the first within the folder; or NULL */
    bool is_encrypted;
};

static struct tracking ask_git(struct secret_search *search, const char *path, bool is_folder)
{
    const char *own = NULL;
    struct tracking answer = {
        .files =
            search->ignores_git ? NULL : tracked_files_around(search->policy, host_path(search, path), &own)};
    if (!answer.files)
        return answer;
    answer.entry = tracked_entry_within(answer.files, own);
    if (answer.entry && is_folder == same(answer.entry->path, own))
        answer.entry = NULL;
    answer.is_encrypted = is_among_paths(&answer.files->encrypted, own);
    return answer;
}

/* The user may have typed a real key over a placeholder, or a filter may have decrypted the file. */
static int give_as_staged(struct secret_search *search, const struct walk_entry *entry, const char *path,
                          struct tracking git, struct error *error)
{
    struct bytes content;
    if (entry->type == DT_LNK ? S_ISLNK(git.entry->mode)
                              : file_is_as_staged(git.files, git.entry, host_path(search, path)))
        return exempt(search, path);
    if (S_ISREG(git.entry->mode)) {
        if (staged_content(git.files, git.entry, search->policy->spec.limits.input, &content, error) < 0)
            return -1;
        replace(search, path, content);
        PUSH(search->staged, arena_string(path));
    }
    return leave_out(search, path, BY_NAME);
}

/* In place, the job must see its own edits of such a file. */
static bool is_harmless_template(struct secret_search *search, const struct walk_entry *entry)
{
    return search->policy->spec.workspace.is_shared && entry->type == DT_REG &&
           name_is_among(" .example .sample .template .dist ", path_suffix(entry->name)) &&
           !settings_hold_secret(&search->clean, entry, true);
}

static int judge_hidden_name(struct secret_search *search, const struct walk_entry *entry, const char *path,
                             struct error *error)
{
    bool is_folder = entry->type == DT_DIR, is_alone = !search->hidden_depth;
    if (entry->type == DT_LNK)
        PUSH(search->hidden_links, arena_string(path));
    if (same(entry->name, ".git") || is_hidden_by_user(&search->names, path))
        return leave_out(search, path,
                         search->dependency_depth && same(entry->name, ".git") ? AS_A_PRECAUTION : BY_NAME);
    /* A common name for a venv, and not the file of secrets that the list means. */
    if (is_alone && is_folder && starts_with(entry->name, ".env") &&
        is_environment_at(entry->folder, entry->name))
        return exempt(search, path), WALK_ENTER;
    if (is_alone && is_shipped(search, path) && !was_hidden(search, path))
        return exempt(search, path), WALK_ENTER;
    if (is_alone && entry->type == DT_REG && file_is_certificates(&search->clean, entry) > 0)
        return exempt(search, path);
    bool shows_tracked =
        search->policy->request->profile.workdir.tracked.value == TRACKED_SHOW && !search->is_mount;
    struct tracking git = shows_tracked ? ask_git(search, path, is_folder) : (struct tracking){0};
    if (git.entry && !is_folder)
        return is_harmless_template(search, entry) ? exempt(search, path)
                                                   : give_as_staged(search, entry, path, git, error);
    if (git.entry) {
        search->hidden_depth = is_alone ? entry->depth : search->hidden_depth;
        return WALK_ENTER;
    }
    /* A package may ship a .env of its own, which is nobody's secret. */
    bool may_be_packages = search->dependency_depth && entry->depth > search->dependency_depth + 1;
    return leave_out(search, path,
                     may_be_packages && entry->type == DT_REG &&
                             !file_holds_secret(&search->clean, entry, path)
                         ? AS_A_PRECAUTION
                         : BY_NAME);
}

/* A venv and the system's programs do not work without these, so they come without the lines with secrets. */
static bool is_needed(const struct secret_search *search, const char *path)
{
    const char *name = path_name(path);
    return (starts_with(name, "activate") && same(path_name(path_parent(path)), "bin")) ||
           same(name, "pyvenv.cfg") || same(name, "go.env") ||
           (search->is_mount && name_is_among(" .properties .security .cnf ", path_suffix(name)));
}

static int judge_content(struct secret_search *search, const struct walk_entry *entry, const char *path,
                         struct error *error)
{
    const char *original = original_name(entry->name);
    bool is_decrypted = search->asks_about_filters
                            ? ask_git(search, path, false).is_encrypted
                            : search->facts && is_among_paths(&search->facts->encrypted, path);
    if (search->facts && !is_decrypted && !was_hidden(search, path) &&
        is_among_paths(&search->facts->tracked, path))
        return WALK_SKIP;
    /* Among programs, a name such as "passwd" says what the program does. */
    bool is_named =
        (!search->is_mount || faccessat(entry->folder, entry->name, X_OK, 0) < 0) && path_names_secret(path);
    bool is_copy = original && is_hidden(&search->names, path_tidy(path_join(path_parent(path), original)));
    int is_secret = is_named || is_copy || is_decrypted
                        ? 1
                        : file_holds_secret(&search->clean, entry, search->is_mount ? entry->path : path);
    if (is_secret < 0)
        return fail_errno(error, "cannot check %s for secrets", path);
    if (!is_secret || is_shown_anyway(&search->names, path) ||
        (search->is_mount && file_is_as_conda_installed(host_path(search, path))))
        return WALK_SKIP;
    struct tracking git = ask_git(search, path, false);
    if (git.entry && (git.is_encrypted || was_hidden(search, path)))
        return give_as_staged(search, entry, path, git, error);
    /* A build copies tracked files, with their made-up passwords. */
    if (git.entry ||
        (git.files && !is_named && !is_copy && file_is_as_staged(git.files, NULL, host_path(search, path))))
        return WALK_SKIP;
    const char *text = is_needed(search, path) ? file_without_secrets(host_path(search, path)) : NULL;
    if (text) {
        replace(search, path, (struct bytes){text, strlen(text)});
        PUSH(search->redacted, arena_string(path));
    }
    return leave_out(search, path, BY_CONTENT);
}

static int judge_entry(struct secret_search *search, const struct walk_entry *entry, const char *path,
                       struct error *error)
{
    if (entry->depth <= search->dependency_depth)
        search->dependency_depth = 0;
    if (is_among_paths(&search->unread, path))
        return WALK_SKIP;
    if (entry->type == DT_SOCK || entry->type == DT_FIFO)
        return search->is_mount ? leave_out(search, path, AS_A_PRECAUTION) : WALK_SKIP;
    /* What we cannot enter, the job cannot either; a copy reports it. */
    if ((entry->type == DT_LNK && search->is_mount) ||
        (entry->type == DT_DIR && !search->dependency_depth &&
         entry_is_excluded(&search->policy->spec, entry->folder, entry->name, error) > 0))
        return WALK_SKIP;
    int choice =
        hiding_visit(&search->names, path, entry, &search->hidden_depth) == HIDDEN
            ? judge_hidden_name(search, entry, path, error)
        : entry->type != DT_REG || ((search->dependency_depth ||
                                     (search->skips_content && entry->depth > LEVELS_ALWAYS_READ + 1)) &&
                                    !was_hidden(search, path))
            ? WALK_ENTER
            : judge_content(search, entry, path, error);
    if (choice != WALK_ENTER || entry->type != DT_DIR)
        return MIN(choice, WALK_SKIP);
    if ((search->is_mount && faccessat(entry->folder, entry->name, X_OK, AT_EACCESS) < 0) ||
        (search->is_repeat && search->dependency_depth))
        return WALK_SKIP;
    if (search->is_repeat && faccessat(entry->folder, entry->name, R_OK, AT_EACCESS) < 0 && errno == EACCES)
        return leave_out(search, path, BY_NAME);
    /* Anyone can put a pyvenv.cfg beside a project's own lib. */
    if (!search->dependency_depth && holds_dependencies(entry) &&
        (is_dependency_name(entry->name) || search->is_mount || !ask_git(search, path, true).entry)) {
        search->dependency_depth = entry->depth;
        search->dependency_path_length = strlen(path);
    }
    return WALK_ENTER;
}

struct search_part {
    struct secret_search *search;
    const char *path;
};

/* The folder at which the walk starts has the depth 1. */
static int visit(const struct walk_entry *entry, void *context, struct error *error)
{
    const struct search_part *part = context;
    struct walk_entry deeper = *entry;
    scoped_buffer path = {0};
    if (++part->search->entries > MAX_STAGED_ENTRIES)
        return fail(error, "it holds more than %d entries", MAX_STAGED_ENTRIES);
    deeper.depth++;
    buffer_add_string(&path, part->path);
    buffer_add(&path, "/", path.length > 0);
    buffer_add_string(&path, entry->path);
    return judge_entry(part->search, &deeper, path.data, error);
}

/* Other files that hold the same secret: what a hidden link leads to, an editor's swap file, and bytecode. */
static void add_twin(struct secret_search *search, const char *host)
{
    const char *own = below(host, search->folder), *path = own ? path_join(search->prefix, own) : NULL;
    struct stat status;
    if (!path || lstat(host, &status) < 0 || is_shown_anyway(&search->names, path) ||
        list_has(&search->left_out, path))
        return;
    /* A tree cannot hide its own sources by linking to them. */
    if (was_hidden(search, path) || (!ask_git(search, path, S_ISDIR(status.st_mode)).entry &&
                                     !(S_ISDIR(status.st_mode) && is_environment_at(AT_FDCWD, host))))
        leave_out(search, path, BY_CONTENT);
}

static void add_twins(struct secret_search *search, size_t first)
{
    FOR_EACH (link, search->hidden_links)
        add_twin(search, path_real(host_path(search, *link)));
    search->hidden_links.count = 0;
    for (size_t i = first, count = search->secrets.count; i < count; i++) {
        const char *host = host_path(search, search->secrets.items[i]), *name = path_name(host);
        add_twin(search, arena_format("%s/.%s.swp", path_parent(host), name + (name[0] == '.')));
        string_list compiled = ends_with(name, ".py") ? paths_matching(path_parent(host), "__pycache__/*.pyc")
                                                      : (string_list){0};
        FOR_EACH (file, compiled)
            if (strncmp(path_name(*file), name, strlen(name) - strlen("py")) == 0)
                add_twin(search, *file);
    }
}

int secret_search_run(struct secret_search *search, const char *start, struct error *error)
{
    const char *host = *start ? path_join(search->folder, start) : search->folder;
    const char *path = *start ? path_join(search->prefix, start) : search->prefix;
    const struct hiding *lists = &search->policy->spec.workspace.hidden;
    size_t first = search->secrets.count;
    struct stat status;
    search->names = (struct hiding){lists->hide, lists->show, lists->built_in_hide,
                                    .exempt = {&search->prefix, *search->prefix != '\0'}};
    search->asks_about_filters = !search->is_mount && !(search->facts && search->facts->is_known) &&
                                 filters_are_used_around(search->folder);
    search->clean.folder = search->folder;
    recall_hidden(search);
    search->hidden_depth = search->dependency_depth = 0;
    scoped_fd parent = open(path_parent(host), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0 || lstat(host, &status) < 0)
        return errno == ENOENT ? 0 : fail_errno(error, "cannot check %s for secrets", host);
    struct walk_entry top = {parent, path_name(host), path_name(host), (unsigned char)IFTODT(status.st_mode),
                             1};
    int choice = *path ? judge_entry(search, &top, path, error) : WALK_ENTER;
    /* The caller has named this folder, whatever a list says of it. */
    if (choice == WALK_ENTER || (choice == WALK_SKIP && !*start && !search->is_mount)) {
        scoped_fd folder = open(host, O_PATH | O_DIRECTORY | O_CLOEXEC);
        choice = walk_folder(
            folder, &(struct walk){.visit = visit, .context = &(struct search_part){search, path}}, error);
    }
    if (choice >= 0)
        add_twins(search, first);
    return MIN(choice, 0);
}

void secret_search_warn(struct secret_search *search, string_list *warnings)
{
    warn_of_paths(warnings, "the job has only the staged version of", search->staged,
                  "yours may hold a secret; mounts.show gives it as it is");
    warn_of_paths(warnings, "lines with a secret are left out of", search->redacted,
                  "mounts.show gives it as it is");
    search->staged = search->redacted = (string_list){0};
}

void secret_search_end(struct secret_search *search, struct hiding *hiding)
{
    if (hiding) {
        FOR_EACH (path, search->left_out)
            PUSH(hiding->found, *path);
        FOR_EACH (path, search->exempt)
            PUSH(hiding->exempt, *path);
        SORT(hiding->found, compare_paths);
        SORT(hiding->exempt, compare_paths);
    }
    clean_files_close(&search->clean);
    string_list *lists[] = {&search->left_out, &search->secrets,  &search->by_content,   &search->exempt,
                            &search->staged,   &search->redacted, &search->hidden_links, &search->remembered};
    for (size_t i = 0; i < LENGTH(lists); i++)
        free(lists[i]->items);
    free(search->replacements.items);
}
