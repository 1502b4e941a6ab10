/* Run by the supervisor: gets a project's lasting home folder ready to be mounted. Earlier jobs have had that
 * folder, and one may be running, so this follows no link in it and reads no file of it. */
#include "run/lifetime.h"

#include "policy/internal.h"
#include "policy/tools/host_files.h"
#include "util/cache.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/random_id.h"

#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>

/* These are beside the home folder, where no job reaches. Each sandbox that is running has one numbered slot
 * of LAYERS to itself, since two overlays must not share an upper folder. MADE has a link for each file that
 * was made in the home folder, which gives its path. */
#define LAYERS "home-layers"
#define MADE "home-made"
#define NEW_FILE "home-new"

/* An overlay's options must fit in 256 bytes, so it reads only the first slots. */
enum { MAX_SLOTS = 4096, MAX_READ_SLOTS = 5 };

static int move_aside(int folder, const char *name)
{
    char id[2 * ID_BYTES + 1];
    random_id(id);
    return renameat(folder, name, folder, arena_format("%.100s.%s", name, id));
}

/* Opens the folder, after making it one that its owner can use. */
static int open_usable_folder(int parent, const char *name)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISDIR(status.st_mode))
        move_aside(parent, name);
    if (mkdirat(parent, name, 0700) < 0 && errno != EEXIST)
        return -1;
    scoped_fd folder = open_beneath(parent, name, O_PATH | O_DIRECTORY, 0);
    if (folder < 0 || fstat(folder, &status) < 0 ||
        ((status.st_mode & S_IRWXU) != S_IRWXU &&
         chmod(arena_format("/proc/self/fd/%d", folder), (status.st_mode & 0777) | S_IRWXU) < 0))
        return -1;
    return take_fd(&folder);
}

static int open_usable_path(int top, const char *path)
{
    string_list names = split(path, "/");
    int folder = fcntl(top, F_DUPFD_CLOEXEC, 0);
    for (size_t i = 0; folder >= 0 && i < names.count; i++) {
        scoped_fd parent = folder;
        folder = open_usable_folder(parent, names.items[i]);
    }
    return folder;
}

/* Makes a mount point, or else the entry itself. A rename leaves no moment at which a running job lacks it.
 */
static int place(int state, const char *path, const struct view_entry *entry)
{
    bool is_generated = entry->kind == VIEW_FILE || entry->kind == VIEW_LINK;
    bool is_folder = entry->is_folder && !is_generated;
    scoped_fd folder = open_usable_path(state, is_folder ? path : path_parent(path));
    if (folder < 0 || is_folder)
        return MIN(folder, 0);
    const char *name = path_name(path);
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        if (S_ISREG(status.st_mode) && !is_generated)
            return 0;
        if (S_ISDIR(status.st_mode) && move_aside(folder, name) < 0)
            return -1;
    }
    const char *note = arena_format(MADE "/%s", path_name(project_state_path(path)));
    if (symlinkat(path, state, note) < 0 && errno != EEXIST)
        return -1;
    unlinkat(state, NEW_FILE, 0);
    const char *text = is_generated ? entry->source : "";
    scoped_fd file =
        entry->kind == VIEW_LINK ? -1 : open_beneath(state, NEW_FILE, O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (entry->kind == VIEW_LINK ? symlinkat(text, state, NEW_FILE) < 0
                                 : file < 0 || write_all(file, text, strlen(text)) < 0)
        return -1;
    return renameat(state, NEW_FILE, folder, name);
}

/* Otherwise a setting that the caller has dropped would stay in force. */
static void remove_made_files(int state)
{
    scoped_dir listing = open_listing(state, MADE);
    for (struct dirent *entry; listing && (entry = next_entry(listing));) {
        char path[PATH_MAX] = "";
        scoped_fd folder = readlinkat(dirfd(listing), entry->d_name, path, sizeof path - 1) > 0
                               ? open_usable_path(state, path_parent(path))
                               : -1;
        if (folder >= 0)
            unlinkat(folder, path_name(path), 0);
        unlinkat(dirfd(listing), entry->d_name, 0);
    }
}

/* Returns the first free slot. A mapping holds its lock, so the sandbox's first process and the guard hold it
 * too, whichever descriptors they close. */
