// Loads the files with GnuTLS itself. libmicrohttpd would not say what is wrong with them, and
// cannot change them while it runs.
#include "server/transport/tls.h"

#include <gnutls/x509.h>
#include <stdlib.h>
#include <string.h>

#include "server/transport/secret.h"

static gnutls_datum_t datum_of(char *text) {
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

// Only a warning: some clients do not mind, and a refusal would turn a restart into an outage.
static void check_dates(gnutls_x509_crt_t certificate, const char *path, const Log *log) {
    time_t now = time(NULL);
    bool expired = gnutls_x509_crt_get_expiration_time(certificate) < now;
    if (expired || gnutls_x509_crt_get_activation_time(certificate) > now)
        LOG(log, LOG_WARNING, "bad_certificate", {"file", .text = path},
            {"reason", .text = expired ? "it has expired" : "it is not valid yet"});
}

static bool check_certificate(char *text, const char *path, const Log *log, Error *error) {
    gnutls_datum_t pem = datum_of(text);
    gnutls_x509_crt_t *chain;
    unsigned length;
    if (gnutls_x509_crt_list_import2(&chain, &length, &pem, GNUTLS_X509_FMT_PEM, 0) < 0)
        return fail(
            error, ERROR_INVALID_VALUE, "--tls-cert", "cannot use %.200s as --tls-cert: %s", path,
            strstr(text, "BEGIN CERTIFICATE-") ? "a certificate in it is damaged"
                                               : "it holds no PEM certificate (BEGIN CERTIFICATE)");
    for (unsigned i = 0; i < length; i++) {
        check_dates(chain[i], path, log);
        gnutls_x509_crt_deinit(chain[i]);
    }
    gnutls_free(chain);
    return true;
}

static const char *explain_key(const char *text, int status) {
    if (status == GNUTLS_E_CERTIFICATE_KEY_MISMATCH)
        return "it is not the key of the first certificate in --tls-cert";
    if (!strstr(text, "PRIVATE KEY-"))
        return "it holds no PEM private key (BEGIN PRIVATE KEY)";
    if (strstr(text, "ENCRYPTED"))
        return "it has a passphrase; remove that with openssl pkey";
    return "the key in it is damaged, or of a kind that GnuTLS does not read";
}

static bool make_credentials(Identity *identity, const char *path, Error *error) {
    if (gnutls_certificate_allocate_credentials(&identity->credentials) < 0)
        return fail_out_of_memory(error);
    gnutls_datum_t certificate = datum_of(identity->certificate), key = datum_of(identity->key);
    int status = gnutls_certificate_set_x509_key_mem(identity->credentials, &certificate, &key,
                                                     GNUTLS_X509_FMT_PEM);
    return status >= 0 ||
           fail(error, ERROR_INVALID_VALUE, "--tls-key", "cannot use %.200s as --tls-key: %s", path,
                explain_key(identity->key, status));
}

static void identity_destroy(Identity *identity) {
    if (identity->credentials)
        gnutls_certificate_free_credentials(identity->credentials);
    secret_free(identity->certificate);
    secret_free(identity->key);
    free(identity);
}

static bool is_same(const Identity *old, const Identity *fresh) {
    return old && strcmp(old->certificate, fresh->certificate) == 0 &&
           strcmp(old->key, fresh->key) == 0;
}

bool certificate_read(Certificate *certificate, const Config *config, const Log *log,
                      Error *error) {
    Identity *old = certificate->identity;
    Identity *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return fail_out_of_memory(error);
    *fresh = (Identity){secret_read(config->tls_cert, "--tls-cert", error), .references = 1};
    fresh->key = fresh->certificate ? secret_read(config->tls_key, "--tls-key", error) : NULL;
    bool same = fresh->key && is_same(old, fresh);
    if (!fresh->key || same ||
        !check_certificate(fresh->certificate, config->tls_cert, log, error) ||
        !make_credentials(fresh, config->tls_key, error)) {
        identity_destroy(fresh);
        return same;
    }
    pthread_mutex_lock(&certificate->mutex);
    certificate->identity = fresh;
    pthread_mutex_unlock(&certificate->mutex);
    identity_release(old);
    return true;
}

Identity *certificate_lend(Certificate *certificate, gnutls_session_t session) {
    pthread_mutex_lock(&certificate->mutex);
    Identity *identity = certificate->identity;
    identity->references++;
    pthread_mutex_unlock(&certificate->mutex);
    if (gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, identity->credentials) >= 0)
        return identity;
    identity_release(identity);
    return NULL;
}

void identity_release(Identity *identity) {
    if (identity && --identity->references == 0)
        identity_destroy(identity);
}
