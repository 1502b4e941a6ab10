/* The targets that are not in fuzz.c. Each gets a copy of the input with a NUL after it. A seed_* function
 * makes a valid input for a format that run.sh could not spell out. */
#pragma once

#include "util/buffer.h"

/* messages.c */
void fuzz_marker(char *text, size_t length);
void fuzz_report(char *text, size_t length);
void seed_report(struct buffer *out);
void fuzz_spec(char *text, size_t length);
void seed_spec(struct buffer *out);
void fuzz_order(char *text, size_t length);
void seed_order(struct buffer *out);
void fuzz_names(char *text, size_t length);
void fuzz_dns(char *text, size_t length);
void fuzz_id(char *text, size_t length);

/* files.c */
void fuzz_git(char *text, size_t length);
void fuzz_paths(char *text, size_t length);
void fuzz_shebang(char *text, size_t length);
void fuzz_hints(char *text, size_t length);

/* image.c */
void fuzz_image(char *text, size_t length);

/* screen.c */
void fuzz_screen(char *text, size_t length);

/* undo.c */
void fuzz_undo(char *text, size_t length);
void seed_undo(struct buffer *out);
