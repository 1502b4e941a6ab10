/* Finds the project of a call. A job can make a .git or a link in its own project, and neither may lead a
 * later call to another. */
#include "frontend/shell/internal.h"

#include "policy/policy.h"
#include "policy/tools/host_files.h"
#include "util/cache.h"
#include "util/fd.h"
#include "util/path.h"

#include <string.h>

#define NAME_IT "name the project with SBXRUN_PROJECT"

bool passes_through(const char *path, const char *project)
{
    for (const char *real; !same(path, "/"); path = path_parent(path))
        if ((real = path_real(path)) && path_within(real, project))
            return true;
    return false;
}

static bool has_had_jobs(const char *folder)
{
    const char *state = project_state_path(folder);
    return state && access(state, F_OK) == 0;
}

/* Anyone can make one in a folder such as /tmp. */
static bool has_git(const char *folder)
{
    struct stat own, git;
    return lstat(path_join(folder, ".git"), &git) == 0 && stat(folder, &own) == 0 &&
           (!(own.st_mode & S_IWOTH) || git.st_uid == own.st_uid);
}

static const char *nearest(const char *folder, bool (*fits)(const char *))
{
    while (folder && !fits(folder))
        folder = folder_above(folder);
    return folder && project_check(folder, &(struct error){0}) == 0 ? folder : NULL;
}

static int search_from(const char *start, const char **project, struct error *error)
{
    const char *repository = nearest(start, has_git);
    const char *earlier = nearest(repository, has_had_jobs);
    *project = earlier ? earlier : repository ? repository : start;
    /* The outer folder may just as well hold many projects, which must not reach one another. */
    if (earlier && !has_git(earlier))
        return fail(error, "%s lies within %s, where a job could have made its .git; " NAME_IT, repository,
                    earlier);
    return 0;
}

/* PWD has the way by which a shell came here. */
static int check_way_here(const char *here, struct error *error)
{
    const char *way = folder_from("PWD", here), *real = path_real(way);
    for (const char *at = real && same(real, here) && !same(way, here) ? way : NULL; at;
         at = folder_above(at))
        if ((real = path_real(at)) && !path_within(here, real) && has_had_jobs(real))
            return fail(error, "%s leaves the project %s by a link, which a job could have made; " NAME_IT,
                        way, real);
    return 0;
}

int shell_find_project(struct shell_call *call, struct error *error)
{
    const char *named = variable("SBXRUN_PROJECT"), *here = path_real(".");
    const char *start = path_join(call->start ? call->start : ".", named ? named : ".");
    if (!here)
        return fail_errno(error, "cannot find the current folder");
    if (!(call->project = path_real(start)))
        return fail_errno(error, "%scannot use %s", named ? "SBXRUN_PROJECT: " : "", start);
    if (!named && (check_way_here(here, error) < 0 || search_from(call->project, &call->project, error) < 0))
        return -1;
    if (project_check(call->project, error) < 0)
        return -1;
    if (strstr(arena_format("%s/", call->project), "/.git/"))
        return fail(error, "%s is a part of a .git folder; " NAME_IT, call->project);
    /* A command that ran in another folder than the caller's could do harm there. */
    if (!path_within(here, call->project))
        return fail(error, "the current folder, %s, is not in the project %s; " NAME_IT, here, call->project);
    return 0;
}
