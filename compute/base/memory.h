// The one allocator for everything whose size a client decides. Thread-safe.
//
// Blocks are aligned to a cache line and charged to the budget. Large ones that are freed are kept
// for reuse, because touching fresh pages costs more than most jobs do.
#pragma once

#include "compute/base/budget.h"

// NULL when memory is short. A size of 0 gives a valid block.
void *memory_alloc(size_t bytes);
void *memory_alloc_zeroed(size_t bytes);

// As realloc: on failure the old block is untouched. Large blocks move without being copied.
void *memory_resize(void *block, size_t bytes);

// The same for another use than USE_WORK. `block` may be NULL.
void *memory_resize_for(MemoryUse use, void *block, size_t bytes);

void memory_free(void *block);
