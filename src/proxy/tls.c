/* Run by the proxy: accepts the job's TLS with a certificate made for this run, and opens its own TLS
 * connection to the server. It trusts a server only after verifying its certificate. */
#include "proxy/tls.h"

#include "result/result.h"
#include "util/library.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>

/* clang-format off */
#define FUNCTIONS(X) \
    X(ASN1_INTEGER_set) X(BIO_ctrl) X(BIO_new) X(BIO_new_mem_buf) X(BIO_s_mem) X(ERR_clear_error) X(EVP_PKEY_Q_keygen) \
    X(EVP_PKEY_free) X(EVP_sha256) X(OPENSSL_init_ssl) X(PEM_read_bio_X509) X(PEM_write_bio_X509) X(SSL_CTX_ctrl) \
    X(SSL_CTX_get_cert_store) X(SSL_CTX_new) X(SSL_CTX_set_num_tickets) X(SSL_CTX_set_options) X(SSL_CTX_set_verify) \
    X(SSL_CTX_use_PrivateKey) X(SSL_CTX_use_certificate) X(SSL_accept) X(SSL_connect) X(SSL_ctrl) X(SSL_free) \
    X(SSL_get0_param) X(SSL_get_error) X(SSL_get_servername) X(SSL_get_verify_result) X(SSL_new) X(SSL_read) \
    X(SSL_set1_host) X(SSL_set_fd) X(SSL_shutdown) X(SSL_write) X(TLS_client_method) X(TLS_server_method) \
    X(X509V3_EXT_conf_nid) X(X509V3_set_ctx) X(X509_NAME_add_entry_by_txt) X(X509_STORE_add_cert) \
    X(X509_VERIFY_PARAM_set1_ip_asc) X(X509_add_ext) X(X509_get_serialNumber) X(X509_get_subject_name) \
    X(X509_getm_notAfter) X(X509_getm_notBefore) X(X509_gmtime_adj) X(X509_new) X(X509_set_issuer_name) \
    X(X509_set_pubkey) X(X509_set_version) X(X509_sign) X(X509_verify_cert_error_string)
/* clang-format on */

#define LOCATE(name) LIBRARY_FUNCTION(ssl, name)
static struct {
    FUNCTIONS(LIBRARY_POINTER)
} ssl;

enum { HOUR = 3600, VALID_HOURS = 31 * 24 };

static SSL_CTX *client_context, **server_contexts;

static int load_library(struct error *error)
{
    const struct library_function wanted[] = {FUNCTIONS(LOCATE)};
    return library_load("libssl.so.3", wanted, LENGTH(wanted), error) < 0
               ? fail_within(error, "a credential over https needs OpenSSL 3; install libssl3")
               : 0;
}

struct signer {
    X509 *certificate;
    EVP_PKEY *key;
};

static bool add_extension(X509 *certificate, X509 *issuer, int kind, const char *value)
{
    X509V3_CTX context = {0};
    ssl.X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = ssl.X509V3_EXT_conf_nid(NULL, &context, kind, value);
    return extension && ssl.X509_add_ext(certificate, extension, -1);
}

/* Makes a key and certificate for `host` or, if it is NULL, for the authority. Strict clients require all of
 * these extensions. */
