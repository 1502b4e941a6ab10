/* What a git index means: which paths it tracks, and whether two differ only in their files' times. */
#include "output/undo/internal.h"

#include "util/git_index.h"
#include "util/units.h"
#include "workspace/hiding.h"

static bool parse_with(struct bytes index, size_t id_size, struct sha256 *hash, string_list *paths)
{
    struct index_reader reader;
    bool is_valid = index_start(&reader, index, id_size);
    for (uint32_t left = reader.count; is_valid && left && (is_valid = index_next(&reader)); left--) {
        sha256_add(hash, reader.fields.data, 4);
        sha256_add(hash, reader.fields.data + INDEX_MODE_TO_ID, reader.fields.length - INDEX_MODE_TO_ID);
        sha256_add(hash, buffer_text(&reader.name), reader.name.length + 1);
        if (paths)
            PUSH(*paths, arena_string(buffer_text(&reader.name)));
    }
    buffer_free(&reader.name);
    struct unpacker in = {reader.in.next, reader.in.left, !is_valid};
    /* An extension with a capital letter is optional. With "link", most entries are in another file. */
    for (const char *extension; in.left > id_size && (extension = unpack_bytes(&in, 8));) {
        in.failed |= (*extension < 'A' || *extension > 'Z') && memcmp(extension, "sdir", 4) != 0;
        unpack_bytes(&in, index_number(extension + 4));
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

int read_regular(const char *path, struct buffer *content)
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
