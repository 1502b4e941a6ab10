/* A pointer is untrusted. It has a line for its version, and then "oid sha256:ID" and "size BYTES". */
#include "workspace/lfs.h"

#include "util/memory.h"
#include "util/sha256.h"

#include <stdlib.h>
#include <string.h>

#define VERSION_LINE "version https://git-lfs."
#define ID_LINE "\noid sha256:"
#define SIZE_LINE "\nsize "

bool is_lfs_pointer(struct bytes content)
{
    return content.length > strlen(VERSION_LINE) && content.length < MAX_LFS_POINTER_BYTES &&
           memcmp(content.data, VERSION_LINE, strlen(VERSION_LINE)) == 0;
}

bool lfs_pointer_read(struct bytes content, struct lfs_object *object)
{
    const char *text = is_lfs_pointer(content) ? arena_bytes(content.data, content.length) : "";
    const char *id = strstr(text, ID_LINE), *size = strstr(text, SIZE_LINE);
    if (!id || !size || strspn(id + strlen(ID_LINE), "0123456789abcdef") != SHA256_HEX)
        return false;
    id = arena_bytes(id + strlen(ID_LINE), SHA256_HEX);
    *object = (struct lfs_object){id, arena_format("lfs/objects/%.2s/%.2s/%s", id, id + 2, id),
                                  strtoull(size + strlen(SIZE_LINE), NULL, 10)};
    return true;
}
