// The tensors that one reading of a document made and looked up. A later reading of the same
// document takes over those whose references still lead to the same tensors.
#pragma once

#include "proto/json/field.h"

// `earlier` may be NULL. It and `catalog` must last until bindings_close. NULL on failure.
Bindings *bindings_open(const Bindings *earlier, const Catalog *catalog, Error *error);

// The catalog to read with: it notes every lookup.
Catalog bindings_catalog(Bindings *bindings);

// A new reference to what the earlier reading made of the field, if that still holds; else NULL.
Tensor *bindings_recall(const Field *field);
void bindings_note(const Field *field, Tensor *tensor);

// Ends the reading, and marks the tensors that it made as stored.
bool bindings_close(Bindings *bindings, Error *error);

// Whether every lookup would give the same tensor in `catalog`.
bool bindings_hold(const Bindings *bindings, const Catalog *catalog);

// Of the tensors that the document gives or refers to, each time that it does.
size_t bindings_bytes(const Bindings *bindings);

// Accepts NULL.
void bindings_destroy(Bindings *bindings);
