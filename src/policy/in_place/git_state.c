/* Guards what git leaves in its folder between commands: the index, the steps of a rebase, and the logs. */
#include "policy/in_place/git_guard.h"

#include "policy/repository.h"
#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/git_index.h"
#include "util/path.h"
#include "util/units.h"
#include "workspace/copy.h"
#include "workspace/hiding.h"

#include <fnmatch.h>
#include <stdlib.h>

size_t git_id_size(const struct project_scan *scan, const char *folder)
{
    scoped_buffer text = {0};
    git_config config = {0};
    const char *common = git_common_folder(folder),
               *path = common ? path_real(path_join(common, "config")) : NULL;
    size_t size = 20;
    if (path && read_project_file(path, &text) == 0 && strcasestr(buffer_text(&text), "objectformat"))
        git_config_parse(scan->policy, &text, &config, &(struct error){0});
    FOR_EACH (entry, config)
        if (same(entry->key, "extensions.objectformat"))
            size = same(entry->value, "sha256") ? 32 : 20;
    free(config.items);
    return size;
}

/* The host's git checkout would write an entry such as ../x or .git/hooks/pre-commit. */
int git_guard_index(struct project_scan *scan, const char *folder, struct error *error)
{
    if (!(scan->is_thorough || has_changed(scan, path_join(folder, "index"))) || !scan->job_has_run(scan))
        return 0;
    string_list names = names_in(folder);
    int outcome = 0;
    FOR_EACH (name, names) {
        scoped_buffer index = {.limit = 512 * MIB};
        const char *path = path_join(folder, *name);
        if (fnmatch("@(index|sharedindex.+([0-9a-f]))", *name, FNM_EXTMATCH | FNM_CASEFOLD) == 0 &&
            (read_project_file(path, &index) < 0
                 ? errno == EFBIG
                 : !index_stays_in_tree((struct bytes){index.data, index.length}, git_id_size(scan, folder))))
            outcome |= scan_move_aside(scan, path, error);
    }
    return outcome;
}

/* git runs git-merge-STRATEGY, which with a slash is a file of the work tree. */
static int guard_strategy(struct project_scan *scan, const char *path, struct error *error)
{
    scoped_buffer text = {0};
    bool is_plain =
        read_project_file(path, &text) == 0 ? !memchr(buffer_text(&text), '/', text.length) : errno != EFBIG;
    return is_plain || !scan_is_jobs(scan, path) ? 0 : scan_move_aside(scan, path, error);
}

static bool is_command(const char *line)
{
    line += strspn(line, " \t\r");
    size_t length = starts_with(line, "exec") ? strlen("exec") : *line == 'x';
    return length && strchr(" \t\r", line[length]);
}

/* While the job runs, its rebase may have commands. They must be gone before the person continues it. */
int git_guard_rebase(struct project_scan *scan, const char *folder, struct error *error)
{
    const char *path = path_join(folder, "rebase-merge/git-rebase-todo");
    scoped_buffer text = {0};
    scoped_buffer kept = {0};
    if (!scan->is_thorough)
        return 0;
    int outcome = guard_strategy(scan, path_join(folder, "rebase-merge/strategy"), error) |
                  guard_strategy(scan, path_join(folder, "sequencer/opts"), error);
    if (read_project_file(path, &text) < 0 && errno != EFBIG)
        return outcome;
    bool is_jobs = scan_is_jobs(scan, path);
    if (is_jobs && (text.overflowed || strlen(buffer_text(&text)) < text.length))
        return outcome | scan_move_aside(scan, path, error);
    bool has_commands = false;
    string_list lines = split(buffer_text(&text), "\n");
    FOR_EACH (line, lines) {
        bool is_new = is_command(*line) && !note_was_made(scan, NOTE_HOSTS, note_pair(path, *line));
        if (is_new && !is_jobs)
            note_add(scan, NOTE_HOSTS, note_pair(path, *line));
        has_commands |= is_new && is_jobs;
        if (!is_new)
            buffer_format(&kept, "%s\n", *line);
    }
    return outcome | (has_commands ? scan_replace(scan, path, &kept, error) : 0);
}

/* `git pull URL` writes the URL in the reflog. git has to append to that, so the job gets a copy with stars
 * in place of the credential. */
void git_guard_log(struct project_scan *scan, const char *path)
{
    const struct cover *earlier = cover_find(scan->earlier, path);
    scoped_buffer text = {.limit = GIB};
    if (read_project_file(path, &text) < 0) {
        if (errno == EFBIG)
            scan_cover(scan, path, COVER_HIDDEN, FOR_GIT);
        return;
    }
    bool is_covered = earlier && earlier->kind == COVER_COPIED;
    const char *end = buffer_text(&text) + text.length;
    for (struct bytes found = {buffer_text(&text), 0};
         (found = url_credential_in((struct bytes){found.data, (size_t)(end - found.data)})).data;) {
        is_covered |= strspn(found.data, "*") < found.length;
        memset(text.data + (found.data - text.data), '*', found.length);
    }
    if (is_covered)
        PUSH(scan->covers,
             (struct cover){.path = path,
                            .kind = COVER_COPIED,
                            .cause = FOR_GIT,
                            .content = {arena_bytes(buffer_text(&text), text.length), text.length}});
}

void scan_append_to_logs(struct project_scan *scan)
{
    FOR_EACH (cover, *scan->earlier) {
        scoped_buffer copy = {0};
        size_t known = cover->content.length;
        if (cover->kind != COVER_COPIED ||
            buffer_read_file(&copy, scan->sandbox_root, cover_copy_path(cover)) < 0 || copy.length <= known ||
            memcmp(copy.data, cover->content.data, known) != 0 || copy.data[copy.length - 1] != '\n')
            continue;
        scoped_fd log = open_through_no_link(cover->path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY);
        if (log >= 0 && write_all(log, copy.data + known, copy.length - known) == 0)
            PUSH(scan->changed, cover->path);
    }
}

static const char *work_tree_around(const struct project_scan *scan, const char *path)
{
    while ((path = folder_above(path)) &&
           !set_has(&scan->notes, arena_format("%c%s/.git", NOTE_MARKER, path)))
        continue;
    return path ? path : scan->policy->spec.workspace.top;
}

/* git add -A would stop at a hidden file that it does not track. */
void scan_git_excludes(struct project_scan *scan)
{
    scoped_buffer text = {0};
    FOR_EACH (entry, scan->policy->spec.view)
        if (same(entry->target, GIT_EXCLUDES_PATH) && entry->kind == VIEW_FILE)
            buffer_add_string(&text, entry->source);
    size_t fixed = text.length;
    FOR_EACH (cover, scan->covers) {
        const char *own = cover->kind >= COVER_REPLACED && !belongs_to_git(scan->policy, cover->path)
                              ? below(cover->path, work_tree_around(scan, cover->path))
                              : NULL;
        if (own)
            git_exclude_path(&text, own);
    }
    if (!fixed || text.length == fixed)
        return;
    PUSH(scan->covers, (struct cover){.path = GIT_EXCLUDES_PATH,
                                      .kind = COVER_REPLACED,
                                      .cause = FOR_OTHER_COVER,
                                      .content = {arena_string(text.data), text.length}});
    /* A cover starts with its path. */
    SORT(scan->covers, compare_paths);
}
