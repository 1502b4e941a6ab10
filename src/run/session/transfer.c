/* Run by a worker, outside the sandbox: writes or reads a file of a session. The path is untrusted, and the
 * job may change any name meanwhile, so each is opened beneath the session's own mounts, through no link. */
#include "run/session/transfer.h"

#include "run/run.h"
#include "run/session/internal.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/units.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct place {
    int top;
    const char *path; /* beneath `top` */
    bool is_input;
};

static bool has_link_to_out(const struct session *session)
{
    char target[sizeof OUT_FOLDER + 1] = "";
    scoped_fd job = open_beneath(session->scratch, SCRATCH_JOB, O_PATH | O_DIRECTORY, 0);
    return readlinkat(job, "out", target, sizeof target - 1) > 0 && same(target, OUT_FOLDER);
}

/* What lies under a mount is not what the job sees. */
static int check_not_covered(const struct session *session, const char *own, struct error *error)
{
    string_list points = {0};
    int outcome = records_list_mount_points(session, &points, error);
    FOR_EACH (point, points)
        if (path_within(own, *point))
            outcome = fail(error, "the profile mounts or hides " JOB_FOLDER "/%.200s", *point);
    free(points.items);
    return outcome;
}

static const char *below_job(const struct session *session, const char *path)
{
    const char *own = below(path, session->job_folder);
    return own ? own : below(path, JOB_FOLDER);
}

static int locate(const struct session *session, const char *given, struct place *place, struct error *error)
{
    if (strlen(given) >= PATH_MAX)
        return fail(error, "the path is too long");
    const char *start = session->image_start ? session->image_start : JOB_FOLDER;
    const char *path = path_tidy(path_join(start, given)), *rest;
    const char *own = below_job(session, path);
    *place = (struct place){.top = session->scratch};
    if (own && is_within_input(&session->inputs, own))
        *place = (struct place){session->copies, path_join(INPUTS_KEPT, own), true};
    else if ((rest = own ? below(own, "out") : below(path, OUT_FOLDER)) && (!own || has_link_to_out(session)))
        place->path = path_join(SCRATCH_OUT, rest);
    else if (own && check_not_covered(session, own, error) < 0)
        return -1;
    else if (own)
        place->path = path_join(SCRATCH_JOB, own);
    else if ((rest = below(path, "/tmp")))
        place->path = path_join(SCRATCH_TMP, rest);
    else if (below(path, start))
        *place = (struct place){session->image_root, path + 1, false};
    else
        return fail(error, "%.200s is not a file within %.200s, " OUT_FOLDER " or /tmp", path, start);
    return 0;
}

static int fail_at(const char *action, const char *path, struct error *error)
{
    return errno == ELOOP ? fail(error, "%.200s is or passes through a link; give the file's own path", path)
                          : fail_errno(error, "cannot %s %.200s", action, path);
}

/* The file appears whole or not at all, and keeps the mode of the one that it replaces. */
static int replace_file(const struct place *place, struct bytes content)
{
    struct stat old;
    char id[2 * ID_BYTES + 1];
    const char *name = path_name(place->path);
    scoped_fd folder = open_parent_beneath(place->top, place->path, 0755);
    if (folder < 0)
        return -1;
    bool exists = fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && S_ISLNK(old.st_mode)) {
        errno = ELOOP;
        return -1;
    }
    random_id(id);
    const char *temporary = arena_format(".sbxrun-%s", id);
    scoped_fd file = open_beneath(folder, temporary, O_WRONLY | O_CREAT | O_EXCL,
                                  exists && S_ISREG(old.st_mode) ? old.st_mode & 0777 : 0644);
    if (file < 0)
        return -1;
    if (write_all(file, content.data, content.length) == 0 && renameat(folder, temporary, folder, name) == 0)
        return 0;
    int cause = errno;
    unlinkat(folder, temporary, 0);
    errno = cause;
    return -1;
}

