/* A project's sessions, which sbxrun-sh opens when it needs one. The project's state folder has a link for
 * each, from a hash of all that shaped its sandbox to its id. The id is random and never used again, so
 * another user cannot take the socket's name first. */
#include "run/session/internal.h"

#include "policy/profile/values.h"
#include "policy/tools/tools.h"
#include "util/cache.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/sha256.h"

#include <string.h>
#include <sys/file.h>

#define SESSIONS "sessions"
/* Each step shares a lock on this file until its process ends. */
#define STEPS "steps"

enum { MAX_JOIN_TRIES = 4, STEPS_TIMEOUT_MS = 10000, RETRY_MS = 10 };

static int open_sessions(const char *project, bool makes_it, struct error *error)
{
    scoped_fd state = project_state_open(project, makes_it, error);
    if (state < 0)
        return -1;
    if (makes_it)
        mkdirat(state, SESSIONS, 0700);
    int folder = open_beneath(state, SESSIONS, O_RDONLY | O_DIRECTORY, 0);
    return folder < 0 ? fail_errno(error, "cannot use %s/" SESSIONS, project_state_path(project)) : folder;
}

static void add_identity(struct buffer *out, const char *path)
{
    struct stat status = {0};
    (void)stat(path, &status);
    pack_number(out, status.st_dev);
    pack_number(out, status.st_ino);
}

static void make_key(const struct request *opening, char key[SHA256_HEX + 1])
{
    scoped_buffer facts = {0};
    struct sha256 hash;
    const struct profile *profile = &opening->profile;
    profile_pack(profile, &facts);
    FOR_EACH (name, profile->credentials.from_env)
        pack_text(&facts, variable(name->value));
    FOR_EACH (file, profile->credentials.from_file)
        pack_file_stamp(&facts, origin_path(&file->origin, file->value));
    add_identity(&facts, opening->workdir);
    add_identity(&facts, "/proc/self/ns/net");
    pack_file_stamp(&facts, "/proc/self/exe");
    tools_pack_choices(&facts, opening->workdir);
    sha256_start(&hash);
    sha256_add(&hash, facts.data, facts.length);
    sha256_end(&hash, key);
}

static bool read_id(int sessions, const char *key, char id[2 * ID_BYTES + 1])
{
    memset(id, 0, 2 * ID_BYTES + 1);
    return readlinkat(sessions, key, id, 2 * ID_BYTES) == 2 * ID_BYTES;
}

/* Of several calls that find `gone` at once, one opens the next session. */
static int replace(int sessions, const char *key, const char *gone, const struct request *opening,
                   struct error *error)
{
    char id[2 * ID_BYTES + 1];
    scoped_fd lock = openat(sessions, ".", O_RDONLY | O_CLOEXEC);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0)
        return fail_errno(error, "cannot lock the project's sessions");
    if (read_id(sessions, key, id) && !same(id, gone))
        return 0;
    cache_sweep(sessions, remove_file);
    unlinkat(sessions, key, 0);
    unlinkat(sessions, gone, 0);
    if (session_open(opening, 0, id, error) < 0)
        return -1;
    if (symlinkat(id, sessions, key) == 0)
        return 0;
    (void)fail_errno(error, "cannot record the project's session");
    session_close(id, &(struct error){0});
    return -1;
}

int project_session_join(const struct request *opening, struct request *request, struct error *error)
{
    char key[SHA256_HEX + 1], id[2 * ID_BYTES + 1];
    make_key(opening, key);
    scoped_fd sessions = open_sessions(opening->workdir, true, error);
    if (sessions < 0)
        return -1;
    for (int tries = 1;; tries++) {
        if (read_id(sessions, key, id)) {
            if (session_join(id, request, error) == 0) {
                flock(open_beneath(sessions, STEPS, O_RDONLY | O_CREAT, 0600), LOCK_SH | LOCK_NB);
                return 0;
            }
            /* EAGAIN: someone has taken a dead session's name, and accepts nobody. */
            if (error->number != ECONNREFUSED && error->number != EAGAIN)
                return -1;
        }
        if (tries == MAX_JOIN_TRIES)
            return fail(error, "the project's session ends as soon as it is opened; see session.idle");
        if (replace(sessions, key, id, opening, error) < 0)
            return -1;
    }
}

int project_session_open_notes(const char *project, const struct session *session)
{
    scoped_fd sessions = open_sessions(project, false, &(struct error){0});
    return open_beneath(sessions, session->id, O_RDWR | O_CREAT, 0600);
}

int project_sessions_close(const char *project, struct error *error)
{
    scoped_fd sessions = open_sessions(project, false, error);
    if (sessions < 0)
        return error->number == ENOENT ? 0 : -1;
    TEMP_FAILURE_RETRY(flock(sessions, LOCK_EX));
    scoped_dir listing = open_listing(sessions, ".");
    char id[2 * ID_BYTES + 1];
    for (struct dirent *entry; listing && (entry = next_entry(listing));)
        if (read_id(sessions, entry->d_name, id) && session_close(id, error) < 0 &&
            error->number != ECONNREFUSED)
            return -1;
    /* A step that was running still records what it changed. */
    scoped_fd steps = open_beneath(sessions, STEPS, O_RDONLY, 0);
    for (int waited = 0; steps >= 0 && flock(steps, LOCK_EX | LOCK_NB) < 0; waited += RETRY_MS) {
        if (waited >= STEPS_TIMEOUT_MS)
            return fail(error, "a command of sbxrun-sh has not ended in %s; end it first", project);
        usleep(RETRY_MS * 1000);
    }
    return 0;
}
