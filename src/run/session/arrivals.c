/* Takes the host's changed files into a session. Each is first copied beside the records, under the rules of
 * the first copy, so what is compared is what arrives. */
#include "run/session/files.h"

#include "output/live_file.h"
#include "policy/session_files.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/remove.h"
#include "workspace/exclusions.h"
#include "workspace/path_warning.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define ARRIVING "arriving"

/* A file or link. Its mode is 0 if there is none. */
struct version {
    mode_t mode;
    struct bytes content;
};

struct arrival {
    const struct session *session;
    struct policy policy;
    struct copier copier;
    int source, destination;
    struct job_snapshot originals, updates;
    string_list conflicts, failures;
    struct error first_failure;
};

static int read_version(int folder, const char *path, struct version *version, struct buffer *content)
{
    struct stat status;
    char target[PATH_MAX];
    *version = (struct version){0};
    scoped_fd entry = open_beneath(folder, path, O_PATH | O_NOFOLLOW, 0);
    if (entry < 0 || fstat(entry, &status) < 0)
        return errno == ENOENT ? 0 : -1;
    if (S_ISLNK(status.st_mode)) {
        ssize_t length = readlinkat(entry, "", target, sizeof target);
        buffer_add(content, target, (size_t)MAX(length, 0));
    } else {
        scoped_fd file = S_ISREG(status.st_mode) ? reopen_to_read(entry) : -1;
        if (file < 0 || buffer_read(content, file) < 0)
            return -1;
    }
    *version = (struct version){status.st_mode, {buffer_text(content), content->length}};
    return 0;
}

static bool are_alike(struct version a, struct version b)
{
    return !((a.mode ^ b.mode) & (S_IFMT | S_IXUSR)) && a.content.length == b.content.length &&
           (!a.content.length || memcmp(a.content.data, b.content.data, a.content.length) == 0);
}

static int stat_beneath(int folder, const char *path, struct stat *status)
{
    scoped_fd entry = open_beneath(folder, path, O_PATH | O_NOFOLLOW, 0);
    return entry < 0 ? -1 : fstat(entry, status);
}

/* The file has the time of its arrival, so that make sees it as new. Python's cache goes by the size and the
 * whole second, so one of those has to differ. */
static int write_content(int file, struct version new, const struct stat *old)
{
    struct stat now;
    if (file < 0 || write_all(file, new.content.data, new.content.length) < 0 ||
        ftruncate(file, (off_t) new.content.length) < 0 || fchmod(file, new.mode & 0777) < 0 ||
        fstat(file, &now) < 0)
        return -1;
    struct timespec later = {.tv_sec = old->st_mtime + 1};
    bool looks_old =
        now.st_size == old->st_size && now.st_mtime <= old->st_mtime && old->st_mtime <= now.st_mtime + 60;
    return looks_old ? futimens(file, (struct timespec[]){later, later}) : 0;
}

