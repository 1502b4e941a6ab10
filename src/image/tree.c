/* Run by the unpacker: applies a layer's untrusted entries to the files of the layers below it, as the OCI
 * image specification says. Links are resolved here, within the image, so the kernel follows none. */
#include "image/internal.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/walk.h"

#include <stdio.h>
#include <string.h>

enum { MAX_LINKS = 40 };

struct folder_time {
    const char *path;
    struct timespec time;
};

/* An entry's folder and name, and its path with no link in it. */
struct place {
    int folder;
    const char *name;
    char path[PATH_MAX];
};

enum purpose { TO_FIND, TO_MAKE, TO_DELETE };

static int count_file(struct tree *tree, struct error *error)
{
    return ++*tree->files > MAX_IMAGE_FILES ? fail(error, "the image has more than %d files", MAX_IMAGE_FILES)
                                            : 0;
}

static int append(char path[PATH_MAX], const char *name, size_t length)
{
    size_t used = strlen(path);
    if (used + length + 2 > PATH_MAX)
        return errno = ENAMETOOLONG, -1;
    snprintf(path + used, PATH_MAX - used, "%s%.*s", used ? "/" : "", (int)length, name);
    return 0;
}

/* Rewrites the path of a folder so that it has no link. It fails with EXDEV where a link leads above the top,
 * or to nothing in the image. */
static int resolve(struct tree *tree, char real[PATH_MAX], enum purpose purpose)
{
    char rest[PATH_MAX], target[PATH_MAX];
    size_t written = strlen(real); /* the end of `rest` that comes from the entry, and not from a link */
    memcpy(rest, real, written + 1);
    *real = '\0';
    unsigned links = 0;
    for (const char *next = rest; *(next += strspn(next, "/"));) {
        size_t length = strcspn(next, "/"), before = strlen(real);
        bool is_from_link = strlen(next) > written;
        if (append(real, next, length) < 0)
            return -1;
        next += length;
        written = MIN(written, strlen(next));
        if (same(path_tidy_into(real, real), ".."))
            return errno = EXDEV, -1;
        ssize_t size = readlinkat(tree->top, *real ? real : ".", target, sizeof target - 1);
        if (size < 0 && errno == ENOENT && purpose == TO_MAKE) {
            if (is_from_link)
                return errno = EXDEV, -1;
            if (mkdirat(tree->top, real, 0755) < 0)
                return -1;
            ++*tree->files;
        } else if (size < 0 && errno != EINVAL) {
            return -1;
        } else if (size >= 0) {
            /* Some tools list the old contents of a folder that the layer has turned into a link. */
            if (purpose == TO_DELETE && set_has(&tree->own, real))
                return errno = ENOENT, -1;
            if (++links > MAX_LINKS)
                return errno = ELOOP, -1;
            target[size] = '\0';
            if (append(target, next, strlen(next)) < 0)
                return -1;
            next = memcpy(rest, target, strlen(target) + 1);
            real[*target == '/' ? 0 : before] = '\0';
        }
    }
    return 0;
}

/* `path` is tidy. */
static int locate(struct tree *tree, const char *path, enum purpose purpose, struct place *place)
{
    const char *name = path_name(path);
    place->path[0] = '\0';
    if (path_within(path, ".."))
        return errno = EXDEV, -1;
    append(place->path, path, name == path ? 0 : (size_t)(name - path) - 1);
    place->folder = open_beneath(tree->top, place->path, O_PATH | O_DIRECTORY, 0);
    if (place->folder < 0 && resolve(tree, place->path, purpose) == 0)
        place->folder = open_beneath(tree->top, place->path, O_PATH | O_DIRECTORY, 0);
    place->name = name;
    return place->folder < 0 ? -1 : append(place->path, name, strlen(name));
}

static void leave_place(struct place *place)
{
    close_fd(&place->folder);
}

#define scoped_place __attribute__((cleanup(leave_place))) struct place

struct removal {
    struct tree *tree;
    const char *top; /* of the walk, if what this layer made is to stay */
};

static int remove_found(const struct walk_entry *entry, void *context, struct error *error)
{
    const struct removal *removal = context;
    char path[2 * PATH_MAX];
    if (removal->top) {
        snprintf(path, sizeof path, "%s%s%s", removal->top, *removal->top ? "/" : "", entry->path);
        /* These count again, or a layer could have them walked without end. */
        if (set_has(&removal->tree->own, path))
            return count_file(removal->tree, error);
    }
    if (unlinkat(entry->folder, entry->name, entry->type == DT_DIR ? AT_REMOVEDIR : 0) == 0)
        return 0;
    return errno == ENOTEMPTY && removal->top ? count_file(removal->tree, error)
                                              : fail_errno(error, "cannot delete %.200s", entry->path);
}

static int enter_or_remove(const struct walk_entry *entry, void *context, struct error *error)
{
    return entry->type == DT_DIR ? WALK_ENTER : remove_found(entry, context, error);
}

/* With no name, it empties the place's folder. */
static int remove_place(struct tree *tree, const struct place *place, bool keeps_own, struct error *error)
{
    struct removal removal = {tree, keeps_own ? place->path : NULL};
    const struct walk walk = {enter_or_remove, remove_found, &removal};
    scoped_fd folder = open_beneath(place->folder, place->name, O_PATH | O_DIRECTORY, 0);
    if (folder < 0 && errno == ENOENT)
        return 0;
    if (folder >= 0 && walk_folder(folder, &walk, error) < 0)
        return -1;
    struct walk_entry itself = {place->folder, place->name, place->path, folder < 0 ? DT_REG : DT_DIR, 0};
    return *place->name ? remove_found(&itself, &(struct removal){tree, keeps_own ? "" : NULL}, error) : 0;
}

