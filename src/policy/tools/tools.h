/* The steps that bring the caller's toolchains (run.tools). */
#pragma once

#include "policy/tools/exposure.h"

struct tools {
    struct exposure exposure;
    struct error error; /* of the step that last failed */
    bool is_auto;
    string_list named;   /* the names of the programs that the caller asked for */
    string_list folders; /* the real paths of those that have been brought */
};

void tools_warn(struct tools *tools, const char *warning);
/* Ends a step that began at the mark. One that failed, or that the view has no room for, is taken back with a
 * warning. Returns whether it stands. */
bool tools_keep_or_undo(struct tools *tools, struct exposure_mark mark, int outcome, const char *what);
/* Where the job finds one of these programs, if the caller wants it brought; else NULL. */
const char *tools_find(const struct tools *tools, const char *names);
/* Whether one of these programs is there, and has a project to work on or was asked for. */
bool tools_serve_project(const struct tools *tools, const char *names);
bool job_has_variable(const struct tools *tools, const char *name);

/* Brings the programs of a folder on PATH. Returns its path for the job, or NULL if it is left out. */
const char *folder_bring(struct tools *tools, const char *folder);

/* What toolchains need besides their programs. */
void variables_bring(struct tools *tools);
void python_bring(struct tools *tools);
void rustup_bring(struct tools *tools);
void caches_bring(struct tools *tools);
void settings_files_bring(struct tools *tools);
void missed_variables_report(struct tools *tools);

/* choices.c */
void tools_pack_choices(struct buffer *out, const char *project);
/* What changes when the file does. `path` may be NULL. */
void pack_file_stamp(struct buffer *out, const char *path);
/* The caller's values. `names` has spaces between them. */
void pack_variables(struct buffer *out, const char *names);
/* Those that variables_bring reads. */
void variables_pack(struct buffer *out);

/* Whether NAME=VALUE shows no sign of a secret. */
bool is_harmless_setting(const char *line);
/* Leaves out the lines that hold a secret. It does nothing if the job has that path already. */
void settings_file_bring(struct tools *tools, const char *source, const char *target);

/* Gives the job a layer of a folder of the caller's at `target`, under its own home folder. `masked` is a
 * glob. */
void layer_bring(struct tools *tools, const char *source, const char *target, const char *masked);