static int put(int top, const char *path, struct version new)
{
    char id[2 * ID_BYTES + 1];
    struct stat old = {0};
    random_id(id);
    const char *draft = arena_format(".sbxrun-%s", id);
    scoped_fd parent = open_parent_beneath(top, path, 0755);
    if (parent < 0)
        return -1;
    fstatat(parent, path_name(path), &old, AT_SYMLINK_NOFOLLOW);
    scoped_fd file = S_ISLNK(new.mode) ? -1 : open_beneath(parent, draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if ((S_ISLNK(new.mode) ? symlinkat(new.content.data, parent, draft) : write_content(file, new, &old)) ==
            0 &&
        renameat(parent, draft, parent, path_name(path)) == 0)
        return 0;
    int number = errno;
    unlinkat(parent, draft, 0);
    errno = number;
    return -1;
}

/* With each folder above it that is left empty, and that the host no longer has. */
static int take_away(const struct arrival *arrival, const char *path)
{
    struct stat status;
    for (int flags = 0;; flags = AT_REMOVEDIR) {
        scoped_fd parent = open_beneath(arrival->destination, path_parent(path), O_PATH | O_DIRECTORY, 0);
        if (parent < 0 || unlinkat(parent, path_name(path), flags) < 0)
            return flags || errno == ENOENT ? 0 : -1;
        if (!strchr(path, '/'))
            return 0;
        path = path_parent(path);
        if (stat_beneath(arrival->source, path, &status) == 0 && S_ISDIR(status.st_mode))
            return 0;
    }
}

static int install(const struct arrival *arrival, const char *path, struct version new)
{
    create_as_job(&arrival->session->identity);
    int outcome = new.mode ? put(arrival->destination, path, new) : take_away(arrival, path);
    create_as_caller(&arrival->session->identity);
    return outcome;
}

/* Returns 1 with the host's version, or 0 if the session may not have it. `name` is its path in /job. */
static int fetch(struct arrival *arrival, const struct file_stamp *changed, const char *name,
                 struct version *new, struct buffer *content, struct error *error)
{
    const struct sandbox_spec *spec = &arrival->policy.spec;
    *new = (struct version){0};
    if (!changed->inode)
        return 1;
    if (is_within_hidden(&spec->workspace.hidden, name)) {
        PUSH(arrival->copier.hidden, name);
        return 0;
    }
    int is_excluded = path_is_excluded(spec, spec->workspace.top, changed->path, error);
    if (is_excluded)
        return MIN(is_excluded, 0);
    if (copy_tree_entry(&arrival->copier, arrival->source, changed->path, error) < 0)
        return -1;
    return read_version(arrival->copier.top, changed->path, new, content) < 0
               ? fail_errno(error, "cannot read the copy of %s", name)
               : new->mode != 0;
}

static int merge_path(struct arrival *arrival, const struct file_stamp *changed, struct error *error)
{
    const char *path = changed->path;
    struct version new, own, old = {0};
    struct stat status = {0};
    scoped_buffer new_content = {0};
    FOR_EACH (mount_point, arrival->originals.mount_points)
        if (path_within(path, *mount_point))
            return 0;
    int is_given = fetch(arrival, changed, path, &new, &new_content, error);
    if (is_given <= 0)
        return is_given;
    const struct snapshot_entry *original = job_snapshot_find(&arrival->originals, path);
    bool is_known = !original || original->has_content;
    if (original && is_known)
        old = (struct version){original->mode, job_snapshot_content(&arrival->originals, original)};
    if (is_known && are_alike(new, old))
        return 0;
    scoped_buffer own_content = {.limit = MAX(new.content.length, old.content.length) + 1};
    bool is_read = read_version(arrival->destination, path, &own, &own_content) == 0;
    if (!is_read || !are_alike(own, new)) {
        bool is_untouched = is_known ? is_read && are_alike(own, old)
                                     : stat_beneath(arrival->destination, path, &status) == 0 &&
                                           looks_untouched(original, &status);
        if (!is_untouched) {
            PUSH(arrival->conflicts, path);
            return 0;
        }
        if (install(arrival, path, new) < 0)
            return fail_errno(error, "cannot write it in the session");
    }
    stat_beneath(arrival->destination, path, &status);
    struct snapshot_entry update = {path, new.mode, new.content.length, .modified = status.st_mtim};
    /* What git ignores does not come back, so its content is not worth keeping. */
    if (new.mode && is_known &&originals_add(arrival->session, &update, new.content) < 0)
        return fail_errno(error, "cannot keep the session's records");
    PUSH(arrival->updates.entries, update);
    return 0;
}

static void note_failure(struct arrival *arrival, struct file_stamp *changed, const char *name,
                         const struct error *error)
{
    if (!arrival->failures.count)
        arrival->first_failure = *error;
    PUSH(arrival->failures, name);
    changed->mark = true;
}

static int begin(struct arrival *arrival, struct error *error)
{
    const struct sandbox_spec *spec = &arrival->policy.spec;
    arrival->copier = (struct copier){.spec = spec,
                                      .top = records_make_folder(arrival->session, ARRIVING),
                                      .copied.start = read_clock(CLOCK_REALTIME_COARSE)};
    return arrival->copier.top < 0 ? fail_errno(error, "cannot make room for them") : 0;
}

static void end(struct arrival *arrival, struct result *result)
{
    warn_of_hidden(&result->warnings, arrival->copier.hidden);
    warn_of_paths(&result->warnings, "changed both on the host and in the session", arrival->conflicts,
                  "the session keeps its own version");
    warn_of_paths(&result->warnings, "the session lacks the host's changes to", arrival->failures,
                  arrival->first_failure.text);
    close_fd(&arrival->copier.top);
    remove_entry(arrival->session->copies, ARRIVING);
    free(arrival->copier.copied.files.items);
    free(arrival->copier.dangling_links.items);
    free(arrival->originals.entries.items);
    free(arrival->originals.mount_points.items);
    free(arrival->updates.entries.items);
    /* So that a file's time tells what has arrived from what the step writes. */
    stamps_await_tick();
}

int arrivals_merge_tree(const struct request *request, stamp_list *changed, struct result *result,
                        struct error *error)
{
    const struct session *session = request->session;
    scoped_fd tree = open_through_no_link(session->work_tree, O_PATH | O_DIRECTORY);
    scoped_fd job = open_beneath(session->scratch, SCRATCH_JOB, O_PATH | O_DIRECTORY, 0);
    struct arrival arrival = {.session = session, .source = tree, .destination = job};
    if (policy_make_for_session_tree(&arrival.policy, request, error) < 0 ||
        originals_read(session, &arrival.originals, error) < 0 || begin(&arrival, error) < 0)
        return -1;
    FOR_EACH (path, *changed)
        if (merge_path(&arrival, path, error) < 0)
            note_failure(&arrival, path, path->path, error);
    int outcome = originals_update(session, &arrival.originals, &arrival.updates) < 0 ||
                          records_rebase(session, &arrival.updates, arrival.copier.top) < 0
                      ? fail_errno(error, "cannot keep the session's records")
                      : 0;
    end(&arrival, result);
    return outcome;
}

/* The file may be mounted, so it is written in place. */
static int replace_file(struct arrival *arrival, const struct input *input, struct error *error)
{
    struct version new;
    struct stat old;
    struct input source = *input;
    scoped_buffer content = {0};
    source.through_no_link = true;
    if (input->was_listed &&
        is_within_hidden(&arrival->policy.spec.workspace.hidden, path_name(input->source))) {
        PUSH(arrival->copier.hidden, input->target);
        return 0;
    }
    if (copy_input(&arrival->copier, &source, error) < 0)
        return -1;
    scoped_fd entry = open_beneath(arrival->destination, "", O_PATH, 0);
    if (read_version(arrival->copier.top, input->target, &new, &content) < 0 ||
        stat_beneath(entry, input->target, &old) < 0 || fchmodat(entry, input->target, 0600, 0) < 0)
        return fail_errno(error, "cannot read its copy");
    scoped_fd file = open_beneath(entry, input->target, O_WRONLY, 0);
    return write_content(file, new, &old) < 0 ? fail_errno(error, "cannot write it in the session") : 0;
}

static int replace_in_folder(struct arrival *arrival, const struct file_stamp *changed, const char *name,
                             struct error *error)
{
    struct version new;
    scoped_buffer content = {0};
    int is_given = fetch(arrival, changed, changed->path, &new, &content, error);
    return is_given <= 0                              ? is_given
           : install(arrival, changed->path, new) < 0 ? fail_errno(error, "cannot write %s", name)
                                                      : 0;
}

int arrivals_replace_input(const struct request *request, const struct input *input, stamp_list *changed,
                           struct result *result, struct error *error)
{
    const struct session *session = request->session;
    if (!input->is_folder && !changed->items->inode) {
        PUSH(result->warnings,
             arena_format("the input %s is gone from the host; the session keeps its copy", input->target));
        return 0;
    }
    scoped_fd source = input->is_folder ? open_through_no_link(input->source, O_PATH | O_DIRECTORY) : -1;
    scoped_fd kept =
        open_beneath(session->copies, input->is_folder ? path_join(INPUTS_KEPT, input->target) : INPUTS_KEPT,
                     O_PATH | O_DIRECTORY, 0);
    struct arrival arrival = {.session = session, .source = source, .destination = kept};
    if (policy_make_for_session_input(&arrival.policy, request, input, error) < 0 ||
        begin(&arrival, error) < 0)
        return -1;
    FOR_EACH (path, *changed) {
        const char *name = input->is_folder ? path_join(input->target, path->path) : input->target;
        if (!is_hidden_by_user(&arrival.policy.spec.workspace.hidden, name) || !input->is_folder)
            if ((input->is_folder ? replace_in_folder(&arrival, path, name, error)
                                  : replace_file(&arrival, input, error)) < 0)
                note_failure(&arrival, path, name, error);
    }
    end(&arrival, result);
    return 0;
}