static int write_file(const struct request *request, const char *path, struct bytes content,
                      struct error *error)
{
    struct place place;
    uint64_t most = request->profile.limits.input.value;
    if (locate(request->session, path, &place, error) < 0)
        return -1;
    if (place.is_input)
        return fail(error, "%.200s is a read-only input; choose another path", path);
    if (content.length > most)
        return fail(error, "the file is larger than %s (limits.input)", format_size(most).text);
    mode_t callers_mask = umask(0);
    create_as_job(&request->session->identity);
    int outcome = replace_file(&place, content) < 0 ? fail_at("write", path, error) : 0;
    create_as_caller(&request->session->identity);
    umask(callers_mask);
    return outcome;
}

static int read_file(const struct request *request, const char *path, const char *shown,
                     struct buffer *content, struct error *error)
{
    struct place place;
    struct stat status;
    if (locate(request->session, path, &place, error) < 0)
        return -1;
    scoped_fd file = open_beneath(place.top, place.path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (file < 0 || fstat(file, &status) < 0)
        return fail_at("read", path, error);
    if (!S_ISREG(status.st_mode))
        return fail(error, "%.200s is not a regular file", path);
    int outcome = (uint64_t)status.st_size > content->limit ? 0 : buffer_read(content, file);
    if ((uint64_t)status.st_size > content->limit || content->overflowed)
        return fail(error, "%.200s is larger than %s; compress or split it", shown,
                    format_size(content->limit).text);
    return outcome < 0 ? fail_at("read", path, error) : 0;
}

/* The path in the real project that this names; or NULL. */
static const char *in_project(const struct session *session, const char *given)
{
    const char *own = session->is_in_place && strlen(given) < PATH_MAX
                          ? below_job(session, path_tidy(path_join(JOB_FOLDER, given)))
                          : NULL;
    return own ? path_join(session->job_folder, own) : NULL;
}

/* Only a job touches the real project, so that the covers, the limits and the undo all apply. The content
 * passes through a file in /tmp. The script gets the project's file as $1, and that one as $2. */
static int copy_in_step(const struct request *request, const char *script, const char *path, const char *copy,
                        struct result *result, struct error *error)
{
    const char *args[] = {"-c", arena_format("PATH=/usr/bin:/bin; %s", script), "sh", path, copy};
    static struct result own;
    struct request step = *request;
    if (request->kind != JOB_COMMAND)
        return fail(error, "the session works in place, and this server was started without --in-place");
    step.name = "/bin/sh";
    step.args = (string_list){args, LENGTH(args)};
    step.profile.output.require.count = 0;
    result_init(&own);
    run(&step, &own);
    FOR_EACH (warning, own.warnings)
        PUSH(result->warnings, *warning);
    scoped_buffer said = {0};
    capture_render(&own.err, &said);
    return own.status == STATUS_OK
               ? 0
               : fail(error, "%.500s", own.status == STATUS_FAILED && said.length ? said.data : own.message);
}

static const char *name_copy(void)
{
    char id[2 * ID_BYTES + 1];
    random_id(id);
    return arena_format("/tmp/.sbxrun-%s", id);
}

static void remove_copy(const struct session *session, const char *copy)
{
    scoped_fd folder = open_beneath(session->scratch, SCRATCH_TMP, O_PATH | O_DIRECTORY, 0);
    unlinkat(folder, path_name(copy), 0);
}

int session_write_file(const struct request *request, const char *path, struct bytes content,
                       struct result *result, struct error *error)
{
    const char *real = in_project(request->session, path), *copy = name_copy();
    int outcome = write_file(request, real ? copy : path, content, error);
    if (!real || outcome < 0)
        return outcome;
    outcome = copy_in_step(request, "mkdir -p \"${1%/*}\" && cat \"$2\" >\"$1\"", real, copy, result, error);
    remove_copy(request->session, copy);
    return outcome;
}

int session_read_file(const struct request *request, const char *path, struct buffer *content,
                      struct result *result, struct error *error)
{
    const char *real = in_project(request->session, path), *copy = name_copy();
    if (!real)
        return read_file(request, path, path, content, error);
    const char *script = arena_format("head -c %zu \"$1\" >\"$2\"", content->limit + 1);
    int outcome = copy_in_step(request, script, real, copy, result, error) < 0
                      ? -1
                      : read_file(request, copy, path, content, error);
    remove_copy(request->session, copy);
    return outcome;
}
