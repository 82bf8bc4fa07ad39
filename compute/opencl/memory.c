// The first gap that fits is taken. Heaps double in size, and are never given back.
#include "compute/opencl/memory.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "compute/base/checked.h"
#include "compute/opencl/faults.h"

enum { ALIGNMENT = 256, WORD = 16, FIRST_HEAP_BYTES = 64 << 20 };

typedef struct Block {
    char *address;
    size_t bytes;
    struct Block *next; // of the gaps, which are in order
} Block;

static cl_mem heaps[HEAP_COUNT];
static size_t heap_count, heap_bytes;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Block *gaps;
static void *blocks_in_use; // a tree of search.h
static atomic_size_t used;

cl_mem heap_at(size_t index) {
    return heaps[index];
}

cl_mem heap_of(const void *address) {
    return address ? heaps[((uintptr_t)address >> HEAP_SHIFT) - 1] : NULL;
}

size_t opencl_memory_used(void) {
    return used;
}

static int by_address(const void *a, const void *b) {
    const char *left = ((const Block *)a)->address, *right = ((const Block *)b)->address;
    return (left > right) - (left < right);
}

static void join_next(Block *gap) {
    Block *next = gap->next;
    if (next && gap->address + gap->bytes == next->address) {
        *gap = (Block){gap->address, gap->bytes + next->bytes, next->next};
        free(next);
    }
}

static void add_gap(Block *gap) {
    Block **link = &gaps, *before = NULL;
    while (*link && (*link)->address < gap->address)
        link = &(before = *link)->next;
    gap->next = *link;
    *link = gap;
    join_next(gap);
    if (before)
        join_next(before);
}

// A driver may find the memory only at a buffer's first use, so that comes at once.
static cl_mem create_buffer(size_t bytes) {
    const char zero = 0;
    cl_mem buffer = cl.CreateBuffer(cl.context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
    if (buffer && cl.EnqueueFillBuffer(cl.queue, buffer, &zero, 1, 0, 1, 0, NULL, NULL)) {
        cl.ReleaseMemObject(buffer);
        return NULL;
    }
    return buffer;
}

static bool add_heap(size_t least) {
    size_t most = size_min(cl.traits.most_buffer_bytes, cl.traits.memory_bytes - heap_bytes);
    Block *gap = least <= most && heap_count < HEAP_COUNT ? malloc(sizeof *gap) : NULL;
    size_t bytes = size_clamp(size_max(heap_bytes, FIRST_HEAP_BYTES), least, most);
    while (gap && !(heaps[heap_count] = create_buffer(bytes)) && bytes > least)
        bytes = size_max(bytes / 2, least);
    if (!gap || !heaps[heap_count]) {
        free(gap);
        return false;
    }
    heap_bytes += bytes;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    *gap = (Block){(char *)(++heap_count << HEAP_SHIFT), bytes, NULL};
    add_gap(gap);
    return true;
}

static void *cut_from_gap(size_t bytes) {
    Block **link = &gaps;
    while (*link && (*link)->bytes < bytes)
        link = &(*link)->next;
    Block *gap = *link, *block = gap ? malloc(sizeof *block) : NULL;
    if (block)
        *block = (Block){gap->address, bytes, NULL};
    if (!block || !tsearch(block, &blocks_in_use, by_address)) {
        free(block);
        return NULL;
    }
    gap->address += bytes;
    if ((gap->bytes -= bytes) == 0) {
        *link = gap->next;
        free(gap);
    }
    used += bytes;
    return block->address;
}

void *opencl_alloc(size_t bytes) {
    if (opencl_has_fault())
        return NULL;
    bytes = round_up(size_max(bytes, 1), ALIGNMENT);
    pthread_mutex_lock(&mutex);
    void *address = cut_from_gap(bytes);
    if (!address && add_heap(bytes))
        address = cut_from_gap(bytes);
    pthread_mutex_unlock(&mutex);
    opencl_check(address ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE);
    return address;
}

void opencl_free(void *address) {
    if (!address)
        return;
    pthread_mutex_lock(&mutex);
    Block *block = *(Block **)tfind(&(Block){.address = address}, &blocks_in_use, by_address);
    tdelete(block, &blocks_in_use, by_address);
    used -= block->bytes;
    add_gap(block);
    pthread_mutex_unlock(&mutex);
}

void opencl_fill(void *address, size_t bytes, int byte) {
    const cl_uint pattern = 0x01010101U * (uint8_t)byte;
    if (bytes && !opencl_has_fault())
        opencl_check(cl.EnqueueFillBuffer(cl.queue, heap_of(address), &pattern, sizeof pattern,
                                          offset_of(address), round_up(bytes, WORD), 0, NULL,
                                          NULL));
}

void *opencl_grow(void *old, size_t kept, size_t bytes) {
    void *address = opencl_alloc(bytes);
    if (address && kept)
        opencl_check(cl.EnqueueCopyBuffer(cl.queue, heap_of(old), heap_of(address), offset_of(old),
                                          offset_of(address), kept, 0, NULL, NULL));
    if (address)
        opencl_free(old);
    return address;
}
