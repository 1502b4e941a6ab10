/* Reads the entries of a git index, as gitformat-index(5) gives them. The job may have written it, and
 * starting git for each command would take longer than the whole snapshot. */
#include "output/undo/internal.h"

#include "util/units.h"
#include "workspace/hiding.h"

#include <arpa/inet.h>

enum { HEADER = 12, STAT_DATA = 40, MODE_AT = 24, EXTENDED = 0x40, NAME_MASK = 0xfff };

static uint32_t number_at(const char *bytes)
{
    uint32_t number;
    memcpy(&number, bytes, sizeof number);
    return ntohl(number);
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

static bool parse_with(struct bytes index, size_t id_size, struct sha256 *hash, string_list *paths)
{
    struct unpacker in = {index.data, index.length, false};
    scoped_buffer name = {.limit = PATH_MAX};
    const char *header = unpack_bytes(&in, HEADER);
    uint32_t version = header && !memcmp(header, "DIRC", 4) ? number_at(header + 4) : 0;
    if (version < 2 || version > 4)
        return false;
    for (uint32_t left = number_at(header + 8); left; left--) {
        const char *entry = unpack_bytes(&in, STAT_DATA + id_size + 2);
        if (!entry)
            return false;
        const unsigned char *flags = (const unsigned char *)entry + STAT_DATA + id_size;
        if (*flags & EXTENDED && !unpack_bytes(&in, 2))
            return false;
        sha256_add(hash, entry + MODE_AT, 4);
        sha256_add(hash, entry + STAT_DATA, (size_t)(in.next - entry) - STAT_DATA);
        size_t dropped = version == 4 ? read_dropped(&in) : name.length, length = strnlen(in.next, in.left);
        if (dropped > name.length)
            return false;
        buffer_truncate(&name, name.length - dropped);
        buffer_add(&name, in.next, length);
        unpack_bytes(&in, version == 4 ? length + 1 : length + 8 - ((size_t)(in.next - entry) + length) % 8);
        if (in.failed || name.overflowed ||
            (size_t)((flags[0] << 8 | flags[1]) & NAME_MASK) != MIN(name.length, NAME_MASK))
            return false;
        sha256_add(hash, buffer_text(&name), name.length + 1);
        if (paths)
            PUSH(*paths, arena_string(buffer_text(&name)));
    }
    /* An extension with a capital letter is optional. With "link", most entries are in another file. */
    for (const char *extension; in.left > id_size && (extension = unpack_bytes(&in, 8));) {
        in.failed |= (*extension < 'A' || *extension > 'Z') && memcmp(extension, "sdir", 4) != 0;
        unpack_bytes(&in, number_at(extension + 4));
    }
    return !in.failed && in.left == id_size;
}

bool git_index_parse(struct bytes index, struct digest *meaning, string_list *paths)
{
    static const size_t id_sizes[] = {20, 32};
    for (size_t i = 0; i < LENGTH(id_sizes); i++) {
        struct sha256 hash;
        sha256_start(&hash);
        if (paths)
            paths->count = 0;
        bool is_valid = parse_with(index, id_sizes[i], &hash, paths);
        sha256_end(&hash, meaning->hex);
        if (is_valid)
            return true;
    }
    return false;
}

bool git_indexes_agree(struct undo_store *store, const struct digest *saved, struct bytes other)
{
    scoped_buffer index = {0};
    struct digest first, second;
    return git_index_parse(other, &second, NULL) && object_read(store, saved, &index) == 0 &&
           git_index_parse((struct bytes){index.data, index.length}, &first, NULL) &&
           same(first.hex, second.hex);
}

static int read_regular(const char *path, struct buffer *content)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return -1;
    errno = EINVAL;
    scoped_fd file = S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    return file < 0 ? -1 : buffer_read(content, file);
}

static bool read_tracked(const char *top, string_list *paths)
{
    scoped_buffer link = {.limit = PATH_MAX};
    scoped_buffer index = {.limit = 512 * MIB};
    const char *git = path_join(top, ".git"), *label = "gitdir: ";
    if (read_regular(git, &link) == 0 && starts_with(buffer_text(&link), label))
        git = path_join(top,
                        arena_bytes(link.data + strlen(label), strcspn(link.data + strlen(label), "\r\n")));
    paths->count = 0;
    if (read_regular(path_join(git, "index"), &index) < 0)
        return errno == ENOENT;
    bool is_known = git_index_parse((struct bytes){index.data, index.length}, &(struct digest){""}, paths);
    SORT(*paths, compare_paths);
    return is_known;
}

bool git_tracks_within(struct tracked_paths *tracked, const char *folder)
{
    const char *top = path_parent(folder);
    for (; access(path_join(top, ".git"), F_OK) < 0; top = path_parent(top))
        if (same(top, "/"))
            return false;
    if (!tracked->top || !same(tracked->top, top))
        tracked->is_known = read_tracked(tracked->top = top, &tracked->paths);
    return !tracked->is_known || first_path_within(&tracked->paths, folder + strlen(top) + !same(top, "/"));
}
