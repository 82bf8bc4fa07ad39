// memory_alloc aligns its blocks within larger ones from malloc. This has AddressSanitizer guard
// the bytes that are left over, so that it sees an overrun of one byte. The linker puts it in
// place.
#include <stddef.h>

enum { MOST_LEFT_OVER = 128 };

// Named here because only clang's own headers declare them.
void *first_poisoned(void *start, size_t size) __asm__("__asan_region_is_poisoned");
void poison(const void *start, size_t size) __asm__("__asan_poison_memory_region");

void *plain_alloc(size_t bytes) __asm__("__real_memory_alloc");
void *exact_alloc(size_t bytes) __asm__("__wrap_memory_alloc");

void *exact_alloc(size_t bytes) {
    char *block = plain_alloc(bytes);
    char *limit = block ? first_poisoned(block + bytes, MOST_LEFT_OVER) : NULL;
    if (limit)
        poison(block + bytes, limit - (block + bytes));
    return block;
}
