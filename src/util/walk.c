/* Walks a folder tree that a job may have made. The depth is bounded, and entries may vanish meanwhile. */
#include "util/walk.h"

#include "util/buffer.h"
#include "util/fd.h"

/* NOLINTNEXTLINE(misc-no-recursion): WALK_MAX_DEPTH bounds it. */
static int walk_below(int folder, const char *name, struct buffer *path, unsigned depth,
                      const struct walk *walk, struct error *error)
{
    if (depth > WALK_MAX_DEPTH)
        return fail(error, "folders nest more than %d deep at %.200s", WALK_MAX_DEPTH, buffer_text(path));
    /* The name has no slash, so this is as strict as open_beneath, which gVisor cannot do. */
    int fd = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    scoped_dir listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        close_fd(&fd);
        /* The folder was removed or replaced after it was listed. */
        if (depth > 1 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
            return 0;
        return fail_errno(error, "cannot read the folder %s", path->length ? path->data : ".");
    }
    size_t length = path->length;
    for (struct dirent *found; (found = next_entry(listing)); buffer_truncate(path, length)) {
        buffer_add(path, "/", length > 0);
        buffer_add_string(path, found->d_name);
        struct walk_entry entry = {fd, found->d_name, buffer_text(path), found->d_type, depth};
        int choice = walk->visit(&entry, walk->context, error);
        if (choice < 0)
            return -1;
        if (choice != WALK_ENTER || entry.type != DT_DIR)
            continue;
        if (walk_below(fd, entry.name, path, depth + 1, walk, error) < 0)
            return -1;
        entry.path = buffer_text(path);
        if (walk->leave && walk->leave(&entry, walk->context, error) < 0)
            return -1;
    }
    return errno ? fail_errno(error, "cannot list the folder %s", length ? path->data : ".") : 0;
}

int walk_folder(int folder, const struct walk *walk, struct error *error)
{
    scoped_buffer path = {0};
    return walk_below(folder, ".", &path, 1, walk, error);
}
