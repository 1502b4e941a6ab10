/* Run by a step's supervisor: finds the file that will run when FILE is the session's own, so that the audit
 * log can hash it. Its type, its size and the links on the way to it are an earlier job's work. */
#include "run/session/internal.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/units.h"

#include <limits.h>
#include <string.h>

enum { MAX_LINKS = 40 };

/* Whether the job will see at this path what the scratch space has there. */
static bool is_in_scratch(const struct policy *policy, const char *path)
{
    const char *own = below_job_folder(&policy->spec, path);
    if (!own)
        return path_within(policy->spec.job_folder, path);
    FOR_EACH (entry, policy->spec.view)
        if (below_job_folder(&policy->spec, entry->target) && path_within(path, entry->target))
            return false;
    return !is_within_input(&policy->spec.inputs, own) && !is_within_input(&policy->spec.earlier_inputs, own);
}

/* Follows links as the job would, to a path in the scratch. NULL if they leave the session's own files, or
 * never end. */
static const char *resolve(const struct policy *policy)
{
    const char *done = policy->spec.job_folder;
    unsigned links = 0;
    for (char *rest = arena_string(policy->spec.job_file); rest;) {
        char target[PATH_MAX] = "";
        const char *next = path_tidy(path_join(done, strsep(&rest, "/")));
        next = same(next, JOB_FOLDER) ? policy->spec.job_folder : next;
        const char *own = below_job_folder(&policy->spec, next);
        if (links > MAX_LINKS || strlen(next) >= PATH_MAX || !is_in_scratch(policy, next))
            return NULL;
        if (!own || readlinkat(policy->request->session->scratch, path_join(SCRATCH_JOB, own), target,
                               sizeof target - 1) < 0) {
            done = next;
            continue;
        }
        links++;
        done = target[0] == '/' ? "/" : done;
        rest = arena_format("%s%s%s", target, rest ? "/" : "", rest ? rest : "");
    }
    const char *own = below_job_folder(&policy->spec, done);
    return own ? path_join(SCRATCH_JOB, own) : NULL;
}

int job_file_find(const struct policy *policy, struct error *error)
{
    struct session *session = policy->request->session;
    struct stat status;
    const char *name = policy->spec.job_file, *path = resolve(policy);
    if (!path)
        return fail(error,
                    "the job file " JOB_FOLDER
                    "/%s leads to no file of the session's work tree; run it with -x",
                    name);
    session->job_file = path;
    scoped_fd file = open_beneath(session->scratch, session->job_file, O_RDONLY | O_NONBLOCK, 0);
    if (file < 0 || fstat(file, &status) < 0)
        return fail_errno(
            error, "cannot read the job file " JOB_FOLDER "/%s in the session (-i brings in the host's)",
            name);
    if (!S_ISREG(status.st_mode))
        return fail(error, "the job file " JOB_FOLDER "/%s is not a regular file in the session", name);
    if ((uint64_t)status.st_size > policy->spec.limits.input)
        return fail(error, "the job file is larger than %s (limits.input)",
                    format_size(policy->spec.limits.input).text);
    return 0;
}
