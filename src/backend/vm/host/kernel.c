/* Finds a distribution's kernel, and the modules that the guest needs of it. */
#include "backend/vm/host/internal.h"

#include "util/fd.h"
#include "util/path.h"

#include <string.h>
#include <sys/utsname.h>

#define PROVIDED "sbxrun/kernel/boot/vmlinuz"

/* In the x86 boot protocol's header. */
enum { MAGIC_AT = 0x202, VERSION_POINTER_AT = 0x20E, VERSION_BASE = 0x200 };

/* In dependency order. A missing module may be built in. tests/setup.sh reads this list. */
static const char *const modules[] = {
    "drivers/virtio/virtio_ring",  "drivers/virtio/virtio", "drivers/virtio/virtio_mmio",
    "drivers/char/virtio_console", "fs/netfs/netfs",        "net/9p/9pnet",
    "net/9p/9pnet_virtio",         "fs/fscache/fscache",    "fs/9p/9p",
    "net/ipv4/inet_diag",          "net/ipv4/tcp_diag"};

static const char *release_of(const char *image)
{
    unsigned char header[VERSION_POINTER_AT + 2];
    char version[128] = "";
    scoped_fd file = open(image, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    errno = ENOEXEC;
    if (pread(file, header, sizeof header, 0) != sizeof header || memcmp(header + MAGIC_AT, "HdrS", 4) != 0 ||
        pread(file, version, sizeof version - 1,
              VERSION_BASE + header[VERSION_POINTER_AT] + 256 * header[VERSION_POINTER_AT + 1]) <= 0)
        return NULL;
    return arena_bytes(version, strcspn(version, " /"));
}

static void list_modules(const char *folder, string_list *found)
{
    static const char *const suffixes[] = {".ko", ".ko.xz", ".ko.zst"};
    for (size_t i = 0; i < LENGTH(modules); i++)
        for (size_t suffix = 0; suffix < LENGTH(suffixes); suffix++) {
            const char *path = arena_format("%s/kernel/%s%s", folder, modules[i], suffixes[suffix]);
            if (access(path, R_OK) == 0) {
                PUSH(*found, path);
                break;
            }
        }
}

/* The modules are where the image's package puts them, whether that was installed or only unpacked. */
static int examine(const char *image, struct kernel *kernel, struct error *error)
{
    const char *release = release_of(image), *top = path_parent(path_parent(image));
    *kernel = (struct kernel){.image = image};
    if (!release)
        return fail_errno(error, "cannot use %s as a kernel", image);
    const char *const folders[] = {path_join(top, "lib/modules"), path_join(top, "usr/lib/modules"),
                                   "/lib/modules"};
    for (size_t i = 0; i < LENGTH(folders) && !kernel->modules.count; i++)
        list_modules(path_join(folders[i], release), &kernel->modules);
    return 0;
}

static bool has_9p(const struct kernel *kernel)
{
    FOR_EACH (module, kernel->modules)
        if (starts_with(path_name(*module), "9p.ko"))
            return true;
    return false;
}

int kernel_find(const struct engine_spec *engine, struct kernel *kernel, struct error *error)
{
    if (engine->kernel)
        return examine(engine->kernel, kernel, error) < 0
                   ? fail_within(error, "%s: run.kernel", engine->kernel_origin)
                   : 0;
    struct utsname host = {0};
    uname(&host);
    const char *const images[] = {arena_format("/boot/vmlinuz-%s", host.release),
                                  "/usr/local/share/" PROVIDED};
    for (size_t i = 0; i < LENGTH(images); i++)
        if (examine(images[i], kernel, error) == 0 && has_9p(kernel))
            return 0;
    return fail(error,
                "run.isolation = microvm needs a kernel with the 9p modules, and %s is not readable or "
                "lacks them; run `make setup` in sbxrun's source, or unpack the package linux-image-amd64 "
                "and name its image in run.kernel",
                images[0]);
}
