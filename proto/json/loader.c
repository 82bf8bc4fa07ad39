// jansson's lexer ignores a failed allocation: it drops bytes of the token, then fails an assertion
// or reads past its buffer. So a parse never sees one. It is abandoned, and its blocks are freed.
#include "proto/json/loader.h"

#include <setjmp.h>
#include <stdalign.h>
#include <sys/queue.h>

#include "compute/checked.h"
#include "compute/memory.h"

typedef struct Block {
    LIST_ENTRY(Block) link; // means something only during the parse that made the block
    alignas(max_align_t) char bytes[];
} Block;

static _Thread_local struct {
    bool under_way;
    LIST_HEAD(, Block) blocks;
    jmp_buf escape;
} parse;

static void *allocate(size_t size) {
    Block *block = memory_alloc(size_add(sizeof *block, size));
    if (!parse.under_way)
        return block ? block->bytes : NULL;
    if (!block)
        longjmp(parse.escape, 1);
    LIST_INSERT_HEAD(&parse.blocks, block, link);
    return block->bytes;
}

static void release(void *bytes) {
    if (!bytes)
        return;
    Block *block = (Block *)bytes - 1;
    if (parse.under_way)
        LIST_REMOVE(block, link);
    memory_free(block);
}

void loader_count_memory(void) {
    json_set_alloc_funcs(allocate, release);
}

json_t *loader_parse(const char *text, size_t size, size_t flags, json_error_t *found) {
    LIST_INIT(&parse.blocks);
    parse.under_way = true;
    if (setjmp(parse.escape) == 0) {
        json_t *root = json_loadb(text, size, flags, found);
        parse.under_way = false;
        return root;
    }
    while (!LIST_EMPTY(&parse.blocks))
        release(LIST_FIRST(&parse.blocks)->bytes);
    parse.under_way = false;
    if (found)
        *found = (json_error_t){0};
    return NULL;
}
