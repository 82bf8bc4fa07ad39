// Payloads are kept as JSON text: without white space or repeated keys, with strings as
// walk_respell has them, and with numbers as they were sent.
#pragma once

#include "proto/qdrant/spot.h"

enum { MAX_PATH_STEPS = 16, MAX_SELECTED_KEYS = 64 };

typedef struct {
    enum { STEP_MEMBER, STEP_ELEMENT, STEP_EVERY_ELEMENT } kind;
    uint32_t start, size; // of a member's name, in the path's text
    size_t index;
} PathStep;

// A key such as a.b[].c[0]."d.e"
typedef struct {
    const char *text; // a label
    PathStep steps[MAX_PATH_STEPS];
    size_t count;
} KeyPath;

bool key_path_parse(const char *text, KeyPath *path);
bool key_path_read(const Spot *spot, KeyPath *path);

// Whether the step leads to the walk's latest member or element.
bool key_path_leads_to(const KeyPath *path, size_t step, const JsonWalk *walk);

// An absent one is {}. It is copied into the pool.
bool payloads_read(const Spot *spot, Json *payload);

// Sets the members of `patch` in the object at `path`, which is made if need be. A null removes.
void payloads_merge(Buffer *out, Json payload, const KeyPath *path, Json patch);

typedef struct {
    KeyPath *paths;
    size_t count;
    bool excludes;
} KeySelection;

bool key_selection_read(const Spot *list, KeySelection *selection);

// Writes what lies under the keys, or all but that.
void payloads_select(Buffer *out, Json payload, const KeySelection *selection);
