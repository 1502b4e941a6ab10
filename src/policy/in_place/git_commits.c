/* Tells the person if a job has staged or committed a protected file, which their next checkout would write.
 * Taking it out would mean rewriting commits, which a fetch or a merge may rightly have brought. */
#include "policy/in_place/git_guard.h"

#include "policy/secrets/tracked.h"
#include "policy/tools/host_files.h"
#include "util/git_index.h"
#include "util/path.h"
#include "util/sha256.h"
#include "util/units.h"

#include <stdlib.h>

enum { MAX_ALERTS = 8 };

struct check {
    struct project_scan *scan;
    struct repository git;
    struct error error;
};

static int ask(struct check *check, const char *const *words, const struct buffer *input,
               struct buffer *answer)
{
    answer->limit = GIB;
    return git_exchange(&check->git, words, input ? input : &(struct buffer){0}, answer, &check->error);
}

static bool is_guarded(const struct check *check, const char *path)
{
    const struct project_scan *scan = check->scan;
    const char *note, *named;
    for (size_t i = 0; (note = note_next(&scan->notes, NOTE_HOOKS, &i));)
        if (note_split(note, &named) &&
            below(named = path_tidy(path_join(check->git.folder, named)), check->git.folder) &&
            path_within(path, named))
            return true;
    for (; below(path, check->git.folder); path = path_parent(path)) {
        const struct cover *cover = cover_find(&scan->covers, path);
        if (is_protected(scan->policy, path) || note_was_made(scan, NOTE_RESERVED, path) ||
            (cover && cover->proof == PROVES_HOSTS))
            return true;
    }
    return false;
}

/* The person's own version may be committed for them. */
static bool is_in_work_tree(const char *path, const char *id)
{
    scoped_buffer text = {0};
    const char *target = link_target(path);
    if (target)
        buffer_add_string(&text, target);
    return (target || read_project_file(path, &text) == 0) && same(blob_id(&text, strlen(id)), id);
}

static void alert(struct check *check, const char *text)
{
    if (check->scan->alerts.count < MAX_ALERTS && note_add(check->scan, NOTE_TOLD, text))
        PUSH(check->scan->alerts, text);
}

/* As --raw -z prints them: modes, ids and a status, and then the path. The last id is the new one. */
static void check_changes(struct check *check, const struct buffer *listing, const char *place)
{
    for (const char *at = buffer_text(listing), *end = at + listing->length, *own;
         at < end && (own = at + strlen(at) + 1) < end; at = own + strlen(own) + 1) {
        string_list fields = split(at, " ");
        const char *id = fields.count > 2 ? fields.items[fields.count - 2] : "",
                   *path = path_join(check->git.folder, own);
        if (id[strspn(id, "0")] && is_guarded(check, path) && !is_unprotected(check->scan, path) &&
            !is_in_work_tree(path, id))
            alert(check,
                  arena_format(
                      "%s has a version of the protected %.300s that the job may have made, and a checkout "
                      "would write it; read it with git show %.12s, or take it back with sbxrun --undo",
                      place, own, id));
    }
}

/* Each line of the two lists is an id and the name of a ref. */
static int check_commits(struct check *check, const char *earlier, const char *refs)
{
    scoped_buffer tips = {0};
    scoped_buffer commits = {0};
    scoped_buffer listing = {0};
    string_list old_lines = split(earlier, "\n"), lines = split(refs, "\n");
    FOR_EACH (line, old_lines)
        buffer_format(&tips, "^%.*s\n", (int)strcspn(*line, " "), *line);
    FOR_EACH (line, lines)
        if (strstr(*line, " refs/replace/") && !strstr(earlier, *line))
            alert(check, arena_format("the new ref%.200s makes git read one object for another, which could "
                                      "be a protected file",
                                      strchr(*line, ' ')));
    if (ask(check, GIT_WORDS("rev-list", "--ignore-missing", "--all", "--stdin"), &tips, &commits) < 0 ||
        (commits.length &&
         ask(check, GIT_WORDS("diff-tree", "--stdin", "-r", "-c", "--root", "--raw", "-z", "--no-commit-id"),
             &commits, &listing) < 0))
        return -1;
    check_changes(check, &listing, "a new commit");
    return 0;
}

