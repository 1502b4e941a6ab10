/* Decides which host folders the job gets under an overlay, and what is masked in each. */
#include "policy/internal.h"

#include "core/filter.h"
#include "policy/secrets/search.h"
#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/sha256.h"
#include "util/units.h"
#include "workspace/exclusions.h"

#include <stdlib.h>
#include <string.h>

/* A smaller folder is copied in about the time that a layer takes. */
enum { LARGE_ENTRIES = 256, LARGE_BYTES = 16 << 20 };
/* This leaves room for the other mounts. */
enum { MAX_VIEW_WITH_LAYERS = MAX_MOUNTS / 2 };

struct survey {
    const struct sandbox_spec *spec;
    const char *prefix; /* its path in the work tree, or NULL */
    struct stat top;
    uint64_t entries, bytes;
    string_list masked;
    bool is_unfit;
};

/* The same in each step of a session. */
static const char *scratch_name(const char *target)
{
    char hex[SHA256_HEX + 1];
    sha256_of(target, strlen(target), hex);
    return arena_format("layer-%.16s", hex);
}

const char *layer_writes_path(const char *target)
{
    return path_join(scratch_name(target), "upper");
}

static bool may_have_overlays(const struct policy *policy)
{
    return !policy->request->lacks_overlay && !policy->request->keeps_files &&
           policy->spec.isolation != ISOLATION_MICROVM && policy->spec.isolation != ISOLATION_LANDLOCK &&
           !policy->spec.has_foreign_listener;
}

/* The job can only write to what is its own. Root's job can be made the owner of anything. */
static bool can_overlay(const struct policy *policy, const struct view_entry *entry)
{
    const struct identity *job = &policy->spec.identity;
    return entry->is_folder && may_have_overlays(policy) &&
           (job->switched || (entry->owner == job->uid && entry->group == job->gid));
}

/* Only there can the supervisor rename or remove a layer's top folder. A session keeps a copy. */
static bool overlay_is_like_copy(const struct policy *policy)
{
    return policy->spec.isolation == ISOLATION_NAMESPACE && !policy->request->session;
}

/* A layer has its own list of what is left out, so it is mounted with SEARCH_NOTHING. */
static void make_layer(struct view_entry *entry, string_list masked)
{
    entry->kind = VIEW_LAYER;
    entry->upper = scratch_name(entry->target);
    entry->masked = masked;
    entry->is_private = true;
}

static int survey_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    struct survey *survey = context;
    struct stat status = {0};
    scoped_buffer path = {0};
    if (++survey->entries > MAX_STAGED_ENTRIES)
        return fail(error, "it holds more than %d entries", MAX_STAGED_ENTRIES);
    if (survey->prefix) {
        buffer_add_string(&path, survey->prefix);
        buffer_add_string(&path, entry->path);
    }
    int is_left_out =
        entry->type == DT_SOCK || entry->type == DT_FIFO || entry->type == DT_CHR || entry->type == DT_BLK ||
                (survey->prefix && is_among_paths(&survey->spec->workspace.hidden.found, path.data))
            ? 1
            : entry_is_excluded(survey->spec, entry->folder, entry->name, error);
    if (is_left_out > 0)
        PUSH(survey->masked, arena_string(entry->path));
    if (is_left_out)
        return is_left_out < 0 ? -1 : WALK_SKIP;
    /* To examine every file would take longer than the rest of the walk. */
    if (entry->type != DT_DIR && survey->entries >= LARGE_ENTRIES)
        return WALK_SKIP;
    if (fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return WALK_SKIP;
    survey->bytes += (uint64_t)status.st_size;
    /* An overlay does not show what is mounted within its folder. */
    survey->is_unfit = status.st_uid != survey->top.st_uid || status.st_gid != survey->top.st_gid ||
                       (entry->type == DT_DIR && status.st_dev != survey->top.st_dev);
    return survey->is_unfit ? -1 : WALK_ENTER;
}

/* Makes a layer of the entry if that pays. Whatever the walk fails on, the copy will report. */
static bool try_layer(struct policy *policy, struct view_entry *entry, const char *prefix)
{
    struct survey survey = {.spec = &policy->spec, .prefix = prefix};
    struct error ignored;
    if (!can_overlay(policy, entry) || !overlay_is_like_copy(policy) ||
        policy->spec.view.count > MAX_VIEW_WITH_LAYERS)
        return false;
    scoped_fd folder = open(entry->source, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fstat(folder, &survey.top) < 0 ||
        walk_folder(folder, &(struct walk){.visit = survey_entry, .context = &survey}, &ignored) < 0 ||
        (survey.entries < LARGE_ENTRIES && survey.bytes < LARGE_BYTES)) {
        free(survey.masked.items);
        return false;
    }
    make_layer(entry, survey.masked);
    policy->spec.filter |= FILTER_LAYERS;
    return true;
}

