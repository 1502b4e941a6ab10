/* Before each step: finds what has changed on the host in the session's work tree and inputs. It goes by
 * stamps alone, so while nothing changes no file is read and git is not asked. */
#include "run/session/files.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/sha256.h"
#include "workspace/exclusions.h"

#include <stdlib.h>

#define TREE_STAMPS "tree-stamps"

struct scan {
    const struct sandbox_spec *spec;
    stamp_list stamps;
    uint64_t start;
};

/* A file may change again within the tick in which it was seen. Its mark has it looked at once more. */
static void add_stamp(struct scan *scan, const char *path, const struct stat *status)
{
    struct file_stamp stamp = stamp_of(arena_string(path), status);
    stamp.mark = stamp.changed >= scan->start && stamp.changed <= (uint64_t)read_clock(CLOCK_REALTIME);
    PUSH(scan->stamps, stamp);
}

static int visit(const struct walk_entry *entry, void *context, struct error *error)
{
    struct scan *scan = context;
    struct stat status;
    if (same(entry->name, ".git") || is_too_deep_to_read(entry))
        return WALK_SKIP;
    if (entry->type == DT_DIR)
        return faccessat(entry->folder, entry->name, R_OK | X_OK, AT_EACCESS) < 0 ||
                       is_hidden_by_user(&scan->spec->workspace.hidden, entry->path) ||
                       entry_is_excluded(scan->spec, entry->folder, entry->name, error)
                   ? WALK_SKIP
                   : WALK_ENTER;
    if ((entry->type == DT_REG || entry->type == DT_LNK) &&
        fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        add_stamp(scan, entry->path, &status);
    return WALK_SKIP;
}

/* A source that is one file has the path "". */
static int scan_source(const struct sandbox_spec *spec, const struct input *source, stamp_list *stamps,
                       struct error *error)
{
    struct stat status;
    struct scan scan = {.spec = spec, .start = (uint64_t)read_clock(CLOCK_REALTIME_COARSE)};
    scoped_fd top = open_through_no_link(source->source, O_PATH | (source->is_folder ? O_DIRECTORY : 0));
    int outcome = 0;
    if (top >= 0 && source->is_folder)
        outcome = walk_folder(top, &(struct walk){.visit = visit, .context = &scan}, error);
    else if (top >= 0 && fstat(top, &status) == 0 && S_ISREG(status.st_mode))
        add_stamp(&scan, "", &status);
    else if (source->is_folder)
        outcome = fail_errno(error, "cannot read it");
    stamps_sort(&scan.stamps);
    *stamps = scan.stamps;
    return outcome;
}

/* `kind` starts the name of a record about the input. */
static const char *record_for(const char *kind, const struct input *input)
{
    char hex[SHA256_HEX + 1];
    sha256_of(input->target, strlen(input->target), hex);
    return arena_format("%s-%s", kind, hex);
}

static const char *stamps_record(const struct input *source)
{
    return source->target ? record_for("stamps", source) : TREE_STAMPS;
}

/* The copies were made before the scan, so what has changed since they were begun is marked. */
static int watch(const struct session *session, const struct run *run, const struct input *source,
                 struct error *error)
{
    stamp_list stamps;
    int outcome = scan_source(&run->policy.spec, source, &stamps, error);
    FOR_EACH (stamp, stamps)
        stamp->mark |= stamp->changed >= (uint64_t)run->workspace.start;
    if (outcome == 0 && stamps_write(session, stamps_record(source), &stamps) < 0)
        outcome = fail_errno(error, "cannot keep the session's records");
    free(stamps.items);
    return outcome;
}

int host_edits_watch(const struct session *session, const struct run *run, struct error *error)
{
    const struct sandbox_spec *spec = &run->policy.spec;
    if (spec->workspace.top && !run->request->staged && !run->request->in_place && !run->request->session &&
        watch(session, run, &(struct input){.source = spec->workspace.top, .is_folder = true}, error) < 0)
        return -1;
    FOR_EACH (input, spec->inputs) {
        struct input source = *input;
        bool is_job_file = spec->job_file && same(input->target, spec->job_file);
        source.source = input->source && !is_job_file ? path_real(input->source) : NULL;
        if (!source.source) {
            unlinkat(session->copies, record_for("source", input), 0);
            continue;
        }
        scoped_buffer record = {0};
        pack_text(&record, source.source);
        pack_number(&record, source.was_listed);
        if (watch(session, run, &source, error) < 0)
            return -1;
        if (record_write(session, record_for("source", input), &record) < 0)
            return fail_errno(error, "cannot keep the session's records");
    }
    return 0;
}

/* What has gone comes first, since it may be in the way of the rest. */
static stamp_list list_changed(const stamp_list *before, const stamp_list *now)
{
    stamp_list changed = {0};
    FOR_EACH (old, *before)
        if (!stamps_find(now, old->path))
            PUSH(changed, (struct file_stamp){.path = old->path});
    FOR_EACH (stamp, *now) {
        const struct file_stamp *old = stamps_find(before, stamp->path);
        if (!stamps_match(old, stamp) || old->mark)
            PUSH(changed, (struct file_stamp){.path = stamp->path, .inode = 1});
    }
    return changed;
}

static void bring_in(const struct policy *policy, const struct input *source, struct result *result)
{
    const struct request *request = policy->request;
    struct error error;
    stamp_list now, before = stamps_read(request->session, stamps_record(source));
    int outcome = scan_source(&policy->spec, source, &now, &error);
    stamp_list changed = outcome < 0 ? (stamp_list){0} : list_changed(&before, &now);
    if (changed.count)
        outcome = source->target ? arrivals_replace_input(request, source, &changed, result, &error)
                                 : arrivals_merge_tree(request, &changed, result, &error);
    FOR_EACH (path, changed)
        if (path->mark && path->inode)
            stamps_find(&now, path->path)->mark = true;
    if (outcome == 0 && changed.count && stamps_write(request->session, stamps_record(source), &now) < 0)
        outcome = fail_errno(&error, "cannot keep the session's records");
    if (outcome < 0)
        PUSH(result->warnings, arena_format("the session may lack the host's changes to %s: %s",
                                            source->target ? source->target : "the work tree", error.text));
    free(now.items);
    free(before.items);
    free(changed.items);
}

void host_edits_bring_in(const struct request *request, struct result *result)
{
    const struct session *session = request->session;
    bool follows_tree = session->work_tree && !session->is_staged && !session->is_in_place;
    if (!follows_tree && !session->inputs.count)
        return;
    struct policy policy = {.request = request, .spec.workspace.top = session->work_tree};
    exclusions_find(&policy);
    scoped_fd lock = records_lock(session);
    mode_t callers_mask = umask(022);
    if (follows_tree)
        bring_in(&policy, &(struct input){.source = session->work_tree, .is_folder = true}, result);
    FOR_EACH (input, session->inputs) {
        struct unpacker record = record_read(session, record_for("source", input));
        struct input source = *input;
        source.source = record.left ? unpack_optional_text(&record) : NULL;
        source.was_listed = unpack_number(&record);
        if (source.source)
            bring_in(&policy, &source, result);
    }
    umask(callers_mask);
}
