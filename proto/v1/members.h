// The keys of /v1 objects. Each kind of object states which it takes, as a set.
#pragma once

#include "proto/json/field.h"

typedef enum {
    // Tensors and targets.
    KEY_DTYPE,
    KEY_SHAPE,
    KEY_DATA,
    KEY_OFFSET,
    KEY_ROW_BYTES,
    KEY_REF,
    KEY_VAR,
    KEY_SCALE,
    KEY_ZERO_POINT,
    KEY_AXIS,
    KEY_BLOCK,
    KEY_SATURATE,
    // Steps.
    KEY_OP,
    KEY_A,
    KEY_B,
    KEY_C,
    KEY_ALPHA,
    KEY_BETA,
    KEY_TRANS_A,
    KEY_TRANS_B,
    KEY_OTHER,
    KEY_SWAP,
    KEY_WEIGHT,
    KEY_BIAS,
    KEY_EPSILON,
    KEY_TO,
    KEY_K,
    KEY_LARGEST,
    KEY_MASK,
    KEY_ALLOW,
    KEY_DENY,
    KEY_AS,
    KEY_FROM,
    // Jobs.
    KEY_X,
    KEY_STEPS,
    KEY_ENCODING,
    KEY_PRECISION,
    KEY_DEVICE,
    KEY_TIMEOUT_MS,
    KEY_PRIORITY,
    KEY_MODEL,
    KEY_TOP_K,
    KEY_INPUTS,
    KEY_OUTPUTS,
    KEY_PROFILE,
    // Models.
    KEY_INPUT,
    KEY_NAME,
    KEY_FORMAT_VERSION,
    KEY_COUNT
} Key;

typedef uint64_t KeySet;
#define KEY(name) ((KeySet)1 << KEY_##name)

// An object's members, sorted by key. One that is null counts as absent.
typedef struct {
    const Field *object;
    KeySet present;
    Field fields[KEY_COUNT]; // only those present
} Members;

// Refuses anything but an object, and any key outside `allowed`.
bool members_read(const Field *object, KeySet allowed, Members *members);

bool members_require(const Members *members, KeySet required);

// Refuses the first of `keys` that is present. `reason` goes on from its path.
bool members_forbid(const Members *members, KeySet keys, const char *reason);

// An absent member is a field with no value, about which nothing can be reported.
static inline const Field *member(const Members *members, Key key) {
    static const Field ABSENT;
    return members->present >> key & 1 ? &members->fields[key] : &ABSENT;
}
