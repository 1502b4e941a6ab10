/* What a session remembers besides the job's own files: its profile, its inputs, and lists of them and of the
 * work tree's files. */
#include "run/session/files.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/remove.h"
#include "util/units.h"
#include "util/walk.h"

#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#define PROFILE_RECORD "profile"
#define MANIFEST_RECORD "manifest"
#define TREE_RECORD "tree"
#define MOUNTS_RECORD "mounts"
#define BASELINE_RECORD "baseline"

/* A step that is killed meanwhile leaves the old record whole. */
static int replace_record(int folder, const char *name, const struct buffer *content)
{
    const char *draft_name = arena_format("draft-%s", name);
    scoped_fd draft = open_beneath(folder, draft_name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (draft < 0 || write_all(draft, content->data, content->length) < 0)
        return -1;
    return renameat(folder, draft_name, folder, name);
}

static void pack_input(struct buffer *out, const struct input *input, uint64_t size)
{
    pack_text(out, input->target);
    pack_number(out, size);
    pack_number(out, input->is_folder);
}

/* With the first `added` of the run's own inputs. */
static int write_manifest(int folder, const struct run *run, size_t added)
{
    const struct sandbox_spec *spec = &run->policy.spec;
    const struct session *session = run->request->session;
    scoped_buffer manifest = {0};
    pack_text(&manifest, spec->workspace.top);
    pack_text(&manifest, session ? session->job_folder : spec->job_folder);
    pack_number(&manifest, session ? session->is_staged : run->request->staged);
    pack_number(&manifest, works_in_place(run->request));
    struct image image = session ? session->image : run->policy.image;
    pack_text(&manifest, image.folder);
    pack_text(&manifest, image.digest);
    pack_text(&manifest, image.workdir);
    pack_texts(&manifest, &image.env);
    pack_text(&manifest, session ? session->image_start : spec->workspace.top ? NULL : spec->start_folder);
    pack_number(&manifest, session ? session->work_tree_bytes : run->workspace.tree_bytes);
    string_list warnings = session ? session->warnings : run->result->warnings;
    pack_texts(&manifest, &warnings);
    pack_texts(&manifest, &run->policy.git_objects);
    pack_texts(&manifest, &spec->workspace.hidden.exempt);
    pack_texts(&manifest, &spec->workspace.hidden.found);
    pack_number(&manifest, spec->earlier_inputs.count + added);
    FOR_EACH (input, spec->earlier_inputs)
        pack_input(&manifest, input, input->size);
    for (size_t i = 0; i < added; i++)
        pack_input(&manifest, &spec->inputs.items[i], run->workspace.input_bytes[i]);
    return replace_record(folder, MANIFEST_RECORD, &manifest);
}

void manifest_unpack(struct session *session, struct unpacker *in)
{
    session->work_tree = unpack_optional_text(in);
    session->job_folder = unpack_text(in);
    session->is_staged = unpack_number(in);
    session->is_in_place = unpack_number(in);
    session->image.folder = unpack_optional_text(in);
    session->image.digest = unpack_optional_text(in);
    session->image.workdir = unpack_optional_text(in);
    session->image.env = unpack_texts(in);
    session->image_start = unpack_optional_text(in);
    session->work_tree_bytes = unpack_number(in);
    session->warnings = unpack_texts(in);
    session->git_objects = unpack_texts(in);
    session->exempt = unpack_texts(in);
    session->found = unpack_texts(in);
    for (size_t left = unpack_count(in); left; left--) {
        struct input input = {.target = unpack_text(in)};
        input.size = unpack_number(in);
        input.is_folder = unpack_number(in);
        in->failed |= !path_stays_below(input.target);
        PUSH(session->inputs, input);
    }
}

static int keep_input(int folder, const struct input *input)
{
    const char *kept = path_join(INPUTS_KEPT, input->target);
    scoped_fd parent =
        clear_path(folder, kept, WANTS_NOTHING) < 0 ? -1 : open_parent_beneath(folder, kept, 0755);
    return parent < 0 ? -1 : renameat(folder, path_join(INPUTS_NEW, input->target), parent, path_name(kept));
}

/* The list never names what is not there: a step that is killed half-way loses only what it was replacing. */
static int keep_inputs(int folder, const struct run *run)
{
    const struct sandbox_spec *spec = &run->policy.spec;
    const struct session *session = run->request->session;
    if (session && session->inputs.count > spec->earlier_inputs.count && write_manifest(folder, run, 0) < 0)
        return -1;
    FOR_EACH (input, spec->inputs)
        if (keep_input(folder, input) < 0)
            return -1;
    return write_manifest(folder, run, spec->inputs.count);
}

struct listing {
    struct buffer *paths, *baseline;
    const struct input *input; /* that is walked, or NULL for the work tree */
    const char *source;
};

static int list_tree_file(const struct walk_entry *entry, void *context, struct error *error)
{
    struct listing *listing = context;
    if (entry->type != DT_DIR)
        buffer_add(listing->paths, entry->path, strlen(entry->path) + 1);
    if (entry->type == DT_REG && !starts_with(entry->path, ".git/") &&
        baseline_pack(listing->baseline, entry->folder, entry->name, entry->path, NULL) < 0)
        return fail_errno(error, "cannot read %s", entry->path);
    return WALK_ENTER;
}

static int list_files(int folder, const struct walk *walk)
{
    struct error error;
    if (walk_folder(folder, walk, &error) == 0)
        return 0;
    errno = error.number ? error.number : ENAMETOOLONG;
    return -1;
}

/* So that a file which a step deleted or changed can be told from one that the caller added or changed. */
static int write_tree_records(int folder, const struct run *run)
{
    scoped_buffer paths = {0};
    scoped_buffer baseline = {0};
    scoped_fd job = open_beneath(run->backend.sandbox.storage[STORAGE_SCRATCH], SCRATCH_JOB, O_PATH, 0);
    struct listing listing = {.paths = &paths, .baseline = &baseline};
    buffer_add(&paths, "", 1);
    if (list_files(job, &(struct walk){.visit = list_tree_file, .context = &listing}) < 0 ||
        replace_record(folder, TREE_RECORD, &paths) < 0)
        return -1;
    return replace_record(folder, BASELINE_RECORD, &baseline);
}

static int list_input_file(const struct walk_entry *entry, void *context, struct error *error)
{
    struct listing *listing = context;
    const char *target = listing->input->target;
    if (entry->type == DT_REG &&
        baseline_pack(listing->baseline, entry->folder, entry->name, path_join(target, entry->path),
                      path_join(listing->source, entry->path)) < 0)
        return fail_errno(error, "cannot read %s", entry->path);
    return WALK_ENTER;
}

static int list_input(struct buffer *baseline, int copies, const struct input *input)
{
    const char *parent = input->source ? path_real(path_parent(input->source)) : NULL;
    struct listing listing = {.baseline = baseline, .input = input};
    if (!parent)
        return 0;
    listing.source = path_join(parent, path_name(input->source));
    if (!input->is_folder)
        return baseline_pack(baseline, copies, input->target, input->target, listing.source);
    scoped_fd folder = open_beneath(copies, input->target, O_PATH | O_DIRECTORY, 0);
    return list_files(folder, &(struct walk){.visit = list_input_file, .context = &listing});
}

static int write_mounts_record(int folder, const struct sandbox_spec *spec)
{
    scoped_buffer paths = {0};
    FOR_EACH (step, spec->view)
        if (below_job_folder(spec, step->target))
            pack_text(&paths, below_job_folder(spec, step->target));
    pack_text(&paths, "");
    return replace_record(folder, MOUNTS_RECORD, &paths);
}

static int write_first_records(int folder, const struct run *run)
{
    scoped_buffer profile = {0};
    struct profile expanded = run->request->profile;
    mounts_expand_patterns(&expanded);
    profile_pack(&expanded, &profile);
    if (reserve_inodes(run->backend.sandbox.storage[STORAGE_SCRATCH]) < 0 ||
        mkdirat(folder, INPUTS_KEPT, 0755) < 0 || replace_record(folder, PROFILE_RECORD, &profile) < 0 ||
        write_tree_records(folder, run) < 0 || write_mounts_record(folder, &run->policy.spec) < 0)
        return -1;
    return keep_inputs(folder, run);
}

static int write_as_job(int (*write)(int, const struct run *), const struct run *run, struct error *error)
{
    const struct session *session = run->request->session;
    scoped_fd folder = open_beneath(session ? session->copies : run->backend.sandbox.storage[STORAGE_STORE],
                                    session ? "" : STORE_INPUTS, O_PATH, 0);
    mode_t callers_mask = umask(022);
    create_as_job(&run->policy.spec.identity);
    int outcome = folder < 0 ? -1 : write(folder, run);
    create_as_caller(&run->policy.spec.identity);
    umask(callers_mask);
    return outcome < 0 ? fail_errno(error, "cannot keep the session's inputs") : 0;
}

int records_create(struct run *run)
{
    const int *storage = run->backend.sandbox.storage;
    const struct sandbox_spec *spec = &run->policy.spec;
    if (write_as_job(write_first_records, run, &run->error) < 0)
        return -1;
    scoped_fd copies = open_beneath(storage[STORAGE_STORE], STORE_INPUTS, O_PATH, 0);
    struct session session = {
        .scratch = storage[STORAGE_SCRATCH], .copies = copies, .identity = spec->identity};
    return spec->workspace.top && !run->request->in_place && originals_create(&session, spec, &run->error) < 0
               ? -1
               : host_edits_watch(&session, run, &run->error);
}

static int write_kept_manifest(int folder, const struct run *run)
{
    return write_manifest(folder, run, 0);
}

int records_forget_replaced_inputs(struct run *run)
{
    bool has_replaced = run->request->session->inputs.count > run->policy.spec.earlier_inputs.count;
    return has_replaced ? write_as_job(write_kept_manifest, run, &run->error) : 0;
}

static int write_baseline(int folder, const struct run *run)
{
    const struct sandbox_spec *spec = &run->policy.spec;
    scoped_buffer baseline = {.limit = GIB};
    scoped_fd copies = open_beneath(folder, INPUTS_NEW, O_PATH | O_DIRECTORY, 0);
    /* The job's uid may not be able to find the caller's files. */
    create_as_caller(&spec->identity);
    int outcome = buffer_read_file(&baseline, folder, BASELINE_RECORD);
    FOR_EACH (input, spec->inputs)
        outcome = outcome < 0 ? -1 : list_input(&baseline, copies, input);
    create_as_job(&spec->identity);
    return outcome < 0 ? -1 : replace_record(folder, BASELINE_RECORD, &baseline);
}

int records_extend_baseline(struct run *run)
{
    return write_as_job(write_baseline, run, &run->error);
}

int records_add_inputs(struct run *run)
{
    if (!run->policy.spec.inputs.count)
        return 0;
    return write_as_job(keep_inputs, run, &run->error) < 0
               ? -1
               : host_edits_watch(run->request->session, run, &run->error);
}

static struct unpacker read_record(int folder, const char *name)
{
    struct buffer *content = arena_alloc(sizeof *content);
    content->limit = GIB;
    bool failed = buffer_read_file(content, folder, name) < 0;
    return (struct unpacker){content->data, content->length, failed};
}

int records_read_inputs(struct session *session, struct error *error)
{
    struct unpacker manifest = read_record(session->copies, MANIFEST_RECORD);
    session->inputs = (input_list){0};
    manifest_unpack(session, &manifest);
    return unpacked_whole(&manifest) ? 0 : fail(error, "cannot read the session's records");
}

int records_read(struct request *request, struct error *error)
{
    struct session *session = request->session;
    struct unpacker settings = read_record(session->copies, PROFILE_RECORD);
    struct unpacker manifest = read_record(session->copies, MANIFEST_RECORD);
    struct unpacker tree = {0};
    if (request->kind == JOB_FILE || request->input_args)
        tree = read_record(session->copies, TREE_RECORD);
    session->tree_files = (struct bytes){tree.next, tree.left};
    profile_unpack(&session->opened, &(struct unpacker){settings.next, settings.left, settings.failed});
    profile_unpack(&request->profile, &settings);
    profile_inherit_variables(&request->profile);
    manifest_unpack(session, &manifest);
    if (!unpacked_whole(&settings) || !unpacked_whole(&manifest) || tree.failed)
        return fail(
            error, "cannot read the session's records; if another version of sbxrun opened it, use that one");
    return 0;
}

int records_read_baseline(const struct session *session, struct baseline *baseline, struct error *error)
{
    struct unpacker record = read_record(session->copies, BASELINE_RECORD);
    *baseline = (struct baseline){.work_tree = session->work_tree};
    baseline_unpack(baseline, &record);
    return unpacked_whole(&record) ? 0 : fail(error, "cannot read the session's records");
}

int records_list_mount_points(const struct session *session, string_list *paths, struct error *error)
{
    struct unpacker mounts = read_record(session->copies, MOUNTS_RECORD);
    for (const char *path; *(path = unpack_text(&mounts));)
        PUSH(*paths, path);
    FOR_EACH (input, session->inputs)
        PUSH(*paths, input->target);
    return unpacked_whole(&mounts) ? 0 : fail(error, "cannot read the session's records");
}

int record_write(const struct session *session, const char *name, const struct buffer *content)
{
    create_as_job(&session->identity);
    int outcome = replace_record(session->copies, name, content);
    create_as_caller(&session->identity);
    return outcome;
}

struct unpacker record_read(const struct session *session, const char *name)
{
    struct unpacker record = read_record(session->copies, name);
    return record.failed && errno == ENOENT ? (struct unpacker){.next = ""} : record;
}

int records_lock(const struct session *session)
{
    int lock = open_beneath(session->copies, PROFILE_RECORD, O_RDONLY, 0);
    TEMP_FAILURE_RETRY(flock(lock, LOCK_EX));
    return lock;
}

int records_make_folder(const struct session *session, const char *name)
{
    create_as_job(&session->identity);
    int folder = remove_entry(session->copies, name) < 0
                     ? -1
                     : open_parent_beneath(session->copies, arena_format("%s/", name), 0700);
    create_as_caller(&session->identity);
    return folder;
}

int records_rebase(const struct session *session, const struct job_snapshot *updates, int folder)
{
    scoped_buffer baseline = {.limit = GIB};
    int outcome = buffer_read_file(&baseline, session->copies, BASELINE_RECORD);
    FOR_EACH (entry, updates->entries)
        if (outcome == 0 && S_ISREG(entry->mode))
            outcome = baseline_pack(&baseline, folder, entry->path, entry->path, NULL);
    return outcome < 0 ? -1 : record_write(session, BASELINE_RECORD, &baseline);
}
