// The request headers that http/ itself acts on, gathered in one pass.
#pragma once

#include <stdbool.h>

typedef enum {
    HEADER_ACCEPT_LANGUAGE,
    HEADER_AUTHORIZATION,
    HEADER_CONNECTION,
    HEADER_CONTENT_ENCODING,
    HEADER_CONTENT_LENGTH,
    HEADER_EXPECT,
    HEADER_FETCH_SITE,
    HEADER_FORWARDED_FOR,
    HEADER_FORWARDED_HOST,
    HEADER_HOST,
    HEADER_ORIGIN,
    HEADER_REQUEST_ID,
    HEADER_TRANSFER_ENCODING,
    HEADER_COUNT
} HeaderName;

typedef struct {
    const char *values[HEADER_COUNT]; // the first of each name, or NULL
    bool two_lengths;                 // the body's end is given in more than one way
} RequestHeaders;

struct MHD_Connection;

// `headers` starts zeroed. The values last as long as the request.
void headers_gather(RequestHeaders *headers, struct MHD_Connection *connection);
