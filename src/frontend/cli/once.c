/* The default mode: runs one job from the command line, and reports its result. */
#include "frontend/modes.h"

#include "frontend/cli/messages.h"
#include "frontend/cli/report_file.h"
#include "result/json.h"
#include "run/hints/hints.h"
#include "run/run.h"
#include "run/session/session.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/signals.h"
#include "util/terminal_filter.h"
#include "util/units.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>

/* Before the signals are taken over, so that Ctrl-C still ends a wait for the code. */
static int read_code(struct request *request, const char *source, uint64_t limit, struct error *error)
{
    static struct buffer code;
    code.limit = limit;
    bool is_stdin = same(source, "-") || same(source, "/dev/stdin");
    scoped_fd opened = is_stdin ? -1 : open(source, O_RDONLY | O_CLOEXEC);
    if ((!is_stdin && opened < 0) || buffer_read(&code, is_stdin ? STDIN_FILENO : opened) < 0)
        return errno == EFBIG
                   ? fail(error, "the code is larger than %s (limits.input)", format_size(code.limit).text)
                   : fail_errno(error, "cannot read the code from %s", source);
    request->code = (struct bytes){code.data, code.length};
    if (is_stdin)
        request->caller.stdin_fd = -1;
    return 0;
}

/* Opened first, so that a bad path costs no run and an old result is never taken for this one. */
static int open_result_file(const struct options *options, int *fd, struct error *error)
{
    const char *path = options->result_path;
    if (!path)
        return 0;
    struct stat stream;
    for (int own = STDOUT_FILENO; own <= STDERR_FILENO; own++)
        if (fstat(own, &stream) == 0 && path_is_file(path, &stream)) {
            *fd = own;
            return 0;
        }
    return (*fd = report_file_open_result(options, error)) < 0 ? -1 : 0;
}

/* The patch has standard output to itself, or the job could print one of its own there. */
static int take_stdout_for_patch(const struct options *options, int result_file, int *fd, struct error *error)
{
    if (options->json || result_file == STDOUT_FILENO)
        return fail(error, "--diff and the result cannot both have standard output; give one of them a file");
    *fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    return *fd < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0 ? fail_errno(error, "--diff") : 0;
}

static bool names_open_file(const char *path, int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && path_is_file(path, &status);
}

/* Emptied first, as the result is. */
static int open_patch_file(const struct options *options, int result_file, int *fd, struct error *error)
{
    const char *path = options->patch_path;
    if (!path)
        return 0;
    bool is_discarded = same(path, "/dev/null");
    if (same(path, "-") || (!is_discarded && names_open_file(path, STDOUT_FILENO)))
        return take_stdout_for_patch(options, result_file, fd, error);
    if (!is_discarded && (names_open_file(path, STDERR_FILENO) || names_open_file(path, result_file)))
        return fail(error, "--diff: %s also takes the result or standard error; give it a file of its own",
                    path);
    return (*fd = report_file_open_patch(options, error)) < 0 ? -1 : 0;
}

static int prepare(const struct options *options, int result_file, struct request *request,
                   struct error *error)
{
    const char *code_source;
    /* A step reads its code first, so that a slow writer does not hold up the session. */
    if (options_check_hook(options, error) < 0 ||
        options_make_request(options, request, &code_source, error) < 0 ||
        open_patch_file(options, result_file, &request->caller.patch_fd, error) < 0 ||
        (code_source && options->session && read_code(request, code_source, GIB, error) < 0) ||
        options_complete_request(options, request, error) < 0 ||
        (code_source && !options->session &&
         read_code(request, code_source, request->profile.limits.input.value, error) < 0))
        return -1;
    if (request->patch_path)
        request->patch_path = arena_format("/proc/self/fd/%d", request->caller.patch_fd);
    request->caller.signal_fd = signals_take_over();
    return request->caller.signal_fd < 0 ? fail_errno(error, "cannot take over signals") : 0;
}

/* As a notebook shows it, after the job's own output. */
static int print_value(const char *value)
{
    scoped_buffer text = {0};
    struct terminal_filter filter = {0};
    const char *line = arena_format("%s\n", value);
    if (isatty(STDOUT_FILENO))
        terminal_filter_add(&filter, line, strlen(line), &text);
    else
        buffer_add_string(&text, line);
    return write_all(STDOUT_FILENO, text.data, text.length);
}

static int report(const struct options *options, const struct result *result, int result_file)
{
    int status = result->exit_status;
    if (result->value && !options->json && !result->reader_stalled && print_value(result->value) < 0 &&
        errno != EPIPE) {
        say("cannot write the value: %s", strerror(errno));
        status = EXIT_OWN_FAILURE;
    }
    say_result(result, options->json ? SAY_FAILURES : options->quiet ? SAY_LOSSES : SAY_ALL);
    if (!options->json && result_file < 0)
        return status;
    scoped_json json = result_to_json(result);
    if ((result_file >= 0 && json_write_line(result_file, json) < 0) ||
        (options->json && json_write_line(STDOUT_FILENO, json) < 0)) {
        if (errno == EPIPE)
            signals_die_of(SIGPIPE);
        say("cannot write the result: %s", strerror(errno));
        return EXIT_OWN_FAILURE;
    }
    return status;
}

/* The session is closed only once its changes are safe. */
static void bring_back(const struct options *options, const struct request *request, struct result *result)
{
    struct error error;
    bool closes = options->mode == MODE_CLOSE;
    session_bring_back(request, closes, result);
    if (closes && result->status == STATUS_OK && options_set_key(options, "output.dir"))
        session_collect(request, result);
    if (closes && result->status != STATUS_OK)
        PUSH(result->warnings, "the session is still open");
    else if (closes && session_close_joined(request->session, &error) < 0)
        result_set_error(result, &error);
}

int mode_once(const struct options *options, const struct error *usage_error)
{
    static struct request request;
    static struct result result;
    struct error error;
    int result_file = -1;
    result_init(&result);
    bool can_report = open_result_file(options, &result_file, &error) == 0;
    if (usage_error)
        result_set_error(&result, usage_error);
    else if (!can_report || prepare(options, result_file, &request, &error) < 0)
        result_set_error(&result, &error);
    else if (request.kind == JOB_NONE)
        bring_back(options, &request, &result);
    else
        run(&request, &result);
    if (!result.limits)
        hints_add_for_request(&request, &result);

    /* From here a signal may simply end us, even while a reader keeps the result waiting. */
    int cancel_signal = result.cancel_signal ? result.cancel_signal : signals_pending_cancel();
    if (!cancel_signal)
        signals_give_back();
    int status = report(options, &result, result_file);
    if (cancel_signal)
        signals_die_of(cancel_signal);
    return status;
}
