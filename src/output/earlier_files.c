/* Says when the output folder holds files from before this run, so that an old report is not read as new. */
#include "output/internal.h"

#include "util/fd.h"
#include "util/path.h"

#include <stdlib.h>
#include <string.h>

struct search {
    const struct output_spec *contract;
    const struct result *result;
    int destination;
    const char *found;
};

static int visit(const struct walk_entry *entry, void *context, struct error *error)
{
    struct search *search = context;
    const struct result *result = search->result;
    struct stat status;
    (void)error;
    /* No job delivers a dotfile. */
    if (entry->name[0] == '.' || fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return WALK_SKIP;
    if (entry->type == DT_DIR)
        return faccessat(entry->folder, entry->name, R_OK | X_OK, AT_EACCESS) == 0 ? WALK_ENTER : WALK_SKIP;
    if ((result->files.count && bsearch(&(struct output_file){.path = entry->path}, result->files.items,
                                        result->files.count, sizeof *result->files.items, compare_files)) ||
        takes_our_report(search->contract, &status) ||
        is_log_file(search->contract, search->destination, entry->path))
        return WALK_SKIP;
    search->found = arena_string(entry->path);
    return -1; /* one is enough */
}

/* A file in the output folder that is not among the result's, or NULL. */
static const char *find_earlier_file(const struct output_spec *contract, const struct result *result)
{
    scoped_fd destination = open(contract->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct search search = {contract, result, destination, NULL};
    struct error ignored;
    if (destination >= 0)
        walk_folder(destination, &(struct walk){.visit = visit, .context = &search}, &ignored);
    return search.found;
}

/* As with "-o .", where other files are to be expected. */
static bool holds_current_folder(const char *folder)
{
    const char *real = path_real(folder), *here = path_real(".");
    return real && here && path_within(here, real);
}

/* The profile has it as an absolute path. */
static const char *shorten(const char *folder)
{
    const char *here = path_real("."), *prefix = here ? arena_format("%s/", here) : NULL;
    return prefix && starts_with(folder, prefix) && folder[strlen(prefix)] ? folder + strlen(prefix) : folder;
}

void output_say_if_occupied(const struct output_spec *contract, const struct caller *caller)
{
    const char *folder = contract->folder;
    if (folder && caller->say && !contract->overwrite && !holds_current_folder(folder) &&
        find_earlier_file(contract, &(struct result){0}))
        caller->say("the output folder %s is not empty; if the job writes a name that is already there, no "
                    "file is delivered (--overwrite)",
                    shorten(folder));
}

void output_warn_of_earlier_files(const struct output_spec *contract, struct result *result)
{
    const char *folder = contract->folder;
    bool has_delivered = result->files.count;
    if (!folder || (has_delivered && result->status == STATUS_OK && !result->lost_files) ||
        (holds_current_folder(folder) && (has_delivered || !result->lost_files)))
        return;
    const char *example = find_earlier_file(contract, result);
    if (example)
        PUSH(result->warnings, arena_format("%s files in %s, such as %.200s, are from an earlier run or were "
                                            "there already; this run did not write them",
                                            has_delivered ? "some" : "the", shorten(folder), example));
}
