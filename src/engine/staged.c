/* Copies the git index into /job. The only program that sbxrun runs outside a sandbox is this git, and it is
 * asked for raw blobs: a checkout would run the repository's filters. */
#include "engine/parts.h"

#include "base/buffer.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/signals.h"
#include "base/units.h"
#include "plan/hide.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>

enum { GITLINK = 0160000, MAX_ARGUMENTS = 16 };

struct git {
    pid_t pid;
    FILE *output;
    int complaints;
};

struct index_entry {
    const char *path;
    unsigned long mode;
};

typedef ARRAY(struct index_entry) entry_list;

static _Noreturn void become_git(const char *program, const char *const *words, const int streams[3])
{
    const char *argv[MAX_ARGUMENTS] = {"git", "--no-replace-objects", "-c", "core.fsmonitor="};
    for (size_t count = 4; *words; words++)
        argv[count++] = *words;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (dup2(streams[fd], fd) < 0)
            _exit(EXIT_CANNOT_RUN);
    /* A partial clone would otherwise fetch what it lacks. */
    if (setenv("GIT_ALLOW_PROTOCOL", "", 1) == 0 && signals_reset() == 0)
        execv(program, (char *const *)argv);
    _exit(EXIT_CANNOT_RUN);
}

static int git_start(struct git *git, const char *const *words, const struct buffer *input,
                     struct error *error)
{
    const char *program;
    int ends[2];
    if (program_find("git", &program, error) < 0)
        return fail(error, "git was not found on PATH; install it");
    scoped_fd fed = memfd_create("input", MFD_CLOEXEC);
    scoped_fd complaints = memfd_create("complaints", MFD_CLOEXEC);
    if (fed < 0 || complaints < 0 || write_all(fed, input->data, input->length) < 0 ||
        lseek(fed, 0, SEEK_SET) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot prepare to run git");
    scoped_fd reading = ends[0];
    scoped_fd writing = ends[1];
    if ((git->pid = fork()) == 0)
        become_git(program, words, (int[]){fed, writing, complaints});
    if (git->pid < 0 || !(git->output = fdopen(reading, "r")))
        return fail_errno(error, "cannot run git");
    take_fd(&reading);
    git->complaints = take_fd(&complaints);
    return 0;
}

/* `outcome` is how reading went. git's own complaint explains a failure better than ours. */
static int git_finish(struct git *git, int outcome, struct error *error)
{
    char complaint[512];
    int status = -1;
    fclose(git->output);
    TEMP_FAILURE_RETRY(waitpid(git->pid, &status, 0));
    reread_text(git->complaints, complaint, sizeof complaint);
    close_fd(&git->complaints);
    if (status == 0 || (outcome < 0 && !*complaint))
        return outcome;
    return fail(error, "git failed: %.*s", (int)strcspn(complaint, "\n"), complaint);
}

static int git_capture(const char *const *words, struct buffer *output, struct error *error)
{
    struct git git;
    if (git_start(&git, words, &(struct buffer){0}, error) < 0)
        return -1;
    int outcome =
        buffer_read(output, fileno(git.output)) < 0 ? fail_errno(error, "cannot read the index") : 0;
    return git_finish(&git, outcome, error);
}

/* Against the empty tree, which needs no commit. Unlike ls-files, this leaves out what `git add -N` only
 * names. */
static int list_index(struct buffer *listing, struct error *error)
{
    scoped_buffer tree = {.limit = 256};
    if (git_capture((const char *const[]){"hash-object", "-t", "tree", "--stdin", NULL}, &tree, error) < 0)
        return -1;
    buffer_truncate(&tree, strcspn(buffer_text(&tree), "\n"));
    return git_capture((const char *const[]){"diff-index", "--cached", "--raw", "-z", "--no-abbrev",
                                             "--no-renames", "--ignore-submodules=none",
                                             "--ita-invisible-in-index", buffer_text(&tree), "--", NULL},
                       listing, error);
}

static bool is_others_data(const struct plan *plan, const char *path)
{
    scoped_buffer whole = {0};
    if (!plan->request->others_data.count || !plan->work_tree)
        return false;
    buffer_format(&whole, "%s/%s", plan->work_tree, path);
    return is_left_out(plan, AT_FDCWD, whole.data);
}

/* Each entry is ":MODE MODE ID ID STATUS" and a path, with a NUL after each. */
static int parse_index(struct copier *copier, const struct buffer *listing, entry_list *blobs,
                       struct buffer *ids, struct error *error)
{
    const char *end = buffer_text(listing) + listing->length;
    for (const char *at = buffer_text(listing), *path; at < end; at = path + strlen(path) + 1) {
        char mode[8], id[65], status;
        path = at + strlen(at) + 1;
        if (path >= end || sscanf(at, ":%*s %7s %*s %64s %c", mode, id, &status) != 3 ||
            !path_stays_below(path))
            return fail(error, "the index has an entry that cannot be used: %.200s", path < end ? path : at);
        if (status == 'U')
            return fail(error, "%s has a merge conflict; resolve it and git add it", path);
        struct index_entry entry = {path, strtoul(mode, NULL, 8)};
        if (is_within_hidden(&copier->plan->request->profile.hide, path) ||
            is_others_data(copier->plan, path))
            continue;
        if (entry.mode != GITLINK) {
            PUSH(*blobs, entry);
            buffer_format(ids, "%s\n", id);
        } else if (copy_empty_folder(copier, path, error) < 0) {
            return -1;
        }
    }
    return 0;
}

static int copy_blob(struct copier *copier, const struct index_entry *entry, FILE *blobs, struct error *error)
{
    static char chunk[65536];
    const char *kind = fgets(chunk, sizeof chunk, blobs) ? strstr(chunk, " blob ") : NULL;
    if (!kind)
        return fail(error, "the repository lacks the content of %s", entry->path);
    uint64_t left = strtoull(kind + strlen(" blob "), NULL, 10);
    if (S_ISLNK(entry->mode)) {
        if (left >= PATH_MAX || fread(chunk, 1, left + 1, blobs) != left + 1)
            return fail(error, "cannot read the link %s", entry->path);
        chunk[left] = '\0';
        return copy_link(copier, entry->path, chunk, error);
    }
    scoped_fd copy = copy_begin_file(copier, entry->path, left, (mode_t)entry->mode, error);
    if (copy < 0)
        return -1;
    for (size_t got; left; left -= got)
        if (!(got = fread(chunk, 1, MIN(left, sizeof chunk), blobs)) || write_all(copy, chunk, got) < 0)
            return fail(error, "cannot copy %s", entry->path);
    return getc(blobs) == '\n' ? 0 : fail(error, "cannot copy %s", entry->path);
}

int stage_git_index(struct copier *copier, struct error *error)
{
    scoped_buffer listing = {.limit = GIB};
    scoped_buffer ids = {0};
    entry_list blobs = {0};
    struct git git;
    int outcome = -1;
    if (list_index(&listing, error) == 0 && parse_index(copier, &listing, &blobs, &ids, error) == 0 &&
        git_start(&git, (const char *const[]){"cat-file", "--batch", "--buffer", NULL}, &ids, error) == 0) {
        outcome = 0;
        FOR_EACH (entry, blobs)
            outcome = outcome < 0 ? -1 : copy_blob(copier, entry, git.output, error);
        outcome = git_finish(&git, outcome, error);
    }
    free(blobs.items);
    return outcome;
}
