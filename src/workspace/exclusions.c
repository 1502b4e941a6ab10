#include "workspace/exclusions.h"

#include "policy/internal.h"
#include "policy/profile/values.h"
#include "util/buffer.h"
#include "util/path.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

bool is_hidden(const list_setting *hidden, const char *path)
{
    const char *name = path_name(path);
    FOR_EACH (pattern, *hidden) {
        const char *tail = name;
        for (const char *slash = pattern->value; (slash = strchr(slash, '/')) && tail > path; slash++)
            for (tail--; tail > path && tail[-1] != '/';)
                tail--;
        if (fnmatch(pattern->value, tail, FNM_PATHNAME) == 0)
            return true;
    }
    return false;
}

bool is_within_hidden(const list_setting *hidden, const char *path)
{
    scoped_buffer above = {0};
    buffer_add_string(&above, path);
    while (above.length && !is_hidden(hidden, above.data)) {
        const char *slash = strrchr(above.data, '/');
        buffer_truncate(&above, slash ? (size_t)(slash - above.data) : 0);
    }
    return above.length > 0;
}

static void exclude(struct spec *spec, const char *path, const char *credential)
{
    struct stat status;
    if (path && stat(path, &status) == 0 && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        PUSH(spec->exclusions, (struct exclusion){.path = path_real(path),
                                                  .credential = credential,
                                                  .device = status.st_dev,
                                                  .inode = status.st_ino,
                                                  .is_folder = S_ISDIR(status.st_mode)});
}

void exclusions_find(struct spec *spec)
{
    const struct profile *profile = &spec->request->profile;
    FOR_EACH (file, profile->credentials.from_file)
        exclude(spec, *file->value ? origin_path(&file->origin, file->value) : NULL, file->label);
    exclude(spec, profile->log.dir.value, NULL);
    FOR_EACH (path, spec->request->others_data)
        exclude(spec, *path, NULL);
}

static int refuse_credential(const struct exclusion *file, struct error *error)
{
    return fail(error, "[credential %s]: the job could read %s; move it out of what the job is given",
                file->credential, file->path ? file->path : "its file");
}

int entry_is_excluded(const struct spec *spec, int folder, const char *name, struct error *error)
{
    struct stat status;
    if (spec->exclusions.count && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        FOR_EACH (exclusion, spec->exclusions)
            if (exclusion->device == status.st_dev && exclusion->inode == status.st_ino)
                return exclusion->credential ? refuse_credential(exclusion, error) : 1;
    return 0;
}

int path_is_excluded(const struct spec *spec, const char *top, const char *path, struct error *error)
{
    scoped_buffer whole = {0};
    int outcome = 0;
    /* The top itself may be the log's folder. */
    if (fnmatch("sbxrun-*.jsonl", path, FNM_PATHNAME) == 0)
        outcome = entry_is_excluded(spec, AT_FDCWD, top, error);
    for (const char *end = path; spec->exclusions.count && outcome == 0 && *end;) {
        end = strchrnul(end + 1, '/');
        buffer_truncate(&whole, 0);
        buffer_format(&whole, "%s/%.*s", top, (int)(end - path), path);
        outcome = entry_is_excluded(spec, AT_FDCWD, whole.data, error);
    }
    return outcome;
}

int tree_path_is_excluded(const struct spec *spec, const char *path, struct error *error)
{
    if (is_within_hidden(&spec->request->profile.hide, path))
        return 1;
    return spec->work_tree ? path_is_excluded(spec, spec->work_tree, path, error) : 0;
}

/* What is left of `path` after the source: "" for the source itself, or NULL if it does not hold the path. */
static const char *place_within(const char *source, const char *path)
{
    const char *real = source ? path_real(source) : NULL;
    return real && path_within(path, real) ? path + strlen(real) : NULL;
}

static bool is_copied(const struct spec *spec, const char *path)
{
    const char *rest = place_within(spec->request->workdir, path);
    bool is_copied = rest && !is_within_hidden(&spec->request->profile.hide, rest + 1);
    FOR_EACH (input, spec->inputs)
        is_copied |= place_within(input->source, path) != NULL;
    return is_copied;
}

int exclusions_apply_to_view(struct spec *spec, struct error *error)
{
    size_t steps = spec->view.count;
    FOR_EACH (exclusion, spec->exclusions) {
        if (exclusion->credential && exclusion->path && is_copied(spec, exclusion->path))
            return refuse_credential(exclusion, error);
        for (size_t i = 0; exclusion->path && i < steps; i++) {
            const struct view_entry *step = &spec->view.items[i];
            const char *rest = step->kind == VIEW_BIND ? place_within(step->source, exclusion->path) : NULL;
            if (rest && exclusion->credential)
                return refuse_credential(exclusion, error);
            /* A profile that mounts the folder itself has asked for it. */
            if (rest && *rest && !view_shows_copy_at(spec, step, exclusion->path))
                view_cover(spec, arena_format("%s%s", step->target, rest), exclusion->is_folder,
                           "other runs' data");
        }
    }
    return 0;
}
