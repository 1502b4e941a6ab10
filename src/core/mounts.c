/* Run by PID 1: builds the job's file system from the spec's view. It works by descriptor and follows no
 * link, because a work tree or a session's earlier step may have put links on the way. */
#include "core/internal.h"

#include "util/fd.h"
#include "util/mount.h"
#include "util/path.h"
#include "util/units.h"

#include <string.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statfs.h>

enum { MOUNT_DEVICE = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY };
enum { MAX_COPIED_BYTES = 16 << 20 };

static int create_file_system(const char *type, const char *const *options, unsigned attributes)
{
    return must_for(mount_create(type, options, attributes), "mount a new", type);
}

static int clone_tree(int folder, const char *path, unsigned attributes, const char *shown)
{
    int tree = must_for(mount_clone(folder, path), "bind", shown);
    must_for(mount_restrict(tree, attributes, -1), "set the mount flags of", shown);
    return tree;
}

static void attach(int tree, int folder, const char *name, const char *shown)
{
    must_for(mount_attach(tree, folder, name), "mount", shown);
}

/* Entries come in order, so most have the folder of the one before. A mount is never made over that folder
 * meanwhile, since a folder comes before what it holds. */
struct cursor {
    int top, folder;
    const char *path;
    size_t folder_length;
};

static int open_folder_of(struct cursor *cursor, const char *path)
{
    size_t length = (size_t)(path_name(path) - path);
    if (!length)
        return cursor->top;
    if (length != cursor->folder_length || strncmp(path, cursor->path, length) != 0) {
        close_fd(&cursor->folder);
        *cursor = (struct cursor){
            cursor->top, must_for(open_parent_beneath(cursor->top, path, 0755), "make the folder for", path),
            path, length};
    }
    return cursor->folder;
}

/* Returns the folder that holds it. */
static int make_mount_point(struct cursor *cursor, const char *path, bool is_folder, bool replaces_link)
{
    int parent = open_folder_of(cursor, path);
    const char *name = path_name(path);
    /* A work tree may have a link of that name. It is our copy, and the mount would hide it anyway. */
    if (replaces_link && readlinkat(parent, name, &(char){0}, 1) >= 0)
        must_for(unlinkat(parent, name, 0), "replace the link", path);
    if ((is_folder ? mkdirat(parent, name, 0755) : mknodat(parent, name, S_IFREG | 0444, 0)) < 0) {
        must_for(errno == EEXIST ? 0 : -1, "make a mount point for", path);
        close(must_for(open_beneath(parent, name, O_PATH, 0), "use the mount point for", path));
    }
    return parent;
}

/* The kernel will not mount a file that has been deleted or replaced since it was opened, so a copy stands
 * in. Anything else fails with ESTALE, on which the supervisor tries again. */
