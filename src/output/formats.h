/* Finds out what a file is, in one pass and constant memory. It makes no system call. */
#pragma once

#include "output/json_syntax.h"

enum signature {
    SIGNATURE_NONE,
    SIGNATURE_PNG,
    SIGNATURE_JPEG,
    SIGNATURE_GIF,
    SIGNATURE_PDF,
    SIGNATURE_ZIP,
    SIGNATURE_XLSX
};

/* Those that are mistaken for plain UTF-8. */
enum encoding { ENCODING_OTHER, ENCODING_MARKED_UTF8, ENCODING_UTF16, ENCODING_UTF32 };

/* Each offset is that of the first byte that does not fit, or NO_FAULT. */
struct findings {
    uint64_t signature, encoding;
    uint64_t text_fault, json_fault;
    uint64_t is_json_container;
};

struct examination {
    struct findings findings;
    uint64_t offset;
    char start[8];
    char split_character[4];
    size_t split_length, workbook_matched;
    bool has_workbook;
    struct json_syntax json;
};

void examination_start(struct examination *examination);
void examination_add(struct examination *examination, const char *bytes, size_t length);
struct findings examination_end(struct examination *examination);

const char *detected_type(const char *name, const struct findings *findings);
/* Writes why the content does not match the name, or "" if it does or the name promises nothing. */
void describe_mismatch(const char *name, const struct findings *findings, char *out, size_t size);
