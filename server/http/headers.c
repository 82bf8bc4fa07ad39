// Tells headers apart by their length first, so that most cost no comparison of text.
#include "server/http/headers.h"

#include <microhttpd.h>
#include <string.h>

#define SIZED(text) text, sizeof(text) - 1
static const struct {
    const char *text;
    size_t size;
} NAMES[HEADER_COUNT] = {
    [HEADER_ACCEPT_LANGUAGE] = {SIZED("Accept-Language")},
    [HEADER_AUTHORIZATION] = {SIZED("Authorization")},
    [HEADER_CONNECTION] = {SIZED("Connection")},
    [HEADER_CONTENT_ENCODING] = {SIZED("Content-Encoding")},
    [HEADER_CONTENT_LENGTH] = {SIZED("Content-Length")},
    [HEADER_EXPECT] = {SIZED("Expect")},
    [HEADER_FETCH_SITE] = {SIZED("Sec-Fetch-Site")},
    [HEADER_FORWARDED_FOR] = {SIZED("X-Forwarded-For")},
    [HEADER_FORWARDED_HOST] = {SIZED("X-Forwarded-Host")},
    [HEADER_HOST] = {SIZED("Host")},
    [HEADER_ORIGIN] = {SIZED("Origin")},
    [HEADER_REQUEST_ID] = {SIZED("X-Request-Id")},
    [HEADER_TRANSFER_ENCODING] = {SIZED("Transfer-Encoding")},
};

static void keep(RequestHeaders *headers, HeaderName name, const char *value) {
    const char *first = headers->values[name];
    if (!first)
        headers->values[name] = value;
    else if (name == HEADER_TRANSFER_ENCODING ||
             (name == HEADER_CONTENT_LENGTH && strcmp(first, value) != 0))
        headers->two_lengths = true;
}

static enum MHD_Result note(void *context, enum MHD_ValueKind kind, const char *name, size_t size,
                            const char *value, size_t value_size) {
    (void)kind, (void)value_size;
    for (HeaderName known = 0; known < HEADER_COUNT; known++)
        if (size == NAMES[known].size && strcasecmp(name, NAMES[known].text) == 0) {
            keep(context, known, value);
            break;
        }
    return MHD_YES;
}

void headers_gather(RequestHeaders *headers, struct MHD_Connection *connection) {
    MHD_get_connection_values_n(connection, MHD_HEADER_KIND, note, headers);
    if (headers->values[HEADER_CONTENT_LENGTH] && headers->values[HEADER_TRANSFER_ENCODING])
        headers->two_lengths = true;
}
