/* Turns the view into Landlock rules, which are the wall around the host's files. */
#include "core/landlock/internal.h"

#include "util/path.h"

#include <linux/landlock.h>
#include <sys/syscall.h>

enum {
    READ_FILE = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE,
    READ_FOLDER = READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    REFER = 1 << 13,    /* ABI 2 */
    TRUNCATE = 1 << 14, /* ABI 3 */
    WRITE_FILE = READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | TRUNCATE,
    /* The tracer removes and renames for the job, so that it sees each file that loses its name. */
    WRITE_FOLDER = READ_FOLDER | WRITE_FILE | REFER | LANDLOCK_ACCESS_FS_MAKE_DIR |
                   LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO |
                   LANDLOCK_ACCESS_FS_MAKE_SYM,
    /* ABI 6. A second defence: the tracer checks each signal and each address. */
    SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 3,
};

static uint64_t handled;

int landlock_abi(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return (int)MAX(abi, 0);
}

static int create_ruleset(void)
{
    int abi = landlock_abi();
    handled = (abi >= 3 ? TRUNCATE : REFER) * 2U - 1;
    const uint64_t attributes[] = {handled, 0, abi >= 6 ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS : 0};
    return must(syscall(SYS_landlock_create_ruleset, attributes, sizeof attributes, 0),
                "create a Landlock ruleset");
}

static void allow_fd(int ruleset, int fd, uint64_t rights, const char *shown)
{
    struct landlock_path_beneath_attr rule = {.allowed_access = rights & handled, .parent_fd = fd};
    must_for(syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0), "give the job",
             shown);
}

static void allow(int ruleset, const char *path, uint64_t rights)
{
    scoped_fd fd = must_for(open(path, O_PATH | O_CLOEXEC), "give the job", path);
    allow_fd(ruleset, fd, rights, path);
}

/* A rule cannot have exceptions. So a folder with another mount within it is allowed entry by entry. */
// NOLINTNEXTLINE(misc-no-recursion): it is as deep as the view's longest path
static void allow_but_mounts(int ruleset, int fd, const char *target)
{
    struct stat status;
    must_for(fstat(fd, &status), "examine", target);
    if (S_ISREG(status.st_mode))
        allow_fd(ruleset, fd, READ_FILE, target);
    if (!S_ISDIR(status.st_mode))
        return;
    bool is_split = has_mounts_within(target);
    allow_fd(ruleset, fd, is_split ? LANDLOCK_ACCESS_FS_READ_DIR : READ_FOLDER, target);
    scoped_dir listing = is_split ? open_listing(fd, ".") : NULL;
    for (struct dirent *entry; listing && (entry = next_entry(listing));) {
        const char *path = path_join(target, entry->d_name);
        scoped_fd child = mount_at(path) ? -1 : openat(fd, entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (child >= 0)
            allow_but_mounts(ruleset, child, path);
    }
}

static void allow_bind(int ruleset, const struct mount *mount)
{
    struct stat status;
    scoped_fd source = must_for(open(mount->host, O_PATH | O_CLOEXEC), "give the job", mount->host);
    must_for(fstat(source, &status), "examine", mount->host);
    errno = ESTALE;
    must_for(source_is_as_checked(tracer->setup.spec, mount->entry, &status) ? 0 : -1,
             "give the job what was replaced after it was checked:", mount->host);
    allow_but_mounts(ruleset, source, mount->target);
}

int ruleset_for_job(void)
{
    int ruleset = create_ruleset();
    FOR_EACH (mount, mounts) {
        if (mount->area == AREA_WRITABLE)
            allow(ruleset, mount->host, mount->is_folder ? WRITE_FOLDER : WRITE_FILE);
        else if (mount->area == AREA_DEVICE && !names_terminal(mount->host))
            allow(ruleset, mount->host, LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE);
        else if (mount->entry && mount->entry->kind == VIEW_PROGRAM)
            allow(ruleset, mount->host, READ_FILE);
        else if (mount->entry && mount->entry->kind == VIEW_BIND)
            allow_bind(ruleset, mount);
    }
    allow(ruleset, path_join(tracer->store, tracer->setup.spec->workspace.mounted_inputs), READ_FOLDER);
    allow(ruleset, path_join(tracer->store, STORE_RUN), READ_FOLDER);
    /* For /dev/stdout. Only a terminal that is opened for reading can become the controlling one. */
    const struct terminal_spec *terminal = &tracer->setup.spec->terminal;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fd == STDOUT_FILENO ? terminal->is_stdout : terminal->is_stderr)
            allow_fd(ruleset, tracer->setup.streams[fd], LANDLOCK_ACCESS_FS_WRITE_FILE, "its terminal");
    /* For /proc/self/fd and /proc/self/task. No file there can be opened: the tracer gives copies. */
    allow(ruleset, "/proc", LANDLOCK_ACCESS_FS_READ_DIR);
    return ruleset;
}

int ruleset_for_proxy(const struct sandbox_spec *spec)
{
    int ruleset = create_ruleset();
    FOR_EACH (entry, spec->view)
        if (entry->kind == VIEW_BIND)
            allow(ruleset, entry->source, entry->is_folder ? READ_FOLDER : READ_FILE);
    return ruleset;
}

void ruleset_enforce(int ruleset)
{
    must(syscall(SYS_landlock_restrict_self, ruleset, 0), "apply the Landlock rules");
    close(ruleset);
    scoped_fd outside = open("/", O_RDONLY | O_CLOEXEC);
    must(outside < 0 && errno == EACCES ? 0 : -1, "confirm that the Landlock rules are in force");
}
