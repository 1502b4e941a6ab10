/* Nothing is judged here. The copy has only to get the verdict outside that the original would, in a time
 * that the output contract bounds. So a file that breaks a rule is copied as a hole that breaks it too. */
#include "backend/vm/guest/internal.h"

#include "output/output.h"
#include "util/fd.h"

#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>

/* Enough for the result's list of what is left behind to fill. */
enum { MAX_REFUSED = BLOCKED_PER_KIND + 8 };

struct export
{
    const struct guest *guest;
    const struct output_spec *contract;
    int top;
    uint64_t bytes, files, breaches, left_behind;
    uint64_t unlisted; /* neither copied nor named, and so counted here */
};

static int leave_behind(struct export *export, const char *path, const char *why)
{
    struct guest_message note = {.kind = GUEST_BLOCKED, .status = BLOCKED_OUTPUT, .count = 1};
    snprintf(note.text, sizeof note.text, "%.180s: %s", path, why);
    if (export->left_behind++ < MAX_REFUSED)
        guest_report(export->guest, &note);
    else
        export->unlisted++;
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

static int export_file(struct export *export, const struct walk_entry *entry, bool is_too_deep)
{
    const struct output_spec *contract = export->contract;
    struct stat status;
    if (fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    uint64_t size = (uint64_t)status.st_size;
    bool breaks_rule =
        is_too_deep || !output_allows(contract, entry) || size > contract->max_size - export->bytes;
    if (breaks_rule && export->breaches++ >= MAX_REFUSED) {
        export->unlisted++;
        return 0;
    }
    if (!breaks_rule && export->files++ > contract->max_files)
        return leave_behind(export, entry->path, output_why_too_many(contract));
    scoped_fd parent = open_parent_beneath(export->top, entry->path, 0700);
    scoped_fd copy = parent < 0 ? -1 : openat(parent, entry->name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (copy < 0)
        return -1;
    export->bytes += breaks_rule ? 0 : size;
    return breaks_rule ? ftruncate(copy, (off_t)contract->max_size + 1) : copy_content(entry, copy);
}

static int export_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    struct export *export = context;
    const char *why = output_why_left_behind(entry);
    bool is_too_deep = entry->depth > MAX_OUTPUT_DEPTH || strlen(entry->path) > MAX_OUTPUT_PATH;
    if (why)
        return leave_behind(export, entry->path, why);
    if (entry->type == DT_DIR && !is_too_deep)
        return WALK_ENTER;
    if (export_file(export, entry, is_too_deep) < 0)
        return fail_errno(error, "cannot copy " OUT_FOLDER "/%s out of the guest", entry->path);
    return WALK_SKIP;
}

int export_output(const struct guest *guest, int scratch, struct error *error)
{
    const struct output_spec *contract = &guest->spec.output;
    bool wants_output = contract->folder || contract->allow.count || contract->require.count;
    scoped_dir listing = open_listing(scratch, SCRATCH_OUT);
    if (listing && !next_entry(listing))
        return 0;
    if (machine_mount_share(SHARE_OUT, OUT_FOLDER, error) < 0)
        return -1;
    scoped_fd top = open(OUT_FOLDER, O_PATH | O_DIRECTORY | O_CLOEXEC);
    /* With nobody to want the files, only their being there is reported. */
    if (!listing || top < 0 || (!wants_output && mkdirat(top, "something", 0700) < 0))
        return fail_errno(error, "cannot open " OUT_FOLDER);
    struct export export = {.guest = guest, .contract = contract, .top = top};
    if (!wants_output)
        return 0;
    int outcome =
        walk_folder(dirfd(listing), &(struct walk){.visit = export_entry, .context = &export}, error);
    if (export.unlisted)
        guest_report(guest, &(struct guest_message){.kind = GUEST_BLOCKED,
                                                    .status = BLOCKED_OUTPUT,
                                                    .count = export.unlisted,
                                                    .text = BLOCKED_OVERFLOW});
    return outcome;
}
