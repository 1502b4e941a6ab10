/* Run by a microVM's first process: sets up the guest before its snapshot, and each restored copy. */
#include "backend/vm/guest/internal.h"

#include "util/fd.h"
#include "util/path.h"

#include <glob.h>
#include <linux/random.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>

enum { PORT_TRIES = 5000, INIT_COMPRESSED_FILE = 4 };

static int load_modules(struct error *error)
{
    glob_t found = {0};
    glob("/modules/*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        scoped_fd module = open(path, O_RDONLY | O_CLOEXEC);
        if (syscall(SYS_finit_module, module, "", ends_with(path, ".ko") ? 0 : INIT_COMPRESSED_FILE) < 0)
            return fail_errno(error, "cannot load the module %s", path_name(path));
    }
    globfree(&found);
    return 0;
}

static int mount_new(const char *source, const char *path, const char *type, const char *options)
{
    return mkdir(path, 0755) < 0 && errno != EEXIST ? -1 : mount(source, path, type, 0, options);
}

/* A sandbox needs pivot_root, which the kernel refuses on the initramfs. */
static int make_root(void)
{
    if (mount_new("root", "/new", "tmpfs", "mode=755") < 0 || chdir("/new") < 0 ||
        mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 || chdir("/") < 0 ||
        mount_new("proc", "/proc", "proc", NULL) < 0 || mount_new("dev", "/dev", "devtmpfs", NULL) < 0 ||
        mount_new("cgroup", "/cgroup", "cgroup2", NULL) < 0)
        return -1;
    return write_text_at(AT_FDCWD, "/cgroup/cgroup.subtree_control", "+memory +pids +cpu");
}

static int open_port(void)
{
    int port = -1;
    for (int tries = 0; port < 0 && tries < PORT_TRIES; tries++) {
        glob_t found = {0};
        if (glob("/dev/vport*p1", 0, NULL, &found) == 0)
            port = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
        globfree(&found);
        becomes_readable(-1, 1);
    }
    return port;
}

int machine_boot(struct error *error)
{
    if (load_modules(error) < 0)
        return -1;
    if (make_root() < 0)
        return fail_errno(error, "cannot mount the guest's own file systems");
    int port = open_port();
    if (port < 0 || write_all(port, "", 1) < 0)
        return fail(error, "the kernel has no virtio serial port; it needs virtio_mmio and virtio_console");
    return port;
}

int machine_mount_share(const char *tag, const char *path, struct error *error)
{
    const char *options = arena_format("trans=virtio,version=9p2000.L,msize=512000,access=any%s",
                                       same(tag, SHARE_ROOT) ? ",cache=loose" : "");
    return mount_new(tag, path, "9p", options) < 0 ? fail_errno(error, "cannot mount the job's files over 9p")
                                                   : 0;
}

/* Each copy wakes with the same random state, and at the time when the guest was saved. */
int machine_renew(const struct guest_message *go, struct error *error)
{
    struct {
        int bits, length;
        char bytes[SEED_BYTES];
    } seed = {8 * SEED_BYTES, SEED_BYTES, {0}};
    struct timespec now = {(time_t)(go->count / SECOND), (long)(go->count % SECOND)};
    memcpy(seed.bytes, go->text, SEED_BYTES);
    scoped_fd random = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    if (clock_settime(CLOCK_REALTIME, &now) < 0 || ioctl(random, RNDADDENTROPY, &seed) < 0 ||
        ioctl(random, RNDRESEEDCRNG) < 0)
        return fail_errno(error, "cannot give the guest the time and new randomness");
    return 0;
}
