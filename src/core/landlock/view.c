/* The view as a table that stands for mounts: it maps the job's paths to the host's, and back. This only lets
 * programs find their files. It is no wall, so a race against it gains nothing that Landlock refuses. */
#include "core/landlock/internal.h"

#include "util/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

mount_list mounts;
static const char *generated_root, *inputs;

static int compare_mounts(const void *a, const void *b)
{
    return path_compare(((const struct mount *)a)->target, ((const struct mount *)b)->target);
}

/* The first mount at or after the path. */
static struct mount *lower_bound(const char *path)
{
    size_t low = 0, high = mounts.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (path_compare(mounts.items[middle].target, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return mounts.items + low;
}

static bool is_within(const struct mount *mount, const char *folder)
{
    return mount < mounts.items + mounts.count && path_within(mount->target, folder);
}

struct mount *mount_at(const char *target)
{
    struct mount *mount = lower_bound(target);
    return is_within(mount, target) && same(mount->target, target) ? mount : NULL;
}

bool has_mounts_within(const char *folder)
{
    return is_within(lower_bound(folder) + !!mount_at(folder), folder);
}

static struct mount *mount_around(const char *path, size_t *length)
{
    char folder[PATH_MAX];
    strcpy(folder, path); // NOLINT(clang-analyzer-security.insecureAPI.strcpy): of the same size
    for (char *end = strchr(folder, '\0'); end && end > folder; end = strrchr(folder, '/')) {
        *end = '\0';
        struct mount *mount = mount_at(folder);
        *length = (size_t)(end - folder);
        if (mount)
            return mount;
    }
    *length = 0;
    return NULL;
}

static bool stat_placeholder(const struct mount *input, struct stat *status)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" SCRATCH_JOB "%s", tracer->scratch,
             input->target + strlen(tracer->setup.spec->job_folder));
    return lstat(path, status) == 0;
}

/* A step of a live session takes an input away by removing the empty entry under it, as it would a mount. */
static bool is_replaced(const struct mount *mount)
{
    struct stat now;
    return mount->placeholder &&
           (!stat_placeholder(mount, &now) || now.st_ino != mount->placeholder->st_ino ||
            memcmp(&now.st_ctim, &mount->placeholder->st_ctim, sizeof now.st_ctim) != 0);
}

static const struct mount *current_mount_around(const char *path, size_t *length)
{
    struct mount *mount;
    while ((mount = mount_around(path, length)) && is_replaced(mount))
        memmove(mount, mount + 1, (size_t)(mounts.items + --mounts.count - mount) * sizeof *mount);
    return mount;
}

int view_to_host(const char *path, char host[PATH_MAX], enum area *area)
{
    size_t length;
    const struct mount *mount = current_mount_around(path, &length);
    *area = mount ? mount->area : AREA_GENERATED;
    return snprintf(host, PATH_MAX, "%s%s", mount ? mount->host : generated_root, path + length) < PATH_MAX
               ? 0
               : -ENAMETOOLONG;
}

bool view_from_host(const char *host, char path[PATH_MAX])
{
    const char *from = NULL, *to = NULL;
    if (path_within(host, generated_root))
        from = generated_root, to = same(host, from) ? "/" : "";
    else if (path_within(host, inputs))
        from = inputs, to = tracer->setup.spec->job_folder;
    else if (path_within(host, "/proc"))
        from = to = "";
    else
        FOR_EACH (entry, tracer->setup.spec->view) {
            const struct mount *mount = mount_at(entry->target);
            /* Where a folder is shown twice, the shorter name is the usual one. */
            if (mount && path_within(host, mount->host) &&
                (!from || strlen(mount->host) > strlen(from) ||
                 (same(mount->host, from) && strlen(mount->target) < strlen(to))))
                from = mount->host, to = mount->target;
        }
    return from && snprintf(path, PATH_MAX, "%s%s", to, host + strlen(from)) < PATH_MAX;
}

