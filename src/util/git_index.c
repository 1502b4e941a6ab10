/* The bytes are untrusted. Where git is lenient this is too, so that it sees each name that git would. */
#include "util/git_index.h"

#include <arpa/inet.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

enum { HEADER = 12, STAT_DATA = 40, MODE_AT = 24, EXTENDED = 0x40, NAME_MASK = 0xfff, EXTENSION_HEADER = 8 };

uint32_t index_number(const char *bytes)
{
    uint32_t number;
    memcpy(&number, bytes, sizeof number);
    return ntohl(number);
}

bool index_start(struct index_reader *reader, struct bytes index, size_t id_size)
{
    *reader =
        (struct index_reader){{index.data, index.length, false}, .id_size = id_size, .name.limit = PATH_MAX};
    const char *header = unpack_bytes(&reader->in, HEADER);
    if (!header || memcmp(header, "DIRC", 4) != 0)
        return false;
    reader->version = index_number(header + 4);
    reader->count = index_number(header + 8);
    return reader->version >= 2 && reader->version <= 4;
}

/* Version 4 says how much of the previous name to drop. */
static size_t read_dropped(struct unpacker *in)
{
    size_t dropped = 0;
    for (const char *byte; dropped < PATH_MAX && (byte = unpack_bytes(in, 1)); dropped++) {
        dropped = dropped << 7 | (*byte & 0x7f);
        if (!(*byte & 0x80))
            return dropped;
    }
    return SIZE_MAX;
}

bool index_next(struct index_reader *reader)
{
    struct unpacker *in = &reader->in;
    struct buffer *name = &reader->name;
    const char *entry = unpack_bytes(in, STAT_DATA + reader->id_size + 2);
    if (!entry)
        return false;
    const unsigned char *flags = (const unsigned char *)entry + STAT_DATA + reader->id_size;
    if (*flags & EXTENDED && !unpack_bytes(in, 2))
        return false;
    reader->fields = (struct bytes){entry + MODE_AT, (size_t)(in->next - entry) - MODE_AT};
    size_t dropped = reader->version == 4 ? read_dropped(in) : name->length,
           length = strnlen(in->next, in->left);
    /* With no previous name, as at the start of a block, git ignores the number. */
    if (dropped == SIZE_MAX || (name->length && dropped > name->length))
        return false;
    buffer_truncate(name, name->length - MIN(dropped, name->length));
    buffer_add(name, in->next, length);
    unpack_bytes(in,
                 reader->version == 4 ? length + 1 : length + 8 - ((size_t)(in->next - entry) + length) % 8);
    return !in->failed && !name->overflowed &&
           (size_t)((flags[0] << 8 | flags[1]) & NAME_MASK) == MIN(name->length, NAME_MASK);
}

/* A sparse index has names that end in a slash, and a split one has empty names. */
static bool is_plain_name(const char *name)
{
    for (size_t length; *name; name += length + (name[length] == '/')) {
        length = strcspn(name, "/");
        if ((length <= 2 && strspn(name, ".") == length) || (length == 4 && !strncasecmp(name, ".git", 4)))
            return false;
    }
    return true;
}

/* A file that is cut short may be one that is still being copied. */
static bool has_plain_names(struct index_reader reader, struct unpacker from, uint32_t count)
{
    bool is_plain = true;
    for (reader.in = from; is_plain && count && !reader.in.failed; count--)
        is_plain = (index_next(&reader) || reader.in.failed) && is_plain_name(buffer_text(&reader.name));
    buffer_free(&reader.name);
    return is_plain;
}

static struct unpacker from_offset(struct bytes index, const char *offset)
{
    struct unpacker in = {index.data, index.length, false};
    unpack_bytes(&in, index_number(offset));
    return in;
}

/* With threads, git reads the blocks that IEOT lists, wherever they are. EOIE leads to that extension. */
static bool has_plain_blocks(const struct index_reader *reader, struct bytes index)
{
    /* EOIE's hash is read as 20 bytes long by some versions, whatever the repository's is. */
    const size_t tails[] = {EXTENSION_HEADER + 4 + 20 + reader->id_size,
                            EXTENSION_HEADER + 4 + 2 * reader->id_size};
    for (size_t i = 0; i < sizeof tails / sizeof *tails; i++) {
        const char *last = index.length > tails[i] ? index.data + index.length - tails[i] : NULL;
        if (!last || memcmp(last, "EOIE", 4) != 0)
            continue;
        struct unpacker in = from_offset(index, last + EXTENSION_HEADER);
        const char *header;
        while ((header = unpack_bytes(&in, EXTENSION_HEADER)) && memcmp(header, "IEOT", 4) != 0)
            unpack_bytes(&in, index_number(header + 4));
        uint64_t entries = 0;
        unpack_bytes(&in, 4);
        for (uint32_t left = header ? (index_number(header + 4) - 4) / 8 : 0; left; left--) {
            const char *block = unpack_bytes(&in, 8);
            if (!block ||
                (entries += index_number(block + 4)) > MIN(reader->count, index.length / STAT_DATA) ||
                !has_plain_names(*reader, from_offset(index, block), index_number(block + 4)))
                return false;
        }
    }
    return true;
}

bool index_stays_in_tree(struct bytes index, size_t id_size)
{
    struct index_reader reader;
    return !index_start(&reader, index, id_size) ||
           (has_plain_names(reader, reader.in, reader.count) && has_plain_blocks(&reader, index));
}
