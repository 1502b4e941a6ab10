/* Each mode returns the exit status. */
#pragma once

#include "frontend/cli/options.h"

/* `usage_error` is NULL unless the command line was wrong, which is then the run's result. */
int mode_once(const struct options *options, const struct error *usage_error);
int mode_batch(const struct options *options);
int mode_mcp(const struct options *options);
int mode_open(const struct options *options);
int mode_close(const struct options *options);
int mode_list_sessions(const struct options *options);
int mode_undo(const struct options *options);
int mode_history(const struct options *options);
int mode_forget(const struct options *options);
int mode_explain(const struct options *options);
int mode_list_profiles(const struct options *options);
int mode_doctor(const struct options *options);
int mode_selftest(const struct options *options);
/* The name under which this binary is a shell. */
#define SHELL_PROGRAM "sbxrun-sh"
int shell_main(int argc, char **argv);
/* The whole of a worker process. It is given the arguments that follow the program's name. */
_Noreturn void worker_main(char **descriptors);
