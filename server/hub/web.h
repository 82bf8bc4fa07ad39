// Requests to the hub, through libcurl.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "server/hub/settings.h"

#define UNKNOWN_SIZE UINT64_MAX

// Keeps its connections between requests.
typedef struct Web Web;

typedef struct {
    long status;         // 0 if no answer came
    char etag[129];      // without its quotes
    uint64_t size;       // of the whole file, in the answer to a HEAD
    char hub_error[32];  // the hub's name for a refusal, such as "GatedRepo"
    char problem[300];   // why the request failed
    bool is_worth_retry; // the failure may pass
} WebAnswer;

typedef struct {
    const char *url;
    long seconds;    // for all of it; 0 to give up only when it stalls
    uint64_t offset; // of the first byte wanted
    // Gets the body of a successful answer, and returns false to stop. NULL for a HEAD request.
    bool (*take)(void *context, const WebAnswer *answer, const char *bytes, size_t size);
    void *context;
} WebRequest;

// `settings` must outlive it.
Web *web_open(const HubSettings *settings, Error *error);
void web_close(Web *web);

// Follows redirects. True if a successful answer came whole.
bool web_ask(Web *web, const WebRequest *request, WebAnswer *answer);
