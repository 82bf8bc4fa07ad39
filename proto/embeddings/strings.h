// Takes texts and token ids out of a document that document_parse_texts has read.
#pragma once

#include "proto/json/field.h"
#include "proto/transformers/text_model.h"

enum { MAX_TEXTS = 2048, MAX_TEXT_BYTES = 1 << 20 };

// Walks a list whether or not it was lifted. It must not move, as `field` points into it.
typedef struct {
    Field field; // the latest element, such as "input[3]"
    size_t index, count;

    // Private.
    Field list;
    Scanner scanner;
    Span span;
    char name[FIELD_SIZE];
} Elements;

// A value of a document. Those within a lifted list have a span but no node of the tree.
typedef struct {
    const Field *field;
    const Span *span; // NULL for an object, a list that holds one, or a word at the top
} Piece;

static inline Piece piece_of(const Field *field) {
    return (Piece){field, field_span(field)};
}

static inline bool piece_is_text(Piece piece) {
    return piece.span && piece.span->kind == SPAN_STRING;
}

bool piece_is_list(Piece piece);

// Reports "must be `expected`, not" what it is. Always false.
bool piece_refuse(Piece piece, const char *expected);

// Refuses all but a list of 1 to `most` elements.
bool elements_open(Piece list, size_t most, Elements *elements);

// Call it `count` times. The piece holds until the next call.
Piece elements_next(Elements *elements);

// Whether it is a list whose first element is a number.
bool piece_is_ids(Piece piece);

// These copy into the pool. A text has a terminator that its size does not count.
bool piece_read_text(Piece piece, Pool *pool, Source *text);
bool piece_read_ids(Piece piece, size_t id_count, Pool *pool, TextInput *input);

bool text_check_size(size_t bytes, const char *field, Error *error);
