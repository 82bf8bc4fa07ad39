// The server's certificate and private key.
#pragma once

#include "server/config.h"

// In GnuTLS's notation: its defaults, from TLS 1.2 on.
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

typedef struct {
    char *certificate, *key; // PEM; NULL without TLS
} TlsFiles;

// Reads and checks --tls-cert and --tls-key, if they are set. Clear `files` either way.
bool tls_read(TlsFiles *files, const Config *config, const Log *log, Error *error);
void tls_clear(TlsFiles *files);
