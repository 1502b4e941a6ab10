/* All that is particular to one caller of sbxrun-sh: npm, make, GitHub Actions and Claude Code. A caller that
 * is not recognised loses conveniences, and its command still runs in the sandbox. */
#include "frontend/shell/internal.h"

#include "frontend/cli/messages.h"
#include "frontend/modes.h"
#include "policy/secrets/words.h"
#include "policy/tools/tools.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/units.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define CWD_MARK " && pwd -P >| "

enum { HOOK_BLOCKS = 2, HOOK_INPUT_TIMEOUT_MS = 1000 };

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* npm's own settings come from the caller's files, so they may hold a token or name a host's path. */
static bool is_for_step(const char *name, const char *entry)
{
    const char *value = entry + strlen(name) + 1;
    if (matches("npm_config_@(_*|otp|key|script_shell|cache|userconfig|*proxy)", name))
        return false;
    if (matches("npm_@(config_*|package_resolved)", name))
        return is_harmless_setting(entry) &&
               (strpbrk(value, "/ ") || score_value((struct bytes){value, strlen(value)}) < VALUE_RANDOM);
    if (matches("@(GITHUB|RUNNER)_*", name))
        return variable("GITHUB_ACTIONS") && score_name((struct bytes){name, strlen(name)}) < NAME_LIKELY;
    return matches("@(npm_@(package_*|lifecycle_*|command|execpath|node_execpath)|INIT_CWD|NODE|"
                   "MAKEFLAGS|MFLAGS|MAKELEVEL|CLAUDECODE|CLAUDE_PROJECT_DIR)",
                   name);
}

/* The jobserver's pipe is outside the sandbox, and a make inside needs no sbxrun-sh. */
static void trim_make_flags(const char *name)
{
    scoped_buffer kept = {0};
    for (const char *word = variable(name), *end; word && *word; word = end) {
        for (end = word + (*word == ' '); *end && *end != ' '; end++)
            end += *end == '\\' && end[1];
        if (!matches("?( )@(--jobserver-*|SHELL?(:)=*" SHELL_PROGRAM ")",
                     arena_bytes(word, (size_t)(end - word))))
            buffer_add(&kept, word, (size_t)(end - word));
    }
    if (variable(name))
        setenv(name, buffer_text(&kept), 1);
}

/* What a makefile exports is what make did not have when it started. */
static bool read_makes_environment(struct buffer *entries)
{
    char name[32];
    buffer_add(entries, "", 1);
    return variable("MAKELEVEL") &&
           read_text_at(AT_FDCWD, arena_format("/proc/%d/comm", getppid()), name, sizeof name) > 0 &&
           matches("?(g)make?(\n)", name) &&
           buffer_read_file(entries, AT_FDCWD, arena_format("/proc/%d/environ", getppid())) == 0;
}

static void choose_variables(struct shell_call *call)
{
    scoped_buffer of_make = {.limit = 16 * MIB};
    bool is_make = read_makes_environment(&of_make);
    trim_make_flags("MAKEFLAGS");
    trim_make_flags("MFLAGS");
    for (char **entry = environ; *entry; entry++) {
        const char *name = arena_bytes(*entry, strcspn(*entry, "="));
        if (!strchr(*entry, '=') || !matches("+([A-Za-z0-9_])", name) || same(name, "SHELL"))
            continue;
        if (is_for_step(name, *entry) ||
            (is_make &&
             !memmem(of_make.data, of_make.length, arena_format("%c%s", 0, *entry), strlen(*entry) + 2)))
            PUSH(call->passed, name);
    }
}

/* Claude Code sends a hook its event at once, on a socket. An event that cannot be read counts as a guard's.
 */
static bool is_guards_event(void)
{
    static const char label[] = "\"hook_event_name\":\"";
    char input[8192] = "";
    if (becomes_readable(STDIN_FILENO, HOOK_INPUT_TIMEOUT_MS))
        recv(STDIN_FILENO, input, sizeof input - 1, MSG_PEEK | MSG_DONTWAIT);
    const char *event = strstr(input, label);
    return event ? matches("@(PreToolUse|PermissionRequest|UserPromptSubmit)\"*", event + strlen(label))
                 : !strstr(input, "\"jsonrpc\"");
}

