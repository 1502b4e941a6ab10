/* TLS for the hosts that have a credential. tls_start loads OpenSSL, so other runs never load it. */
#pragma once

#include "core/spec.h"
#include "util/buffer.h"

struct ssl_st;

/* Makes this run's certificate authority, adds its certificate to `authority`, and frees its key. */
int tls_start(const struct network_spec *network, struct buffer *authority, struct error *error);
/* Accepts the job's handshake, posing as the credential's host. NULL on failure. */
struct ssl_st *tls_accept(int fd, size_t credential);
/* Connects to the real host, and verifies its certificate. NULL on failure. */
struct ssl_st *tls_connect(int fd, const struct endpoint *host, struct error *error);
/* NULL if the client sent none. */
const char *tls_server_name(const struct ssl_st *tls);
ssize_t tls_read(struct ssl_st *tls, void *bytes, size_t size);
ssize_t tls_write(struct ssl_st *tls, const void *bytes, size_t length);
/* Without `is_complete`, the peer can tell that the stream was truncated. */
void tls_end(struct ssl_st *tls, bool is_complete);