static int refuse(struct error *error, const char *what)
{
    return errno == EXDEV ? fail(error, "%s leads out of the image", what) : fail_errno(error, "%s", what);
}

/* A whiteout, .wh.NAME, deletes only what the layers below have. .wh..wh..opq does so for its whole folder.
 */
static int apply_whiteout(struct tree *tree, const char *path, struct error *error)
{
    scoped_place place = {.folder = -1};
    if (locate(tree, path, TO_DELETE, &place) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : refuse(error, "its path");
    place.path[strlen(place.path) - strlen(place.name)] = '\0';
    path_tidy_into(place.path, place.path);
    place.name += strlen(".wh.");
    if (same(place.name, ".wh..opq"))
        place.name = "";
    else if (!path_stays_below(place.name) || !*place.name)
        return fail(error, "it deletes no file of its folder");
    else
        append(place.path, place.name, strlen(place.name));
    return remove_place(tree, &place, true, error);
}

/* The job is never root, and owns the files. So the owner gets the rights that root has in a container. */
static int create(const struct place *place, const struct tree_entry *entry, const struct place *original,
                  int *file)
{
    mode_t mode = (entry->mode & 0777) | S_IRUSR | S_IWUSR | (entry->mode & 0111 ? S_IXUSR : 0);
    const struct timespec times[] = {entry->time, entry->time};
    if (original->folder >= 0)
        return linkat(original->folder, original->name, place->folder, place->name, 0);
    switch (entry->mode & S_IFMT) {
    case S_IFREG:
        return *file = open_beneath(place->folder, place->name, O_WRONLY | O_CREAT | O_EXCL, mode);
    case S_IFLNK:
        return symlinkat(entry->target ? entry->target : "", place->folder, place->name) < 0
                   ? -1
                   : utimensat(place->folder, place->name, times, AT_SYMLINK_NOFOLLOW);
    case S_IFDIR: {
        mode |= S_IXUSR | (entry->mode & S_ISVTX);
        if (mkdirat(place->folder, place->name, mode) == 0)
            return 0;
        scoped_fd folder = errno == EEXIST ? open_beneath(place->folder, place->name, O_DIRECTORY, 0) : -1;
        if (folder < 0 && (errno == ENOTDIR || errno == ELOOP))
            errno = EEXIST;
        return folder < 0 ? -1 : fchmod(folder, mode);
    }
    default:
        return mknodat(place->folder, place->name, S_IFIFO | mode, 0);
    }
}

static int tidy(char path[PATH_MAX], const char *text, struct error *error)
{
    if (strlen(text) >= PATH_MAX - 2)
        return fail(error, "a path is longer than %d bytes", PATH_MAX - 3);
    path_tidy_into(path, text + strspn(text, "/"));
    return 0;
}

int tree_add(struct tree *tree, const struct tree_entry *entry, int *file, struct error *error)
{
    char path[PATH_MAX], target[PATH_MAX];
    scoped_place place = {.folder = -1};
    scoped_place original = {.folder = -1};
    bool is_hard_link = entry->target && !S_ISLNK(entry->mode);
    bool is_dropped = S_ISCHR(entry->mode) || S_ISBLK(entry->mode) || S_ISSOCK(entry->mode);
    if (count_file(tree, error) < 0 || tidy(path, entry->path, error) < 0 ||
        (is_hard_link && tidy(target, entry->target, error) < 0))
        return -1;
    if (!*path)
        return S_ISDIR(entry->mode) ? 0 : fail(error, "the top of an image has to be a folder");
    if (starts_with(path_name(path), ".wh."))
        return apply_whiteout(tree, path, error);
    if (locate(tree, path, TO_MAKE, &place) < 0)
        return refuse(error, "its path");
    if (is_hard_link && (locate(tree, target, TO_FIND, &original) < 0 ||
                         faccessat(original.folder, original.name, F_OK, AT_SYMLINK_NOFOLLOW) < 0)) {
        /* What this layer listed and did not make was a device. */
        if (original.folder < 0 || !set_has(&tree->own, original.path))
            return fail(error, "it is a hard link to %.200s, which is not in the image", entry->target);
        is_dropped = true;
    }
    const char *real = arena_string(place.path);
    set_add(&tree->own, real);
    if (S_ISDIR(entry->mode))
        PUSH(tree->folders, (struct folder_time){real, entry->time});
    if (is_dropped)
        return remove_place(tree, &place, false, error);
    if ((is_hard_link && same(real, original.path)) || create(&place, entry, &original, file) >= 0)
        return 0;
    if (errno == EEXIST && remove_place(tree, &place, false, error) < 0)
        return -1;
    return create(&place, entry, &original, file) < 0 ? refuse(error, "cannot make it") : 0;
}

void tree_finish(const struct tree *tree)
{
    FOR_EACH (made, tree->folders) {
        scoped_fd folder = open_beneath(tree->top, made->path, O_DIRECTORY, 0);
        if (folder >= 0)
            futimens(folder, (struct timespec[]){made->time, made->time});
    }
}
