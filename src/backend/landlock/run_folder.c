/* Run by the supervisor: makes and removes the host folder that holds a Landlock run's files. Other users can
 * write to the temporary folder, so each user's runs are in a folder that must be that user's own. */
#include "backend/landlock/run_folder.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/remove.h"

#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>

/* A socket's whole path has to fit in 108 bytes. */
enum { MAX_PLACE_BYTES = 40 };

/* A job must not be able to read the files of other runs. */
static bool is_given_to_job(const struct sandbox_spec *spec, const char *path)
{
    FOR_EACH (entry, spec->view) {
        const char *source = has_host_source(entry) ? entry->source : entry->original;
        if (source && (source = path_real(source)) && path_within(path, source))
            return true;
    }
    return spec->workspace.top && path_within(path, spec->workspace.top);
}

static int open_place(const struct sandbox_spec *spec, const char *temporary, const char **path)
{
    struct stat status;
    struct statvfs system;
    const char *real = temporary ? path_real(temporary) : NULL;
    if (!real || strlen(real) > MAX_PLACE_BYTES || statvfs(real, &system) < 0 || (system.f_flag & ST_NOEXEC))
        return -1;
    *path = arena_format("%s/sbxrun-%u", real, geteuid());
    if (is_given_to_job(spec, *path) || (mkdir(*path, 0711) < 0 && errno != EEXIST))
        return -1;
    scoped_fd place = open(*path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fstat(place, &status) < 0 || status.st_uid != geteuid() || fchmod(place, 0711) < 0)
        return -1;
    create_as_job(&spec->identity);
    bool is_reachable = stat(*path, &status) == 0;
    create_as_caller(&spec->identity);
    return is_reachable ? take_fd(&place) : -1;
}

static void remove_abandoned(int place)
{
    scoped_dir listing = open_listing(place, ".");
    for (struct dirent *entry; listing && (entry = next_entry(listing));) {
        scoped_fd folder = open_beneath(place, entry->d_name, O_RDONLY | O_DIRECTORY, 0);
        if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) == 0)
            remove_entry(place, entry->d_name);
    }
}

static int make_for_job(const struct identity *job, int folder, const char *name)
{
    return mkdirat(folder, name, 0700) < 0 || fchmodat(folder, name, 0700, 0) < 0
               ? -1
               : fchownat(folder, name, job->uid, job->gid, 0);
}

int run_folder_create(const struct sandbox_spec *spec, const char **path, struct error *error)
{
    const char *const candidates[] = {getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"}, *place_path = NULL;
    scoped_fd place = -1;
    for (size_t i = 0; place < 0 && i < LENGTH(candidates); i++)
        place = open_place(spec, candidates[i], &place_path);
    if (place < 0)
        return fail(error,
                    "run.isolation = landlock needs a folder for the job's files; set TMPDIR to a writable "
                    "one of at most %d bytes that allows programs to run, and that the job is not given",
                    MAX_PLACE_BYTES);
    /* Until the new folder is locked, another run would take it for an abandoned one. */
    if (TEMP_FAILURE_RETRY(flock(place, LOCK_EX)) < 0)
        return fail_errno(error, "cannot lock %s", place_path);
    remove_abandoned(place);
    *path = mkdtemp(arena_format("%s/XXXXXX", place_path));
    scoped_fd folder = *path ? open(*path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder < 0 || flock(folder, LOCK_EX) < 0 || fchmod(folder, 0711) < 0 ||
        make_for_job(&spec->identity, folder, "store") < 0 ||
        make_for_job(&spec->identity, folder, "scratch") < 0)
        return fail_errno(error, "cannot make a folder in %s", place_path);
    return take_fd(&folder);
}

int run_folder_remove(const char *path)
{
    scoped_fd place = open(path_parent(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return remove_entry(place, path_name(path));
}
