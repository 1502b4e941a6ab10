/* Finds the caller's files that no job gets (the audit log, the cache, other runs' data and credentials), and
 * keeps them out of the view. */
#include "policy/internal.h"

#include "policy/profile/values.h"
#include "util/cache.h"
#include "util/memo.h"
#include "util/path.h"
#include "workspace/exclusions.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A path that is missing, or that the caller cannot reach, does not lead the job to anything. */
static void note_failure(struct policy *policy, const char *path)
{
    if (errno != ENOENT && errno != ENOTDIR && errno != EACCES) {
        policy->unexamined.path = path;
        policy->unexamined.error = errno;
    }
}

static const char *real_path(struct policy *policy, const char *path)
{
    const char *real = path_real(path);
    if (!real)
        note_failure(policy, path);
    return real;
}

static void exclude(struct policy *policy, const char *path, const char *credential)
{
    struct stat status;
    if (!path)
        return;
    if (stat(path, &status) < 0)
        note_failure(policy, path);
    else if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
        PUSH(policy->spec.workspace.exclusions, (struct exclusion){.path = real_path(policy, path),
                                                                   .credential = credential,
                                                                   .device = status.st_dev,
                                                                   .inode = status.st_ino,
                                                                   .is_folder = S_ISDIR(status.st_mode)});
}

static bool holds(const char *folder, const char *path)
{
    const char *real = folder ? path_real(folder) : NULL;
    return real && path_within(path, real);
}

/* An exclusion makes every copy slower, so the cache is one only where the job is given a folder around it.
 */
static void exclude_cache(struct policy *policy, const char *place)
{
    const struct request *request = policy->request;
    const struct profile *profile = &request->profile;
    const list_setting *mounts[] = {&profile->read_only, &profile->optional, &profile->layers};
    string_list folders = {0};
    if (request->workdir || policy->spec.workspace.top)
        PUSH(folders, request->workdir ? request->workdir : policy->spec.workspace.top);
    FOR_EACH (path, request->input_paths)
        PUSH(folders, *path);
    for (size_t i = 0; i < LENGTH(mounts); i++)
        FOR_EACH (mount, *mounts[i])
            if (!is_built_in(mount->origin.kind))
                PUSH(folders, mount_rule_parse(mount).source);
    const char *cache = folders.count && place ? path_real(place) : NULL;
    FOR_EACH (exclusion, policy->spec.workspace.exclusions)
        cache = cache && exclusion->path && same(exclusion->path, cache) ? NULL : cache;
    for (size_t i = 0; cache && i < folders.count; i++)
        if (holds(folders.items[i], cache)) {
            exclude(policy, cache, NULL);
            break;
        }
    free(folders.items);
}

static void exclude_caches(struct policy *policy)
{
    exclude_cache(policy, cache_path());
    exclude_cache(policy, state_path());
    exclude_cache(policy, memo_spare_path());
}

void exclusions_find(struct policy *policy)
{
    const struct profile *profile = &policy->request->profile;
    struct hiding *hiding = &policy->spec.workspace.hidden;
    FOR_EACH (pattern, profile->hide)
        PUSH(*(is_built_in(pattern->origin.kind) ? &hiding->built_in_hide : &hiding->hide), pattern->value);
    FOR_EACH (pattern, profile->show)
        PUSH(hiding->show, pattern->value);
    FOR_EACH (file, profile->credentials.from_file)
        exclude(policy, *file->value ? origin_path(&file->origin, file->value) : NULL, file->label);
    exclude(policy, profile->log.dir.value, NULL);
    FOR_EACH (path, policy->request->others_data)
        exclude(policy, *path, NULL);
    exclude_caches(policy);
}

/* What is left of `path` after the source: "" for the source itself, or NULL if it does not hold the path. */
static const char *place_within(struct policy *policy, const char *source, const char *path)
{
    const char *real = source ? real_path(policy, source) : NULL;
    return real && path_within(path, real) ? path + strlen(real) : NULL;
}

static bool is_copied(struct policy *policy, const char *path)
{
    const char *rest = place_within(policy, policy->request->workdir, path);
    bool is_copied = rest && !is_within_hidden(&policy->spec.workspace.hidden, rest + 1);
    FOR_EACH (input, policy->spec.inputs)
        is_copied |= place_within(policy, input->source, path) != NULL;
    return is_copied;
}

static void mask(struct view_entry *layer, const char *path)
{
    size_t kept = 0;
    FOR_EACH (masked, layer->masked)
        if (path_within(path, *masked))
            return;
    FOR_EACH (masked, layer->masked)
        if (!path_within(*masked, path))
            layer->masked.items[kept++] = *masked;
    layer->masked.count = kept;
    PUSH(layer->masked, path);
}

typedef ARRAY(struct stat) status_list;

/* The path and each folder above it. Empty if one cannot be examined. */
static status_list stat_upwards(const char *path)
{
    status_list found = {0};
    for (bool is_last = false; !is_last; path = path_parent(path)) {
        struct stat status;
        is_last = same(path, "/");
        if (stat(path, &status) < 0)
            return (status_list){found.items, 0};
        PUSH(found, status);
    }
    return found;
}

/* It spares finding the real path of each mount. */
static bool may_hold(const struct view_entry *entry, const status_list *upwards)
{
    FOR_EACH (status, *upwards)
        if (status->st_dev == entry->device && status->st_ino == entry->inode)
            return true;
    return !upwards->count || !entry->is_system;
}

int exclusions_apply_to_view(struct policy *policy, struct error *error)
{
    size_t entries = policy->spec.view.count;
    exclude_caches(policy); /* this run may have made them */
    FOR_EACH (exclusion, policy->spec.workspace.exclusions) {
        if (exclusion->credential && exclusion->path && is_copied(policy, exclusion->path))
            return refuse_credential(exclusion, error);
        status_list upwards = exclusion->path ? stat_upwards(exclusion->path) : (status_list){0};
        for (size_t i = 0; exclusion->path && i < entries; i++) {
            struct view_entry *entry = &policy->spec.view.items[i];
            const char *rest = has_host_source(entry) && may_hold(entry, &upwards)
                                   ? place_within(policy, entry->source, exclusion->path)
                                   : NULL;
            if (rest && exclusion->credential)
                return refuse_credential(exclusion, error);
            if (rest && *rest && entry->kind == VIEW_LAYER)
                mask(entry, rest + 1);
            /* A profile that mounts the folder itself has asked for it. */
            else if (rest && *rest && !view_shows_copy_at(policy, entry, exclusion->path))
                view_cover(policy, arena_format("%s%s", entry->target, rest), exclusion->is_folder,
                           "other runs' data");
        }
        free(upwards.items);
    }
    errno = policy->unexamined.error;
    return errno
               ? fail_errno(error, "cannot examine %s, to keep credentials and other runs' data from the job",
                            policy->unexamined.path)
               : 0;
}