static struct signer make_certificate(const struct signer *authority, const struct endpoint *host)
{
    static long serial;
    char id[2 * ID_BYTES + 1];
    random_id(id);
    struct signer made = {ssl.X509_new(), ssl.EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256")};
    X509 *own = made.certificate, *issuer = host ? authority->certificate : own;
    const unsigned char *name =
        (const unsigned char *)arena_format("sbxrun %s %s", host ? "proxy" : "run", id);
    bool ok =
        own && made.key && ssl.X509_set_version(own, X509_VERSION_3) &&
        ssl.ASN1_INTEGER_set(ssl.X509_get_serialNumber(own), ++serial) &&
        ssl.X509_gmtime_adj(ssl.X509_getm_notBefore(own), -HOUR) &&
        ssl.X509_gmtime_adj(ssl.X509_getm_notAfter(own), VALID_HOURS * HOUR) &&
        ssl.X509_NAME_add_entry_by_txt(ssl.X509_get_subject_name(own), "CN", MBSTRING_ASC, name, -1, -1, 0) &&
        ssl.X509_set_issuer_name(own, ssl.X509_get_subject_name(issuer)) &&
        ssl.X509_set_pubkey(own, made.key) &&
        add_extension(own, issuer, NID_subject_key_identifier, "hash") &&
        add_extension(own, issuer, NID_basic_constraints,
                      host ? "critical,CA:FALSE" : "critical,CA:TRUE,pathlen:0") &&
        add_extension(own, issuer, NID_key_usage,
                      host ? "critical,digitalSignature" : "critical,keyCertSign");
    if (ok && host)
        ok = add_extension(own, issuer, NID_authority_key_identifier, "keyid") &&
             add_extension(own, issuer, NID_ext_key_usage, "serverAuth") &&
             add_extension(own, issuer, NID_subject_alt_name,
                           arena_format("%s:%s", host->is_address ? "IP" : "DNS", host->host));
    return ok && ssl.X509_sign(own, host ? authority->key : made.key, ssl.EVP_sha256()) ? made
                                                                                        : (struct signer){0};
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
    SSL_CTX *context = ssl.SSL_CTX_new(method);
    if (!context || !ssl.SSL_CTX_ctrl(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, NULL))
        return NULL;
    /* Many servers end a response by just closing. */
    ssl.SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    ssl.SSL_CTX_ctrl(context, SSL_CTRL_SET_SESS_CACHE_MODE, SSL_SESS_CACHE_OFF, NULL);
    ssl.SSL_CTX_set_num_tickets(context, 0);
    return context;
}

static bool make_client_context(const char *authorities)
{
    BIO *text = ssl.BIO_new_mem_buf(authorities, -1);
    if (!text || !(client_context = new_context(ssl.TLS_client_method())))
        return false;
    ssl.SSL_CTX_set_verify(client_context, SSL_VERIFY_PEER, NULL);
    for (X509 *certificate; (certificate = ssl.PEM_read_bio_X509(text, NULL, NULL, NULL));)
        ssl.X509_STORE_add_cert(ssl.SSL_CTX_get_cert_store(client_context), certificate);
    ssl.ERR_clear_error();
    return true;
}

static bool make_server_context(const struct signer *authority, const struct endpoint *host,
                                SSL_CTX **context)
{
    struct signer leaf = make_certificate(authority, host);
    return leaf.certificate && (*context = new_context(ssl.TLS_server_method())) &&
           ssl.SSL_CTX_use_certificate(*context, leaf.certificate) &&
           ssl.SSL_CTX_use_PrivateKey(*context, leaf.key);
}

int tls_start(const struct network_spec *network, struct buffer *authority, struct error *error)
{
    if (load_library(error) < 0)
        return -1;
    struct signer own = {0};
    BIO *text = NULL;
    bool ok = ssl.OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL) &&
              make_client_context(network->authorities) && (own = make_certificate(NULL, NULL)).certificate &&
              (text = ssl.BIO_new(ssl.BIO_s_mem())) && ssl.PEM_write_bio_X509(text, own.certificate);
    server_contexts = arena_alloc(network->credentials.count * sizeof(void *));
    for (size_t i = 0; ok && i < network->credentials.count; i++)
        ok = make_server_context(&own, &network->credentials.items[i].host, &server_contexts[i]);
    ssl.EVP_PKEY_free(own.key);
    if (!ok)
        return fail(error, "OpenSSL could not make this run's certificates");
    char *bytes;
    long length = ssl.BIO_ctrl(text, BIO_CTRL_INFO, 0, &bytes);
    buffer_add(authority, bytes, (size_t)length);
    return 0;
}

SSL *tls_accept(int fd, size_t credential)
{
    SSL *tls = ssl.SSL_new(server_contexts[credential]);
    if (tls && ssl.SSL_set_fd(tls, fd) && ssl.SSL_accept(tls) == 1)
        return tls;
    tls_end(tls, false);
    return NULL;
}

SSL *tls_connect(int fd, const struct endpoint *host, struct error *error)
{
    SSL *tls = ssl.SSL_new(client_context);
    bool named =
        tls && (host->is_address ? ssl.X509_VERIFY_PARAM_set1_ip_asc(ssl.SSL_get0_param(tls), host->host)
                                 : ssl.SSL_set1_host(tls, host->host) &&
                                       ssl.SSL_ctrl(tls, SSL_CTRL_SET_TLSEXT_HOSTNAME,
                                                    TLSEXT_NAMETYPE_host_name, (void *)host->host));
    if (named && ssl.SSL_set_fd(tls, fd) && ssl.SSL_connect(tls) == 1)
        return tls;
    long verdict = tls ? ssl.SSL_get_verify_result(tls) : X509_V_OK;
    if (verdict == X509_V_OK)
        (void)fail(error, "the TLS handshake with %s failed", host->text);
    else
        (void)fail(error, "the certificate of %s is not trusted: %s (network.ca_file)", host->text,
                   ssl.X509_verify_cert_error_string(verdict));
    tls_end(tls, false);
    return NULL;
}

const char *tls_server_name(const SSL *tls)
{
    return ssl.SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
}

/* As on a plain socket, EAGAIN means that the timeout expired, and that the call can be made again. */
static int fail_with_errno(SSL *tls, int outcome)
{
    int cause = ssl.SSL_get_error(tls, outcome);
    errno = cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE ? EAGAIN : EIO;
    return -1;
}

ssize_t tls_read(SSL *tls, void *bytes, size_t size)
{
    ssl.ERR_clear_error();
    int got = ssl.SSL_read(tls, bytes, (int)size);
    return got > 0                                                ? got
           : ssl.SSL_get_error(tls, got) == SSL_ERROR_ZERO_RETURN ? 0
                                                                  : fail_with_errno(tls, got);
}

ssize_t tls_write(SSL *tls, const void *bytes, size_t length)
{
    ssl.ERR_clear_error();
    int wrote = ssl.SSL_write(tls, bytes, (int)length);
    return wrote > 0 ? wrote : fail_with_errno(tls, wrote);
}

void tls_end(SSL *tls, bool is_complete)
{
    if (tls && is_complete)
        ssl.SSL_shutdown(tls);
    if (tls)
        ssl.SSL_free(tls);
}
