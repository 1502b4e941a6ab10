/* A folder of JSON Lines files, one for each UTC day, that many processes append to. */
#pragma once

#include "report/json.h"

struct journal {
    int folder; /* -1 when there is no log */
    const char *path;
    uint64_t retain_ms;
};

int journal_open(struct journal *journal, const struct log_settings *settings, struct error *error);
int journal_append(const struct journal *journal, const json_t *record, struct error *error);
/* Deletes our own files that are older than `retain`. */
void journal_expire(const struct journal *journal);
