/* Run by the supervisor: refuses --apply if a part of the job's change could not be written back, and says
 * what to do instead. The rest alone could lose the caller's work, as when a line moves to a new file. */
#include "output/changes/internal.h"

#include <ctype.h>
#include <string.h>

#define USE_PATCH "use --diff FILE, and then git apply FILE"

enum { MAX_SUGGESTED_NAMES = 4, MAX_SUGGESTED_LENGTH = 200 };

/* The caller may paste this into a shell, so a wildcard stands for each unusual byte. */
const char *option_to_name(const char *path)
{
    char *glob =
        arena_format("%.*s%s", MAX_SUGGESTED_LENGTH, path, strlen(path) > MAX_SUGGESTED_LENGTH ? "*" : "");
    for (char *at = glob; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("/._+-*", *at))
            *at = '?';
    return arena_format(strpbrk(glob, "?*") ? "-s 'workdir.apply=%s'" : "-s workdir.apply=%s", glob);
}

static int check_left_out(struct changes *changes)
{
    FOR_EACH (change, changes->left_out) {
        const char *path = change->path;
        if (!change->is_needed)
            continue;
        if (change->omission == OMITTED_GIT)
            return refuse_changes(
                changes,
                "the job changed %.200s, and a commit, a stash or any other work in git's own "
                "files cannot come back; run that git command outside the sandbox",
                path);
        if (change->omission == OMITTED_HIDDEN)
            return refuse_changes(
                changes,
                "the job wrote %.200s, which is hidden from jobs and cannot come back; show "
                "it with mounts.show, or take the other changes: " USE_PATCH,
                path);
        return refuse_changes(
            changes, "%.200s is too long or too deep to come back; to take the rest, " USE_PATCH, path);
    }
    return 0;
}

/* Many tools replace a file by a new one, and so drop its mode by accident. The host's file keeps it. */
static bool needs_new_mode(const struct change *change)
{
    bool could_run = change->before && (change->before->mode & S_IXUSR), can_run = change->mode & S_IXUSR;
    return can_run ? !could_run : could_run && !change->has_new_content;
}

static int check_kinds(struct changes *changes)
{
    FOR_EACH (change, changes->list) {
        if (S_ISLNK(change->mode) || (change->before && S_ISLNK(change->before->mode)))
            return refuse_changes(changes,
                                  "the job changed the link %.200s, which --apply never does; " USE_PATCH,
                                  change->path);
        if (!change->is_already_made && needs_new_mode(change))
            return refuse_changes(changes,
                                  "the job made %.200s %sexecutable, which --apply never does; " USE_PATCH,
                                  change->path, change->mode & S_IXUSR ? "" : "not ");
    }
    return 0;
}

static int check_names(struct changes *changes)
{
    const struct change *first = NULL;
    size_t count = 0;
    scoped_buffer options = {0};
    FOR_EACH (change, changes->list) {
        if ((change->before && change->mode) || change->is_already_made || is_named(changes, change))
            continue;
        first = first ? first : change;
        if (++count <= MAX_SUGGESTED_NAMES)
            buffer_format(&options, " %s", option_to_name(change->path));
    }
    if (!first)
        return 0;
    return refuse_changes(
        changes, "the job %s %.200s%s; to let it, add%s%s, or " USE_PATCH "%s",
        first->mode ? "added" : "deleted", first->path,
        count > 1 ? arena_format(", and added or deleted %zu more", count - 1) : "", options.data,
        count > MAX_SUGGESTED_NAMES ? " and so on (a glob or a folder will do)" : "",
        first->mode && changes->spec->changes.has_repository ? ". To leave a file out, have git ignore it"
                                                             : "");
}

int changes_check_whole(struct changes *changes)
{
    return check_left_out(changes) < 0 || check_kinds(changes) < 0 || check_names(changes) < 0
               ? -1
               : check_moved_lines(changes);
}
