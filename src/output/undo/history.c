/* Opens and locks the store, and reads and writes its history. Every change to the store takes effect when
 * that one file is replaced. */
#include "output/undo/internal.h"

#include "util/cache.h"
#include "util/codec.h"
#include "util/remove.h"

#include <sys/file.h>

#define STORE "undo"
#define FORMAT "sbxrun undo "
#define VERSION FORMAT "1\n"

static void code_digest(const struct codec *codec, struct digest *digest)
{
    PLAIN(*digest);
    if (codec->in && (digest->hex[SHA256_HEX] || (*digest->hex && !is_digest(digest->hex))))
        codec->in->failed = true;
}

static void code_entry(const struct codec *codec, struct undo_entry *entry)
{
    NAME(entry->id);
    NAME(entry->command);
    NAME(entry->related);
    PLAIN(entry->kind);
    PLAIN(entry->time);
    PLAIN(entry->is_undone);
    code_digest(codec, &entry->before);
    code_digest(codec, &entry->after);
    if (codec->in && entry->kind >= ENTRY_KINDS)
        codec->in->failed = true;
}

static void code_open_run(const struct codec *codec, struct open_run *run)
{
    NAME(run->id);
    NAME(run->command);
    code_digest(codec, &run->start);
    PLAIN(run->is_outlived);
}

static void code_process(const struct codec *codec, pid_t *process)
{
    PLAIN(*process);
}

static void code_history(const struct codec *codec, struct history *history)
{
    LIST(history->entries, code_entry);
    LIST(history->open, code_open_run);
    code_digest(codec, &history->last);
    LIST(history->settings.unsaved, codec_name);
    PLAIN(history->settings.size);
    PLAIN(history->settings.retain_ms);
    LIST(history->hidden, codec_name);
    LIST(history->sessions, code_process);
    PLAIN(history->bytes_since_sweep);
    PLAIN(history->sweep_time);
    PLAIN(history->phase);
    if (history->phase != UNDO_NONE) {
        NAME(history->undo_id);
        NAME(history->undo_target);
    }
}

bool history_parse(struct history *history, struct bytes bytes)
{
    struct unpacker in = {bytes.data, bytes.length, false};
    code_history(&(struct codec){.in = &in}, history);
    return unpacked_whole(&in) && history->phase <= UNDO_MOVING &&
           (history->phase == UNDO_NONE || !strchr(history->undo_id, '/'));
}

int history_save(struct undo_store *store)
{
    scoped_buffer out = {0};
    buffer_add_string(&out, VERSION);
    code_history(&(struct codec){.out = &out}, &store->history);
    struct digest check = digest_of(out.data, out.length);
    buffer_add_string(&out, check.hex);
    while (store_write(store, "history", (struct bytes){out.data, out.length}, store->folder) < 0)
        if (!reserve_spend(store))
            return fail_errno(store->error, "cannot write to the undo store in %s",
                              project_state_path(store->project->top));
    return 0;
}

static int history_load(struct undo_store *store)
{
    scoped_buffer file = {0};
    const char *place = project_state_path(store->project->top);
    if (buffer_read_file(&file, store->folder, "history") < 0)
        return errno == ENOENT ? 0 : fail_errno(store->error, "cannot read the undo store in %s", place);
    const char *text = arena_bytes(buffer_text(&file), file.length);
    size_t start = strlen(VERSION), end = file.length - SHA256_HEX;
    if (starts_with(text, FORMAT) && !starts_with(text, VERSION))
        return fail(store->error,
                    "the undo store in %s is from another version of sbxrun; use that one, or delete "
                    "the store with sbxrun --forget",
                    place);
    if (file.length < start + SHA256_HEX || !same(digest_of(text, end).hex, text + end) ||
        !history_parse(&store->history, (struct bytes){text + start, end - start}))
        return fail(store->error, "the undo store in %s is damaged; sbxrun --forget deletes it", place);
    return 0;
}

static int open_subfolder(int parent, const char *name, struct error *error)
{
    int folder = mkdirat(parent, name, 0700) < 0 && errno != EEXIST
                     ? -1
                     : open_beneath(parent, name, O_RDONLY | O_DIRECTORY, 0);
    return folder < 0 ? fail_errno(error, "cannot make the undo store in %s", state_path()) : folder;
}

static int open_folder(const char *top, struct error *error)
{
    scoped_fd state = project_state_open(top, true, error);
    return state < 0 ? -1 : open_subfolder(state, STORE, error);
}

void settings_copy(struct undo_settings *to, const struct undo_settings *from)
{
    free(to->unsaved.items);
    *to = (struct undo_settings){.size = from->size, .retain_ms = from->retain_ms};
    FOR_EACH (pattern, from->unsaved)
        PUSH(to->unsaved, *pattern);
}

