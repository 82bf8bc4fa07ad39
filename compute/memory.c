// Small blocks come from malloc; large ones are mappings of their own, on huge pages if possible.
#include "compute/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "compute/checked.h"

enum {
    ALIGNMENT = 64,
    PAGE = 64 << 10, // the largest base page that Linux uses
    HUGE_PAGE = 2 << 20,
    SPARE_SLOTS = 64,
    SPARE_BYTES = 512 << 20,
};

// AddressSanitizer guards only what comes from malloc.
#ifdef __SANITIZE_ADDRESS__
static const size_t SMALLEST_MAPPED = SIZE_MAX;
#else
static const size_t SMALLEST_MAPPED = 96 << 10;
#endif

static const size_t LARGEST_BLOCK = SIZE_MAX / 4;

// Stands just before each block.
typedef struct {
    char *base;
    size_t bytes;
    size_t mapped; // length of the mapping; 0 for malloc
} Header;

static atomic_size_t used;

static struct {
    pthread_mutex_t lock;
    Header mappings[SPARE_SLOTS]; // oldest first
    size_t count, bytes;
} spare = {.lock = PTHREAD_MUTEX_INITIALIZER};

static Header *header_of(void *block) {
    return (Header *)block - 1;
}

static void *hand_out(char *base, size_t bytes, size_t mapped) {
    char *block = base + sizeof(Header);
    block += -(uintptr_t)block % ALIGNMENT;
    *header_of(block) = (Header){base, bytes, mapped};
    atomic_fetch_add_explicit(&used, bytes, memory_order_relaxed);
    return block;
}

// The caller holds the lock.
static Header remove_spare(size_t index) {
    Header mapping = spare.mappings[index];
    spare.count--;
    spare.bytes -= mapping.mapped;
    memmove(&spare.mappings[index], &spare.mappings[index + 1],
            (spare.count - index) * sizeof(Header));
    return mapping;
}

// The newest mapping that fits with little waste, as it is the likeliest to be in cache.
static Header take_spare(size_t length) {
    Header found = {0};
    pthread_mutex_lock(&spare.lock);
    for (size_t i = spare.count; i-- > 0 && !found.base;) {
        size_t mapped = spare.mappings[i].mapped;
        if (mapped >= length && mapped - length <= length / 4)
            found = remove_spare(i);
    }
    pthread_mutex_unlock(&spare.lock);
    return found;
}

// Unmaps the oldest spares until at most `count` and `bytes` are left. The caller holds the lock.
static void shrink_spares(size_t count, size_t bytes) {
    while (spare.count > count || spare.bytes > bytes) {
        Header oldest = remove_spare(0);
        munmap(oldest.base, oldest.mapped);
    }
}

static void keep_spare(Header mapping) {
    if (mapping.mapped > SPARE_BYTES) {
        munmap(mapping.base, mapping.mapped);
        return;
    }
    pthread_mutex_lock(&spare.lock);
    shrink_spares(SPARE_SLOTS - 1, SPARE_BYTES - mapping.mapped);
    spare.mappings[spare.count++] = mapping;
    spare.bytes += mapping.mapped;
    pthread_mutex_unlock(&spare.lock);
}

void memory_trim(void) {
    pthread_mutex_lock(&spare.lock);
    shrink_spares(0, 0);
    pthread_mutex_unlock(&spare.lock);
}

static char *map_fresh(size_t length) {
    size_t slack = length >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *base =
        mmap(NULL, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return NULL;
    if (slack) {
        size_t lead = -(uintptr_t)base % HUGE_PAGE;
        if (lead)
            munmap(base, lead);
        base += lead;
        munmap(base + length, slack - lead);
        madvise(base, length, MADV_HUGEPAGE);
    }
    return base;
}

static size_t mapping_length(size_t bytes) {
    return round_up(bytes + ALIGNMENT, PAGE);
}

void *memory_alloc(size_t bytes) {
    if (bytes > LARGEST_BLOCK)
        return NULL;
    if (bytes < SMALLEST_MAPPED) {
        char *base = malloc(sizeof(Header) + ALIGNMENT - 1 + bytes);
        return base ? hand_out(base, bytes, 0) : NULL;
    }
    size_t length = mapping_length(bytes);
    Header reused = take_spare(length);
    if (reused.base)
        return hand_out(reused.base, bytes, reused.mapped);
    char *base = map_fresh(length);
    return base ? hand_out(base, bytes, length) : NULL;
}

void *memory_alloc_zeroed(size_t bytes) {
    void *block = memory_alloc(bytes);
    return block ? memset(block, 0, bytes) : NULL;
}

static void *remap(Header old, size_t bytes) {
    size_t length = mapping_length(bytes);
    char *base = mremap(old.base, old.mapped, length, 0);
    // Left to choose the new place, the kernel may pick one that splits the huge pages.
    if (base == MAP_FAILED && (base = map_fresh(length)) &&
        mremap(old.base, old.mapped, length, MREMAP_MAYMOVE | MREMAP_FIXED, base) == MAP_FAILED) {
        munmap(base, length);
        base = NULL;
    }
    if (!base)
        return NULL;
    atomic_fetch_sub_explicit(&used, old.bytes, memory_order_relaxed);
    return hand_out(base, bytes, length);
}

void *memory_resize(void *block, size_t bytes) {
    if (!block || bytes > LARGEST_BLOCK)
        return memory_alloc(bytes);
    Header old = *header_of(block);
    // Below a huge page, copying into a spare mapping beats faulting in new pages.
    if (old.mapped >= HUGE_PAGE && bytes >= HUGE_PAGE)
        return remap(old, bytes);
    void *moved = memory_alloc(bytes);
    if (moved) {
        memcpy(moved, block, size_min(old.bytes, bytes));
        memory_free(block);
    }
    return moved;
}

void memory_free(void *block) {
    if (!block)
        return;
    Header header = *header_of(block);
    atomic_fetch_sub_explicit(&used, header.bytes, memory_order_relaxed);
    if (header.mapped)
        keep_spare(header);
    else
        free(header.base);
}

size_t memory_used(void) {
    return atomic_load_explicit(&used, memory_order_relaxed);
}
