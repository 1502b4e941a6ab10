/* A loaded profile. Every value has been checked, and records where it was written. */
#pragma once

#include "core/spec.h"
#include "util/pack.h"

#include <stdint.h>

enum origin_kind {
    ORIGIN_FILE,
    ORIGIN_BUILT_IN,
    ORIGIN_BUILT_IN_BASE,
    ORIGIN_OPTION,
    ORIGIN_VARIABLE,
    ORIGIN_REQUEST,
    ORIGIN_HOST,  /* the caller's own limits */
    ORIGIN_PASSED /* a variable of the caller's, through run.pass_env */
};

/* Where a value was written. */
struct origin {
    const char *place;  /* only for display: "file:line", or the name of the option or variable */
    const char *folder; /* relative paths in the value start here */
    enum origin_kind kind;
};

static inline bool is_built_in(enum origin_kind kind)
{
    return kind == ORIGIN_BUILT_IN || kind == ORIGIN_BUILT_IN_BASE;
}

enum { TERMINAL_NO, TERMINAL_AUTO, TERMINAL_YES };

struct number_setting {
    uint64_t value;
    struct origin origin;
    uint64_t asked; /* for a limit: more that the user asked for and cannot have; or 0 */
};

struct text_setting {
    const char *value; /* NULL when unset */
    const char *label; /* a variable's name, or NAME in [section NAME] */
    struct origin origin;
    bool is_inherited; /* a step has this variable from its session */
};

/* Whether placeholders in this variable's value stay as they are. */
static inline bool variable_is_literal(const struct text_setting *variable)
{
    return variable->origin.kind == ORIGIN_OPTION || variable->origin.kind == ORIGIN_PASSED;
}

typedef ARRAY(struct text_setting) list_setting;

enum { ISOLATION_AUTO = ISOLATIONS }; /* until isolation_resolve_auto */
enum { ENFORCE_BEST, ENFORCE_KERNEL };
enum { LOG_FULL, LOG_HASHES };
enum { SETTINGS_AUTO, SETTINGS_ALWAYS, SETTINGS_NEVER };
enum { TRACKED_HIDE, TRACKED_SHOW };

/* A limit that is off. Any other value is lower. */
#define SETTING_OFF UINT64_MAX
/* A limit that follows from other keys. */
#define SETTING_AUTO (UINT64_MAX - 1)

struct limit_settings {
    struct number_setting timeout_ms, memory, processes, millicpus, disk, input, stream, open_files;
    struct number_setting kept_stdout, kept_stderr, enforce, build_timeout_ms, build_memory;
    struct number_setting cpu_time_ms; /* or SETTING_OFF */
    struct number_setting stack;       /* or SETTING_AUTO */
    struct number_setting grace_ms;
    struct text_setting cgroup;
};

enum { HOME_FRESH, HOME_LASTING };

struct workdir_settings {
    struct number_setting git, home, tracked;
    list_setting with, apply, protect, unprotect, unsaved;
    struct number_setting undo_size, undo_retain_ms;
};

struct output_settings {
    struct text_setting dir;
    struct number_setting max_size, max_files;
    list_setting allow, require, collect;
};

struct network_settings {
    list_setting allow, allow_internal, ca_files, publish;
    struct number_setting max_bytes, max_requests;
    struct text_setting upstream;
};

/* Each list but `allow` has at most one value for each credential. A value's label is the credential's name.
 */
struct credential_settings {
    list_setting host, header, prefix, from_env, from_file, scheme, variable, allow;
};

struct log_settings {
    struct text_setting dir;
    struct number_setting content, retain_ms, paths;
};

struct session_settings {
    struct number_setting idle_ms, lifetime_ms, max_steps, live, parallel;
};

struct profile {
    const char *name, *source;
    enum origin_kind source_kind;
    string_list files; /* the absolute paths of its own file and those that it extends, links unresolved */
    struct text_setting extends, description, interpreter, build, loader, fork_loader, step_loader, kernel;
    struct text_setting root;
    struct number_setting isolation, settings, colour, terminal, debug, display, buffered, warm;
    list_setting suffixes, preload, tools, pass_env;
    struct limit_settings limits;
    list_setting read_only, optional, layers, hide, show, env, file_lines;
    struct workdir_settings workdir;
    struct output_settings output;
    struct network_settings network;
    struct credential_settings credentials;
    struct session_settings session;
    struct log_settings log;
};

/* `reference` is a name or a path, as given to --profile. */
int profile_load(struct profile *profile, const char *reference, struct error *error);
/* The name of the profile that runs files with this suffix, or NULL. */
const char *profile_for_suffix(const char *suffix);
string_list profile_names(void);

/* Applies "SECTION.KEY=VALUE", from a command-line option, on top of a loaded profile. */
int profile_override(struct profile *profile, const char *text, const char *option, struct error *error);
/* The same for a session's step, which may set only some keys, and may only lower a limit. */
int profile_narrow(struct profile *profile, const char *text, const char *option, struct error *error);
/* Sets log.dir from $SBXRUN_LOG, unless that is unset or empty. */
int profile_apply_log_variable(struct profile *profile, struct error *error);
/* SBXRUN_ISOLATION replaces only the built-in default. */
int profile_apply_isolation_variable(struct profile *profile, struct error *error);
/* For a step's copy of its session's profile, before the step's own settings. */
void profile_inherit_variables(struct profile *profile);
/* Copies the interpreter, and what it needs, from `other`. The limits and the network rules do not change. */
void profile_take_language(struct profile *profile, const struct profile *other);
const char *isolation_name(uint64_t isolation);
bool profile_has_suffix(const struct profile *profile, const char *suffix);

struct codec;
void profile_codec(const struct codec *codec, struct profile *profile);
void profile_pack(const struct profile *profile, struct buffer *out);
void profile_unpack(struct profile *profile, struct unpacker *in);

/* Adds the caller's variables that run.pass_env names to [env]. */
void profile_pass_variables(struct profile *profile);
