/* What the files of image/ share. */
#pragma once

#include "image/image.h"
#include "util/sha256.h"
#include "util/string_set.h"
#include "util/units.h"

#include <sys/stat.h>

/* For all layers together. Their tar files may be MAX_RATIO times as large as the image, and FREE_BYTES more.
 */
#define MAX_IMAGE_BYTES (64 * GIB)
#define FREE_BYTES (2 * GIB)
enum { MAX_RATIO = 100, MAX_IMAGE_FILES = 2000000, MAX_LAYERS = 256 };

/* Digests are 64 hexadecimal digits, or NULL if none is known. */
struct layer {
    const char *file; /* within the layout */
    const char *file_digest, *tar_digest;
};

struct manifest {
    struct image image; /* with no folder */
    ARRAY(struct layer) layers;
};

/* manifest.c. A layout is a folder that holds an image's documents and layers. */
bool is_layout(const char *path);
int layout_open_file(int layout, const char *name, struct stat *status, struct error *error);
int manifest_read(int layout, struct manifest *manifest, struct error *error);

/* tree.c: a folder to which one layer's entries are applied. */
struct tree {
    int top;
    uint64_t *files;       /* counts towards MAX_IMAGE_FILES */
    struct string_set own; /* the paths that this layer made */
    ARRAY(struct folder_time) folders;
};

struct tree_entry {
    const char *path, *target; /* with a target, all but a symbolic link is a hard link */
    mode_t mode;
    struct timespec time;
};

/* For a regular file, it also opens `*file`, which the caller fills and gives its time. */
int tree_add(struct tree *tree, const struct tree_entry *entry, int *file, struct error *error);
void tree_finish(const struct tree *tree);

/* tar.c */
struct usage {
    uint64_t files, file_bytes, tar_bytes;
    uint64_t packed_bytes; /* the size of the image as it came */
};

int tar_load_library(struct error *error);
/* With a `folder` of -1, it only checks the digests. */
int tar_unpack(int file, const struct layer *layer, int folder, struct usage *usage, struct error *error);

/* unpacker.c: the same, in a sandbox. `title` is shown with the progress. */
int unpack_confined(int file, const struct layer *layer, int folder, struct usage *usage, const char *title,
                    struct error *error);

/* cache.c */
struct image_cache {
    int folder;
    const char *path;
};

struct draft {
    const char *name;
    int folder, seal;
};

int image_cache_open(struct image_cache *cache, struct error *error);
/* Returns whether the image with that digest is there and undamaged. If so, it holds it, and sets its folder.
 */
bool image_cache_use(const struct image_cache *cache, struct image *image);
/* Waits until no other process has a draft for that source. Follow it with draft_end, also if it fails. */
int draft_begin(const struct image_cache *cache, const char *source, struct draft *draft,
                struct error *error);
/* Makes and opens an empty folder in it. The image's files go in "root". */
int draft_add_folder(const struct draft *draft, const char *name, struct error *error);
int draft_publish(const struct image_cache *cache, struct draft *draft, struct image *image,
                  struct error *error);
void draft_end(const struct image_cache *cache, struct draft *draft);
