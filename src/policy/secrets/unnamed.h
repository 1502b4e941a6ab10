/* Finds secrets that no name marks. Only in a short file, where one odd word says much. It does no I/O. */
#pragma once

#include "policy/secrets/text.h"

/* `has_telling_name` is for a file that is called, say, keys.py or logins.md. A NUL must follow the text. */
bool has_unnamed_secret(struct bytes text, enum text_kind kind, bool has_telling_name);
