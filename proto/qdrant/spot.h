// Typed access to the values of a request, with errors that name the value and its point.
#pragma once

#include "compute/base/pool.h"
#include "proto/json/walk.h"
#include "proto/qdrant/point.h"

// What all readers of one body share.
typedef struct {
    Pool *pool;
    Error *error;
    const RowKey *point; // that is being read, or NULL
    Buffer scratch;
    size_t condition_count;
} SpotReader;

// A value and the way to it.
typedef struct Spot {
    Json json; // absent if it is null
    SpotReader *reader;
    const struct Spot *parent; // NULL for the body
    const char *name;          // NULL for an element
    size_t index;
} Spot;

static inline bool spot_is_given(const Spot *spot) {
    return spot->json.start;
}

Spot spot_element(const Spot *list, const JsonWalk *walk);

// The message goes on from the spot's path, as in "must be a number".
void spot_report(const Spot *spot, ErrorCode code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define spot_fail(...) (spot_report(__VA_ARGS__), false)

// Reports "must be `expected`, not" what it is.
void spot_report_type(const Spot *spot, const char *expected);
#define spot_fail_type(spot, expected) (spot_report_type(spot, expected), false)

typedef struct {
    const char *name;
    Spot *spot;
    bool is_required;
} SpotMember;

// Finds an object's members, which end at one without a name. The two lists have spaces between
// their names. What is `ignored` only tunes Qdrant. What is `unbuilt` would change the answer, and
// is refused unless it is empty.
bool spot_read_members(const Spot *object, const SpotMember *members, const char *ignored,
                       const char *unbuilt);
#define SPOT_MEMBERS(object, ignored, unbuilt, ...)                                                \
    spot_read_members(object, (SpotMember[]){__VA_ARGS__, {0}}, ignored, unbuilt)

// Whether it is an object with a member of that name that is not null.
bool spot_has_member(const Spot *object, const char *name);

// Zeroed, from the pool. NULL on failure.
void *spot_alloc(const Spot *spot, size_t count, size_t size);

// Refuses all but a list of `least` to `most` elements, and makes room for them. NULL on failure.
void *spot_open_list(const Spot *list, size_t least, size_t most, size_t size, size_t *count);

// These leave `result` as it is if the spot is absent.
bool spot_read_bool(const Spot *spot, bool *result);
bool spot_read_size(const Spot *spot, size_t least, size_t most, size_t *result);
bool spot_read_double(const Spot *spot, double *result);
bool spot_read_id(const Spot *spot, RowKey *result);
bool spot_read_choice(const Spot *spot, const char *const *names, size_t count, int *result);
// As walk_respell has it, in the pool, and shorter than LABEL_SIZE.
bool spot_read_label(const Spot *spot, const char **result);

RowKey *spot_read_ids(const Spot *list, size_t least, size_t *count);
