/* Names that nobody can guess, for runs, sessions and cgroups. */
#pragma once

enum { ID_BYTES = 16 };

/* In hexadecimal. It ends the process if the kernel gives no random bytes. */
void random_id(char id[2 * ID_BYTES + 1]);
