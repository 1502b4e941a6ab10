/* sbxrun: runs code that nobody reviewed, so that it can do no harm. src/README.md is the map. */
#include "backend/vm/guest/guest.h"
#include "backend/vm/protocol/guest_message.h"
#include "core/init.h"
#include "frontend/cli/messages.h"
#include "frontend/doctor/probes.h"
#include "frontend/modes.h"
#include "result/json.h"
#include "run/worker.h"
#include "util/fd.h"
#include "util/path.h"

#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

static int mode_help(const struct options *options)
{
    (void)options;
    options_print_help();
    return 0;
}

static int mode_version(const struct options *options)
{
    (void)options;
    puts("sbxrun " SBXRUN_VERSION);
    return 0;
}

static int (*const modes[])(const struct options *) = {
    [MODE_BATCH] = mode_batch,
    [MODE_MCP] = mode_mcp,
    [MODE_OPEN] = mode_open,
    [MODE_CLOSE] = mode_close,
    [MODE_LIST_SESSIONS] = mode_list_sessions,
    [MODE_UNDO] = mode_undo,
    [MODE_HISTORY] = mode_history,
    [MODE_FORGET] = mode_forget,
    [MODE_HELP] = mode_help,
    [MODE_VERSION] = mode_version,
    [MODE_EXPLAIN] = mode_explain,
    [MODE_LIST_PROFILES] = mode_list_profiles,
    [MODE_DOCTOR] = mode_doctor,
    [MODE_SELFTEST] = mode_selftest,
};

int main(int argc, char **argv)
{
    static struct options options;
    struct error error;
    if (argc == 3 && same(path_name(argv[0]), PROBE_PROGRAM))
        return probe_main(argv[1], argv[2]);
    if (fill_standard_fds() < 0)
        return EXIT_OWN_FAILURE;
    if (argc == 2 && same(path_name(argv[0]), GUEST_PROGRAM))
        return guest_main(argv[1]);
    if (getauxval(AT_SECURE)) {
        say("this binary is set-id or has file capabilities; it needs neither, so remove them");
        return EXIT_OWN_FAILURE;
    }
    json_use_checked_memory();
    remember_command_line(argc, argv);
    if (argc == 4 && same(argv[0], WORKER_PROGRAM))
        worker_main(argv + 1);
    if (argc && same(path_name(argv[0]), SHELL_PROGRAM))
        return shell_main(argc, argv);

    bool understood = options_parse(&options, argc, argv, &error) == 0;
    if (options.mode == MODE_ONCE)
        return mode_once(&options, understood ? NULL : &error);
    if (!understood)
        return say_error(&error);
    int status = modes[options.mode](&options);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    say("cannot write to standard output: %s", strerror(errno));
    return EXIT_OWN_FAILURE;
}