/* Makes the entry under `top`, or an empty one in its place, so that a listing shows it. */
static int make_entry(const char *top, const char *path, const struct mount *mount)
{
    const struct view_entry *entry = mount->entry;
    scoped_fd folder = open(top, O_PATH | O_CLOEXEC);
    scoped_fd parent = open_parent_beneath(folder, path, 0755);
    if (entry && entry->kind == VIEW_LINK)
        return symlinkat(entry->source, parent, path_name(path));
    if (mount->is_folder)
        return mkdirat(parent, path_name(path), 0755);
    scoped_fd file = open_beneath(parent, path_name(path), O_WRONLY | O_CREAT | O_EXCL, 0444);
    if (file < 0 || mount->area != AREA_GENERATED || !entry || top != generated_root)
        return MIN(file, 0);
    struct bytes content = generated_content(tracer->setup.resources, entry);
    return write_all(file, content.data, content.length);
}

/* Most jobs read few of the generated files, so each is written when it or its folder is first used. */
void view_generate(const char *folder)
{
    static bool has_root;
    for (struct mount *mount = lower_bound(folder); is_within(mount, folder); mount++) {
        if (!has_root)
            make_store_folder(STORE_GENERATED);
        has_root = true;
        if (!mount->is_made && mount->entry)
            make_entry(generated_root, mount->target + 1, mount);
        mount->is_made = true;
    }
}

static const char *real_source(const struct view_entry *entry)
{
    const char *real = path_real(entry->source);
    bool is_usable = real && access(real, entry->is_folder ? R_OK | X_OK : R_OK) == 0;
    if (!is_usable && (entry->is_private || entry->is_asked_for || !real))
        must_for(-1,
                 tracer->setup.spec->identity.switched
                     ? "give root's job, which runs as another user, what only root can reach; move it, or "
                       "make it readable by all:"
                     : "give the job",
                 entry->source);
    return real;
}

static void add_entry(const struct view_entry *entry)
{
    struct mount mount = {entry->target,
                          arena_format("%s%s", generated_root, entry->target),
                          AREA_GENERATED,
                          entry,
                          entry->is_folder,
                          false,
                          NULL};
    if (entry->kind == VIEW_SCRATCH) {
        mount.host = path_join(tracer->scratch, entry->source);
        mount.area = AREA_WRITABLE;
    } else if (entry->kind == VIEW_DEVICE) {
        /* A container may lack /dev/tty. */
        if (!(mount.host = path_real(entry->source)))
            return;
        mount.area = AREA_DEVICE;
    } else if (entry->kind == VIEW_PROGRAM) {
        mount.host = path_join(tracer->store, STORE_PROGRAM);
        mount.area = AREA_READ_ONLY;
    } else if (entry->kind == VIEW_BIND) {
        mount.host = real_source(entry);
        mount.area = AREA_READ_ONLY;
    }
    errno = ENOTSUP;
    must_for(entry->kind == VIEW_LAYER ? -1 : 0, "make a layer of", entry->source);
    PUSH(mounts, mount);
}

static void add_inputs(const input_list *list)
{
    FOR_EACH (input, *list)
        PUSH(mounts, (struct mount){path_join(tracer->setup.spec->job_folder, input->target),
                                    path_join(inputs, input->target), AREA_READ_ONLY, NULL, input->is_folder,
                                    true, NULL});
}

static void note_placeholders(void)
{
    FOR_EACH (mount, mounts)
        if (!mount->entry && !stat_placeholder(mount, mount->placeholder = arena_alloc(sizeof(struct stat))))
            mount->placeholder = NULL;
}

void view_start(void)
{
    const struct sandbox_spec *spec = tracer->setup.spec;
    generated_root = path_join(tracer->store, STORE_GENERATED);
    inputs = path_join(tracer->store, spec->workspace.mounted_inputs);
    FOR_EACH (entry, spec->view)
        add_entry(entry);
    add_inputs(&spec->earlier_inputs);
    add_inputs(&spec->inputs);
    SORT(mounts, compare_mounts);
    FOR_EACH (mount, mounts) {
        size_t length;
        const struct mount *around = mount_around(path_parent(mount->target), &length);
        if (around && around->area == AREA_WRITABLE &&
            make_entry(around->host, mount->target + length + 1, mount) < 0)
            must_for(errno == EEXIST ? 0 : -1, "make a place for", mount->target);
    }
    if (spec->shares_files)
        note_placeholders();
    if (spec->links_out && symlink(OUT_FOLDER, path_join(tracer->scratch, SCRATCH_JOB "/out")) < 0)
        must(errno == EEXIST ? 0 : -1, "link " JOB_FOLDER "/out");
}
