/* Finds an image's folder in the cache, and unpacks the image if it is not there.
 *
 * An archive is first unpacked as a layer is, which leaves a layout. A memo keeps what was read from a path,
 * so that the next start reads neither. */
#include "image/internal.h"

#include "util/fd.h"
#include "util/memo.h"
#include "util/path.h"
#include "util/remove.h"

static bool recall(const struct image_cache *cache, const struct memo *memo, struct image *image)
{
    string_list answer = {0};
    if (!memo_recall(memo, &answer) || answer.count < 2)
        return false;
    *image = (struct image){.digest = answer.items[0], .workdir = *answer.items[1] ? answer.items[1] : NULL};
    for (size_t i = 2; i < answer.count; i++)
        PUSH(image->env, answer.items[i]);
    return image_cache_use(cache, image);
}

static void remember(const struct memo *memo, const struct image *image)
{
    string_list answer = {0};
    PUSH(answer, image->digest);
    PUSH(answer, image->workdir ? image->workdir : "");
    FOR_EACH (variable, image->env)
        PUSH(answer, *variable);
    memo_keep(memo, &answer);
}

/* Sets `*size` to an archive's. */
static int open_layout(const char *path, const struct draft *draft, uint64_t *size, struct error *error)
{
    struct stat status;
    scoped_fd source = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (source < 0 || fstat(source, &status) < 0)
        return fail_errno(error, "cannot read it");
    if (S_ISDIR(status.st_mode))
        return take_fd(&source);
    struct usage usage = {.packed_bytes = *size = (uint64_t)status.st_size};
    scoped_fd layout = draft_add_folder(draft, "layout", error);
    if (layout < 0 ||
        unpack_confined(source, &(struct layer){0}, layout, &usage, "reading the image", error) < 0)
        return -1;
    return take_fd(&layout);
}

static int apply_layers(int layout, const struct manifest *manifest, int root, uint64_t archive_size,
                        struct error *error)
{
    struct usage usage = {.packed_bytes = archive_size};
    for (size_t i = 0; i < manifest->layers.count; i++) {
        const struct layer *layer = &manifest->layers.items[i];
        const char *name = arena_format("layer %zu of %zu", i + 1, manifest->layers.count);
        const char *title = arena_format("%s %s", root < 0 ? "checking" : "unpacking", name);
        struct stat status;
        scoped_fd file = layout_open_file(layout, layer->file, &status, error);
        usage.packed_bytes += file < 0 || archive_size ? 0 : (uint64_t)status.st_size;
        if (file < 0 || unpack_confined(file, layer, root, &usage, title, error) < 0)
            return fail_within(error, "%s", name);
    }
    return 0;
}

static int read_image(const char *path, const struct image_cache *cache, struct draft *draft,
                      struct memo *memo, struct image *image, struct error *error)
{
    struct manifest manifest;
    uint64_t archive_size = 0;
    memo_watch_tree(memo, path);
    scoped_fd layout = open_layout(path, draft, &archive_size, error);
    if (layout < 0 || manifest_read(layout, &manifest, error) < 0)
        return -1;
    *image = manifest.image;
    /* Its layers are checked even then, so that the cache does not decide whether a bad copy is refused. */
    bool is_cached = image_cache_use(cache, image);
    scoped_fd root = is_cached ? -1 : draft_add_folder(draft, "root", error);
    if ((!is_cached && root < 0) || apply_layers(layout, &manifest, root, archive_size, error) < 0)
        return -1;
    remove_entry(draft->folder, "layout");
    remember(memo, image);
    return is_cached ? 0 : draft_publish(cache, draft, image, error);
}

static int find_or_unpack(const char *path, struct image *image, struct error *error)
{
    struct image_cache cache;
    scoped_memo memo = {0};
    scoped_fd folder = image_cache_open(&cache, error);
    if (folder < 0)
        return -1;
    memo_add_key(&memo, "image");
    memo_add_key(&memo, path);
    if (recall(&cache, &memo, image))
        return 0;
    struct draft draft;
    int outcome = draft_begin(&cache, path, &draft, error);
    if (outcome == 0 && !recall(&cache, &memo, image))
        outcome = read_image(path, &cache, &draft, &memo, image, error);
    draft_end(&cache, &draft);
    return outcome;
}

int image_open(const char *path, struct image *image, struct error *error)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return fail_errno(error, "cannot read the image %s", path);
    const char *real = path_real(path);
    if (!real || !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)))
        return fail(error, "the image %s is neither a file nor a folder; save it to a file first", path);
    *image = (struct image){.folder = real};
    if ((S_ISDIR(status.st_mode) && !is_layout(real)) || find_or_unpack(real, image, error) == 0)
        return 0;
    scoped_buffer cause = {0};
    add_escaped(&cause, error->text);
    return fail(error, "cannot use the image %s: %s", path, buffer_text(&cause));
}
