/* Builds the microVM's initramfs: a cpio archive of this binary, its shared libraries and kernel modules. */
#include "backend/vm/host/internal.h"

#include "util/path.h"
#include "util/units.h"

#include <link.h>
#include <string.h>

static void pad(struct buffer *archive)
{
    buffer_add(archive, "\0\0\0", -archive->length % 4);
}

/* cpio's "newc" format: thirteen fields of eight hex digits, then the name and the content. */
static void add_entry(struct buffer *archive, const char *name, unsigned mode, const struct buffer *content)
{
    buffer_format(archive, "070701%08X%08X%016d%08X%08d%08zX%032d%08zX%08d", 0U, mode, 0, 1U, 0,
                  content->length, 0, strlen(name) + 1, 0);
    buffer_add(archive, name, strlen(name) + 1);
    pad(archive);
    buffer_add(archive, content->data, content->length);
    pad(archive);
}

static int add_file(struct buffer *archive, const char *name, const char *source, struct error *error)
{
    scoped_buffer content = {.limit = 256 * MIB};
    if (buffer_read_file(&content, AT_FDCWD, source) < 0)
        return fail_errno(error, "cannot read %s for the guest", source);
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));)
        add_entry(archive, arena_bytes(name, (size_t)(slash - name)), S_IFDIR | 0755, &(struct buffer){0});
    add_entry(archive, name, S_IFREG | 0755, &content);
    return 0;
}

static int collect_library(struct dl_phdr_info *library, size_t size, void *paths)
{
    (void)size;
    if (library->dlpi_name[0] == '/')
        PUSH(*(string_list *)paths, library->dlpi_name);
    return 0;
}

string_list own_libraries(void)
{
    string_list libraries = {0};
    dl_iterate_phdr(collect_library, &libraries);
    return libraries;
}

int initramfs_make(const struct kernel *kernel, struct buffer *archive, struct error *error)
{
    string_list libraries = own_libraries();
    int outcome = add_file(archive, GUEST_PROGRAM, "/proc/self/exe", error);
    FOR_EACH (path, libraries)
        outcome = outcome < 0 ? -1 : add_file(archive, *path + 1, *path, error);
    /* The number keeps the order: the guest loads the modules sorted by name. */
    for (size_t i = 0; outcome == 0 && i < kernel->modules.count; i++)
        outcome = add_file(archive, arena_format("modules/%02zu-%s", i, path_name(kernel->modules.items[i])),
                           kernel->modules.items[i], error);
    add_entry(archive, "TRAILER!!!", 0, &(struct buffer){0});
    free_pointer(&libraries.items);
    return outcome;
}
