// What a collection holds, and which of its fields are indexed.
#pragma once

#include "proto/qdrant/payloads.h"

enum { MAX_FIELD_INDEXES = 32 };

typedef struct {
    char key[LABEL_SIZE];
    const char *type; // static. It is only reported: an index holds values of every type.
} FieldIndex;

typedef struct {
    VectorFormat format;
    char vector_name[LABEL_SIZE]; // empty if it has none
    size_t index_count;
    FieldIndex indexes[MAX_FIELD_INDEXES];
} Schema;

bool collection_check_name(const char *name, Error *error);

// From the requests that create a collection and an index.
bool schema_read(const Spot *body, Schema *schema);
bool field_index_read(const Spot *body, FieldIndex *index);

// `index_count` if the key has none.
size_t schema_find_index(const Schema *schema, const char *key);

// In place of the one with its key, if there is one.
bool schema_add_index(Schema *schema, const FieldIndex *index, Error *error);

// The value of "vectors".
void schema_write_vectors(Buffer *out, const Schema *schema);

// As the database keeps it: the bodies of those requests, in a list.
void schema_save(Buffer *out, const Schema *schema);
bool schema_load(const char *text, size_t size, Schema *schema, Error *error);
