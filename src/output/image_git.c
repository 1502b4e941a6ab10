/* Run by the supervisor before the job starts: reads the indexes and .gitignore files of an image's working
 * folder. They are untrusted, so git never opens these repositories, and each link resolves in the image. */
#include "output/image_git.h"

#include "output/internal.h"
#include "output/snapshot.h"
#include "util/fd.h"
#include "util/git_index.h"
#include "util/path.h"
#include "util/units.h"
#include "workspace/hiding.h"

#include <stdlib.h>
#include <string.h>

#define MAX_BYTES (256 * MIB)

enum { SHA1_SIZE = 20, SHA256_SIZE = 32, EXTENSION_HEADER = 8 };

struct reading {
    struct image_git *git;
    const char *folder;
    int image;
    uint64_t bytes; /* of the files and names so far */
};

static int read_file(struct reading *reading, const char *path, int flags, struct buffer *content)
{
    struct stat status;
    scoped_fd file = open_in_root(reading->image, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | flags);
    if (file < 0 || fstat(file, &status) < 0)
        return -1;
    errno = EINVAL;
    if (!S_ISREG(status.st_mode) || (reading->bytes += (uint64_t)status.st_size) > MAX_BYTES)
        return -1;
    content->limit = MAX_BYTES;
    return buffer_read(content, file);
}

/* A sparse index names a whole folder, with a final slash. */
static void add_tracked(struct reading *reading, const char *top, const char *name)
{
    const char *path = path_tidy(arena_format("%s/%s", top, name)), *inside = below(path, reading->folder);
    reading->bytes += strlen(path);
    if (ends_with(name, "/"))
        PUSH(reading->git->unknown, path);
    if (inside)
        PUSH(reading->git->tracked, inside);
}

/* Whether the file is a whole index with ids of that size. A split one names the file with its other part. */
static bool is_index(struct bytes index, size_t id_size, struct buffer *shared)
{
    struct index_reader reader;
    bool is_whole = index_start(&reader, index, id_size);
    for (uint32_t left = reader.count; is_whole && left; left--)
        is_whole = index_next(&reader);
    buffer_free(&reader.name);
    buffer_truncate(shared, 0);
    while (is_whole && reader.in.left > id_size) {
        const char *header = unpack_bytes(&reader.in, EXTENSION_HEADER);
        uint32_t size = index_number(header + 4);
        const char *body = unpack_bytes(&reader.in, size);
        bool is_link = memcmp(header, "link", 4) == 0;
        is_whole = !reader.in.failed && (!is_link || (size >= id_size && !shared->length));
        for (size_t i = 0; is_whole && is_link && i < id_size; i++)
            buffer_format(shared, "%02x", (unsigned char)body[i]);
    }
    return is_whole && reader.in.left == id_size;
}

static int read_index(struct reading *reading, const char *top, const char *path, struct buffer *shared)
{
    scoped_buffer file = {0};
    if (read_file(reading, path, 0, &file) < 0)
        return -1;
    struct bytes index = {buffer_text(&file), file.length};
    struct index_reader reader;
    size_t id_size = is_index(index, SHA1_SIZE, shared)     ? SHA1_SIZE
                     : is_index(index, SHA256_SIZE, shared) ? SHA256_SIZE
                                                            : 0;
    errno = EINVAL;
    if (!id_size || !index_start(&reader, index, id_size))
        return -1;
    for (uint32_t left = reader.count; left && reading->bytes <= MAX_BYTES && index_next(&reader); left--)
        if (reader.name.length)
            add_tracked(reading, top, reader.name.data);
    buffer_free(&reader.name);
    return reading->bytes <= MAX_BYTES ? 0 : -1;
}

static void read_repository(struct reading *reading, const char *top)
{
    const char *git = path_join(top, ".git");
    scoped_buffer pointer = {0};
    scoped_buffer shared = {0};
    if (read_file(reading, git, 0, &pointer) == 0 && starts_with(buffer_text(&pointer), "gitdir: ")) {
        const char *named = pointer.data + strlen("gitdir: ");
        git = path_join(top, arena_bytes(named, strcspn(named, "\r\n")));
    }
    PUSH(reading->git->tops, top);
    bool is_known =
        read_index(reading, top, path_join(git, "index"), &shared) < 0
            ? errno == ENOENT
            : strspn(buffer_text(&shared), "0") == shared.length ||
                  read_index(reading, top, arena_format("%s/sharedindex.%s", git, shared.data), &shared) == 0;
    if (!is_known)
        PUSH(reading->git->unknown, reading->git->unread = top);
}

static bool is_repository(const struct reading *reading, const char *folder)
{
    scoped_fd git = open_in_root(reading->image, path_join(folder, ".git"), O_PATH);
    return git >= 0;
}

/* An outer repository that tracks nothing in the working folder has no say in it. */
static void read_enclosing(struct reading *reading)
{
    struct image_git *git = reading->git;
    const char *top = reading->folder;
    while (!is_repository(reading, top) && !same(top, "/"))
        top = path_parent(top);
    read_repository(reading, top);
    if (!git->tracked.count)
        git->tops.items[0] = reading->folder;
    for (const char *above = reading->folder; !same(above, git->tops.items[0]);) {
        const char *path = path_join(above = path_parent(above), ".gitignore");
        scoped_buffer file = {0};
        if (read_file(reading, path, O_NOFOLLOW, &file) == 0)
            PUSH(git->ignore_files,
                 (struct ignore_file){path, {arena_bytes(buffer_text(&file), file.length), file.length}});
    }
}

void image_git_read(struct job_snapshot *snapshot)
{
    struct image_git *git = &snapshot->git;
    struct reading reading = {git, snapshot->image_folder, snapshot->image, 0};
    read_enclosing(&reading);
    FOR_EACH (entry, snapshot->entries) {
        const char *path = entry->path;
        if (ends_with(path, "/.git"))
            read_repository(&reading, path_join(reading.folder, path_parent(path)));
        else if (ends_with(path, "/.git/HEAD"))
            read_repository(&reading, path_join(reading.folder, path_parent(path_parent(path))));
        else if (same(path_name(path), ".gitignore") && S_ISREG(entry->mode) && !is_git_path(path))
            PUSH(git->ignore_files, (struct ignore_file){path_join(reading.folder, path),
                                                         job_snapshot_content(snapshot, entry)});
    }
    SORT(git->tops, compare_strings);
    SORT(git->unknown, compare_strings);
    SORT(git->tracked, compare_paths);
}
