/* Looks into an image's folder. Its names, links and modes are untrusted, so the kernel resolves each path as
 * if that folder were the root. */
#include "policy/system/system.h"

#include "policy/tools/host_files.h"
#include "util/cache.h"
#include "util/fd.h"
#include "util/memo.h"
#include "util/walk.h"

#include <limits.h>
#include <pwd.h>
#include <stdlib.h>

enum { MAX_OPENED_FOLDERS = 200000 };

static const char *path_of_descriptor(int fd)
{
    char path[PATH_MAX];
    ssize_t length = readlink(arena_format("/proc/self/fd/%d", fd), path, sizeof path);
    return length < 0 ? NULL : arena_bytes(path, (size_t)length);
}

/* A session's steps see what the earlier ones installed. */
const char *image_resolve(const struct policy *policy, const char *path, struct stat *status)
{
    const struct session *session = policy->request->session;
    scoped_fd top = session ? fcntl(session->image_root, F_DUPFD_CLOEXEC, 0)
                            : open(policy->image.folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped_fd file = top < 0 ? -1 : open_in_root(top, path, O_PATH);
    if (file < 0 || fstat(file, status) < 0)
        return NULL;
    const char *real = path_of_descriptor(file), *start = path_of_descriptor(top);
    return !real || !start ? NULL : path_join("/", below(real, start) ? below(real, start) : "/");
}

const char *image_search_path(const struct policy *policy)
{
    const char *path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
    FOR_EACH (variable, policy->image.env)
        path = starts_with(*variable, "PATH=") ? *variable + strlen("PATH=") : path;
    FOR_EACH (variable, policy->request->profile.env)
        path = same(variable->label, "PATH") ? variable->value : path;
    return path;
}

static bool is_executable(const struct policy *policy, const char *path)
{
    struct stat status;
    return image_resolve(policy, path, &status) && S_ISREG(status.st_mode) && status.st_mode & 0111;
}

/* A profile's mount may put a program on the image's PATH. */
static bool is_mounted_program(const struct policy *policy, const char *path)
{
    FOR_EACH (entry, policy->spec.view) {
        const char *source = has_host_source(entry) ? entry->source : entry->original;
        if (entry->is_asked_for && source && path_within(path, entry->target) &&
            is_program(arena_format("%s%s", source, path + strlen(entry->target))))
            return true;
    }
    return false;
}

int image_find_program(const struct policy *policy, const char *name, const char **found, struct error *error)
{
    const char *search = image_search_path(policy);
    if (strchr(name, '/'))
        return is_executable(policy, *found = name) || is_mounted_program(policy, name)
                   ? 0
                   : fail_with(error, EXIT_NOT_FOUND, "the image has no program %s (run.root)", name);
    for (char *rest = arena_string(search), *folder; (folder = strsep(&rest, ":"));)
        if (*folder == '/' &&
            (is_executable(policy, *found = path_join(folder, name)) || is_mounted_program(policy, *found)))
            return 0;
    return fail_with(error, EXIT_NOT_FOUND,
                     "%s is not on the image's PATH (%.300s); give its full path in the image, or use an "
                     "image that has it (run.root)",
                     name, search);
}

/* By inode, since a bind mount gives a folder a second path. `path` need not exist yet. */
static bool holds(const struct stat *folder, const char *path)
{
    const char *real = NULL;
    while (!(real = path_real(path)) && !same(path, path_parent(path)))
        path = path_parent(path);
    while (real && !path_is_file(real, folder))
        real = same(real, "/") ? NULL : path_parent(real);
    return real;
}

/* Like a mount that the profile names, an image is not searched for secrets: a system is full of certificates
 * and test keys, and a project in it needs its .git. But it must not be a part of the caller's own system. */
int image_check_folder(const struct policy *policy, struct error *error)
{
    const char *folder = policy->image.folder;
    struct stat status;
    if (policy->image.digest)
        return 0;
    if (stat(folder, &status) < 0)
        return fail_errno(error, "cannot examine %s", folder);
    const struct passwd *user = getpwuid(geteuid());
    const char *const kept[][2] = {{"/etc", "the host's settings"},
                                   {getenv("HOME"), "your home folder"},
                                   {user ? user->pw_dir : NULL, "your home folder"},
                                   {"/home", "the home folders"},
                                   {cache_path(), "sbxrun's cache"},
                                   {memo_spare_path(), "sbxrun's cache"},
                                   {state_path(), "sbxrun's state"},
                                   {policy->request->profile.log.dir.value, "the audit log"}};
    for (size_t i = 0; i < LENGTH(kept); i++)
        if (kept[i][0] && holds(&status, kept[i][0]))
            return fail(error,
                        "%s holds %s (%s), and a job can read all of its image; give a folder that holds "
                        "only a system",
                        folder, kept[i][1], kept[i][0]);
    return 0;
}

static int list_folder(const struct walk_entry *entry, void *context, struct error *error)
{
    string_list *folders = context;
    if (entry->type != DT_DIR || entry->depth >= WALK_MAX_DEPTH ||
        faccessat(entry->folder, entry->name, R_OK | X_OK, AT_EACCESS) < 0)
        return WALK_SKIP;
    if (folders->count == MAX_OPENED_FOLDERS)
        return fail(error, "it has more than %d folders, and is not yours to write in; give it as an archive",
                    MAX_OPENED_FOLDERS);
    PUSH(*folders, arena_string(entry->path));
    return WALK_ENTER;
}

/* To examine every folder would take longer than a run, so two stand for all. */
static bool job_can_write(const struct policy *policy, const struct view_entry *root)
{
    const struct identity *job = &policy->spec.identity;
    struct stat status;
    if (job->switched ? !root->is_private : root->owner != job->uid || root->group != job->gid)
        return false;
    for (const char *const *path = (const char *const[]){"/", "/usr/bin", NULL}; *path; path++)
        if (image_resolve(policy, *path, &status) &&
            (status.st_uid != root->owner || !(status.st_mode & S_IWUSR)))
            return false;
    return true;
}

int image_add_root(struct policy *policy, struct error *error)
{
    const struct request *request = policy->request;
    struct view_entry root = {.target = "/", .source = policy->image.folder, .is_folder = true};
    view bound = {0};
    if (!request->session && view_bind(&bound, root.source, root.target, "run.root", error) < 0)
        return -1;
    root = bound.count ? bound.items[0] : root;
    free(bound.items);
    root.kind = VIEW_LAYER;
    root.reason = "run.root";
    root.upper = "image";
    root.search = SEARCH_NOTHING;
    root.is_in_given_root = request->session;
    /* Root's job is made the owner, unless a first try has shown that this host cannot do that. */
    root.is_private = !request->lacks_overlay;
    scoped_fd top = request->session || job_can_write(policy, &root)
                        ? -1
                        : open(root.source, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top >= 0 &&
        walk_folder(top, &(struct walk){.visit = list_folder, .context = &root.opened_folders}, error) < 0)
        return fail_within(error, "run.root: %s", root.source);
    PUSH(policy->spec.view, root);
    return 0;
}
