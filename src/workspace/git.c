/* Runs the caller's git, with nothing that would make it run a program of the repository's or fetch. */
#include "workspace/git.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/signals.h"
#include "util/units.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define GIT_TIMEOUT (300 * SECOND)

enum { MAX_ARGUMENTS = 24, MAX_AHEAD = 8 };

/* Where the repository is, as a hook has it. */
static const char *const repository_variables[] = {
    "GIT_DIR=",        "GIT_WORK_TREE=",        "GIT_INDEX_FILE=",
    "GIT_COMMON_DIR=", "GIT_OBJECT_DIRECTORY=", "GIT_ALTERNATE_OBJECT_DIRECTORIES="};

/* The caller's settings, and which repositories their git finds and accepts. */
static const char *const setting_variables[] = {
    "GIT_CONFIG_",
    "GIT_CEILING_DIRECTORIES=", "GIT_DISCOVERY_ACROSS_FILESYSTEM=", "GIT_TEST_ASSUME_DIFFERENT_OWNER="};

static unsigned limit_seconds;

unsigned git_limit_seconds(unsigned seconds)
{
    unsigned earlier = limit_seconds;
    limit_seconds = seconds;
    return earlier;
}

static bool starts_with_any(const char *text, const char *const *starts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (starts_with(text, starts[i]))
            return true;
    return false;
}

/* Any other variable of git's, such as GIT_LITERAL_PATHSPECS or GIT_TRACE, could change its answers. */
static char **filter_environment(const struct repository *repository)
{
    string_list kept = {0};
    for (char **variable = environ; *variable; variable++)
        if (!starts_with(*variable, "GIT_") ||
            starts_with_any(*variable, setting_variables, LENGTH(setting_variables)) ||
            (repository->is_callers &&
             starts_with_any(*variable, repository_variables, LENGTH(repository_variables))))
            PUSH(kept, *variable);
    PUSH(kept, NULL);
    return (char **)kept.items;
}

/* The error has a number, unless git says that the folder is in no repository. */
static int fail_as_git_says(const char *message, struct error *error)
{
    const char *fatal = strstr(message, "fatal: "), *line = fatal ? fatal : message;
    (void)fail(error, "git failed: %.*s%s", (int)strcspn(line, "\n"), line,
               strstr(line, "safe.directory")
                   ? "; if you trust it, name it with git config --global --add safe.directory"
                   : "");
    /* ls-files says the second from deep within an ignored folder, which is no part of the repository. */
    bool is_outside = starts_with(line, "fatal: not a git repository (or any") ||
                      strstr(line, "directory entry not superset of");
    error->number = is_outside ? 0 : ECHILD;
    return -1;
}

static _Noreturn void become_git(const struct repository *repository, const char *const *words,
                                 const char *const *environment, const int streams[3])
{
    const char *argv[MAX_ARGUMENTS] = {
        "git", "--no-replace-objects", "-c", "core.fsmonitor=", "-c", "safe.bareRepository=explicit"};
    for (size_t count = 6; *words; words++)
        argv[count++] = *words;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (dup2(streams[fd], fd) < 0)
            _exit(EXIT_CANNOT_RUN);
    environ = environment ? (char **)environment : filter_environment(repository);
    if ((repository->folder && chdir(repository->folder) < 0) ||
        (repository->variable && putenv((char *)repository->variable) != 0))
        _exit(EXIT_CANNOT_RUN);
    alarm(limit_seconds);
    /* A partial clone would otherwise fetch what it lacks, and git would translate its messages. */
    if (setenv("GIT_ALLOW_PROTOCOL", "", 1) == 0 && setenv("LC_ALL", "C", 1) == 0 &&
        prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && signals_reset() == 0)
        execv(repository->program, (char *const *)argv);
    _exit(EXIT_CANNOT_RUN);
}

