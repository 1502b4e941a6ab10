/* Refuses a repository whose objects would give the job a hidden file. Covering the object would not do: git
 * gc stops at one that it cannot read, and a pack cannot be covered in part. */
#include "policy/in_place/git_guard.h"

#include "policy/history/objects.h"
#include "policy/repository.h"
#include "policy/secrets/text.h"
#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/memo.h"
#include "util/units.h"
#include "workspace/hiding.h"

#include <stdlib.h>

/* Unlike git reflog expire --all, this keeps the stashes. */
#define PRUNE "git -c gc.reflogExpireUnreachable=now gc --prune=now"

enum { MAX_SEARCHED_BLOB = 16 << 10, SHORTEST_SECRET_LINE = 12, LONGEST_CHECK_SECONDS = 100 };

struct check {
    struct history history; /* its tips are those of the branches, tags and HEAD */
    const char *tree, *common;
    string_list files;        /* the hidden files within the tree */
    string_list earlier_tips; /* from the last check, if nothing but loose objects have been added */
    time_t since;             /* the time of that check, or 0 */
    bool has_private_refs;
    string_list suspects;
};

static const char *ask(const struct check *check, const char *const *words, const struct buffer *input,
                       size_t *length, struct error *error)
{
    scoped_buffer answer = {.limit = 4 * GIB};
    if (git_exchange(&check->history.repository->git, words, input ? input : &(struct buffer){0}, &answer,
                     error) < 0)
        return NULL;
    if (length)
        *length = answer.length;
    return arena_bytes(buffer_text(&answer), answer.length);
}

/* If git fails, as it does with no ref, more objects count as unreached. */
static void list_tips(struct check *check)
{
    const char *refs = ask(check, GIT_WORDS("show-ref", "--head"), NULL, NULL, &(struct error){0});
    string_list lines = split(refs ? refs : "", "\n");
    FOR_EACH (line, lines)
        if (ends_with(*line, " HEAD") || (strchr(*line, ' ') && is_public_ref(strchr(*line, ' ') + 1)))
            PUSH(check->history.tips, arena_bytes(*line, strcspn(*line, " ")));
        else
            check->has_private_refs = true;
    SORT(check->history.tips, compare_strings);
}

static void list_loose(const struct check *check, struct buffer *ids)
{
    struct stat status;
    string_list folders = names_in(check->history.objects);
    FOR_EACH (name, folders) {
        const char *folder = path_join(check->history.objects, *name);
        if (strlen(*name) != 2 || lstat(folder, &status) < 0 || status.st_ctime < check->since)
            continue;
        string_list names = names_in(folder);
        FOR_EACH (rest, names)
            if (!(*rest)[strspn(*rest, "0123456789abcdef")] &&
                lstat(path_join(folder, *rest), &status) == 0 && status.st_ctime >= check->since)
                buffer_format(ids, "%s%s\n", *name, *rest);
    }
}

/* A blob that was staged has no name. It is known by its id, or if the file has been edited since, by the
 * line with the secret. */
static int suspect_by_content(struct check *check, const struct buffer *blobs, struct error *error)
{
    scoped_buffer ids = {0};
    string_list secrets = {0};
    FOR_EACH (file, check->files) {
        scoped_buffer text = {0};
        if (read_project_file(*file, &text) < 0 || !text.length)
            continue;
        buffer_format(&ids, "%s\n%s\n", blob_id(&text, 40), blob_id(&text, 64));
        const char *at = secret_in_text((struct bytes){text.data, text.length}, TEXT_SETTINGS);
        if (at && strcspn(at, "\r\n") >= SHORTEST_SECRET_LINE)
            PUSH(secrets, arena_bytes(at, strcspn(at, "\r\n")));
    }
    size_t length = 0;
    const char *found =
        ids.length ? ask(check, GIT_WORDS("cat-file", "--batch-check"), &ids, NULL, error) : "";
    const char *at = found && secrets.count && blobs->length
                         ? ask(check, GIT_WORDS("cat-file", "--batch"), blobs, &length, error)
                         : "";
    string_list lines = split(found ? found : "", "\n");
    FOR_EACH (line, lines)
        if (strstr(*line, " blob "))
            PUSH(check->suspects, arena_bytes(*line, strcspn(*line, " ")));
    /* Each is "ID blob SIZE", a newline, the content and a newline. */
    for (const char *next = at, *start; next && next < at + length && (start = strchr(next, '\n'));) {
        const char *type = memmem(next, (size_t)(start++ - next), " blob ", strlen(" blob "));
        size_t size =
            type ? MIN(strtoul(type + strlen(" blob "), NULL, 10), (size_t)(at + length - start)) : 0;
        FOR_EACH (secret, secrets)
            if (memmem(start, size, *secret, strlen(*secret)))
                PUSH(check->suspects, arena_bytes(next, (size_t)(type - next)));
        next = start + size + (type != NULL);
    }
    free(secrets.items);
    return found && at ? 0 : -1;
}

