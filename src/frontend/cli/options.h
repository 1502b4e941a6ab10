/* The command line, read from one table. */
#pragma once

#include "policy/request.h"
#include "policy/shebang.h"

enum mode {
    MODE_ONCE,
    MODE_BATCH,
    MODE_MCP,
    MODE_OPEN,
    MODE_CLOSE,
    MODE_LIST_SESSIONS,
    MODE_UNDO,
    MODE_HISTORY,
    MODE_FORGET,
    MODE_HELP,
    MODE_VERSION,
    MODE_EXPLAIN,
    MODE_LIST_PROFILES,
    MODE_DOCTOR,
    MODE_SELFTEST
};

struct override {
    const char *assignment; /* SECTION.KEY=VALUE */
    const char *option;
};

struct options {
    enum mode mode;
    const char *mode_option;
    string_list profiles;
    ARRAY(struct override) overrides;
    string_list inputs;
    const char *code, *result_path, *patch_path, *workdir, *project, *jobs, *session, *undo_id;
    bool is_command, input_args, staged, overwrite, applies, json, quiet;
    bool unordered;
    string_list operands;
};

/* It reads on after a mistake, so that --json and --result are honoured even then. */
int options_parse(struct options *options, int argc, char **argv, struct error *error);
void options_print_help(void);
/* Fails if this is one of our pre-commit hooks, and its `args` name nothing to run. */
int options_check_hook(const struct options *options, struct error *error);

/* The profile with the command line's overrides. `name` may be NULL for the one that -p gave, else base. */
int options_load_profile(const struct options *options, const char *name, struct profile *profile,
                         struct error *error);
/* The name of the profile that the job's suffix or #! line asks for, or NULL if the command line's stands.
 * Apply `line` to it. */
int options_choose_profile(const struct options *options, const struct request *request, const char **name,
                           struct shebang *line, struct error *error);
/* Whether the command line sets that SECTION.KEY. */
bool options_set_key(const struct options *options, const char *key);
size_t options_job_count(const struct options *options);
/* What every request of this command line has in common. */
struct request options_common_request(const struct options *options);
/* All but the profile. Leaves the job's code unread if it comes from a stream, and says so in `*code_source`.
 */
int options_make_request(const struct options *options, struct request *request, const char **code_source,
                         struct error *error);
/* Adds the profile. For a step, this waits for the session's turn. */
int options_complete_request(const struct options *options, struct request *request, struct error *error);
