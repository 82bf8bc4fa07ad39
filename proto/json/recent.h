// The trees of the last few short skeletons that a thread parsed.
//
// With its numbers and payloads lifted out, one request of a client reads like the next, and
// jansson's parse would be a seventh of what a small one costs: see docs/benchmarks/service.md.
#pragma once

#include "proto/json/document.h"

enum { RECENT_COUNT = 8, RECENT_BYTES = 512 };

// Start from a zeroed one.
typedef struct {
    struct {
        json_t *tree;
        size_t size;
        char skeleton[RECENT_BYTES];
    } entries[RECENT_COUNT];
    size_t oldest;
} RecentTrees;

// From now on the calling thread keeps its trees there, or nowhere if it is NULL.
void recent_trees_use(RecentTrees *trees);

void recent_trees_clear(RecentTrees *trees);

// A new reference to a tree that must not be changed, or NULL.
json_t *recent_trees_find(const Buffer *skeleton);

void recent_trees_add(const Buffer *skeleton, json_t *tree);