/* In commits that no branch or tag reaches, as those of a stash. What is tracked today is not hidden for its
 * name. */
static int suspect_by_name(struct check *check, const struct hiding *lists, string_list commits,
                           struct error *error)
{
    struct hiding hidden = {lists->hide, lists->show, .built_in_hide = lists->built_in_hide};
    struct history private = check->history;
    FOR_EACH (file, check->files)
        PUSH(hidden.found, below(*file, check->tree));
    FOR_EACH (entry, private.repository->entries)
        if (is_on_built_in_list(&hidden, entry->path))
            PUSH(hidden.exempt, entry->path);
    private.tips = commits;
    private.hidden = &hidden;
    int outcome = objects_find_hidden(&private, &check->history.tips, &check->suspects, error);
    free(hidden.found.items);
    free(hidden.exempt.items);
    return outcome;
}

static int find_suspects(struct check *check, const struct hiding *lists, struct error *error)
{
    scoped_buffer loose = {0};
    scoped_buffer blobs = {0};
    string_list commits = {0};
    list_loose(check, &loose);
    const char *types =
        loose.length ? ask(check, GIT_WORDS("cat-file", "--batch-check"), &loose, NULL, error) : "";
    const char *all = !types || check->since
                          ? types
                          : ask(check,
                                GIT_WORDS("cat-file", "--batch-check=%(objectname) %(objecttype) ",
                                          "--batch-all-objects", "--unordered"),
                                NULL, NULL, error);
    if (!all)
        return -1;
    string_list lines = split(types, "\n");
    FOR_EACH (line, lines)
        if (strstr(*line, " blob ") && strtoul(strrchr(*line, ' '), NULL, 10) <= MAX_SEARCHED_BLOB)
            buffer_format(&blobs, "%.*s\n", (int)strcspn(*line, " "), *line);
    for (const char *at = all, *end; (end = strchr(at, '\n')); at = end + 1)
        if (starts_with(at + strcspn(at, " "), " commit "))
            PUSH(commits, arena_bytes(at, strcspn(at, " ")));
    int outcome =
        suspect_by_content(check, &blobs, error) < 0 ? -1 : suspect_by_name(check, lists, commits, error);
    free(commits.items);
    return outcome;
}

/* What the index, a branch or a tag has is the project's own content. */
static int refuse_unreached(struct check *check, struct error *error)
{
    scoped_buffer left = {0};
    scoped_buffer reached = {.limit = 4 * GIB};
    string_list known = {0};
    FOR_EACH (id, check->suspects)
        buffer_format(&left, "%s\n", *id);
    FOR_EACH (entry, check->history.repository->entries)
        PUSH(known, entry->id);
    SORT(known, compare_strings);
    objects_remove(&left, &known);
    free(known.items);
    if (left.length &&
        objects_list(&check->history, &check->history.tips, &(string_list){0}, &reached, error) < 0)
        return -1;
    string_list ids = split(buffer_text(&left), "\n");
    FOR_EACH (id, ids)
        if (!strstr(buffer_text(&reached), *id))
            return fail(error,
                        "git's object %.12s in %s is a copy of a hidden file, which the job could read; "
                        "%sremove it with: " PRUNE,
                        *id, check->common,
                        check->has_private_refs
                            ? "if a stash or another private ref has it, pop or delete that, and then "
                            : "");
    return 0;
}

