/* Detects the type of an output file, and compares it with the file's suffix. The examination_* functions
 * parse the job's untrusted bytes, so they run in the checker process. */
#include "output/formats.h"

#include "util/path.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *type, *start;
} signatures[] = {
    {"png", "\x89PNG\r\n\x1A\n"},
    {"jpeg", "\xFF\xD8\xFF"},
    {"gif", "GIF87a"},
    {"gif", "GIF89a"},
    {"pdf", "%PDF-"},
    {"zip", "PK\x03\x04"},
    {"zip", "PK\x05\x06"},
};

/* The type that a file with each suffix must have. */
static const struct {
    const char *suffix, *type;
} suffix_types[] = {
    {".png", "png"},  {".jpg", "jpeg"},   {".jpeg", "jpeg"}, {".gif", "gif"},   {".pdf", "pdf"},
    {".zip", "zip"},  {".xlsx", "xlsx"},  {".json", "json"}, {".csv", "csv"},   {".tsv", "text"},
    {".txt", "text"}, {".md", "text"},    {".log", "text"},  {".html", "text"}, {".svg", "text"},
    {".xml", "text"}, {".jsonl", "text"},
};

/* A zip archive stores its members' names uncompressed. This member makes it an xlsx file. */
static const char workbook_member[] = "xl/workbook.";

void examination_start(struct examination *examination)
{
    *examination = (struct examination){.findings = {.text_fault = NO_FAULT, .json_fault = NO_FAULT}};
}

static void check_text(struct examination *examination, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (((bytes[i] >= ' ' && (unsigned char)bytes[i] < 0x7F) || bytes[i] == '\n') &&
            !examination->split_length)
            continue;
        uint32_t point;
        examination->split_character[examination->split_length++] = bytes[i];
        int size = utf8_decode(examination->split_character, examination->split_length, &point);
        if (size == UTF8_INCOMPLETE)
            continue;
        if (size == UTF8_INVALID ||
            (is_control(point) && point != '\n' && point != '\r' && point != '\t' && point != '\f')) {
            examination->findings.text_fault = examination->offset + i + 1 - examination->split_length;
            return;
        }
        examination->split_length = 0;
    }
}

static void look_for_workbook(struct examination *examination, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length && !examination->findings.has_workbook; i++) {
        size_t matched = examination->workbook_matched;
        examination->workbook_matched =
            bytes[i] == workbook_member[matched] ? matched + 1 : bytes[i] == workbook_member[0];
        examination->findings.has_workbook = !workbook_member[examination->workbook_matched];
    }
}

void examination_add(struct examination *examination, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length && examination->offset + i < sizeof examination->start; i++)
        examination->start[examination->offset + i] = bytes[i];
    if (examination->start[0] == 'P')
        look_for_workbook(examination, bytes, length);
    if (examination->findings.text_fault == NO_FAULT)
        check_text(examination, bytes, length);
    if (examination->findings.json_fault == NO_FAULT) {
        size_t accepted = json_syntax_add(&examination->json, bytes, length);
        if (accepted < length)
            examination->findings.json_fault = examination->offset + accepted;
    }
    examination->offset += length;
}

static enum encoding detect_encoding(const struct examination *examination)
{
    const char *start = examination->start;
    if (memcmp(start, "\xEF\xBB\xBF", 3) == 0)
        return ENCODING_UTF8_BOM;
    if (examination->offset >= 4 &&
        (memcmp(start, "\xFF\xFE\0\0", 4) == 0 || memcmp(start, "\0\0\xFE\xFF", 4) == 0))
        return ENCODING_UTF32;
    /* Without a byte-order mark, ASCII text in UTF-16 has a NUL in every other byte. */
    bool alternates = examination->offset >= 4;
    for (size_t i = 1; i < examination->offset && i < sizeof examination->start; i++)
        alternates &= !start[i] != !start[i - 1];
    return alternates || memcmp(start, "\xFF\xFE", 2) == 0 || memcmp(start, "\xFE\xFF", 2) == 0
               ? ENCODING_UTF16
               : ENCODING_OTHER;
}

struct findings examination_end(struct examination *examination)
{
    struct findings findings = examination->findings;
    if (findings.text_fault == NO_FAULT && examination->split_length)
        findings.text_fault = examination->offset - examination->split_length;
    if (findings.json_fault == NO_FAULT && !json_syntax_is_complete(&examination->json))
        findings.json_fault = examination->offset;
    findings.encoding = detect_encoding(examination);
    findings.is_json_container = examination->json.has_container;
    for (size_t i = 0; i < LENGTH(signatures); i++)
        if (memcmp(examination->start, signatures[i].start, strlen(signatures[i].start)) == 0)
            findings.signature = i + 1;
    return findings;
}

static const char *expected_type(const char *name)
{
    for (size_t i = 0; i < LENGTH(suffix_types); i++)
        if (strcasecmp(path_suffix(name), suffix_types[i].suffix) == 0)
            return suffix_types[i].type;
    return "";
}

const char *detected_type(const char *name, const struct findings *findings)
{
    if (findings->signature > 0 && findings->signature <= LENGTH(signatures)) {
        const char *type = signatures[findings->signature - 1].type;
        return same(type, "zip") && findings->has_workbook ? "xlsx" : type;
    }
    if (findings->json_fault == NO_FAULT &&
        (findings->is_json_container || same(expected_type(name), "json")))
        return "json";
    if (findings->text_fault != NO_FAULT)
        return "binary";
    return same(expected_type(name), "csv") ? "csv" : "text";
}

void describe_mismatch(const char *name, const struct findings *findings, char *out, size_t size)
{
    const char *expected = expected_type(name), *detected = detected_type(name, findings);
    out[0] = '\0';
    bool is_text = same(expected, "text") || same(expected, "csv"), is_json = same(expected, "json");
    if ((is_text || is_json) &&
        (findings->encoding == ENCODING_UTF16 || findings->encoding == ENCODING_UTF32)) {
        snprintf(out, size, "is encoded as UTF-%d; write it as UTF-8",
                 findings->encoding == ENCODING_UTF16 ? 16 : 32);
    } else if (is_json && findings->encoding == ENCODING_UTF8_BOM) {
        snprintf(
            out, size,
            "starts with a byte-order mark (BOM), which JSON does not allow; write it as UTF-8 without one");
    } else if (is_text) {
        if (findings->text_fault != NO_FAULT)
            snprintf(out, size, "is not UTF-8 text without control characters, at byte %" PRIu64,
                     findings->text_fault);
    } else if (is_json) {
        if (findings->json_fault != NO_FAULT)
            snprintf(out, size, "is not valid JSON (no NaN; at most %d levels), at byte %" PRIu64,
                     JSON_MAX_DEPTH, findings->json_fault);
    } else if (*expected && !same(expected, detected) && !(same(expected, "zip") && same(detected, "xlsx"))) {
        snprintf(out, size, "is named as %s, but its content is %s", expected, detected);
    }
}
