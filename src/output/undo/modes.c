/* undo_take_rights does not cover a file of another group. If its mode shuts its owner out, the owner's bits
 * are added for as long as the store works on it. */
#include "output/undo/internal.h"

static int set_mode(int file, mode_t mode)
{
    return chmod(arena_format("/proc/self/fd/%d", file), mode & ALLPERMS);
}

mode_t *mode_before_lift(const struct undo_store *store, const struct stat *status)
{
    FOR_EACH (lift, store->lifts)
        if (lift->device == status->st_dev && lift->inode == status->st_ino)
            return &lift->mode;
    return NULL;
}

void mode_lift(struct undo_store *store, int folder, const char *name, struct stat *status)
{
    mode_t needed = S_ISDIR(status->st_mode) ? S_IRWXU : S_ISREG(status->st_mode) ? S_IRUSR : 0;
    const mode_t *earlier = mode_before_lift(store, status);
    if (earlier)
        status->st_mode = *earlier;
    if (earlier || (status->st_mode & needed) == needed || status->st_uid != geteuid() ||
        (S_ISDIR(status->st_mode) && !store->history.undo_target && (status->st_mode & 0500) == 0500) ||
        faccessat(folder, name, (int)(needed >> 6), AT_EACCESS | AT_SYMLINK_NOFOLLOW) == 0 || errno != EACCES)
        return;
    struct stat opened;
    scoped_fd file = open_beneath(folder, name + (*name == '/'), O_PATH, 0);
    if (file >= 0 && fstat(file, &opened) == 0 && opened.st_ino == status->st_ino &&
        set_mode(file, status->st_mode | needed) == 0)
        PUSH(store->lifts, (struct lift){take_fd(&file), status->st_dev, status->st_ino, status->st_mode});
}

void modes_put_back(struct undo_store *store)
{
    FOR_EACH (lift, store->lifts) {
        set_mode(lift->file, lift->mode);
        close(lift->file);
    }
    free(store->lifts.items);
    store->lifts.items = NULL;
    store->lifts.count = 0;
}