static int refuse_committed(struct check *check, const struct hiding *lists, struct error *error)
{
    struct history history = check->history;
    string_list ids = {0};
    history.hidden = lists->hide.count ? &(struct hiding){.hide = lists->hide, .show = lists->show} : NULL;
    int outcome = objects_find_hidden(&history, &check->earlier_tips, &ids, error);
    if (outcome == 0 && ids.count)
        outcome = fail(error,
                       "%s has committed or staged a file that mounts.hide names (object %.12s), which the "
                       "job could read; "
                       "use -C, or do without git with -s mounts.hide=.git",
                       check->common, ids.items[0]);
    free(ids.items);
    return outcome;
}

struct repository git_in_tree(const struct project_scan *scan, const char *tree)
{
    /* Root may run a job in another user's project. */
    setenv("GIT_CONFIG_COUNT", "1", 1);
    setenv("GIT_CONFIG_KEY_0", "safe.directory", 1);
    setenv("GIT_CONFIG_VALUE_0", tree, 1);
    return (struct repository){.program = git_find(scan->policy->spec.workspace.top), .folder = tree};
}

static int check_objects(struct project_scan *scan, struct check *check, struct error *error)
{
    const struct hiding *lists = &scan->policy->spec.workspace.hidden;
    scoped_memo memo = {0};
    scoped_buffer loose = {0};
    string_list answer = {0};
    /* The clock of files' times runs a little behind. */
    time_t now = time(NULL) - 1;
    memo_add_key(&memo, check->history.objects);
    const string_list *keys[] = {&lists->hide, &lists->show, &lists->built_in_hide, &check->files};
    for (size_t i = 0; i < LENGTH(keys); i++)
        memo_add_keys(&memo, keys[i]);
    if (memo_recall(&memo, &answer) && answer.count) {
        check->since = strtol(answer.items[0], NULL, 10);
        check->earlier_tips = (string_list){answer.items + 1, answer.count - 1};
        list_loose(check, &loose);
        if (!loose.length)
            return 0;
    }
    memo_watch(&memo, path_join(check->history.objects, "pack"));
    FOR_EACH (file, check->files)
        memo_watch(&memo, *file);
    struct repository git = git_in_tree(scan, check->tree);
    if (!git.program)
        return 0;
    const struct tracked_files none = {.git = git}, *files = tracked_files_read(scan->policy, &git, error);
    check->history.repository = files ? files : &none;
    git_limit_seconds(LONGEST_CHECK_SECONDS);
    list_tips(check);
    /* A job must be able to mend a broken repository, if nothing is hidden from it. */
    if (refuse_committed(check, lists, error) < 0 || find_suspects(check, lists, error) < 0 ||
        refuse_unreached(check, error) < 0)
        return error->number && !check->files.count && !lists->hide.count ? 0 : -1;
    answer = (string_list){0};
    PUSH(answer, arena_format("%jd", (intmax_t)now));
    FOR_EACH (tip, check->history.tips)
        PUSH(answer, *tip);
    memo_keep(&memo, &answer);
    free(answer.items);
    return 0;
}

int scan_git_objects(struct project_scan *scan, struct error *error)
{
    const char *marker;
    int outcome = 0;
    for (size_t i = 0; scan->is_thorough && !scan->is_for_undo && outcome == 0 &&
                       (marker = note_next(&scan->notes, NOTE_MARKER, &i));) {
        const char *folder = git_folder_of(marker), *common = git_common_folder(folder);
        if (!common || !is_in_reach(scan, common) || !is_in_reach(scan, marker) ||
            !is_projects_repository(scan, folder))
            continue;
        const struct cover *own = cover_find(&scan->covers, common);
        struct check check = {{.objects = path_join(common, "objects"), .prefix = ""},
                              .tree = path_parent(marker),
                              .common = common};
        bool is_due = note_add(scan, NOTE_CHECKED, common) || has_changed(scan, check.history.objects);
        FOR_EACH (cover, scan->covers)
            if (cover->cause == FOR_SECRET && below(cover->path, check.tree)) {
                PUSH(check.files, cover->path);
                is_due |= !cover_find(scan->earlier, cover->path);
            }
        if (is_due && !(own && own->kind == COVER_HIDDEN) && is_git_folder(common))
            outcome = check_objects(scan, &check, error);
        free(check.files.items);
    }
    return outcome;
}