static int copy_deleted_file(const struct root *root, int tree, size_t index, const struct view_entry *entry)
{
    const char *name = arena_format("copy%zu", index);
    struct stat status;
    scoped_fd source = open(arena_format("/proc/self/fd/%d", tree), O_RDONLY | O_CLOEXEC);
    bool is_copyable =
        fstat(source, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= MAX_COPIED_BYTES;
    scoped_fd copy = is_copyable ? open_beneath(root->store, name, O_WRONLY | O_CREAT | O_EXCL,
                                                (status.st_mode & 0555) | S_IRUSR)
                                 : -1;
    bool is_copied = copy >= 0 && sendfile(copy, source, NULL, MAX_COPIED_BYTES) == status.st_size;
    errno = ESTALE;
    must_for(is_copied ? 0 : -1, "mount what was deleted after it was checked:", entry->source);
    return clone_tree(root->store, name, MOUNT_READ_ONLY, entry->target);
}

struct bytes generated_content(const struct resources *resources, const struct view_entry *entry)
{
    const char *authority = same(entry->target, CA_BUNDLE) ? resources->authority : NULL;
    const char *text = authority ? arena_format("%s%s", authority, entry->source) : entry->source;
    return entry->is_java_trust_store ? resources->java_trust_store : (struct bytes){text, strlen(text)};
}

static void write_file(const struct setup *setup, int folder, const char *name,
                       const struct view_entry *entry)
{
    scoped_fd file =
        must_for(open_beneath(folder, name, O_WRONLY | O_CREAT | O_EXCL, 0644), "create", entry->target);
    struct bytes content = generated_content(setup->resources, entry);
    must_for(write_all(file, content.data, content.length), "write", entry->target);
}

void write_entry(const struct setup *setup, int folder, const char *name, const struct view_entry *entry)
{
    if (entry->kind == VIEW_FILE)
        write_file(setup, folder, name, entry);
    else
        must_for(symlinkat(entry->source, folder, name), "make the link", entry->target);
}

/* Editors and resolvers replace a file by rename, so a new file is checked again here. A new folder would
 * have to be searched for sockets. */
bool source_is_as_checked(const struct sandbox_spec *spec, const struct view_entry *entry,
                          const struct stat *mounted)
{
    if (mounted->st_dev != entry->device)
        return false;
    FOR_EACH (exclusion, spec->workspace.exclusions)
        if (exclusion->credential && exclusion->device == mounted->st_dev &&
            exclusion->inode == mounted->st_ino)
            return false;
    return entry->is_folder ? S_ISDIR(mounted->st_mode) && mounted->st_ino == entry->inode
                            : S_ISREG(mounted->st_mode);
}

unsigned mount_flags_of(const struct view_entry *entry)
{
    return entry->kind == VIEW_SHARED ? MOUNT_WRITABLE : MOUNT_READ_ONLY;
}

static bool is_given(const struct setup *setup, const struct view_entry *entry)
{
    return entry->is_in_given_root || (entry->is_common && setup->resources->has_common_root);
}

void root_open_sources(struct setup *setup)
{
    must(mount_make_private("/"), "make the mounts private");
    for (size_t i = 0; i < setup->spec->view.count; i++) {
        const struct view_entry *entry = &setup->spec->view.items[i];
        if (entry->kind == VIEW_DEVICE && !is_given(setup, entry))
            setup->trees[i] = clone_tree(AT_FDCWD, entry->source, MOUNT_DEVICE, entry->source);
        if (!has_host_source(entry) || is_given(setup, entry))
            continue;
        if (setup->trees[i] < 0)
            setup->trees[i] = clone_tree(AT_FDCWD, entry->source, mount_flags_of(entry), entry->source);
        struct stat mounted;
        must_for(fstat(setup->trees[i], &mounted), "examine", entry->source);
        errno = ESTALE;
        must_for(source_is_as_checked(setup->spec, entry, &mounted) ? 0 : -1,
                 "mount what was replaced after it was checked:", entry->source);
    }
}

static bool holds_uppers(const struct view_entry *entry)
{
    return entry->kind == VIEW_SHARED && !entry->is_guarded && same(entry->target, LASTING_UPPERS);
}

void root_create(const struct setup *setup, struct root *root)
{
    /* Until the job starts only the supervisor writes here, and it counts. Small files round up to a page. */
    const struct limits *limits = &setup->spec->limits;
    uint64_t inodes = MAX_STAGED_ENTRIES + 8 * MAX_MOUNTS + limits->open_files * limits->processes;
    uint64_t bytes = limits->input + limits->memory + inodes * (uint64_t)getpagesize();
    const char *const options[] = {"size",      arena_string(format_count(bytes).text),
                                   "nr_inodes", arena_string(format_count(inodes).text),
                                   "mode",      "755",
                                   NULL};
    const struct resources *given = setup->resources;
    root->store = create_file_system("tmpfs", options, MOUNT_WRITABLE);
    root->scratch = given->scratch ? given->scratch : create_file_system("tmpfs", options, MOUNT_WRITABLE);

    /* Only an attached mount can be cloned. Any folder would do, now that the sources are open. */
    attach(root->store, AT_FDCWD, "/dev", "the store");
    must(mkdirat(root->store, STORE_INPUTS, 0755), "make the folder for inputs");
    must(mkdirat(root->store, "scratch", 0755), "make the scratch folder");
    must(mkdirat(root->store, "root", 0755), "make the root folder");
    attach(root->scratch, root->store, "scratch", "the scratch space");
    if (given->copies)
        attach(given->copies, root->store, STORE_INPUTS, "the inputs");
    FOR_EACH (entry, setup->spec->view) {
        if (!holds_uppers(entry))
            continue;
        scoped_fd tree = setup->trees[entry - setup->spec->view.items];
        must(mkdirat(root->store, &LASTING_UPPERS[1], 0755), "make the folder for layers");
        attach(tree, root->store, &LASTING_UPPERS[1], entry->source);
    }
    FOR_EACH (entry, setup->spec->view) {
        if (entry->kind == VIEW_LAYER && entry != image_of(setup->spec))
            layer_create(root, entry, &setup->trees[entry - setup->spec->view.items]);
        if (entry->kind != VIEW_SCRATCH || given->scratch)
            continue;
        int made = entry->is_folder ? mkdirat(root->scratch, entry->source, 0755)
                                    : mknodat(root->scratch, entry->source, S_IFREG | 0644, 0);
        must_for(made < 0 && errno != EEXIST ? -1 : 0, "make", entry->target);
    }
    root->is_writable = setup->spec->has_writable_root;
    root->folder = given->root             ? given->root
                   : image_of(setup->spec) ? image_root_create(setup, root)
                                           : must(mount_clone(root->store, "root"), "bind the root folder");
    attach(root->folder, root->store, "root", "the root folder");
}

void root_report_storage(const struct setup *setup, const struct root *root)
{
    /* With no mounts in it, it looks the same before the job and after the sandbox has gone. */
    scoped_fd bare = setup->spec->workspace.image_folder
                         ? must(mount_clone(root->folder, "."), "bind the image's overlay")
                         : -1;
    int fds[] = {[STORAGE_STORE] = root->store, [STORAGE_SCRATCH] = root->scratch, [STORAGE_ROOT] = bare};
    setup_report(&(struct init_report){.event = INIT_HAS_STORAGE}, fds,
                 bare < 0 ? STORAGE_ROOT : STORAGE_FDS);
}

static int make_tree(const struct setup *setup, const struct root *root, size_t index)
{
    const struct view_entry *entry = &setup->spec->view.items[index];
    switch (entry->kind) {
    case VIEW_SCRATCH:
        return must_for(mount_clone(root->scratch, entry->source), "bind", entry->target);
    case VIEW_PROGRAM:
        return clone_tree(root->store, STORE_PROGRAM, MOUNT_READ_ONLY, entry->target);
    case VIEW_PROC:
        return must_at(STAGE_PROC,
                       mount_create("proc", (const char *const[]){NULL}, MOUNT_WRITABLE | MOUNT_ATTR_NOEXEC),
                       "mount a new proc");
    case VIEW_TERMINALS:
        return create_file_system("devpts", (const char *const[]){"ptmxmode", "666", "max", "32", NULL},
                                  MOUNT_DEVICE);
    case VIEW_ENGINE_STATE:
        return create_file_system("tmpfs", (const char *const[]){"size", "1m", "nr_inodes", "64", NULL},
                                  MOUNT_WRITABLE);
    default: {
        const char *name = arena_format("cover%zu", index);
        if (entry->is_folder)
            must_for(mkdirat(root->store, name, 0755), "cover", entry->target);
        else
            write_file(setup, root->store, name, entry);
        return clone_tree(root->store, name,
                          entry->kind == VIEW_GENERATED_FOLDER ? MOUNT_WRITABLE : MOUNT_READ_ONLY,
                          entry->target);
    }
    }
}

/* What lies within the job's folder has to wait for the work tree. */
enum phase { OUTSIDE_JOB, WITHIN_JOB };

static void apply_view(const struct setup *setup, const struct root *root, enum phase phase)
{
    struct cursor cursor = {.top = root->folder, .folder = -1};
    for (size_t i = 0; i < setup->spec->view.count; i++) {
        const struct view_entry *entry = &setup->spec->view.items[i];
        const char *path = entry->target + 1;
        bool is_in_copy = !setup->spec->workspace.is_shared && below_job_folder(setup->spec, entry->target);
        bool waits_for_files = is_in_copy || entry->kind == VIEW_PROGRAM;
        enum phase due = waits_for_files ? WITHIN_JOB : OUTSIDE_JOB;
        if (is_given(setup, entry) || holds_uppers(entry) || entry == image_of(setup->spec) || due != phase)
            continue;
        if (entry->kind != VIEW_LINK && entry->kind != VIEW_FILE) {
            scoped_fd tree = setup->trees[i] >= 0 ? setup->trees[i] : make_tree(setup, root, i);
            int parent = make_mount_point(&cursor, path, entry->is_folder, false);
            if (mount_attach(tree, parent, path_name(path)) == 0)
                continue;
            must_for(errno == ENOENT && entry->kind == VIEW_BIND ? 0 : -1, "mount", path);
            scoped_fd copy = copy_deleted_file(root, tree, i, entry);
            attach(copy, parent, path_name(path), path);
            continue;
        }
        int parent = open_folder_of(&cursor, path);
        if (entry->kind == VIEW_FILE && entry->is_folder)
            make_mount_point(&cursor, path, true, false);
        /* An image's skeleton has it, unless it is new in a session's step. */
        else if (!lies_on_image(setup->spec, entry) ||
                 fstatat(parent, path_name(path), &(struct stat){0}, AT_SYMLINK_NOFOLLOW) < 0)
            write_entry(setup, parent, path_name(path), entry);
    }
    close_fd(&cursor.folder);
}

void root_fill(const struct setup *setup, const struct root *root)
{
    apply_view(setup, root, OUTSIDE_JOB);
}

/* The budget comes on top of what is there now. One page and one inode more tell "over" from "exactly full".
 */
static void set_disk_budget(const struct limits *limits, int scratch)
{
    struct statfs now;
    must(fstatfs(scratch, &now), "measure the scratch space");
    uint64_t bytes = (now.f_blocks - now.f_bfree + 1) * (uint64_t)now.f_bsize + limits->disk;
    uint64_t inodes = now.f_files - now.f_ffree + 1 + disk_inode_budget(limits);
    const char *const options[] = {"size", arena_string(format_count(bytes).text), "nr_inodes",
                                   arena_string(format_count(inodes).text), NULL};
    must(mount_reconfigure(scratch, options), "apply limits.disk");
}

static void attach_inputs(const input_list *inputs, int copies, int job)
{
    struct cursor cursor = {.top = job, .folder = -1};
    FOR_EACH (input, *inputs) {
        scoped_fd tree = clone_tree(copies, input->target, MOUNT_READ_ONLY, input->target);
        attach(tree, make_mount_point(&cursor, input->target, input->is_folder, true),
               path_name(input->target), input->target);
    }
    close_fd(&cursor.folder);
}

void root_add_inputs(const struct setup *setup, const struct root *root)
{
    const struct sandbox_spec *spec = setup->spec;
    scoped_fd copies =
        must(open_beneath(root->store, spec->workspace.mounted_inputs, O_PATH, 0), "open the inputs");
    scoped_fd job =
        must_for(open_beneath(root->folder, input_folder(spec) + 1, O_PATH, 0), "open", input_folder(spec));
    apply_view(setup, root, WITHIN_JOB);
    attach_inputs(&spec->earlier_inputs, copies, job);
    attach_inputs(&spec->inputs, copies, job);
    if (spec->links_out && symlinkat(OUT_FOLDER, job, "out") < 0)
        must(errno == EEXIST || errno == ENOSPC ? 0 : -1, "link " JOB_FOLDER "/out");
    if (!setup->resources->scratch)
        set_disk_budget(&spec->limits, root->scratch);
}

void root_seal_proc(const struct root *root)
{
    /* All of /proc, which covers sys, sysrq-trigger and the job's own oom_score_adj. */
    scoped_fd proc = must(open_beneath(root->folder, "proc", O_PATH, 0), "open /proc");
    must(mount_restrict_top(proc, MOUNT_READ_ONLY), "make /proc read-only");
}

void root_enter(const struct root *root)
{
    if (!root->is_writable)
        must(mount_restrict_top(root->folder, MOUNT_READ_ONLY), "make the root folder read-only");
    must(fchdir(root->folder), "enter the root folder");
    must(mount_pivot_here(), "change the root");
}

void root_hold(const struct setup *setup, const struct root *root)
{
    set_disk_budget(&setup->spec->limits, root->scratch);
    /* A copy of the host's mounts would keep their devices busy for as long as the session lasts. */
    must(fchdir(root->store), "enter the store");
    must(mount_pivot_here(), "change the root");
}

void root_lend(const struct root *root)
{
    scoped_fd copies = must(mount_clone(root->store, STORE_INPUTS), "bind the session's inputs");
    scoped_fd scratch = must(mount_clone(root->scratch, "."), "bind the session's files");
    /* Steps share one overlay, since two on the same folder would not see each other's writes. */
    scoped_fd folder =
        root->is_writable ? must(mount_clone(root->folder, "."), "bind the session's image") : -1;
    int fds[] = {[STORAGE_STORE] = copies,
                 [STORAGE_SCRATCH] = scratch,
                 [STORAGE_ROOT] = folder < 0 ? scratch : folder};
    setup_report(&(struct init_report){.event = INIT_HAS_STORAGE}, fds, STORAGE_FDS);
}
