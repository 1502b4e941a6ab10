/* Run by the supervisor: has the caller's git make the patch.
 *
 * The changed files are the job's, so git never sees them as files. They become two commits in an empty,
 * bare repository of our own, where no attribute, filter or setting of anyone's applies. */
#include "output/changes/internal.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/signals.h"
#include "util/temporary_folder.h"
#include "util/terminal_filter.h"
#include "workspace/git.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

static void add_quoted(struct buffer *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            buffer_format(out, "\\%03o", *at);
        else
            buffer_add(out, at, 1);
}

/* git apply reads a path as starting at the top of the repository, and skips one outside its own folder. */
static int write_header(const struct changes *changes, int stream, const char *path, mode_t mode,
                        uint64_t size)
{
    scoped_buffer header = {0};
    buffer_format(&header, "M %s inline \"", S_ISLNK(mode) ? "120000" : mode & S_IXUSR ? "100755" : "100644");
    add_quoted(&header, changes->prefix);
    add_quoted(&header, path);
    buffer_format(&header, "\"\ndata %" PRIu64 "\n", size);
    return write_all(stream, header.data, header.length);
}

static int write_old_file(const struct changes *changes, int stream, const struct change *change)
{
    if (!change->before)
        return 0;
    struct bytes content = job_snapshot_content(changes->snapshot, change->before);
    return write_header(changes, stream, change->path, change->before->mode, content.length) < 0
               ? -1
               : write_all(stream, content.data, content.length);
}

static int write_new_file(const struct changes *changes, int stream, const struct change *change)
{
    char target[PATH_MAX];
    if (!change->mode)
        return 0;
    scoped_fd file =
        open_beneath(changes->job, change->path, S_ISLNK(change->mode) ? O_PATH | O_NOFOLLOW : O_RDONLY, 0);
    if (file < 0 || write_header(changes, stream, change->path, change->mode, change->size) < 0)
        return -1;
    if (!S_ISLNK(change->mode))
        return send_exactly(stream, file, change->size);
    return readlinkat(file, "", target, sizeof target) == (ssize_t)change->size
               ? write_all(stream, target, change->size)
               : -1;
}

/* In the format of git fast-import. */
static int write_commit(struct changes *changes, int stream, const char *name,
                        int (*write_file)(const struct changes *, int, const struct change *))
{
    const char *header = arena_format("commit refs/%s\ncommitter <> 0 +0000\ndata 0\n", name);
    int outcome = write_all(stream, header, strlen(header));
    FOR_EACH (change, changes->list) {
        if (await_cancel(changes->caller, -1, changes->result))
            return fail(&changes->error, "cancelled");
        outcome = outcome < 0 ? -1 : write_file(changes, stream, change);
    }
    return outcome < 0 ? fail_errno(&changes->error, "cannot write to a temporary folder (TMPDIR)") : 0;
}

/* Some versions of git apply misread a folder name that ends in a space, unless the path is in quotes. A
 * prefix that needs them puts every path in quotes. */
static bool needs_quoted_names(const struct changes *changes)
{
    FOR_EACH (change, changes->list)
        if (strstr(change->path, " /"))
            return true;
    return strstr(changes->prefix, " /");
}

static int make_patch(struct changes *changes, const char *folder, int *patch)
{
    struct error *error = &changes->error;
    const char *const environment[] = {"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1",
                                       arena_format("GIT_DEFAULT_HASH=%s", changes->object_format),
                                       "PATH=/usr/bin:/bin", NULL};
    static const char *const init[] = {"init", "--quiet", "--bare", "--template=", NULL};
    static const char *const import[] = {"--git-dir=.",
                                         "-c",
                                         "core.ignoreCase=false",
                                         "-c",
                                         "core.fsync=none",
                                         "-c",
                                         "pack.compression=0",
                                         "-c",
                                         "fastimport.unpackLimit=0",
                                         "fast-import",
                                         "--quiet",
                                         "--depth=0",
                                         NULL};
    bool quotes = needs_quoted_names(changes);
    const char *const diff[] = {"--git-dir=.",
                                "diff-tree",
                                "--patch",
                                "--binary",
                                "--full-index",
                                "--no-renames",
                                quotes ? "--src-prefix=a\"/" : "--src-prefix=a/",
                                quotes ? "--dst-prefix=b\"/" : "--dst-prefix=b/",
                                "refs/start",
                                "refs/end",
                                NULL};
    struct repository repository = {.program = changes->spec->workspace.git, .folder = folder};
    int flags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;
    scoped_fd stream = open(arena_format("%s/stream", folder), flags, 0600);
    if (stream < 0 || (*patch = open(arena_format("%s/patch", folder), flags, 0600)) < 0)
        return fail_errno(error, "cannot write to a temporary folder (TMPDIR)");
    if (git_run(&repository, &(struct git_command){init, environment, stream, *patch, 0}, error) < 0 ||
        write_commit(changes, stream, "start", write_old_file) < 0 ||
        write_commit(changes, stream, "end", write_new_file) < 0 ||
        git_run(&repository, &(struct git_command){import, environment, stream, *patch, 0}, error) < 0)
        return -1;
    return git_run(&repository, &(struct git_command){diff, environment, stream, *patch, 0}, error);
}

/* A reader that takes nothing must not keep us from a cancellation. */
static int send_bytes(struct changes *changes, const struct buffer *bytes)
{
    const struct caller *caller = changes->caller;
    for (size_t done = 0; done < bytes->length;) {
        struct pollfd fds[] = {{caller->patch_fd, POLLOUT, 0}, {caller->signal_fd, POLLIN, 0}};
        poll(fds, LENGTH(fds), -1);
        if (await_cancel(caller, -1, changes->result))
            return fail(&changes->error, "cancelled");
        ssize_t wrote = write_briefly(caller->patch_fd, bytes->data + done, bytes->length - done);
        if (wrote < 0)
            return fail_errno(&changes->error, "cannot write it");
        done += (size_t)wrote;
    }
    return 0;
}

static int send_patch(struct changes *changes, int patch)
{
    static char chunk[65536];
    struct terminal_filter filter = {0};
    bool is_terminal = isatty(changes->caller->patch_fd);
    int outcome = 0;
    for (ssize_t got = 1; got && outcome == 0;) {
        scoped_buffer bytes = {0};
        if ((got = read_some(patch, chunk, sizeof chunk)) < 0)
            outcome = fail_errno(&changes->error, "cannot read git's answer");
        else if (!is_terminal)
            buffer_add(&bytes, chunk, (size_t)got);
        else if (got)
            terminal_filter_add(&filter, chunk, (size_t)got, &bytes);
        else
            terminal_filter_end(&filter, &bytes);
        outcome = outcome < 0 ? -1 : send_bytes(changes, &bytes);
    }
    buffer_free(&filter.partial);
    return outcome;
}

int changes_write_patch(struct changes *changes)
{
    if (!changes->list.count)
        return 0;
    struct temporary_folder folder;
    scoped_fd patch = -1;
    struct stat before = {0};
    int to = changes->caller->patch_fd;
    int outcome = temporary_folder_make(&folder, "diff", &changes->error) < 0
                      ? -1
                      : make_patch(changes, folder.path, &patch);
    temporary_folder_remove(&folder);
    fstat(to, &before);
    if (outcome < 0 || send_patch(changes, patch) == 0)
        return outcome;
    /* git apply might take a part of a patch for the whole. */
    if (S_ISREG(before.st_mode) && ftruncate(to, before.st_size) < 0)
        return fail_within(&changes->error, "a part of it remains");
    return -1;
}
