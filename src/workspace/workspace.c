/* Run by the supervisor while PID 1 builds the root: fills the store before any code of the job's exists. */
#include "workspace/workspace.h"

#include "util/fd.h"
#include "util/path.h"
#include "workspace/hiding.h"
#include "workspace/job_index.h"
#include "workspace/path_warning.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>

static bool is_replaced(const struct sandbox_spec *spec, const char *path)
{
    FOR_EACH (file, spec->workspace.replacements)
        if (same(file->target, path))
            return true;
    return false;
}

/* A job cannot be asked what it looked for: a loop over a pattern that matches nothing succeeds. So all is
 * named but .git, which workdir.git is for. */
static void warn_of_differences(struct workspace *workspace, struct copier *copier)
{
    string_list names = {0};
    FOR_EACH (entry, copier->spec->view)
        FOR_EACH (masked, entry->masked) {
            const char *path = below_job_folder(copier->spec, path_join(entry->target, *masked));
            if (path && is_within_hidden(&copier->spec->workspace.hidden, path))
                PUSH(copier->hidden, path);
        }
    FOR_EACH (path, copier->hidden)
        if (!same(path_name(*path), ".git") && !is_replaced(copier->spec, *path))
            PUSH(names, *path);
    free(copier->hidden.items);
    warn_of_hidden(&workspace->warnings, names);
    warn_of_paths(&workspace->warnings, "links that lead out of the work tree", copier->dangling_links,
                  "the job lacks what they lead to; see mounts.read_only");
    warn_of_paths(&workspace->warnings, "the job has only the Git LFS pointers of", copier->lfs_pointers,
                  "git lfs pull fetches the files");
    warn_of_paths(&workspace->warnings, "no git filter is run, so the job has the unfiltered content of",
                  copier->unfiltered, "git add takes in your version");
}

/* It has the mode of the file whose place it takes. */
static int copy_replacement(struct copier *copier, const struct input *file, struct error *error)
{
    struct stat status;
    bool is_executable = lstat(path_join(copier->spec->workspace.top, file->target), &status) == 0 &&
                         S_ISREG(status.st_mode) && (status.st_mode & S_IXUSR);
    scoped_fd copy =
        copy_begin_file(copier, file->target, file->bytes.length, is_executable ? 0755 : 0644, error);
    if (copy < 0)
        return -1;
    return write_all(copy, file->bytes.data, file->bytes.length) < 0
               ? fail_errno(error, "cannot write %s", file->target)
               : 0;
}