static int offer_layer(struct policy *policy, const char *path, struct error *error)
{
    const char *source = path_join(policy->spec.workspace.top, path), *target = path_join(JOB_FOLDER, path),
               *real;
    struct stat status;
    if (lstat(source, &status) < 0 || !S_ISDIR(status.st_mode) || !(real = path_real(source)) ||
        !same(real, source))
        return 0;
    FOR_EACH (entry, policy->spec.view)
        if (entry->kind == VIEW_LAYER && path_within(target, entry->target))
            return 0;
    int is_excluded = tree_path_is_excluded(&policy->spec, path, error);
    struct view_entry *entry = is_excluded ? NULL
                                           : view_mount(policy, source, target, SEARCH_NOTHING,
                                                        "a large dependency or build folder", error);
    if (entry && !try_layer(policy, entry, arena_format("%s/", path)))
        policy->spec.view.count--;
    return entry || is_excluded > 0 ? 0 : -1;
}

bool is_rebuilt_folder(const char *folder)
{
    static const char *const signs[] = {"pyvenv.cfg",     "conda-meta",    "CACHEDIR.TAG",
                                        "CMakeCache.txt", "meson-private", "build.ninja"};
    bool has_sign = is_rebuilt_name(path_name(folder));
    for (size_t i = 0; !has_sign && i < LENGTH(signs); i++)
        has_sign = has(folder, signs[i]);
    return has_sign;
}

/* A mask goes by the path, so a rename on the host would uncover what it hides. A folder with a secret in it
 * is therefore copied, and only its subfolders can be layers. */
int view_offer_tree_layer(struct policy *policy, const char *path, const string_list *secrets,
                          struct error *error)
{
    const char *source = path_join(policy->spec.workspace.top, path);
    if (!is_rebuilt_folder(source))
        return 0;
    if (!first_path_within(secrets, path))
        return offer_layer(policy, path, error);
    string_list names = names_in(source);
    FOR_EACH (name, names)
        if (!first_path_within(secrets, path_join(path, *name)) &&
            offer_layer(policy, path_join(path, *name), error) < 0)
            return -1;
    return 0;
}

int view_offer_layer(struct policy *policy, const char *source, const char *target, const char *reason,
                     struct error *error)
{
    struct stat status;
    if (!may_have_overlays(policy) || policy->spec.view.count > MAX_VIEW_WITH_LAYERS ||
        stat(source, &status) < 0 || !S_ISDIR(status.st_mode))
        return 0;
    struct view_entry *entry = view_mount(policy, source, target, SEARCH_NOTHING, reason, error);
    if (entry)
        make_layer(entry, (string_list){0});
    return entry ? 0 : -1;
}

void view_add_empty_scratch(struct policy *policy, const char *target, const char *reason)
{
    const struct session *session = policy->request->session;
    const char *name = scratch_name(arena_format("%s/", target));
    if (!session || faccessat(session->scratch, name, F_OK, 0) == 0)
        view_add(policy, VIEW_SCRATCH, target, name, reason)->is_folder = true;
}

int view_add_layer_or_copy(struct policy *policy, const char *source, const char *target, const char *reason,
                           struct error *error)
{
    struct view_entry *entry = view_mount(policy, source, target, SEARCH_NOTHING, reason, error);
    if (!entry)
        return -1;
    if (!entry->is_folder && entry_is_excluded(&policy->spec, AT_FDCWD, path_real(source), error) < 0)
        return -1;
    entry->is_asked_for = true;
    if (!try_layer(policy, entry, NULL)) {
        entry->kind = VIEW_SCRATCH;
        entry->source = scratch_name(target);
        entry->original = policy->request->session ? NULL : source;
    }
    return 0;
}

int view_add_layer(struct policy *policy, const char *source, const char *target, const char *reason,
                   string_list masked, struct error *error)
{
    struct view_entry *entry = view_mount(policy, source, target, SEARCH_NOTHING, reason, error);
    struct stat status;
    if (!entry)
        return -1;
    if (can_overlay(policy, entry)) {
        make_layer(entry, masked);
        return 0;
    }
    FOR_EACH (path, masked)
        if (lstat(path_join(source, *path), &status) == 0 && !S_ISLNK(status.st_mode))
            view_cover(policy, path_join(target, *path), S_ISDIR(status.st_mode), reason);
    return 0;
}
