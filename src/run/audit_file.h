/* A folder of JSON Lines files, one for each UTC day, that many processes append to. */
#pragma once

#include "policy/profile/profile.h"
#include "result/json.h"

struct audit_file {
    int folder; /* -1 when there is no log */
    const char *path;
    uint64_t retain_ms;
};

int audit_file_open(struct audit_file *audit_file, const struct log_settings *settings, struct error *error);
int audit_file_append(const struct audit_file *audit_file, const json_t *record, struct error *error);
/* Deletes our own files that are older than `retain`. */
void audit_file_expire(const struct audit_file *audit_file);
