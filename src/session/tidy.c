/* Run by a step's supervisor, while no process of the session is alive. Names, modes and links in the scratch
 * space are an earlier job's work. PID 1 follows no link either; this is so that it does not have to refuse.
 */
#include "session/parts.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/remove.h"

#include <string.h>

/* Returns 1 if what is wanted is there, 0 if nothing is, or -1. */
static int clear_entry(int folder, const char *name, enum wanted_entry wanted)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -1;
    if (wanted == WANTS_FOLDER && S_ISDIR(status.st_mode))
        return (status.st_mode & S_IRWXU) == S_IRWXU || fchmodat(folder, name, 0755, 0) == 0 ? 1 : -1;
    return wanted == WANTS_FILE && S_ISREG(status.st_mode) ? 1 : remove_entry(folder, name);
}

int clear_way(int top, const char *path, enum wanted_entry wanted)
{
    scoped_fd here = -1;
    for (char *rest = keep_string(path);;) {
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
        if (clear_way(scratch, path_join(SCRATCH_JOB, input->target),
                      input->is_folder ? WANTS_FOLDER : WANTS_FILE) < 0)
            return -1;
    return 0;
}

/* The view is in order, so what lies within a writable folder comes straight after it. */
static int clear_for_view(int scratch, const view *steps)
{
    const struct view_step *around = NULL;
    FOR_EACH (step, *steps) {
        around = step->kind == STEP_SCRATCH ? step : around;
        if (!around || !path_within(step->target, around->target))
            continue;
        bool is_made = step->kind == STEP_LINK || step->kind == STEP_FILE;
        if (clear_way(scratch, keep_format("%s%s", around->source, step->target + strlen(around->target)),
                      is_made           ? WANTS_NOTHING
                      : step->is_folder ? WANTS_FOLDER
                                        : WANTS_FILE) < 0)
            return -1;
    }
    return 0;
}

int session_tidy(const struct plan *plan, struct error *error)
{
    const struct session *session = plan->request->session;
    scoped_fd out = -1;
    if (clear_for_view(session->scratch, &plan->view) < 0 ||
        clear_for_inputs(session->scratch, &plan->earlier_inputs) < 0 ||
        clear_for_inputs(session->scratch, &plan->inputs) < 0 ||
        (out = open_beneath(session->scratch, SCRATCH_OUT, O_PATH | O_DIRECTORY, 0)) < 0 ||
        empty_folder(out) < 0 || remove_entry(session->copies, INPUTS_NEW) < 0)
        return fail_errno(error, "cannot clear up after the session's last step");
    return 0;
}
