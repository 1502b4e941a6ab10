/* Guards git's config files. The host's are shown without credentials, and what they name is protected. The
 * job's lose each setting that is not known to be harmless. */
#include "policy/in_place/git_guard.h"

#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/path.h"
#include "workspace/copy.h"

#include <fnmatch.h>
#include <stdlib.h>

/* Each takes a process, so a job could otherwise keep a scan from ending. */
enum { MAX_PARSED = 2000, MAX_INCLUDES = 256 };

int scan_replace(struct project_scan *scan, const char *path, const struct buffer *text, struct error *error)
{
    struct stat old;
    if (lstat(path, &old) < 0)
        return 0;
    if (scan_move_aside(scan, path, error) < 0)
        return -1;
    scoped_fd folder = open_through_no_link(path_parent(path), O_PATH | O_DIRECTORY);
    scoped_fd file = open_beneath(folder, path_name(path), O_WRONLY | O_CREAT | O_EXCL, old.st_mode & 0666);
    if (file < 0 && (errno == EEXIST || folder < 0))
        return 0;
    return file < 0 || write_all(file, text->data, text->length) < 0 ||
                   (old.st_uid != geteuid() && fchown(file, old.st_uid, old.st_gid) < 0)
               ? fail_errno(error, "cannot write %s anew", path)
               : 0;
}

/* The host's git would check out the job's files there. */
static bool is_plain_work_tree(const struct project_scan *scan, const char *tree)
{
    const char *known = tree, *real;
    while (!(real = path_real(known)) && !link_target(known))
        known = path_parent(known);
    return real && same(real, known) && path_within(tree, scan->policy->spec.workspace.top) &&
           !belongs_to_git(scan->policy, tree) && !is_protected(scan->policy, tree);
}

static bool is_harmless(struct project_scan *scan, const char *path, struct git_entry entry)
{
    if (!same(entry.key, "core.worktree"))
        return git_entry_is_harmless(entry);
    const char *tree = path_tidy(path_join(path_parent(path), entry.value));
    /* After a link, .. would lead elsewhere. */
    if (fnmatch("*(../)!(*..*)", entry.value, FNM_EXTMATCH) != 0 || !is_plain_work_tree(scan, tree))
        return false;
    note_add(scan, NOTE_WORK_TREE, note_pair(path, tree));
    return true;
}

static void note_what_it_names(struct project_scan *scan, const char *folder, const char *path,
                               struct git_entry entry)
{
    static const char commands[] =
        "@(core.@(fsmonitor|sshcommand)|filter.*|diff.*@(textconv|command|external)|merge.*.driver)";
    if (fnmatch("include?(if.*).path", entry.key, FNM_EXTMATCH) == 0)
        note_add(scan, NOTE_INCLUDE, note_pair(folder, git_config_path(path_parent(path), entry.value)));
    else if (*entry.value && (same(entry.key, "core.hookspath") || same(entry.key, "init.templatedir")))
        note_add(scan, NOTE_HOOKS, note_pair(folder, git_config_path(".", entry.value)));
    string_list words = split(fnmatch(commands, entry.key, FNM_EXTMATCH) == 0 ? entry.value : "", " \t\"'");
    FOR_EACH (word, words) {
        const char *script = git_config_path(scan->policy->spec.workspace.top, *word);
        struct stat status;
        if (strchr(*word, '/') && stat(script, &status) == 0 && S_ISREG(status.st_mode))
            note_add(scan, NOTE_HOOKS, note_pair(folder, git_config_path(".", *word)));
    }
}

static void cover_config(struct project_scan *scan, const char *path, const git_config *config,
                         bool is_editable)
{
    scoped_buffer text = {0};
    FOR_EACH (entry, *config) {
        struct git_entry shown = *entry;
        if (git_entry_for_job(&shown))
            git_config_write(&text, shown);
    }
    PUSH(scan->covers, (struct cover){.path = path,
                                      .kind = COVER_REPLACED,
                                      .cause = FOR_GIT,
                                      .content = {arena_string(buffer_text(&text)), text.length},
                                      .is_editable = is_editable});
}

static bool is_replaced(const struct project_scan *scan, const char *path)
{
    const struct cover *cover = cover_find(scan->earlier, path);
    return cover && cover->kind == COVER_REPLACED;
}

