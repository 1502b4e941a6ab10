/* Prepares a session's files for the next step, by removing whatever is in the way of a mount point or an
 * input. Runs in the sandbox's supervisor, while another interpreter's processes may be alive. It distrusts
 * every name, mode and link, since an earlier job made them. PID 1 follows no link either, but it would fail
 * the step. */
#include "run/session/internal.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/remove.h"

#include <string.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

enum { RESERVED_INODES = 32 };

/* Also removes a default ACL, which would override the mode of what is created in the folder. */
static int restore_folder_access(int folder, const char *name, mode_t mode)
{
    if ((mode & S_IRWXU) != S_IRWXU && folder_set_mode(folder, name, 0755) < 0)
        return -1;
    scoped_fd opened = open_beneath(folder, name, O_RDONLY | O_DIRECTORY, 0);
    int outcome = fremovexattr(opened, "system.posix_acl_default");
    return outcome == 0 || errno == ENODATA || errno == ENOTSUP ? 1 : -1;
}

/* Removes the entry unless it is of the wanted kind. Returns 1 if it stays, 0 if none is left, or -1. */
static int clear_entry(int folder, const char *name, enum wanted_entry wanted)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -1;
    if (wanted == WANTS_FOLDER && S_ISDIR(status.st_mode))
        return restore_folder_access(folder, name, status.st_mode);
    return wanted == WANTS_FILE && S_ISREG(status.st_mode) ? 1 : remove_entry(folder, name);
}

int clear_path(int top, const char *path, enum wanted_entry wanted)
{
    scoped_fd here = -1;
    for (char *rest = arena_string(path);;) {
        const char *name = strsep(&rest, "/");
        int found = clear_entry(here < 0 ? top : here, name, rest ? WANTS_FOLDER : wanted);
        if (found <= 0 || !rest)
            return found;
        scoped_fd above = here;
        if ((here = open_beneath(above < 0 ? top : above, name, O_PATH | O_DIRECTORY, 0)) < 0)
            return -1;
    }
}

static int clear_for_inputs(int scratch, const input_list *inputs)
{
    FOR_EACH (input, *inputs)
        if (clear_path(scratch, path_join(SCRATCH_JOB, input->target),
                       input->is_folder ? WANTS_FOLDER : WANTS_FILE) < 0)
            return -1;
    return 0;
}

static int clear_for_view(int scratch, const view *entries)
{
    FOR_EACH (entry, *entries) {
        const struct view_entry *writable = scratch_around(entries, entry);
        enum wanted_entry wanted = entry->kind == VIEW_LINK || entry->kind == VIEW_FILE ? WANTS_NOTHING
                                   : entry->is_folder                                   ? WANTS_FOLDER
                                                                                        : WANTS_FILE;
        if (entry->kind == VIEW_SCRATCH && clear_path(scratch, entry->source, wanted) < 0)
            return -1;
        if (writable &&
            clear_path(scratch,
                       arena_format("%s%s", writable->source, entry->target + strlen(writable->target)),
                       wanted) < 0)
            return -1;
    }
    return 0;
}

int session_clean_up(const struct policy *policy, struct error *error)
{
    const struct session *session = policy->request->session;
    scoped_fd out = -1;
    if (clear_for_view(session->scratch, &policy->spec.view) < 0 ||
        clear_for_inputs(session->scratch, &policy->spec.earlier_inputs) < 0 ||
        (out = open_beneath(session->scratch, SCRATCH_OUT, O_PATH | O_DIRECTORY, 0)) < 0 ||
        (!policy->spec.shares_files && empty_folder(out) < 0) ||
        remove_entry(session->copies, INPUTS_NEW) < 0)
        return fail_errno(error, "cannot clear up after the session's last step");
    return 0;
}

int reserve_inodes(int scratch)
{
    for (int i = 0; i < RESERVED_INODES; i++)
        if (mknodat(scratch, arena_format("reserve%d", i), S_IFREG, 0) < 0)
            return -1;
    return 0;
}

int clear_for_new_inputs(const struct policy *policy, struct error *error)
{
    int scratch = policy->request->session->scratch;
    uint64_t needed = 0;
    FOR_EACH (input, policy->spec.inputs) {
        if (clear_path(scratch, path_join(SCRATCH_JOB, input->target), WANTS_NOTHING) < 0)
            return fail_errno(error, "cannot make way for the input %s", input->target);
        for (const char *name = input->target; name; name = strchr(name + 1, '/'))
            needed++;
    }
    struct statfs disk;
    for (int i = 0; needed && i < RESERVED_INODES && fstatfs(scratch, &disk) == 0 && disk.f_ffree < needed;
         i++)
        unlinkat(scratch, arena_format("reserve%d", i), 0);
    return 0;
}
