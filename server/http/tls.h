// The server's certificate and private key.
#pragma once

#include <gnutls/gnutls.h>

#include "server/config.h"

// In GnuTLS's notation: its defaults, from TLS 1.2 on.
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

// One reading of --tls-cert and --tls-key. It lasts as long as a connection uses it. Loop only.
typedef struct {
    char *certificate, *key; // PEM
    gnutls_certificate_credentials_t credentials;
    size_t references;
} Identity;

// Reads and checks the two files. If they hold something new, that replaces `*identity`, which may
// be NULL. On failure it stays.
bool identity_read(Identity **identity, const Config *config, const Log *log, Error *error);

// Has a session that has not begun its handshake show it. Returns a new reference, or NULL.
Identity *identity_lend(Identity *identity, gnutls_session_t session);

// Accepts NULL.
void identity_release(Identity *identity);
