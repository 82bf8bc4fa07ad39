// Tries the files with GnuTLS first, since libmicrohttpd would only say that it did not start.
#include "server/http/tls.h"

#include <gnutls/x509.h>
#include <microhttpd.h>
#include <string.h>

#include "server/http/secret.h"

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

static bool check_key(const TlsFiles *files, const char *path, Error *error) {
    gnutls_certificate_credentials_t trial;
    if (gnutls_certificate_allocate_credentials(&trial) < 0)
        return fail_out_of_memory(error);
    gnutls_datum_t certificate = datum_of(files->certificate), key = datum_of(files->key);
    int status =
        gnutls_certificate_set_x509_key_mem(trial, &certificate, &key, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(trial);
    return status >= 0 ||
           fail(error, ERROR_INVALID_VALUE, "--tls-key", "cannot use %.200s as --tls-key: %s", path,
                explain_key(files->key, status));
}

bool tls_read(TlsFiles *files, const Config *config, const Log *log, Error *error) {
    if (!config->tls_cert)
        return true;
    if (MHD_is_feature_supported(MHD_FEATURE_TLS) != MHD_YES)
        return fail(error, ERROR_INVALID_VALUE, "--tls-cert",
                    "this libmicrohttpd was built without TLS; end TLS in a proxy instead");
    files->certificate = secret_read(config->tls_cert, "--tls-cert", error);
    if (!files->certificate || !check_certificate(files->certificate, config->tls_cert, log, error))
        return false;
    files->key = secret_read(config->tls_key, "--tls-key", error);
    return files->key && check_key(files, config->tls_key, error);
}

void tls_clear(TlsFiles *files) {
    secret_free(files->certificate);
    secret_free(files->key);
    *files = (TlsFiles){0};
}