/* Returns whether it is as the last scan judged it. */
static bool keep_judgement(struct project_scan *scan, const char *path, const char *content)
{
    bool holds = note_was_made(scan, NOTE_JUDGED, content);
    const char *note, *tree;
    for (size_t i = 0; holds && (note = note_next(scan->earlier_notes, NOTE_WORK_TREE, &i));)
        if (starts_with(note, path) && same(note_split(note, &tree), path) &&
            (holds = is_plain_work_tree(scan, tree)))
            note_add(scan, NOTE_WORK_TREE, note);
    if (holds)
        note_add(scan, NOTE_JUDGED, content);
    if (holds && note_was_made(scan, NOTE_JOBS, path))
        note_add(scan, NOTE_JOBS, path);
    return holds;
}

/* `named` is the path by which git reaches the file. An include may be a tracked file, which must look
 * unchanged if it can. */
static int judge(struct project_scan *scan, const char *folder, const char *named, const char *path,
                 enum author author, struct error *error)
{
    static size_t parsed;
    scoped_buffer text = {0};
    scoped_buffer harmless = {0};
    git_config config = {0};
    bool is_read = read_project_file(path, &text) == 0, is_reached = is_in_reach(scan, path);
    if (!is_read && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    const char *content = note_of_content(note_pair(folder, path), &text);
    if ((is_read && keep_judgement(scan, path, content)) ||
        (!is_reached && !strpbrk(buffer_text(&text), "/hH")))
        return 0;
    int is_valid = is_read && (author != BY_JOB || ++parsed <= MAX_PARSED)
                       ? git_config_parse(scan->policy, &text, &config, error)
                       : 0;
    if (is_valid <= 0 && author == BY_JOB)
        return scan_move_aside(scan, path, error);
    if (is_valid < 0)
        return fail_within(error, "cannot read %s", path);
    bool runs_nothing = is_valid;
    /* In a comment too. A job's own clone must not be stopped for a mere user name. */
    struct bytes user = url_credential_in((struct bytes){buffer_text(&text), text.length});
    bool has_credential =
        user.data && (author != BY_JOB || user.length > 16 || memchr(user.data, ':', user.length));
    int outcome = 0;
    FOR_EACH (entry, config) {
        if (author != BY_JOB && same(entry->key, "core.worktree"))
            outcome |= git_guard_way(scan, path_join(path_parent(path), entry->value), error);
        bool is_fine = is_harmless(scan, path, *entry);
        runs_nothing &= is_fine;
        has_credential |= author != BY_JOB && git_entry_has_credential(*entry);
        if (is_fine)
            git_config_write(&harmless, *entry);
        else if (author != BY_JOB)
            note_what_it_names(scan, folder, named, *entry);
    }
    if (author == BY_JOB || (runs_nothing && note_was_made(scan, NOTE_JOBS, path)))
        note_add(scan, NOTE_JOBS, path);
    if (has_credential || is_replaced(scan, path) ||
        (author != BY_JOB && same(path_parent(path), folder) && !is_unprotected(scan, path) &&
         (!runs_nothing || author == BY_HOST_FOR_PROJECT)))
        cover_config(scan, path, &config, author == BY_HOST_FOR_PROJECT && is_valid && !has_credential);
    free(config.items);
    if (author == BY_JOB && !runs_nothing)
        return scan_replace(scan, path, &harmless, error);
    note_add(scan, NOTE_JUDGED, content);
    return outcome;
}

int git_guard_config(struct project_scan *scan, const char *folder, const char *path, enum author author,
                     struct error *error)
{
    if (author != BY_JOB && link_target(path))
        return note_add(scan, NOTE_INCLUDE, note_pair(folder, path)),
               scan_protect(scan, path, FOR_GIT, true, error);
    return judge(scan, folder, path, path, author, error);
}

int git_guard_includes(struct project_scan *scan, struct error *error)
{
    const char *const files[] = {folder_from("GIT_CONFIG_SYSTEM", "/etc/gitconfig"),
                                 folder_from("GIT_CONFIG_GLOBAL", in_home(".gitconfig")),
                                 in_xdg_folder("XDG_CONFIG_HOME", ".config", "git/config")};
    for (size_t i = 0; i < LENGTH(files); i++)
        if (files[i])
            note_add(scan, NOTE_INCLUDE, note_pair("", files[i]));
    int outcome = 0;
    const char *note, *path;
    for (size_t i = 0, count = 0; (note = note_next(&scan->notes, NOTE_INCLUDE, &i));) {
        const char *folder = note_split(note, &path);
        if (++count > MAX_INCLUDES)
            return fail(error, "git's config includes more than %d files, or includes itself", MAX_INCLUDES);
        outcome |= scan_protect(scan, path, FOR_GIT, !note_was_made(scan, NOTE_INCLUDE, note), error);
        const char *real = path_real(path);
        outcome |= real ? judge(scan, folder, path, real, BY_HOST, error) : 0;
    }
    return outcome;
}
