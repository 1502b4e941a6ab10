/* Puts a delivered image or small text into the result, for an MCP reply. The bytes have passed the rules of
 * [output], and are only encoded here, never parsed. */
#include "output/internal.h"

#include "util/base64.h"
#include "util/fd.h"
#include "util/text.h"

/* Each ends up in a model's context, and an image of this size is 4 MiB once encoded. */
enum { MAX_IMAGE_BYTES = 3 << 20, MAX_IMAGES = 8, MAX_TEXT_BYTES = 16 << 10, MAX_ALL_TEXT_BYTES = 64 << 10 };
/* More than this cannot fit in a reply, so it is not even encoded. */
enum { MAX_ALL_IMAGE_BYTES = 6 << 20 };

void attach_content(int out, int job, struct result *result)
{
    uint64_t images = 0, image_bytes = 0, text_bytes = 0;
    FOR_EACH (file, result->files) {
        bool is_image = same(file->type, "png") || same(file->type, "jpeg");
        bool is_text = same(file->type, "text") || same(file->type, "csv") || same(file->type, "json");
        if (is_image
                ? file->size > MAX_IMAGE_BYTES || images == MAX_IMAGES ||
                      image_bytes + file->size > MAX_ALL_IMAGE_BYTES
                : !is_text || file->size > MAX_TEXT_BYTES || text_bytes + file->size > MAX_ALL_TEXT_BYTES)
            continue;
        scoped_buffer content = {.limit = MAX_IMAGE_BYTES};
        scoped_buffer encoded = {0};
        scoped_fd source = open_beneath(file->is_from_job ? job : out, file->path, O_RDONLY, 0);
        if (source < 0 || buffer_read(&content, source) < 0)
            continue;
        (is_image ? base64_encode : add_as_utf8)(&encoded, buffer_text(&content), content.length);
        *(is_image ? &file->base64 : &file->text) = arena_string(buffer_text(&encoded));
        images += is_image;
        *(is_image ? &image_bytes : &text_bytes) += file->size;
    }
}
