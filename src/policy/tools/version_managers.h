/* What a version manager's shims would start. It is worked out from the manager's files.
 *
 * A shim is never run outside: it obeys files in the current folder, which may be the job's. For the same
 * reason a version is only ever a name within the manager's own folder. */
#pragma once

#include "policy/tools/host_files.h"

/* One folder of programs that a manager selects, or one version that it cannot. */
struct choice {
    const char *folder;   /* NULL if there is a problem */
    const char *problem;  /* follows "the shim X" in a sentence */
    const char *installs; /* holds every version of the tool */
    const char *package;  /* a folder that holds nothing but this tool, and is needed whole; or NULL */
    const char *variable, *value; /* that the shim would set; or NULL */
    bool follows_system;          /* the rest of PATH comes first */
};

struct selection {
    const char *shims, *root; /* the folder on PATH, and the manager's own */
    const char *start;        /* the search for version files goes up from here */
    const char *manager;
    ARRAY(struct choice) choices; /* in the order in which they are searched */
    string_list warnings;
};

/* The versions that are asked of one tool, the preferred one first. */
struct wanted {
    string_list versions;
    const char *origin; /* a file or a variable */
};

/* Returns false if the folder holds no manager's shims. Follow it with selection_free. */
bool selection_make(struct selection *selection, const char *shims, const char *start);
void selection_free(struct selection *selection);
/* Whether this very file is a shim, and not a link to one. */
bool is_shim(const char *path);
/* If `path` leads to a shim, replaces it with the program that the shim would start, or with NULL if the shim
 * defers to the rest of PATH. */
int shim_resolve(const char **path, const char *start, struct error *error);

/* Each adds its choices, or returns false if the shims are not its own. */
bool rbenv_select(struct selection *selection);
bool asdf_select(struct selection *selection);
bool mise_select(struct selection *selection);
bool volta_select(struct selection *selection);

/* For the managers. */
/* The text of one of the shims. */
const char *sample_shim(const struct selection *selection);
/* The folder of that version, or of the newest release that starts with it; or NULL. */
const char *installed_version(const char *installs, const char *version);
/* The folder of the newest release that starts with `series`, which may be "". */
const char *newest_version(const char *installs, const char *series);
/* The folder of "path:FOLDER", if that stands in a variable or in the caller's global file; else NULL. */
const char *version_at_path(const char *version, const char *origin);
struct choice missing_version(const char *installs, const char *version, const char *origin);
/* Adds the folders of an installed version in which the shims' programs are. */
void choose_program_folders(struct selection *selection, const char *version_folder, struct choice choice);
/* The versions on the tool's line of a .tool-versions file. */
string_list tool_versions_line(const char *text, const char *tool);
/* A variable such as ASDF_NODEJS_VERSION. */
struct wanted wanted_by_variable(const char *manager, const char *tool);
