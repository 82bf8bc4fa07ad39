// jansson on its own, as the judge of what lifting makes of a text.
#pragma once

#include "proto/json/document.h"

// Every number is read as a real, and a byte order mark is passed over. `fault` may be NULL.
json_t *plain_json_load(const char *text, size_t size, json_error_t *fault);

// Whether both refuse the text, or both find the same values in it. `document` and `error`, which
// started zeroed, are as document_parse left them.
bool plain_json_agrees(const char *text, size_t size, const Document *document, const Error *error);
