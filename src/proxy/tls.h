/* TLS for the hosts that have a credential. OpenSSL is loaded by tls_start, and so only by a proxy that needs
 * it. */
#pragma once

#include "core/spec.h"
#include "util/buffer.h"

struct ssl_st;

/* Makes this run's certificate authority, adds its certificate to `authority`, and forgets its key. */
int tls_start(const struct network_spec *network, struct buffer *authority, struct error *error);
/* As the credential's host, to the job. NULL on failure. */
struct ssl_st *tls_accept(int fd, size_t credential);
/* To the real host, whose certificate is verified. NULL on failure. */
struct ssl_st *tls_connect(int fd, const struct endpoint *host, struct error *error);
/* NULL if the client sent none. */
const char *tls_server_name(const struct ssl_st *tls);
ssize_t tls_read(struct ssl_st *tls, void *bytes, size_t size);
ssize_t tls_write(struct ssl_st *tls, const void *bytes, size_t length);
/* Without `is_whole`, the peer can tell that the stream was cut. */
void tls_end(struct ssl_st *tls, bool is_whole);
