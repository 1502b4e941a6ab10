/* Asks a version manager, in a sandbox of its own, which program a shim would start. The answer is kept until
 * something that the manager was given changes. */
#include "policy/tools/version_managers.h"

#include "util/fd.h"
#include "util/memo.h"
#include "util/path.h"
#include "util/signals.h"
#include "util/text.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { MAX_LINKS = 40, MAX_ANSWER = 4096, MAX_COMPLAINT = 300 };

/* In place of a program's name. */
#define SUMMARY "set of tools"

/* A stand-in for the rest of the caller's PATH, so that "system" always has an answer. */
#define PREPARE \
    "mkdir /tmp/system; : >\"/tmp/system/$1\"; chmod +x /tmp/system/*; PATH=$PATH:/tmp/system; " \
    "cd \"$2\" 2>/dev/null || cd /; "

static _Noreturn void become_asker(const struct manager *manager, const char *name, const char *folder,
                                   int output, int errors)
{
    const char *tools = arena_format("run.tools=%s", manager->shims);
    const char *code =
        arena_format(PREPARE "%s", same(name, SUMMARY) ? manager->kind->summary : manager->kind->question);
    const char *argv[] = {"sbxrun", "-q", "--isolation=auto", "-t30", "-m1G", "-slimits.processes=256", "-s",
                          tools,    "-x", "/bin/sh",          "-c",   code,   manager->program,         name,
                          folder,   NULL};
    /* With no shims on PATH, it has nothing to ask in its turn. */
    const char *path = arena_format("/usr/bin:/bin:%s", path_parent(manager->program));
    if (dup2(output, STDOUT_FILENO) >= 0 && dup2(errors, STDERR_FILENO) >= 0 &&
        dup2(open("/dev/null", O_RDONLY), STDIN_FILENO) >= 0 && chdir(folder) == 0 &&
        setenv("PATH", path, 1) == 0 && unsetenv("SBXRUN_LOG") == 0 &&
        prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && signals_reset() == 0)
        execv("/proc/self/exe", (char *const *)argv);
    _exit(EXIT_CANNOT_RUN);
}

static int ask(const struct manager *manager, const char *name, const char *folder, const char **answer,
               struct error *error)
{
    scoped_fd output = memfd_create("answer", MFD_CLOEXEC);
    scoped_fd errors = memfd_create("errors", MFD_CLOEXEC);
    pid_t pid = output < 0 || errors < 0 ? -1 : fork();
    int status = 0;
    if (pid == 0)
        become_asker(manager, name, folder, output, errors);
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(error, "cannot ask %s for %s", manager->kind->name, name);
    char text[MAX_ANSWER], complaint[MAX_COMPLAINT] = "";
    if (status == 0 && reread_text(output, text, sizeof text) > 0) {
        *answer = arena_bytes(text, strcspn(text, "\n"));
        return 0;
    }
    scoped_buffer shown = {0};
    reread_text(errors, complaint, sizeof complaint);
    complaint[strcspn(complaint, "\n")] = '\0';
    add_escaped(&shown, complaint);
    return fail_with(error, EXIT_NOT_FOUND,
                     "%s selects no %s (%s); install it, or give the program's full path",
                     manager->kind->name, name, buffer_text(&shown));
}

/* A project's files can make the manager say anything. */
static bool is_installed(const struct manager *manager, const char *path)
{
    string_list folders = paths_matching(manager->root, manager->kind->installs);
    FOR_EACH (folder, folders)
        if (same(path, path_tidy(path)) && path_within(path, *folder))
            return true;
    return false;
}

static int recall_or_ask(const struct manager *manager, const char *name, const char *start,
                         const char **answer, struct error *error)
{
    scoped_memo memo = {0};
    string_list known = {0};
    memo_add_key(&memo, name);
    pack_files(&memo.key, (string_list){&(const char *){manager->program}, 1});
    pack_files(&memo.key, paths_matching(manager->root, arena_format("{plugins,tools/user/*,%s/*/bin}",
                                                                     manager->kind->installs)));
    const char *folder = manager_pack(&memo.key, manager, start);
    if (memo_recall(&memo, &known) && known.count) {
        *answer = kept_list(known).items[0];
        return 0;
    }
    if (ask(manager, name, folder, answer, error) < 0)
        return -1;
    memo_keep(&memo, &(string_list){answer, 1});
    return 0;
}

int manager_summary(const struct manager *manager, const char *start, string_list *items, struct error *error)
{
    const char *answer;
    if (recall_or_ask(manager, SUMMARY, start, &answer, error) < 0)
        return -1;
    string_list named = split(answer, "|"), kept = {0};
    FOR_EACH (item, named)
        if (is_installed(manager, *item) || same(*item, SOME_MISSING) ||
            (starts_with(*item, manager->kind->prefix) && strchr(*item, '=')))
            PUSH(kept, *item);
    *items = kept_list(kept);
    return 0;
}

static int resolve_with(const struct manager *manager, const char **path, const char *start,
                        struct error *error)
{
    const char *name = path_name(*path), *answer;
    if (recall_or_ask(manager, name, start, &answer, error) < 0)
        return -1;
    *path = is_installed(manager, answer) && is_program(answer) ? answer : NULL;
    if (*path || same(answer, "system") || path_within(answer, "/tmp/system") ||
        view_is_system_path(answer) || same(path_parent(answer), path_parent(manager->program)))
        return 0;
    return fail_with(error, EXIT_NOT_FOUND,
                     "%s selects a %s that it has not installed; give the program's full path",
                     manager->kind->name, name);
}

int shim_resolve(const char **path, const char *start, struct error *error)
{
    const char *at = path_tidy(*path);
    for (int links = 0; !is_shim(at); links++) {
        const char *target = link_target(at), *folder = target ? path_real(path_parent(at)) : NULL;
        if (!folder || links == MAX_LINKS)
            return 0;
        at = path_tidy(path_join(folder, target));
    }
    struct manager manager;
    if (!manager_find(&manager, path_parent(at)))
        return fail_with(error, EXIT_NOT_FOUND,
                         "the version manager of the shim %s was not found; give the program's full path",
                         at);
    *path = at;
    return resolve_with(&manager, path, start, error);
}
