/* The folder holds the caller's files, so a process of its own removes it once our end of a socket closes. */
#include "util/temporary_folder.h"

#include "util/fd.h"
#include "util/memory.h"
#include "util/path.h"
#include "util/random_id.h"
#include "util/remove.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* A child of ours that writes there may take a moment to die. */
enum { REMOVAL_TRIES = 100, REMOVAL_PAUSE_MS = 20 };

static _Noreturn void remove_later(const char *path, int lifeline)
{
    setsid();
    close_all_but(&lifeline, 1);
    int parent = open(path_parent(path), O_PATH | O_DIRECTORY);
    read_some(lifeline, &(char){0}, 1);
    for (int tries = 0; remove_entry(parent, path_name(path)) < 0 && tries < REMOVAL_TRIES; tries++)
        poll(NULL, 0, REMOVAL_PAUSE_MS);
    _exit(0);
}

int temporary_folder_make(struct temporary_folder *folder, const char *purpose, struct error *error)
{
    const char *parent = getenv("TMPDIR");
    char id[2 * ID_BYTES + 1];
    scoped_fd theirs = -1;
    random_id(id);
    parent = parent && *parent == '/' ? parent : "/tmp";
    *folder = (struct temporary_folder){arena_format("%s/sbxrun-%s-%s", parent, purpose, id), -1, -1};
    if (make_socket_pair(SOCK_STREAM, &folder->lifeline, &theirs) == 0 && (folder->cleaner = fork()) == 0)
        remove_later(folder->path, theirs);
    if (folder->cleaner <= 0 || mkdir(folder->path, 0700) < 0)
        return fail_errno(error, "cannot make a folder in %s (TMPDIR)", parent);
    return 0;
}

void temporary_folder_remove(struct temporary_folder *folder)
{
    shutdown(folder->lifeline, SHUT_WR); /* in case the cleaner could not close its copy of this end */
    close_fd(&folder->lifeline);
    if (folder->cleaner > 0)
        TEMP_FAILURE_RETRY(waitpid(folder->cleaner, NULL, 0));
}
