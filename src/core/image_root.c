/* Run by PID 1: makes the job's root folder of an image, which it distrusts.
 *
 * From the top, the overlay is made of a folder of the scratch that takes the writes, a skeleton, and the
 * image, mounted read-only. The skeleton has the generated files and the mount points, so nothing is ever
 * made in the image or through one of its links. Where the two have the same name, the skeleton's stands.
 *
 * The kernel does not let a folder of a lower layer be renamed here, so the job cannot move a mount. */
#include "core/internal.h"

#include "util/fd.h"
#include "util/mount.h"

#include <sys/stat.h>

bool lies_on_image(const struct sandbox_spec *spec, const struct view_entry *entry)
{
    if (!image_of(spec) || entry == image_of(spec))
        return false;
    for (const struct view_entry *other = image_of(spec) + 1; other < entry; other++)
        if (path_within(entry->target, other->target))
            return false;
    return true;
}

static int make_folder(int top, const char *path)
{
    return open_parent_beneath(top, arena_format("%s/", path), 0755);
}

static void fill_skeleton(const struct setup *setup, int skeleton)
{
    const struct sandbox_spec *spec = setup->spec;
    FOR_EACH (entry, spec->view) {
        if (!lies_on_image(spec, entry) || same(entry->target, LASTING_UPPERS))
            continue;
        const char *name = path_name(entry->target);
        scoped_fd parent =
            must_for(open_parent_beneath(skeleton, entry->target + 1, 0755), "make", entry->target);
        if (entry->kind == VIEW_FILE || entry->kind == VIEW_LINK)
            write_entry(setup, parent, name, entry);
        else
            must_for(entry->is_folder ? mkdirat(parent, name, 0755)
                                      : mknodat(parent, name, S_IFREG | 0444, 0),
                     "make a mount point for", entry->target);
    }
    layer_add_whiteouts(skeleton, &image_of(spec)->masked);
    /* Each of these fails where the skeleton has a file of that name, which then stands. */
    const char *const own[] = {spec->start_folder, spec->workspace.image_folder};
    for (size_t i = 0; i < LENGTH(own); i++)
        if (own[i] && !same(own[i], "/"))
            close(make_folder(skeleton, own[i] + 1));
    /* The skeleton's links still lead to the host's folders. */
    FOR_EACH (path, image_of(spec)->opened_folders) {
        scoped_fd parent = open_beneath(skeleton, path_parent(*path), O_PATH | O_DIRECTORY, 0);
        mkdirat(parent, path_name(*path), 0755);
    }
}

int image_root_create(const struct setup *setup, const struct root *root)
{
    const struct view_entry *image = image_of(setup->spec);
    const char *upper = arena_format("scratch/%s/upper", image->upper),
               *work = arena_format("scratch/%s/work", image->upper);
    const char *const folders[] = {"image", upper, work};
    for (size_t i = 0; i < LENGTH(folders); i++)
        close(must(make_folder(root->store, folders[i]), "make the folders of the image's overlay"));
    scoped_fd skeleton = must(make_folder(root->store, "skeleton"), "make the image's skeleton");
    fill_skeleton(setup, skeleton);
    scoped_fd tree = setup->trees[0];
    must(mount_attach(tree, root->store, "image") | fchdir(root->store), "mount the image");
    return must_at(STAGE_LAYER, layer_mount_overlay("skeleton:image", upper, work),
                   "put an overlay on the image (run.root), as when something is mounted within its folder");
}

void image_root_seal(const struct setup *setup, const struct root *root)
{
    FOR_EACH (entry, setup->spec->view) {
        if (entry->kind != VIEW_GENERATED_FOLDER)
            continue;
        scoped_fd folder =
            must_for(open_beneath(root->folder, entry->target + 1, O_PATH, 0), "open", entry->target);
        must_for(mount_restrict_top(folder, MOUNT_READ_ONLY), "seal", entry->target);
    }
}
