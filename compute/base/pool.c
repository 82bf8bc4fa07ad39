// Blocks are cut from chunks, each larger than the last.
#include "compute/base/pool.h"

#include <stdalign.h>
#include <string.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"

// The first holds the whole plan of a small request.
enum { FIRST_CHUNK_BYTES = 4096, LARGEST_CHUNK_BYTES = 64 << 10 };

struct PoolChunk {
    PoolChunk *older;
    size_t bytes;
    max_align_t blocks[];
};

static bool add_chunk(Pool *pool, size_t least) {
    size_t usual =
        pool->chunks ? size_min(2 * pool->chunks->bytes, LARGEST_CHUNK_BYTES) : FIRST_CHUNK_BYTES;
    size_t bytes = size_max(least, usual);
    PoolChunk *chunk = memory_alloc(size_add(sizeof *chunk, bytes));
    if (!chunk)
        return false;
    *chunk = (PoolChunk){pool->chunks, bytes};
    *pool = (Pool){chunk, (char *)chunk->blocks, (char *)chunk->blocks + bytes};
    return true;
}

void *pool_alloc(Pool *pool, size_t bytes) {
    bytes = round_up(size_max(bytes, 1), alignof(max_align_t));
    if ((!pool->chunks || bytes > (size_t)(pool->end - pool->next)) && !add_chunk(pool, bytes))
        return NULL;
    void *block = pool->next;
    pool->next += bytes;
    return memset(block, 0, bytes);
}

void pool_free(Pool *pool) {
    PoolChunk *chunk = pool->chunks;
    *pool = (Pool){0};
    for (PoolChunk *older; chunk; chunk = older) {
        older = chunk->older;
        memory_free(chunk);
    }
}
