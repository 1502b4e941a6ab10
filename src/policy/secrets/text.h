/* Tells whether a text holds a password, a token or a private key. It does no I/O. */
#pragma once

#include "util/buffer.h"

/* How much evidence it takes. A wrong yes keeps a file from the job, and code names secrets far more often
 * than it holds one. */
enum text_kind {
    TEXT_SETTINGS,         /* also shell scripts, and any file of no known kind */
    TEXT_SETTINGS_IN_CODE, /* as in local_settings.py */
    TEXT_PROSE,            /* notes and tables */
    TEXT_EXAMPLE,          /* manuals, templates, logs and the data of tests */
    TEXT_CODE,
    TEXT_TEST,       /* code with made-up passwords and keys */
    TEXT_HTTP_CACHE, /* a stored request, in any encoding */
    TEXT_KINDS
};

/* Where the first secret is, or NULL. A NUL must follow the text. The time is linear in its length. */
const char *secret_in_text(struct bytes text, enum text_kind kind);

/* Adds the settings to `out`, less the rest of each line that has a secret. Returns false if one may go on
 * past its line.
 */
bool add_without_secrets(struct buffer *out, struct bytes settings);
