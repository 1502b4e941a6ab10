/* A fuzz target for an image's documents. Its parts are manifest.json and c, and each is also a blob. */
#include "fuzz.h"

#include "image/internal.h"
#include "util/fd.h"
#include "util/path.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

void fuzz_image(char *text, size_t length)
{
    const char *config = text + MIN(strlen(text) + 1, length);
    char hex[SHA256_HEX + 1];
    struct manifest manifest;
    sha256_of(config, strlen(config), hex);
    const char *names[] = {"manifest.json", "c", hex, arena_format("%s.manifest.json", hex)};
    scoped_fd layout = open_or_make_folder(getenv("FUZZ_FOLDER"), 0755);
    for (size_t i = 0; i < LENGTH(names); i++) {
        scoped_fd file = openat(layout, names[i], O_WRONLY | O_CREAT | O_TRUNC, 0644);
        /* An @ stands for the digest of the second part, which the fuzzer could not guess. */
        scoped_buffer content = {0};
        for (const char *next = i ? config : text; *next; next++)
            *next == '@' && !i ? buffer_add_string(&content, hex) : buffer_add(&content, next, 1);
        assert(write_all(file, content.data, content.length) == 0);
    }
    if (manifest_read(layout, &manifest, &(struct error){0}) == 0) {
        const char *workdir = manifest.image.workdir;
        assert(strlen(manifest.image.digest) == 7 + SHA256_HEX);
        assert(!workdir || (*workdir == '/' && same(workdir, path_tidy(workdir))));
        FOR_EACH (variable, manifest.image.env)
            assert(strchr(*variable, '=') > *variable);
        FOR_EACH (layer, manifest.layers)
            assert(layer->file && strlen(layer->tar_digest) == SHA256_HEX);
    }
    free(manifest.layers.items);
    free(manifest.image.env.items);
    for (size_t i = 0; i < LENGTH(names); i++)
        unlinkat(layout, names[i], 0);
}
