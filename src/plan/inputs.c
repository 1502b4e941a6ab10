/* Decides what appears in /job: the job file and the inputs. */
#include "plan/parts.h"

#include "base/buffer.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *generated_job_name(const struct profile *profile)
{
    return keep_format("main%s", profile->suffixes.count ? profile->suffixes.items[0].value : "");
}

static int add_job_file(struct plan *plan, struct error *error)
{
    const struct request *request = plan->request;
    struct input job = {.bytes = request->code, .target = generated_job_name(&request->profile)};
    if (request->kind == JOB_FILE) {
        struct stat status;
        if (stat(request->name, &status) < 0)
            return fail_errno(error, "cannot read the job file %s", request->name);
        if (!S_ISREG(status.st_mode))
            return fail(error, "the job file %s is not a regular file", request->name);
        job = (struct input){.target = keep_string(path_name(request->name)), .source = request->name};
    }
    plan->job_file = job.target;
    PUSH(plan->inputs, job);
    return 0;
}

/* "-i ." cannot be /job itself, which is writable, so each entry becomes an input. */
static int add_current_folder(struct plan *plan, struct error *error)
{
    scoped_dir listing = open_listing(AT_FDCWD, ".");
    if (!listing)
        return fail_errno(error, "cannot list the input folder .");
    for (struct dirent *entry; (entry = next_entry(listing));)
        if (entry->d_type == DT_REG || entry->d_type == DT_DIR) {
            const char *name = keep_string(entry->d_name);
            PUSH(plan->inputs,
                 (struct input){.target = name, .source = name, .is_folder = entry->d_type == DT_DIR});
        }
    return 0;
}

static int add_path(struct plan *plan, const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return fail_errno(error, "cannot read the input %s", path);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return fail(error, "the input %s is not a regular file or a folder; send a stream to standard input",
                    path);
    const char *target = path_tidy(path);
    if (!*target)
        return add_current_folder(plan, error);
    if (!path_stays_below(target)) {
        const char *real = same(path_name(target), "..") ? path_real(path) : target;
        target = real ? path_name(real) : "";
    }
    if (!*target)
        return fail(error, "the input %s has no name to appear under; name what is in it", path);
    PUSH(plan->inputs,
         (struct input){.target = target, .source = path, .is_folder = S_ISDIR(status.st_mode)});
    return 0;
}

static int compare_inputs(const void *a, const void *b)
{
    return path_compare(((const struct input *)a)->target, ((const struct input *)b)->target);
}

/* Whether `inner`, whose target lies within that of `outer`, would be there anyway. */
static bool is_part_of(const struct input *inner, const struct input *outer)
{
    struct stat own, through_outer;
    return inner->source && outer->source && stat(inner->source, &own) == 0 &&
           stat(keep_format("%s%s", outer->source, inner->target + strlen(outer->target)), &through_outer) ==
               0 &&
           own.st_dev == through_outer.st_dev && own.st_ino == through_outer.st_ino;
}

static const char *describe(const struct input *input)
{
    return input->source ? input->source : keep_format("the given content of %s", input->target);
}

static int merge_overlaps(input_list *inputs, struct error *error)
{
    SORT(*inputs, compare_inputs);
    size_t kept = 0;
    FOR_EACH (input, *inputs) {
        const struct input *outer = kept ? &inputs->items[kept - 1] : NULL;
        if (!outer || !path_within(input->target, outer->target))
            inputs->items[kept++] = *input;
        else if (!is_part_of(input, outer))
            return fail(error,
                        "%s and %s would both appear at " JOB_FOLDER "/%s; rename one, or use relative paths",
                        describe(outer), describe(input), outer->target);
    }
    inputs->count = kept;
    if (kept > MAX_INPUTS)
        return fail(error, "more than %d inputs; give their folder instead", MAX_INPUTS);
    return 0;
}

int inputs_plan(struct plan *plan, struct error *error)
{
    const struct request *request = plan->request;
    if (request->kind != JOB_COMMAND && add_job_file(plan, error) < 0)
        return -1;
    FOR_EACH (path, request->input_paths)
        if (add_path(plan, *path, error) < 0)
            return -1;
    FOR_EACH (file, request->inline_files) {
        if (!path_stays_below(file->target))
            return fail(error, "the file name '%.200s' must be a relative path with no '.' or '..'",
                        file->target);
        PUSH(plan->inputs, *file);
    }
    return merge_overlaps(&plan->inputs, error);
}
