/* What the files that make hints share. hints.c says what a hint may hold. */
#pragma once

#include "run/hints/hints.h"

enum { MAX_HINTS = 4, MAX_NAME = 200 };

const char *hint_quote(const char *name);
bool hint_can_name(const char *name);
bool host_has(const char *path);
const char *hint_for_memory(const struct run *run, const char *name);
void hint_add(const struct run *run, const char *hint);
void hints_from_output(const struct run *run, const struct capture *stream);
void hints_for_protected(const struct run *run, const struct capture *stream);
const char *hint_for_terminal(const struct run *run);
const char *hint_for_missing_argument(const struct run *run);
const char *hint_for_image_folder(const struct run *run, const char *path);
const char *hint_for_missing_file(const struct run *run, const char *name);
const char *hint_for_missing_module(const struct run *run, const char *name);
const char *hint_for_missing_command(const struct run *run, const char *name);
const char *hint_for_missing_file_or_command(const struct run *run, const char *name);
const char *hint_for_missing_makefile(const struct run *run, const char *name);
const char *hint_for_lone_program(const struct run *run, const char *path);
