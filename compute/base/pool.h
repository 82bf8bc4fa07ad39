// Many small blocks that are all freed at once. Start from a zeroed Pool.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct PoolChunk PoolChunk;

typedef struct {
    PoolChunk *chunks;
    char *next, *end; // what is left of the newest chunk
} Pool;

// Zeroed, and aligned for any type. NULL when memory is short.
void *pool_alloc(Pool *pool, size_t bytes);

// The Pool itself may lie in one of its blocks.
void pool_free(Pool *pool);
