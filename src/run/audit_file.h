/* The audit log on disk: a folder with one JSON Lines file for each UTC day, shared by many processes. */
#pragma once

#include "policy/profile/profile.h"
#include "result/json.h"

struct audit_file {
    int folder; /* -1 when there is no log */
    const char *path;
    uint64_t retain_ms;
};

int audit_file_open(struct audit_file *audit, const struct log_settings *settings, struct error *error);
int audit_file_append(const struct audit_file *audit, const json_t *record, struct error *error);
/* Deletes this user's log files that are older than log.retain. */
void audit_file_expire(const struct audit_file *audit);
