/* Run by the supervisor: copies the caller's standard input into a sealed file in memory. */
#include "supervise/stdin_file.h"

#include "util/fd.h"
#include "util/memory.h"

#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

int stdin_file_copy(int original, struct error *error)
{
    struct stat status;
    scoped_fd copy = memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    ssize_t moved = copy < 0 || fstat(original, &status) < 0 ? -1 : 1;
    for (off_t offset = 0; moved > 0 && offset < status.st_size;)
        moved = sendfile(copy, original, &offset, (size_t)(status.st_size - offset));
    int reading =
        moved < 0 || fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0 ||
                fchmod(copy, 0444) < 0
            ? -1
            : open(arena_format("/proc/self/fd/%d", copy), O_RDONLY | O_CLOEXEC);
    return reading < 0 ? fail_errno(error, "cannot read standard input") : reading;
}

void stdin_file_finish(int original, int copy)
{
    struct stat status;
    if (fstat(copy, &status) == 0)
        lseek(original, MIN(lseek(copy, 0, SEEK_CUR), status.st_size), SEEK_SET);
}
