/* Run by a microVM's first process: copies the job's /out to the outer sandbox, where it is checked. It
 * distrusts the files' number and size, so a file that breaks a rule becomes a sparse file that breaks it
 * too. That gives the same verdict in bounded time. */
#include "backend/vm/guest/internal.h"

#include "output/output.h"
#include "util/fd.h"

#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>

/* Enough to fill the result's list of files that are left behind. */
enum { MAX_REFUSED = BLOCKED_PER_KIND + 8 };

struct exporter {
    const struct guest *guest;
    const struct output_spec *contract;
    const struct job_snapshot *snapshot;
    int top;
    bool is_in_job;
    uint64_t bytes, files, breaches, left_behind;
    uint64_t unlisted; /* neither copied nor named, and so counted here */
};

static int leave_behind(struct exporter *exporter, const char *path, const char *why)
{
    struct guest_message message = {.kind = GUEST_BLOCKED, .status = BLOCKED_OUTPUT, .count = 1};
    snprintf(message.text, sizeof message.text, "%.180s: %s", path, why);
    if (exporter->left_behind++ < MAX_REFUSED)
        guest_report(exporter->guest, &message);
    else
        exporter->unlisted++;
    return WALK_SKIP;
}

static int copy_content(const struct walk_entry *entry, int copy)
{
    scoped_fd source = openat(entry->folder, entry->name, O_RDONLY | O_CLOEXEC);
    ssize_t moved;
    while ((moved = sendfile(copy, source, NULL, 1 << 20)) > 0)
        continue;
    return (int)moved;
}

static int export_file(struct exporter *exporter, const struct walk_entry *entry, bool is_too_deep)
{
    const struct output_spec *contract = exporter->contract;
    struct stat status;
    if (fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    uint64_t size = (uint64_t)status.st_size;
    bool breaks_rule =
        is_too_deep || !output_allows(contract, entry) || size > contract->max_size - exporter->bytes;
    if (breaks_rule && exporter->breaches++ >= MAX_REFUSED) {
        exporter->unlisted++;
        return 0;
    }
    if (!breaks_rule && exporter->files++ > contract->max_files)
        return leave_behind(exporter, entry->path, output_why_too_many(contract));
    scoped_fd parent = open_parent_beneath(exporter->top, entry->path, 0700);
    scoped_fd copy = parent < 0 ? -1 : openat(parent, entry->name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (copy < 0)
        return -1;
    exporter->bytes += breaks_rule ? 0 : size;
    if (breaks_rule ? ftruncate(copy, (off_t)contract->max_size + 1) < 0 : copy_content(entry, copy) < 0)
        return -1;
    const struct snapshot_entry *before =
        exporter->is_in_job ? job_snapshot_find(exporter->snapshot, entry->path) : NULL;
    return before && looks_untouched(before, &status) ? futimens(copy, (struct timespec[2]){0}) : 0;
}

static int export_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    struct exporter *exporter = context;
    struct screening screening = output_screen(exporter->contract, entry, exporter->is_in_job);
    if (!screening.is_wanted)
        return WALK_SKIP;
    if (screening.why)
        return leave_behind(exporter, entry->path, screening.why);
    if (entry->type == DT_DIR && !screening.is_too_deep)
        return WALK_ENTER;
    if (export_file(exporter, entry, screening.is_too_deep) < 0)
        return fail_errno(error, "cannot copy %s/%s out of the guest",
                          exporter->is_in_job ? JOB_FOLDER : OUT_FOLDER, entry->path);
    return WALK_SKIP;
}

static int export_job(struct exporter *exporter, int scratch, struct error *error)
{
    scoped_fd job = open_beneath(scratch, SCRATCH_JOB, O_PATH, 0);
    scoped_fd copies = exporter->top = open_parent_beneath(exporter->top, EXPORTED_JOB "/", 0700);
    exporter->is_in_job = true;
    if (job < 0 || copies < 0)
        return fail_errno(error, "cannot open " JOB_FOLDER);
    return walk_folder(job, &(struct walk){.visit = export_entry, .context = exporter}, error);
}

int export_output(const struct guest *guest, const struct job_snapshot *snapshot, int scratch,
                  struct error *error)
{
    const struct output_spec *contract = &guest->job.output;
    bool wants_output = contract->folder || contract->allow.count || contract->require.count;
    scoped_dir listing = open_listing(scratch, SCRATCH_OUT);
    bool collects = wants_output && contract->collect.count;
    if (listing && !next_entry(listing) && !collects)
        return 0;
    if (machine_mount_share(SHARE_OUT, OUT_FOLDER, error) < 0)
        return -1;
    scoped_fd top = open(OUT_FOLDER, O_PATH | O_DIRECTORY | O_CLOEXEC);
    /* If nobody wants the files, one empty folder shows that there were some. */
    if (!listing || top < 0 || (!wants_output && mkdirat(top, "something", 0700) < 0))
        return fail_errno(error, "cannot open " OUT_FOLDER);
    struct exporter exporter = {.guest = guest, .contract = contract, .snapshot = snapshot, .top = top};
    if (!wants_output)
        return 0;
    int outcome =
        walk_folder(dirfd(listing), &(struct walk){.visit = export_entry, .context = &exporter}, error);
    if (outcome == 0 && collects)
        outcome = export_job(&exporter, scratch, error);
    if (exporter.unlisted)
        guest_report(guest, &(struct guest_message){.kind = GUEST_BLOCKED,
                                                    .status = BLOCKED_OUTPUT,
                                                    .count = exporter.unlisted,
                                                    .text = BLOCKED_OVERFLOW});
    return outcome;
}