static int take_slot(int state, void **lock, bool *is_alone)
{
    int taken = -1;
    *is_alone = true;
    for (int slot = 0; slot < MAX_SLOTS && (taken < 0 || *is_alone); slot++) {
        scoped_fd file = open_beneath(state, arena_format(LAYERS "/%d.lock", slot),
                                      O_RDWR | (taken < 0 ? O_CREAT : 0), taken < 0 ? 0600 : 0);
        if (file < 0)
            break;
        if (flock(file, LOCK_EX | LOCK_NB) < 0) {
            *is_alone = false;
        } else if (taken < 0) {
            void *mapping = mmap(NULL, 1, PROT_NONE, MAP_SHARED, file, 0);
            if (mapping == MAP_FAILED)
                break;
            *lock = mapping;
            taken = slot;
        }
    }
    return taken;
}

/* The layer writes to its own slot, and also reads what sandboxes have downloaded to the others. */
static int choose_uppers(int state, int slot, struct view_entry *layer)
{
    const char *own = arena_format("%d/%s", slot, layer->upper);
    scoped_fd upper = open_usable_path(state, arena_format(LAYERS "/%s/upper", own));
    scoped_fd work = open_usable_path(state, arena_format(LAYERS "/%s/work", own));
    PUSH(layer->lasting_uppers, own);
    for (int other = 0; other < MAX_READ_SLOTS; other++) {
        const char *path = arena_format("%d/%s", other, layer->upper);
        if (other != slot && faccessat(state, arena_format(LAYERS "/%s/upper", path), F_OK, 0) == 0)
            PUSH(layer->lasting_uppers, path);
    }
    return upper < 0 || work < 0 ? -1 : 0;
}

static int fill(int state, int slot, view *entries, const struct view_entry *home)
{
    const char *around = NULL;
    FOR_EACH (entry, *entries) {
        const char *own = below(entry->target, home->target);
        if (entry->lasts && entry->kind == VIEW_LAYER && choose_uppers(state, slot, entry) < 0)
            return -1;
        if (!own || (around && path_within(entry->target, around)))
            continue;
        around = entry->target;
        entry->is_in_given_root = entry->kind == VIEW_FILE || entry->kind == VIEW_LINK;
        if (place(state, path_join(STATE_HOME, own), entry) < 0)
            return -1;
    }
    return 0;
}

int home_prepare(struct run *run)
{
    struct policy *policy = &run->policy;
    view *entries = &policy->spec.view;
    struct view_entry *home = NULL;
    bool has_layers = false, is_alone;
    FOR_EACH (entry, *entries) {
        home = entry->lasts && entry->kind == VIEW_SCRATCH ? entry : home;
        has_layers |= entry->lasts && entry->kind == VIEW_LAYER;
    }
    if (!home)
        return 0;
    const char *path = project_state_path(policy->spec.workspace.top);
    scoped_fd state = project_state_open(policy->spec.workspace.top, true, &run->error);
    if (state < 0)
        return fail_within(&run->error, "workdir.home");
    scoped_fd top = open_usable_folder(state, STATE_HOME), made = open_usable_folder(state, MADE),
              layers = open_usable_folder(state, LAYERS), turn = open_beneath(state, MADE, O_RDONLY, 0);
    int slot = top < 0 || made < 0 || layers < 0 || TEMP_FAILURE_RETRY(flock(turn, LOCK_EX)) < 0
                   ? -1
                   : take_slot(state, &run->in_place.home_lock, &is_alone);
    if (slot >= 0 && is_alone)
        remove_made_files(state);
    if (slot < 0 || fill(state, slot, entries, home) < 0)
        return fail_errno(&run->error, "cannot prepare the project's home folder in %s (--forget removes it)",
                          path);
    size_t index = (size_t)(home - entries->items);
    if (view_share(policy, path_join(path, STATE_HOME), home->target, "workdir.home", &run->error) < 0)
        return -1;
    entries->items[index] = entries->items[--entries->count];
    return has_layers
               ? view_share(policy, path_join(path, LAYERS), LASTING_UPPERS, "workdir.home", &run->error)
               : 0;
}

void home_release(struct run *run)
{
    if (run->in_place.home_lock)
        munmap(run->in_place.home_lock, 1);
    run->in_place.home_lock = NULL;
}
