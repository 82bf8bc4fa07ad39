// Reads JSON of any size where it lies. A text is checked once, and then walked without a tree.
#pragma once

#include "compute/base/error.h"
#include "proto/buffer.h"

// A well-formed value, from its first character to its last. A zeroed one is absent.
typedef struct {
    const char *start, *end;
} Json;

#define JSON_TEXT(text) ((Json){text, &(text)[sizeof(text) - 1]})

static inline size_t walk_size(Json json) {
    return (size_t)(json.end - json.start);
}

// Its first character, which tells its type; or 0 if it is absent.
static inline char walk_kind(Json json) {
    return json.start ? *json.start : 0;
}

static inline bool walk_equal(Json a, Json b) {
    return walk_size(a) == walk_size(b) && memcmp(a.start, b.start, walk_size(a)) == 0;
}

static inline void walk_append(Buffer *out, Json json) {
    buffer_append(out, json.start, walk_size(json));
}

// NaN and the infinities pass as values, and strings may hold \u0000. An error names the place.
bool walk_check(const char *text, size_t size, Json *root, Error *error);

// The members of an object, or the elements of an array.
typedef struct {
    Json key, value; // a key has its quotes
    size_t count;    // so far, this one included
    const char *at;
} JsonWalk;

static inline JsonWalk walk_into(Json container) {
    return (JsonWalk){.key = {*container.start == '{' ? container.start : NULL, NULL},
                      .at = container.start + 1};
}

bool walk_next(JsonWalk *walk);

#define FOR_EACH_JSON(walk, container)                                                             \
    for (JsonWalk walk = walk_into(container); walk_next(&(walk));)

size_t walk_count(Json container);

// These write what stands between a string's quotes, never longer than it is, and return the end.
// The first gives its UTF-8. The second keeps only the escapes that JSON needs, so that strings
// which are equal are spelled alike.
char *walk_decode(Json string, char *out);
char *walk_respell(Json string, char *out);