int git_start(struct git *git, const struct repository *repository, const char *const *words,
              const struct buffer *input, struct error *error)
{
    int ends[2];
    if (!repository->program)
        return fail(error, "git was not found on PATH; install it");
    scoped_fd fed = memfd_create("input", MFD_CLOEXEC);
    scoped_fd errors = memfd_create("errors", MFD_CLOEXEC);
    if (fed < 0 || errors < 0 || write_all(fed, input->data, input->length) < 0 ||
        lseek(fed, 0, SEEK_SET) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot prepare to run git");
    scoped_fd reading = ends[0];
    scoped_fd writing = ends[1];
    if ((git->pid = fork()) == 0)
        become_git(repository, words, NULL, (int[]){fed, writing, errors});
    if (git->pid < 0 || !(git->output = fdopen(reading, "r")))
        return fail_errno(error, "cannot run git");
    take_fd(&reading);
    git->errors = take_fd(&errors);
    return 0;
}

int git_finish(struct git *git, int outcome, struct error *error)
{
    char message[2048];
    int status = -1;
    fclose(git->output);
    TEMP_FAILURE_RETRY(waitpid(git->pid, &status, 0));
    reread_text(git->errors, message, sizeof message);
    close_fd(&git->errors);
    if (status == 0 || (outcome < 0 && !*message))
        return outcome;
    if (!WIFEXITED(status) || (WEXITSTATUS(status) == EXIT_CANNOT_RUN && !*message)) {
        (void)fail(error, "git could not be started, or was killed");
        error->number = ECHILD;
        return -1;
    }
    return fail_as_git_says(message, error);
}

static struct early_command {
    const char *key; /* NULL if the place is free */
    struct git git;
} ahead[MAX_AHEAD];

static const char *key_of(const struct repository *repository, const char *const *words)
{
    const char *key =
        arena_format("%d\n%s\n%s", repository->is_callers, repository->folder ? repository->folder : "",
                     repository->variable ? repository->variable : "");
    for (; *words; words++)
        key = arena_format("%s\n%s", key, *words);
    return key;
}

void git_ask_ahead(const struct repository *repository, const char *const *words)
{
    struct early_command *place = ahead;
    while (place < ahead + MAX_AHEAD && place->key)
        place++;
    if (place < ahead + MAX_AHEAD &&
        git_start(&place->git, repository, words, &(struct buffer){0}, &(struct error){0}) == 0)
        place->key = key_of(repository, words);
}

static bool take_early(struct git *git, const struct repository *repository, const char *const *words)
{
    for (struct early_command *early = ahead; early < ahead + MAX_AHEAD; early++)
        if (early->key && same(early->key, key_of(repository, words))) {
            *git = early->git;
            early->key = NULL;
            return true;
        }
    return false;
}

void git_drop_unwanted(void)
{
    for (struct early_command *early = ahead; early < ahead + MAX_AHEAD; early++)
        if (early->key) {
            kill(early->git.pid, SIGKILL);
            git_finish(&early->git, -1, &(struct error){0});
            early->key = NULL;
        }
}

int git_capture(const struct repository *repository, const char *const *words, struct buffer *output,
                struct error *error)
{
    return git_exchange(repository, words, &(struct buffer){0}, output, error);
}

int git_exchange(const struct repository *repository, const char *const *words, const struct buffer *input,
                 struct buffer *output, struct error *error)
{
    struct git git;
    if ((input->length || !take_early(&git, repository, words)) &&
        git_start(&git, repository, words, input, error) < 0)
        return -1;
    /* A FIFO in a hostile .git would hold git up for ever. */
    int outcome = readable_unless_cancelled(fileno(git.output), clock_now() + GIT_TIMEOUT)
                      ? 0
                      : fail(error, "git did not answer");
    if (outcome < 0)
        kill(git.pid, SIGKILL);
    else if (buffer_read(output, fileno(git.output)) < 0)
        outcome = fail_errno(error, "cannot read git's answer");
    return git_finish(&git, outcome, error);
}

int git_run(const struct repository *repository, const struct git_command *command, struct error *error)
{
    char message[2048];
    int status = -1;
    scoped_fd errors = memfd_create("errors", MFD_CLOEXEC);
    pid_t pid = errors < 0 || lseek(command->input, 0, SEEK_SET) < 0 ? -1 : fork();
    if (pid == 0)
        become_git(repository, command->words, command->environment,
                   (int[]){command->input, command->output, errors});
    if (pid < 0)
        return fail_errno(error, "cannot run git");
    scoped_fd end = open_pidfd(pid);
    bool has_ended = end >= 0 && readable_unless_cancelled(end, clock_now() + GIT_TIMEOUT);
    if (!has_ended)
        kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (WIFEXITED(status) && WEXITSTATUS(status) <= command->worst_status &&
        lseek(command->output, 0, SEEK_SET) == 0)
        return 0;
    reread_text(errors, message, sizeof message);
    return has_ended ? fail_as_git_says(message, error) : fail(error, "git did not answer");
}

int git_list(const struct repository *repository, const char *const *words, const char *prefix,
             string_list *paths, struct error *error)
{
    scoped_buffer listing = {.limit = GIB};
    if (git_capture(repository, words, &listing, error) < 0)
        return -1;
    for (const char *at = buffer_text(&listing), *end = at + listing.length; at < end; at += strlen(at) + 1) {
        const char *path = arena_format("%s%.*s", prefix, (int)strlen(at) - ends_with(at, "/"), at);
        if (path_stays_below(path))
            PUSH(*paths, path);
    }
    return 0;
}

/* Against the empty tree, which needs no commit. Unlike ls-files, this leaves out what `git add -N` only
 * names. */
static int list_entries(const struct repository *repository, const char *commit, struct buffer *listing,
                        struct error *error)
{
    scoped_buffer tree = {.limit = 256};
    if (git_capture(repository, (const char *const[]){"hash-object", "-t", "tree", "--stdin", NULL}, &tree,
                    error) < 0)
        return -1;
    buffer_truncate(&tree, strcspn(buffer_text(&tree), "\n"));
    if (commit)
        return git_capture(repository,
                           (const char *const[]){"diff-tree", "-r", "--raw", "-z", "--no-abbrev",
                                                 "--no-renames", "--ignore-submodules=none",
                                                 buffer_text(&tree), commit, "--", NULL},
                           listing, error);
    return git_capture(repository,
                       (const char *const[]){"diff-index", "--cached", "--raw", "-z", "--no-abbrev",
                                             "--no-renames", "--ignore-submodules=none",
                                             "--ita-invisible-in-index", buffer_text(&tree), "--", NULL},
                       listing, error);
}

/* Each entry is ":MODE MODE ID ID STATUS" and a path, with a NUL after each. */
int git_parse_entries(const struct buffer *listing, git_index *entries, struct error *error)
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
        PUSH(*entries,
             (struct index_entry){arena_string(path), arena_string(id), (mode_t)strtoul(mode, NULL, 8)});
    }
    return 0;
}

int git_read_commit(const struct repository *repository, const char *commit, git_index *entries,
                    struct error *error)
{
    scoped_buffer listing = {.limit = GIB};
    return list_entries(repository, commit, &listing, error) < 0
               ? -1
               : git_parse_entries(&listing, entries, error);
}

int git_read_index(const struct repository *repository, git_index *entries, struct error *error)
{
    return git_read_commit(repository, NULL, entries, error);
}
