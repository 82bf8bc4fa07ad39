// Small blocks come from malloc; large ones are mappings of their own, on huge pages if possible.
#include "compute/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "compute/base/checked.h"

enum {
    ALIGNMENT = 64,
    MALLOC_OVERHEAD = 16,
    PAGE = 64 << 10, // the largest base page that Linux uses
    HUGE_PAGE = 2 << 20,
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

static Header *header_of(void *block) {
    return (Header *)block - 1;
}

static void *hand_out(char *base, size_t bytes, size_t mapped) {
    char *block = base + sizeof(Header);
    block += -(uintptr_t)block % ALIGNMENT;
    *header_of(block) = (Header){base, bytes, mapped};
    return block;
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

static size_t heap_length(size_t bytes) {
    return sizeof(Header) + ALIGNMENT - 1 + bytes;
}

static void *allocate(MemoryUse use, size_t bytes) {
    if (bytes > LARGEST_BLOCK) {
        budget_check_possible(bytes);
        return NULL;
    }
    size_t mapped = bytes < SMALLEST_MAPPED ? 0 : mapping_length(bytes);
    Spare reused = mapped ? budget_take_spare(mapped, use) : (Spare){0};
    if (reused.base)
        return hand_out(reused.base, bytes, reused.length);
    size_t charge = mapped ? mapped : heap_length(bytes) + MALLOC_OVERHEAD;
    if (!budget_charge(charge, use))
        return NULL;
    char *base = mapped ? map_fresh(mapped) : malloc(heap_length(bytes));
    if (base)
        return hand_out(base, bytes, mapped);
    budget_release(charge);
    return NULL;
}

void *memory_alloc(size_t bytes) {
    return allocate(USE_WORK, bytes);
}

void *memory_alloc_zeroed(size_t bytes) {
    void *block = memory_alloc(bytes);
    return block ? memset(block, 0, bytes) : NULL;
}

static void *remap(MemoryUse use, Header old, size_t bytes) {
    size_t length = size_max(mapping_length(bytes), old.mapped);
    if (!budget_charge(length - old.mapped, use)) {
        budget_note_held(old.mapped);
        return NULL;
    }
    char *base = mremap(old.base, old.mapped, length, 0);
    // Left to choose the new place, the kernel may pick one that splits the huge pages.
    if (base == MAP_FAILED && (base = map_fresh(length)) &&
        mremap(old.base, old.mapped, length, MREMAP_MAYMOVE | MREMAP_FIXED, base) == MAP_FAILED) {
        munmap(base, length);
        base = NULL;
    }
    if (base)
        return hand_out(base, bytes, length);
    budget_release(length - old.mapped);
    return NULL;
}

// Copying into a spare mapping beats faulting in new pages, if little is copied and both fit.
static bool is_better_copied(MemoryUse use, Header old, size_t bytes) {
    enum { STEEP_GROWTH = 4 };
    return !old.mapped || bytes < old.bytes ||
           ((old.mapped < HUGE_PAGE || bytes / STEEP_GROWTH > old.bytes) &&
            budget_has_room(mapping_length(bytes), use));
}

void *memory_resize(void *block, size_t bytes) {
    return memory_resize_for(USE_WORK, block, bytes);
}

void *memory_resize_for(MemoryUse use, void *block, size_t bytes) {
    if (!block || bytes > LARGEST_BLOCK)
        return allocate(use, bytes);
    Header old = *header_of(block);
    if (!is_better_copied(use, old, bytes))
        return remap(use, old, bytes);
    void *moved = allocate(use, bytes);
    if (!moved && !old.mapped)
        budget_note_held(old.bytes);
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
    if (header.mapped) {
        budget_keep_spare((Spare){header.base, header.mapped});
        return;
    }
    free(header.base);
    budget_release_heap(heap_length(header.bytes) + MALLOC_OVERHEAD);
}
