/* Finds an image's folder. */
#include "image/image.h"

#include "util/path.h"

#include <errno.h>

int image_open(const char *path, struct image *image, struct error *error)
{
    struct stat status;
    *image = (struct image){.folder = path_real(path)};
    if (!image->folder || stat(image->folder, &status) < 0)
        return fail_errno(error, "cannot read the image %s", path);
    return S_ISDIR(status.st_mode) ? 0 : fail(error, "the image %s is not a folder", path);
}
