/* Run by a step whose sandbox outlasts it: its files on their way in. The step has the session's
 * turn, but the processes of other steps may be running. */
#include "run/session/live.h"

#include "util/fd.h"
#include "util/remove.h"

#include <string.h>

static int read_code(const struct run *run, int copies, struct buffer *code, struct error *error)
{
    const struct session *session = run->request->session;
    const char *job_file = run->policy.spec.job_file;
    scoped_fd file = !job_file            ? -1
                     : job_file[0] == '/' ? open_through_no_link(job_file, O_RDONLY | O_NONBLOCK)
                     : session->job_file
                         ? open_beneath(session->scratch, session->job_file, O_RDONLY | O_NONBLOCK, 0)
                         : open_beneath(copies, job_file, O_RDONLY, 0);
    if (job_file && buffer_read(code, file) < 0)
        return fail_errno(error, "cannot read the job file %s", job_file);
    return memchr(buffer_text(code), 0, code->length)
               ? fail(error, "the code has a NUL byte; save it as UTF-8")
               : 0;
}

int step_take_files(struct run *run, struct buffer *code)
{
    struct session *session = run->request->session;
    struct sandbox *files = &run->backend.sandbox;
    *files = (struct sandbox){
        .spec = &run->policy.spec,
        .job = &run->policy.job,
        .storage = {[STORAGE_STORE] = session->copies, [STORAGE_SCRATCH] = session->scratch}};
    if (remove_entry(session->copies, INPUTS_NEW) < 0)
        return fail_errno(&run->error, "cannot clear up after the session's last step");
    if ((run->policy.runs_session_file && job_file_find(&run->policy, &run->error) < 0) ||
        workspace_fill(&run->workspace, files, &run->error) < 0)
        return -1;
    scoped_fd copies = workspace_open_inputs(files);
    return code ? read_code(run, copies, code, &run->error) : 0;
}

int step_begin(struct run *run)
{
    scoped_fd copies = workspace_open_inputs(&run->backend.sandbox);
    if (run_record_start(run) < 0 || live_add_inputs(run, copies) < 0 ||
        session_begin_sandbox(run->request->session, true, -1, &run->error) < 0)
        return -1;
    run_add_warnings(run);
    warn_of_last_steps(run->request, run->result);
    return 0;
}
