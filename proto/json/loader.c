// jansson's lexer ignores a failed allocation: it drops bytes of the token, then fails an assertion
// or reads past its buffer. So a parse never sees one. It is abandoned, and its memory is freed.
//
// A parse cuts its many small blocks from a few chunks, each freed with its last block.
#include "proto/json/loader.h"

#include <setjmp.h>
#include <stdalign.h>
#include <sys/queue.h>

#include "compute/base/checked.h"
#include "compute/base/memory.h"

enum { CHUNK_BYTES = 4096 };

typedef struct Chunk {
    LIST_ENTRY(Chunk) link; // means something only during the parse that made the chunk
    size_t blocks, used;
    alignas(max_align_t) char bytes[];
} Chunk;

typedef struct {
    Chunk *chunk;
    alignas(max_align_t) char bytes[];
} Block;

static _Thread_local struct {
    bool under_way;
    LIST_HEAD(, Chunk) chunks;
    Chunk *current; // of CHUNK_BYTES, or NULL
    jmp_buf escape;
} parse;

static Chunk *add_chunk(size_t bytes) {
    Chunk *chunk = memory_alloc(size_add(sizeof *chunk, bytes));
    if (!chunk && parse.under_way)
        longjmp(parse.escape, 1);
    if (!chunk)
        return NULL;
    chunk->blocks = chunk->used = 0;
    if (parse.under_way)
        LIST_INSERT_HEAD(&parse.chunks, chunk, link);
    return chunk;
}

static void free_chunk(Chunk *chunk) {
    if (parse.under_way)
        LIST_REMOVE(chunk, link);
    if (chunk == parse.current)
        parse.current = NULL;
    memory_free(chunk);
}

static void *allocate(size_t size) {
    size_t bytes = size_add(sizeof(Block), size);
    Chunk *chunk = parse.current;
    if (!parse.under_way || bytes > CHUNK_BYTES / 4)
        chunk = add_chunk(bytes);
    else if (!chunk || chunk->used + bytes > CHUNK_BYTES)
        chunk = parse.current = add_chunk(CHUNK_BYTES);
    if (!chunk)
        return NULL;
    Block *block = (Block *)(chunk->bytes + chunk->used);
    chunk->used += round_up(bytes, alignof(Block));
    chunk->blocks++;
    block->chunk = chunk;
    return block->bytes;
}

static void release(void *bytes) {
    Chunk *chunk = bytes ? ((Block *)bytes - 1)->chunk : NULL;
    if (chunk && --chunk->blocks == 0)
        free_chunk(chunk);
}

void loader_count_memory(void) {
    json_set_alloc_funcs(allocate, release);
}

static json_t *end_parse(json_t *root) {
    parse.under_way = false;
    parse.current = NULL;
    return root;
}

json_t *loader_parse(const char *text, size_t size, size_t flags, json_error_t *found) {
    LIST_INIT(&parse.chunks);
    parse.under_way = true;
    if (setjmp(parse.escape) == 0)
        return end_parse(json_loadb(text, size, flags, found));
    while (!LIST_EMPTY(&parse.chunks))
        free_chunk(LIST_FIRST(&parse.chunks));
    if (found)
        *found = (json_error_t){0};
    return end_parse(NULL);
}
