// A parsed JSON body whose bulk never passes through jansson.
//
// Every number, every array free of objects, and every string under the key "data" is lifted out
// and stays where it is in the text. In jansson's tree an integer, its index, takes its place.
#pragma once

#include <jansson.h>

#include "compute/base/error.h"
#include "proto/buffer.h"
#include "proto/json/scan.h"

// What may remain after lifting, white space aside. jansson can need 70 times as much memory.
enum { MAX_SKELETON = 128 << 10 };

typedef struct {
    json_t *root; // may be shared, so it is never changed
    Buffer spans;
} Document;

// The text must outlive the document. Call document_clear whether or not this succeeds.
bool document_parse(Document *document, const char *text, size_t size, Error *error);

// The same, but the strings under every key are lifted.
bool document_parse_strings(Document *document, const char *text, size_t size, Error *error);

// The same, but every string that is no key is lifted, and may hold U+0000.
bool document_parse_texts(Document *document, const char *text, size_t size, Error *error);

// What a value of the tree stands for, or NULL if it stands for itself.
const Span *document_span(const Document *document, const json_t *value);

void document_clear(Document *document);
