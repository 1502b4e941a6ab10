/* Decides whether a step's FILE or ARG is a file of the session's work tree. The session's copy is then used,
 * since an earlier step may have changed, made or deleted it. */
#include "policy/internal.h"

#include "util/fd.h"
#include "util/path.h"

#include <limits.h>
#include <string.h>

/* The absolute path, with links followed in as much of its folder as the host has. */
static const char *locate(const char *path)
{
    const char *rest = path_name(path), *folder = path_parent(path), *real;
    for (; !(real = path_real(folder)); folder = path_parent(folder)) {
        if (same(folder, ".") || same(folder, "/"))
            return "";
        rest = arena_format("%s/%s", path_name(folder), rest);
    }
    return path_tidy(arena_format("%s/%s", real, rest));
}

bool is_within_input(const input_list *inputs, const char *path)
{
    FOR_EACH (input, *inputs)
        if (path_within(path, input->target))
            return true;
    return false;
}

static bool was_in_tree(const struct session *session, const char *path)
{
    return session->tree_files.length && memmem(session->tree_files.data, session->tree_files.length,
                                                arena_format("%c%s", 0, path), strlen(path) + 2);
}

static bool is_sessions_own(const struct session *session, const char *path, const char *host_path)
{
    struct stat status;
    scoped_fd job = open_beneath(session->scratch, SCRATCH_JOB, O_PATH, 0);
    scoped_fd entry = open_within(job, path, O_PATH | O_NOFOLLOW);
    /* If a step has barred the way, the file may well be there. */
    if (entry < 0 || fstat(entry, &status) < 0)
        return errno == EACCES || errno == EXDEV || was_in_tree(session, path);
    /* A link out of the tree leads to nothing in the session, and names a file of the host's. */
    const char *real = S_ISLNK(status.st_mode) ? path_real(host_path) : NULL;
    if (real && !path_within(real, session->work_tree))
        return false;
    return !S_ISDIR(status.st_mode) || was_in_tree(session, path);
}

const char *session_tree_path(const struct policy *policy, const char *path)
{
    const struct session *session = policy->request->session;
    if (!session || !session->work_tree || session->is_in_place || strlen(path) >= PATH_MAX)
        return NULL;
    const char *placed = below(locate(path), session->work_tree);
    /* No step can have changed an input, so that is copied afresh. */
    return placed && is_sessions_own(session, placed, path) && !is_within_input(&session->inputs, placed) &&
                   !is_within_input(&policy->spec.inputs, placed)
               ? placed
               : NULL;
}
