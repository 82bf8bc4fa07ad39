// Tells headers apart by their length first, so that most cost no comparison of text.
#include "server/transport/headers.h"

#include <string.h>

#define SIZED(text) text, sizeof(text) - 1
static const struct {
    const char *text;
    size_t size;
} NAMES[HEADER_COUNT] = {
    [HEADER_ACCEPT_LANGUAGE] = {SIZED("Accept-Language")},
    [HEADER_API_KEY] = {SIZED("Api-Key")},
    [HEADER_AUTHORIZATION] = {SIZED("Authorization")},
    [HEADER_CONNECTION] = {SIZED("Connection")},
    [HEADER_CONTENT_ENCODING] = {SIZED("Content-Encoding")},
    [HEADER_CONTENT_LENGTH] = {SIZED("Content-Length")},
    [HEADER_EXPECT] = {SIZED("Expect")},
    [HEADER_FETCH_SITE] = {SIZED("Sec-Fetch-Site")},
    [HEADER_FORWARDED_FOR] = {SIZED("X-Forwarded-For")},
    [HEADER_FORWARDED_HOST] = {SIZED("X-Forwarded-Host")},
    [HEADER_HOST] = {SIZED("Host")},
    [HEADER_IF_MATCH] = {SIZED("If-Match")},
    [HEADER_IF_NONE_MATCH] = {SIZED("If-None-Match")},
    [HEADER_ORIGIN] = {SIZED("Origin")},
    [HEADER_REQUEST_ID] = {SIZED("X-Request-Id")},
    [HEADER_TRACEPARENT] = {SIZED("Traceparent")},
    [HEADER_TRANSFER_ENCODING] = {SIZED("Transfer-Encoding")},
};

static void keep(RequestHeaders *headers, HeaderName name, const char *value) {
    const char *first = headers->values[name];
    if (!first)
        headers->values[name] = value;
    else if (name == HEADER_TRANSFER_ENCODING ||
             (name == HEADER_CONTENT_LENGTH && strcmp(first, value) != 0))
        headers->two_lengths = true;
    else if (name == HEADER_IF_MATCH || name == HEADER_IF_NONE_MATCH)
        headers->two_conditions = true;
}

void headers_note(RequestHeaders *headers, const char *name, size_t name_size, const char *value) {
#pragma GCC unroll 32
    for (HeaderName known = 0; known < HEADER_COUNT; known++)
        if (name_size == NAMES[known].size && strcasecmp(name, NAMES[known].text) == 0) {
            keep(headers, known, value);
            return;
        }
}
