/* Overwrites secrets in a stream with '*', so that its length stays the same. */
#pragma once

#include "util/memory.h"

/* Returns how many of the bytes can be sent. The rest may be the start of a secret: pass them again with the
 * next bytes. */
size_t mask_secrets(const string_list *secrets, char *bytes, size_t length);
