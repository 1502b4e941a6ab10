/* Opens the files of --result and --diff. Each replaces only an earlier one of its kind, or a file that holds
 * nothing. */
#include "frontend/cli/report_file.h"

#include "output/undo/undo.h"
#include "policy/policy.h"
#include "util/fd.h"
#include "util/path.h"

#include <string.h>
#include <sys/stat.h>

enum { EXAMINED_BYTES = 65536, SHORTEST_FULL_ID = 40 };

/* As when --result is taken for a flag, and gets the job file as its value. */
static bool is_needed_by_job(const struct options *options, const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return false;
    bool is_needed = profile_for_suffix(path_suffix(path));
    FOR_EACH (input, options->inputs)
        is_needed |= path_is_file(*input, &status);
    FOR_EACH (profile, options->profiles)
        is_needed |= strpbrk(*profile, "/.") && path_is_file(*profile, &status);
    FOR_EACH (operand, options->operands)
        if (options->input_args ||
            (operand == options->operands.items && !options->code && !options->is_command))
            is_needed |= path_is_file(*operand, &status);
    return is_needed;
}

static bool is_result(const char *text)
{
    const char *end = strchr(text, '\n');
    return starts_with(text, "{\"version\":") && strstr(text, ",\"id\":\"") &&
           strstr(text, "\",\"status\":\"") && (!end || !end[1]);
}

/* A patch that the caller made with git diff has shortened ids. Ours has none only for changes of mode. */
static bool is_patch(const char *text)
{
    const char *index = strstr(text, "\nindex ");
    return starts_with(text, "diff --git ") &&
           (index ? strspn(index + strlen("\nindex "), "0123456789abcdef") >= SHORTEST_FULL_ID
                  : strstr(text, "\nold mode ") && !strstr(text, "\n@@ "));
}

static bool may_replace(const char *path, bool (*is_earlier_one)(const char *))
{
    static char start[EXAMINED_BYTES];
    struct stat status;
    if (stat(path, &status) < 0)
        return true;
    if (!S_ISREG(status.st_mode) || !status.st_size)
        return !S_ISBLK(status.st_mode);
    return read_text_at(AT_FDCWD, path, start, sizeof start) > 0 &&
           ((off_t)strspn(start, " \r\n") == status.st_size || is_earlier_one(start));
}

/* A step opens its report before it knows its session's project, so each project on the way counts. */
static int check_links(const struct options *options, const char *option, const char *path,
                       struct error *error)
{
    const char *here = options->session ? path_real(".") : NULL;
    for (const char *at = here ? path_join(here, path) : "/", *real; !same(at, "/"); at = path_parent(at))
        if ((real = path_real(at)) && undo_has_history(real) &&
            project_check_links(real, path, option, error) < 0)
            return -1;
    return options->project ? project_check_links(path_real(options->project), path, option, error) : 0;
}

static int open_report(const struct options *options, const char *option, const char *path, const char *kind,
                       bool (*is_earlier_one)(const char *), struct error *error)
{
    if (check_links(options, option, path, error) < 0)
        return -1;
    if (is_needed_by_job(options, path))
        return fail(
            error,
            "%s would overwrite %s, which is a program, an input or a profile; give it a file of its own",
            option, path);
    if (!may_replace(path, is_earlier_one))
        return fail(error,
                    "%s would overwrite %s, which is not a %s that sbxrun wrote; name another file, or "
                    "remove that one",
                    option, path, kind);
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
    return file < 0 ? fail_errno(error, "%s: cannot write %s", option, path) : file;
}

int report_file_open_result(const struct options *options, struct error *error)
{
    return open_report(options, "--result", options->result_path, "result", is_result, error);
}

int report_file_open_patch(const struct options *options, struct error *error)
{
    return open_report(options, "--diff", options->patch_path, "patch", is_patch, error);
}