static int check_index(struct check *check)
{
    scoped_buffer listing = {0};
    scoped_buffer empty = {0};
    /* With no commit yet, it is compared with the empty tree. */
    if (ask(check, GIT_WORDS("diff-index", "--cached", "-z", "HEAD", "--"), NULL, &listing) < 0 &&
        (ask(check, GIT_WORDS("hash-object", "-t", "tree", "--stdin"), NULL, &empty) < 0 ||
         ask(check,
             GIT_WORDS("diff-index", "--cached", "-z", arena_bytes(empty.data, strcspn(empty.data, "\n")),
                       "--"),
             NULL, &listing) < 0))
        return -1;
    check_changes(check, &listing, "git's index");
    return 0;
}

/* It leaves out what git status refreshes, so that no git has to be started after that. */
static const char *index_digest(const struct project_scan *scan, const char *folder)
{
    scoped_buffer index = {.limit = 512 * MIB};
    struct index_reader reader;
    struct sha256 hash;
    char *hex = arena_alloc(SHA256_HEX + 1);
    read_project_file(path_join(folder, "index"), &index);
    struct bytes bytes = {buffer_text(&index), index.length};
    sha256_start(&hash);
    bool is_valid = index_start(&reader, bytes, git_id_size(scan, folder));
    for (uint32_t left = reader.count; is_valid && left && (is_valid = index_next(&reader)); left--) {
        sha256_add(&hash, reader.fields.data + INDEX_MODE_TO_ID, reader.fields.length - INDEX_MODE_TO_ID);
        sha256_add(&hash, buffer_text(&reader.name), reader.name.length + 1);
    }
    /* A split index has its entries in another file. */
    if (!is_valid || memmem(reader.in.next, reader.in.left, "link", 4))
        sha256_add(&hash, bytes.data, bytes.length);
    buffer_free(&reader.name);
    sha256_end(&hash, hex);
    return hex;
}

static const char *earlier_note(const struct project_scan *scan, enum note_kind kind, const char *folder)
{
    const char *note, *text;
    for (size_t i = 0; (note = note_next(scan->earlier_notes, kind, &i));)
        if (same(note_split(note, &text), folder))
            return text;
    return "";
}

/* A change is looked into once the command has ended. */
static bool is_due(struct project_scan *scan, const char *path)
{
    if (!has_changed(scan, path) && !note_was_made(scan, NOTE_UNCHECKED, path))
        return false;
    if (!scan->is_thorough)
        note_add(scan, NOTE_UNCHECKED, path);
    return scan->is_thorough;
}

static void check_repository(struct project_scan *scan, const char *tree, const char *folder,
                             const char *common)
{
    const char *paths[] = {path_join(common, "refs"), path_join(common, "packed-refs"),
                           path_join(common, "reftable"), path_join(folder, "HEAD")};
    const char *refs = earlier_note(scan, NOTE_REFS, folder), *index = earlier_note(scan, NOTE_INDEX, folder);
    bool has_new_refs = false, has_new_index = is_due(scan, path_join(folder, "index"));
    for (size_t i = 0; i < LENGTH(paths); i++)
        has_new_refs |= is_due(scan, paths[i]);
    struct check check = {.scan = scan};
    bool has_run = (has_new_refs || has_new_index) && (check.git = git_in_tree(scan, tree)).program &&
                   scan->job_has_run(scan);
    int outcome = 0;
    scoped_buffer now = {0};
    if (has_new_refs && (outcome = ask(&check, GIT_WORDS("for-each-ref", "--format=%(objectname) %(refname)"),
                                       NULL, &now)) == 0) {
        outcome = has_run ? check_commits(&check, refs, buffer_text(&now)) : 0;
        refs = buffer_text(&now);
    }
    if (has_new_index && has_run) {
        const char *earlier = index;
        outcome |= same(earlier, index = index_digest(scan, folder)) ? 0 : check_index(&check);
    }
    if (outcome < 0 && has_run)
        alert(&check, arena_format("cannot tell whether the job has staged or committed a protected file: %s",
                                   check.error.text));
    note_add(scan, NOTE_REFS, note_pair(folder, refs));
    note_add(scan, NOTE_INDEX, note_pair(folder, index));
}

void scan_git_commits(struct project_scan *scan)
{
    const char *marker;
    for (size_t i = 0; !scan->is_for_undo && (marker = note_next(&scan->notes, NOTE_MARKER, &i));) {
        const char *folder = git_folder_of(marker), *common = git_common_folder(folder);
        if (common && is_in_reach(scan, common) && is_in_reach(scan, marker) && is_git_folder(common) &&
            is_projects_repository(scan, folder))
            check_repository(scan, path_parent(marker), folder, common);
    }
}