int store_open(struct undo_store *store, struct undo_project *project, struct error *error)
{
    *store = (struct undo_store){.project = project, .error = error, .objects = -1};
    if ((store->folder = open_folder(project->top, error)) < 0)
        return -1;
    if (TEMP_FAILURE_RETRY(flock(store->folder, LOCK_EX)) < 0)
        return fail_errno(error, "cannot lock the undo store");
    if ((store->objects = open_subfolder(store->folder, "objects", error)) < 0 || history_load(store) < 0)
        return -1;
    if ((store->follows_last_run = !project->settings.size))
        settings_copy(&project->settings, &store->history.settings);
    return 0;
}

void store_close(struct undo_store *store)
{
    close_fd(&store->objects);
    close_fd(&store->folder);
    free(store->history.entries.items);
    free(store->history.open.items);
    free(store->history.sessions.items);
    free(store->history.settings.unsaved.items);
    free(store->history.hidden.items);
}

static struct flock byte_of(const char *id)
{
    return (struct flock){
        .l_type = F_WRLCK, .l_start = strtoll(arena_format("%.15s", id), NULL, 16), .l_len = 1};
}

int undo_mark_running(const char *top, const char *id, struct error *error)
{
    struct flock byte = byte_of(id);
    scoped_fd folder = open_folder(top, error);
    if (folder < 0)
        return -1;
    scoped_fd file = openat(folder, "running", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return file < 0 || fcntl(file, F_SETLK, &byte) < 0 ? fail_errno(error, "cannot lock the undo store")
                                                       : take_fd(&file);
}

bool run_is_alive(const struct undo_store *store, const char *id)
{
    struct flock byte = byte_of(id);
    scoped_fd file = openat(store->folder, "running", O_RDWR | O_CLOEXEC);
    return file >= 0 && fcntl(file, F_GETLK, &byte) == 0 && byte.l_type != F_UNLCK;
}

static void expire(int state, const char *name)
{
    struct stat status;
    struct undo_project project = {.top = ""};
    struct error error;
    scoped_store store = {.project = &project,
                          .error = &error,
                          .objects = -1,
                          .folder = open_beneath(state, path_join(name, STORE), O_RDONLY | O_DIRECTORY, 0)};
    if (store.folder < 0 || flock(store.folder, LOCK_EX | LOCK_NB) < 0 ||
        fstatat(store.folder, "history", &status, 0) < 0 || history_load(&store) < 0 ||
        store.history.phase != UNDO_NONE ||
        time(NULL) - status.st_mtime <= (time_t)(store.history.settings.retain_ms / 1000))
        return;
    FOR_EACH (run, store.history.open)
        if (run_is_alive(&store, run->id))
            return;
    unlinkat(store.folder, "stamps", 0);
    unlinkat(store.folder, "reserve", 0);
    if (unlinkat(store.folder, "history", 0) == 0)
        remove_entry(store.folder, "objects");
}

void stores_expire(void)
{
    scoped_fd state = open(state_path(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped_dir projects = state < 0 ? NULL : open_listing(state, ".");
    for (struct dirent *project; projects && (project = next_entry(projects));)
        expire(state, project->d_name);
}

bool undo_has_history(const char *top)
{
    const char *state = project_state_path(top);
    return state && (access(path_join(state, STORE "/history"), F_OK) == 0 ||
                     (errno != ENOENT && errno != ENOTDIR && errno != EACCES));
}

int undo_forget(const char *top, struct error *error)
{
    const char *path = project_state_path(top);
    if (!path || (access(path, F_OK) < 0 && errno == ENOENT))
        return 0;
    struct undo_project project = {.top = top};
    scoped_store store;
    /* A damaged store is deleted too. */
    if (store_open(&store, &project, error) < 0 && store.folder < 0 && error->number != ENOSPC)
        return -1;
    FOR_EACH (run, store.history.open)
        if (run_is_alive(&store, run->id)) {
            error_set(error, EXIT_OWN_FAILURE, EBUSY, "a job is still running in %s (%.200s); end it first",
                      top, run->command);
            return -1;
        }
    if (store.history.phase != UNDO_NONE)
        finish_killed_undo(&store, &(struct undo_report){0});
    /* The history goes first, so that a kill leaves none that lacks its objects. */
    unlinkat(store.folder, "stamps", 0);
    unlinkat(store.folder, "history", 0);
    scoped_fd state = open(state_path(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    return remove_entry(state, path_name(path)) < 0 ? fail_errno(error, "cannot delete %s", path) : 0;
}
