/* Reads a layout's untrusted documents, and finds the one image in it for this processor.
 *
 * An OCI layout starts at index.json. Docker's manifest.json is a list of images. That of skopeo's dir format
 * is an OCI manifest or index, with its blobs beside it. */
#include "image/internal.h"

#include "util/fd.h"
#include "util/path.h"

#include <jansson.h>
#include <string.h>

#ifdef __aarch64__
#define PLATFORM "linux/arm64"
#else
#define PLATFORM "linux/amd64"
#endif

enum { MAX_DOCUMENT_BYTES = 4 << 20, MAX_DOCUMENTS = 64, MAX_VARIABLES = 1024 };

struct search {
    int layout;
    const char *blobs; /* what comes before a digest in a file's name */
    unsigned documents;
    const char *other_platform;
    struct manifest *found;
    struct error *error;
};

static bool has(int folder, const char *name)
{
    return faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

bool is_layout(const char *path)
{
    scoped_fd top = open(path, O_PATH | O_CLOEXEC);
    return !has(top, "bin") && !has(top, "usr") && (has(top, "oci-layout") || has(top, "manifest.json"));
}

int layout_open_file(int layout, const char *name, struct stat *status, struct error *error)
{
    scoped_fd file = open_within(layout, name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (file < 0 && errno == EXDEV)
        return fail(error, "%.200s leads out of the image", name);
    if (file < 0 || fstat(file, status) < 0)
        return fail_errno(error, "cannot read %.200s", name);
    return S_ISREG(status->st_mode) ? take_fd(&file) : fail(error, "%.200s is not a regular file", name);
}

/* "" if it is missing, or is no text. */
static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static bool is_hex_digest(const char *text)
{
    return strspn(text, "0123456789abcdef") == SHA256_HEX;
}

static int parse_digest(const json_t *value, const char **hex, struct error *error)
{
    const char *text = json_string_value(value);
    if (!text || !starts_with(text, "sha256:") || !is_hex_digest(text + 7) || text[7 + SHA256_HEX])
        return fail(error, "'%.100s' is not a SHA-256 digest", text ? text : "");
    *hex = arena_string(text + 7);
    return 0;
}

/* The digest is checked if `*digest` has one, and set if not. */
static int read_document(struct search *search, const char *name, const char **digest, json_t **document)
{
    struct error *error = search->error;
    struct stat status;
    char hex[SHA256_HEX + 1];
    json_error_t problem;
    scoped_buffer text = {.limit = MAX_DOCUMENT_BYTES};
    if (++search->documents > MAX_DOCUMENTS)
        return fail(error, "it has more than %d manifests and configurations", MAX_DOCUMENTS);
    scoped_fd file = layout_open_file(search->layout, name, &status, error);
    if (file < 0)
        return -1;
    if (buffer_read(&text, file) < 0)
        return errno == EFBIG
                   ? fail(error, "%.200s is larger than %s", name, format_size(MAX_DOCUMENT_BYTES).text)
                   : fail_errno(error, "cannot read %.200s", name);
    sha256_of(buffer_text(&text), text.length, hex);
    if (*digest && !same(*digest, hex))
        return fail(error, "%.200s does not match its digest; save the image again", name);
    *digest = arena_string(hex);
    *document = json_loadb(buffer_text(&text), text.length, 0, &problem);
    return *document ? 0 : fail(error, "%.200s is not JSON: %s", name, problem.text);
}

static bool is_for_this_host(struct search *search, const json_t *platform)
{
    const char *name =
        arena_format("%.40s/%.40s", text_of(platform, "os"), text_of(platform, "architecture"));
    bool fits = same(name, PLATFORM) || same(name, "/");
    /* An attestation's is unknown. */
    if (!fits && !starts_with(name, "unknown/"))
        search->other_platform = name;
    return fits;
}

static int read_settings(const json_t *settings, struct image *image, struct error *error)
{
    const json_t *env = json_object_get(settings, "Env");
    const char *workdir = text_of(settings, "WorkingDir");
    if (json_array_size(env) > MAX_VARIABLES)
        return fail(error, "it has more than %d variables", MAX_VARIABLES);
    for (size_t i = 0; i < json_array_size(env); i++) {
        const char *variable = json_string_value(json_array_get(env, i));
        if (variable && *variable != '=' && strchr(variable, '='))
            PUSH(image->env, arena_string(variable));
    }
    if (strlen(workdir) >= PATH_MAX - 1)
        return fail(error, "the name of its working folder is too long");
    image->workdir = *workdir ? path_tidy(arena_format("/%s", workdir)) : NULL;
    return 0;
}

/* `layers` has Docker's file names, or OCI's descriptors. */
static int add_image(struct search *search, const char *config_file, const char *digest, const json_t *layers)
{
    struct error *error = search->error;
    struct manifest *found = search->found;
    json_auto_t *config = NULL;
    if (read_document(search, config_file, &digest, &config) < 0)
        return -1;
    const json_t *tar_digests = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
    digest = arena_format("sha256:%s", digest);
    /* A signature has no layers to list, and an image is listed once for each of its tags. */
    if (!is_for_this_host(search, config) || !tar_digests ||
        (found->image.digest && same(found->image.digest, digest)))
        return 0;
    if (found->image.digest)
        return fail(error, "it holds several images; save only one, or take one out with skopeo copy");
    if (json_array_size(layers) > MAX_LAYERS)
        return fail(error, "it has more than %d layers", MAX_LAYERS);
    if (json_array_size(layers) != json_array_size(tar_digests))
        return fail(error, "its manifest and its configuration differ in their number of layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *item = json_array_get(layers, i);
        struct layer layer = {0};
        if (parse_digest(json_array_get(tar_digests, i), &layer.tar_digest, error) < 0 ||
            (!json_is_string(item) &&
             parse_digest(json_object_get(item, "digest"), &layer.file_digest, error) < 0))
            return -1;
        layer.file = layer.file_digest ? arena_format("%s%s", search->blobs, layer.file_digest)
                                       : arena_string(json_string_value(item));
        PUSH(found->layers, layer);
    }
    found->image.digest = digest;
    return read_settings(json_object_get(config, "config"), &found->image, error);
}

static int search_docker(struct search *search, const json_t *images)
{
    for (size_t i = 0; i < json_array_size(images); i++) {
        const json_t *image = json_array_get(images, i);
        const char *file = text_of(image, "Config"), *name = path_name(file);
        name += starts_with(name, "sha256:") ? 7 : 0;
        if (add_image(search, file, is_hex_digest(name) ? arena_bytes(name, SHA256_HEX) : NULL,
                      json_object_get(image, "Layers")) < 0)
            return -1;
    }
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_DOCUMENTS bounds it. */
static int search_oci(struct search *search, const json_t *document)
{
    const json_t *config = json_object_get(document, "config"),
                 *list = json_object_get(document, "manifests");
    const char *digest;
    if (config)
        return parse_digest(json_object_get(config, "digest"), &digest, search->error) < 0
                   ? -1
                   : add_image(search, arena_format("%s%s", search->blobs, digest), digest,
                               json_object_get(document, "layers"));
    /* A build for a later variant of the processor is taken only if there is no other. */
    for (int takes_later = 0; takes_later <= !search->found->image.digest; takes_later++)
        for (size_t i = 0; i < json_array_size(list); i++) {
            const json_t *item = json_array_get(list, i), *platform = json_object_get(item, "platform");
            const char *variant = text_of(platform, "variant");
            bool is_later = *variant && !same(variant, "v1") && !same(variant, "v8");
            if (is_later != takes_later || !is_for_this_host(search, platform))
                continue;
            json_auto_t *below = NULL;
            if (parse_digest(json_object_get(item, "digest"), &digest, search->error) < 0)
                return -1;
            const char *name = arena_format(*search->blobs ? "blobs/sha256/%s" : "%s.manifest.json", digest);
            /* Docker lists every platform, and saves only those that it has pulled. */
            if (platform && !has(search->layout, name))
                continue;
            if (read_document(search, name, &digest, &below) < 0 || search_oci(search, below) < 0)
                return -1;
        }
    return 0;
}

static int search_from(struct search *search, const char *name, const char *blobs)
{
    json_auto_t *top = NULL;
    search->blobs = blobs;
    if (!has(search->layout, name))
        return 0;
    if (read_document(search, name, &(const char *){NULL}, &top) < 0)
        return -1;
    return json_is_array(top) ? search_docker(search, top) : search_oci(search, top);
}

int manifest_read(int layout, struct manifest *manifest, struct error *error)
{
    struct search search = {layout, .found = manifest, .error = error};
    *manifest = (struct manifest){0};
    /* Docker writes both, and may leave an image with no tag out of the index. */
    if (search_from(&search, "index.json", "blobs/sha256/") < 0 ||
        (!manifest->image.digest && search_from(&search, "manifest.json", "") < 0))
        return -1;
    if (manifest->image.digest)
        return 0;
    if (search.other_platform)
        return fail(error, "it is for %s, and this host is " PLATFORM "; save the image for " PLATFORM,
                    search.other_platform);
    return fail(error, search.documents ? "it lists no image; write it with docker save or skopeo copy"
                                        : "it has no index.json or manifest.json; if it is a system's files, "
                                          "as docker export writes them, unpack them and give the folder");
}
