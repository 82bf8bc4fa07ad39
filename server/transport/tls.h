// The server's certificate and private key.
#pragma once

#include <gnutls/gnutls.h>
#include <pthread.h>

#include "server/config.h"

// In GnuTLS's notation: its defaults, from TLS 1.2 on.
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

// One reading of --tls-cert and --tls-key. It lasts as long as a connection uses it.
typedef struct {
    char *certificate, *key; // PEM
    gnutls_certificate_credentials_t credentials;
    atomic_size_t references;
} Identity;

// The identity that new connections get. Start from a zeroed one.
typedef struct {
    pthread_mutex_t mutex;
    Identity *identity; // NULL without TLS
} Certificate;

// Reads and checks the two files. If they hold something new, that replaces the identity. On
// failure it stays. One thread at a time.
bool certificate_read(Certificate *certificate, const Config *config, const Log *log, Error *error);

// Has a session that has not begun its handshake show it. Returns a new reference, or NULL. Any
// thread.
Identity *certificate_lend(Certificate *certificate, gnutls_session_t session);

// Accepts NULL.
void identity_release(Identity *identity);
