/* Sends a spec to another process of the same binary. */
#pragma once

#include "core/spec.h"

/* Its length comes first, which is all that spec_read needs. */
void spec_pack(const struct spec *spec, struct buffer *out);
int spec_read(int fd, struct spec *spec);
