/* Detects a file's type in one pass and constant memory, with no system calls. */
#pragma once

#include "output/json_syntax.h"

/* The encodings that people write by mistake in place of plain UTF-8. */
enum encoding { ENCODING_OTHER, ENCODING_UTF8_BOM, ENCODING_UTF16, ENCODING_UTF32 };

/* What the checker process reports about a file. */
struct findings {
    uint64_t signature;              /* 1 + an index in the table of signatures, or 0 */
    uint64_t text_fault, json_fault; /* the offset of the first invalid byte, or NO_FAULT */
    uint64_t encoding, is_json_container, has_workbook;
};

struct examination {
    struct findings findings;
    uint64_t offset;
    char start[8];
    char split_character[4];
    size_t split_length, workbook_matched;
    struct json_syntax json;
};

void examination_start(struct examination *examination);
void examination_add(struct examination *examination, const char *bytes, size_t length);
struct findings examination_end(struct examination *examination);

const char *detected_type(const char *name, const struct findings *findings);
/* Writes why the content does not match the name's suffix, or "" if it does or the suffix is unknown. */
void describe_mismatch(const char *name, const struct findings *findings, char *out, size_t size);
