// The request headers that the transports themselves act on, gathered in one pass.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    HEADER_ACCEPT_LANGUAGE,
    HEADER_API_KEY,
    HEADER_AUTHORIZATION,
    HEADER_CONNECTION,
    HEADER_CONTENT_ENCODING,
    HEADER_CONTENT_LENGTH,
    HEADER_EXPECT,
    HEADER_FETCH_SITE,
    HEADER_FORWARDED_FOR,
    HEADER_FORWARDED_HOST,
    HEADER_HOST,
    HEADER_IF_MATCH,
    HEADER_IF_NONE_MATCH,
    HEADER_ORIGIN,
    HEADER_REQUEST_ID,
    HEADER_TRACEPARENT,
    HEADER_TRANSFER_ENCODING,
    HEADER_COUNT
} HeaderName;

typedef struct {
    const char *values[HEADER_COUNT]; // the first of each name, or NULL
    bool two_lengths;                 // the body's end is given in more than one way
    bool two_conditions;              // If-Match or If-None-Match has more than one line
} RequestHeaders;

// `headers` starts zeroed. The value must last as long as the request.
void headers_note(RequestHeaders *headers, const char *name, size_t name_size, const char *value);