/* It starts each command where the last one ended, so the project is found from its own folder. */
static void recognise_claude_code(struct shell_call *call)
{
    const char *mark = NULL;
    for (const char *at = call->string; (at = strstr(at, CWD_MARK)); at++)
        mark = at;
    const char *file = mark ? mark + strlen(CWD_MARK) : "";
    if (matches("@(/*/claude-+([[:alnum:]])-cwd|'/*([!'])/claude-+([[:alnum:]])-cwd')", file)) {
        char id[2 * ID_BYTES + 1];
        random_id(id);
        call->cwd_file = *file == '/' ? file : arena_bytes(file + 1, strlen(file) - 2);
        call->own_cwd_file = arena_format(".sbxrun-cwd-%s", id);
        call->args.items[0] =
            arena_format("%.*s/tmp/%s", (int)(file - call->string), call->string, call->own_cwd_file);
        call->start =
            variable("CLAUDE_PID") ? path_real(arena_format("/proc/%s/cwd", variable("CLAUDE_PID"))) : NULL;
        call->is_string = true;
    } else if (variable("CLAUDE_CODE_SHELL_PREFIX") && variable("CLAUDE_PROJECT_DIR")) {
        call->start = variable("CLAUDE_PROJECT_DIR");
        const char *own = folder_from("CLAUDE_CONFIG_DIR", in_home(".claude"));
        call->needed_folder = own && has(own, "hooks") ? path_join(own, "hooks") : NULL;
        call->is_guard = is_guards_event();
        call->is_string = true;
    }
}

void callers_recognise(struct shell_call *call)
{
    choose_variables(call);
    /* A dependency's script starts in node_modules. Other package managers set only INIT_CWD. */
    if (variable("npm_lifecycle_event"))
        call->start = folder_from("npm_config_local_prefix", folder_from("INIT_CWD", NULL));
    if (call->string)
        recognise_claude_code(call);
}

int callers_check(const struct shell_call *call, struct error *error)
{
    static const char *const steer_later_steps[] = {"GITHUB_ENV", "GITHUB_PATH"};
    for (size_t i = 0; i < LENGTH(steer_later_steps); i++)
        if (passes_through(folder_from(steer_later_steps[i], "/"), call->project))
            return fail(error, "%s is in the project, where the job could write it; move the runner's folder",
                        steer_later_steps[i]);
    return 0;
}

bool callers_added_folder(const char *folder)
{
    return ends_with(folder, "/node-gyp-bin") ||
           (ends_with(folder, "/node_modules/.bin") && !has(folder, "."));
}

/* Claude Code gets only a folder of the project. With no file, it stays where it was. */
static void bring_back_folder(const struct shell_call *call, const struct session *session)
{
    char text[PATH_MAX + 1] = "";
    scoped_fd folder = open_beneath(session->scratch, SCRATCH_TMP, O_PATH | O_DIRECTORY, 0);
    scoped_fd own = open_beneath(folder, call->own_cwd_file, O_RDONLY | O_NONBLOCK, 0);
    unlinkat(folder, call->own_cwd_file, 0);
    ssize_t length = read(own, text, sizeof text - 1);
    if (length < 2 || text[0] != '/')
        return;
    text[length - 1] = '\0';
    const char *real = path_real(path_join(text, "."));
    if (!real || !path_within(real, call->project))
        return;
    scoped_fd file = open(call->cwd_file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0)
        write_all(file, arena_format("%s\n", real), strlen(real) + 1);
}

int callers_finish(const struct shell_call *call, const struct session *session, int status)
{
    if (call->cwd_file && session)
        bring_back_folder(call, session);
    if (!call->is_guard || !status || status == HOOK_BLOCKS)
        return status;
    /* Claude Code goes on after any other status, which is what a guard gives that cannot find its files. */
    say("this hook failed in the sandbox with status %d, so it blocks; if it lacks a file, add that to "
        "mounts.read_only in your profile",
        status);
    return HOOK_BLOCKS;
}
