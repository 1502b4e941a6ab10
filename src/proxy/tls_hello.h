/* Finds the TLS server name in the first bytes of a tunnel. It does no I/O. */
#pragma once

#include "util/endpoint.h"

enum { MAX_HELLO_BYTES = 32768 };
enum hello { HELLO_INCOMPLETE, HELLO_NOT_TLS, HELLO_MALFORMED, HELLO_WHOLE };

/* With HELLO_WHOLE, `name` is the server name, or "" if there is none. */
enum hello hello_server_name(const unsigned char *bytes, size_t length, char name[MAX_HOST + 1]);