/* For a layer that cannot be an overlay. PID 1 has made its file or folder. */
static int copy_original(struct copier *copier, int scratch, const struct view_entry *entry,
                         struct error *error)
{
    struct stat status;
    scoped_fd source = open(entry->original, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    scoped_fd copy = copier->top =
        open_beneath(scratch, entry->source, entry->is_folder ? O_PATH : O_WRONLY, 0);
    if (source < 0 || copy < 0 || fstat(source, &status) < 0 ||
        (!entry->is_folder && fchmod(copy, (status.st_mode & 0777) | S_IRUSR | S_IWUSR) < 0))
        return fail_errno(error, "%s: cannot copy %s", entry->reason, entry->original);
    int outcome = entry->is_folder ? copy_folder(copier, "", source, FOLDER_AS_IT_IS, error)
                                   : copy_content(copier, entry->original, source, copy, error);
    return outcome < 0 ? fail_within(error, "%s: %s has to be copied here", entry->reason, entry->original)
                       : 0;
}

int workspace_open_inputs(const struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = sandbox->spec;
    create_as_job(&spec->identity);
    int copies = open_parent_beneath(sandbox->storage[STORAGE_STORE],
                                     arena_format("%s/", spec->workspace.new_inputs), 0755);
    create_as_caller(&spec->identity);
    return copies;
}

static int copy_earlier_copy(struct copier *copier, int input_copies, const struct input *input,
                             struct error *error)
{
    scoped_fd source = open_beneath(input_copies, input->target, O_RDONLY, 0);
    if (source < 0)
        return fail_errno(error, "cannot read the build's copy of %s", input->target);
    return input->is_folder ? copy_folder(copier, input->target, source, FOLDER_AS_IT_IS, error)
                            : copy_file(copier, input->target, source, error);
}

/* It does not count towards limits.input. */
static int store_program(const struct sandbox *sandbox, int program, struct error *error)
{
    create_as_job(&sandbox->spec->identity);
    scoped_fd copy =
        open_beneath(sandbox->storage[STORAGE_STORE], STORE_PROGRAM, O_WRONLY | O_CREAT | O_EXCL, 0755);
    create_as_caller(&sandbox->spec->identity);
    ssize_t moved = copy < 0 ? -1 : 1;
    for (off_t offset = 0; moved > 0;)
        moved = sendfile(copy, program, &offset, INT_MAX);
    return moved < 0 ? fail_errno(error, "cannot copy the program into the sandbox") : 0;
}

static int fill(struct workspace *workspace, const struct sandbox *sandbox, int input_copies,
                struct error *error)
{
    static const struct workspace_ops empty_workspace, *const all[] = {
                                                           [WORKSPACE_EMPTY] = &empty_workspace,
                                                           [WORKSPACE_FOLDER] = &folder_workspace,
                                                           [WORKSPACE_IN_PLACE] = &empty_workspace,
                                                           [WORKSPACE_GIT_INDEX] = &git_index_workspace};
    const struct sandbox_spec *spec = sandbox->spec;
    const struct workspace_ops *ops = all[spec->workspace.kind];
    scoped_fd job = ops->fill ? open_beneath(sandbox->storage[STORAGE_SCRATCH], SCRATCH_JOB, O_PATH, 0) : -1;
    struct copier copier = {.spec = spec,
                            .top = job,
                            .bytes = spec->workspace.earlier_bytes,
                            .copied.start = read_clock(CLOCK_REALTIME_COARSE)};
    if (ops->fill && ops->fill(&copier, error) < 0)
        return -1;
    FOR_EACH (file, spec->workspace.replacements)
        if (copy_replacement(&copier, file, error) < 0 && error->number != EEXIST)
            return -1;
    FOR_EACH (file, spec->workspace.repository)
        if (copy_input(&copier, file, error) < 0)
            return fail_within(error, "workdir.git");
    if (spec->workspace.kind == WORKSPACE_FOLDER && job_index_mend(&copier, error) < 0)
        return fail_within(error, "workdir.git");
    FOR_EACH (entry, spec->view)
        if (entry->original && copy_original(&copier, sandbox->storage[STORAGE_SCRATCH], entry, error) < 0)
            return -1;
    *workspace = (struct workspace){.start = copier.copied.start,
                                    .bytes = copier.bytes,
                                    .tree_bytes = copier.bytes,
                                    .input_bytes = arena_alloc(spec->inputs.count * sizeof(uint64_t))};
    scoped_fd copies = copier.top = spec->inputs.count ? workspace_open_inputs(sandbox) : -1;
    if (spec->inputs.count && copies < 0)
        return fail_errno(error, "cannot open the sandbox's folder for inputs");
    FOR_EACH (input, spec->inputs) {
        scoped_fd own = -1;
        bool may_have_it = input_copies < 0 && ops->open_job_file && spec->job_file_is_in_tree &&
                           same(input->target, spec->job_file);
        if ((may_have_it && ops->open_job_file(job, input->target, &own, error) < 0) ||
            (own >= 0            ? copy_file(&copier, input->target, own, error)
             : input_copies >= 0 ? copy_earlier_copy(&copier, input_copies, input, error)
             : input->is_code    ? copy_bytes(&copier, input->target, sandbox->job->code, error)
                                 : copy_input(&copier, input, error)) < 0)
            return -1;
        workspace->input_bytes[input - spec->inputs.items] = copier.bytes - workspace->bytes;
        workspace->bytes = copier.bytes;
    }
    warn_of_differences(workspace, &copier);
    return copied_files_check(&copier.copied, error);
}

int workspace_fill(struct workspace *workspace, const struct sandbox *sandbox, struct error *error)
{
    return workspace_fill_built(workspace, sandbox, -1, -1, error);
}

int workspace_fill_built(struct workspace *workspace, const struct sandbox *sandbox, int input_copies,
                         int program, struct error *error)
{
    mode_t callers_mask = umask(022);
    int outcome = program >= 0 && store_program(sandbox, program, error) < 0
                      ? -1
                      : fill(workspace, sandbox, input_copies, error);
    umask(callers_mask);
    return outcome;
}
