// A mapping counts its references, as tensors borrow from it on any thread.
#include "server/store/mapping.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "compute/base/budget.h"
#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "server/store/failure.h"

Stamp stamp_of(const struct stat *status) {
    return (Stamp){status->st_ino, (uint64_t)status->st_size,
                   (uint64_t)status->st_mtim.tv_sec * NS_PER_S + (uint64_t)status->st_mtim.tv_nsec};
}

bool stamp_equal(Stamp a, Stamp b) {
    return a.inode == b.inode && a.bytes == b.bytes && a.modified_ns == b.modified_ns;
}

struct Pages {
    atomic_size_t references;
    size_t charged;
};

Pages *pages_create(void) {
    Pages *pages = malloc(sizeof *pages);
    if (pages)
        *pages = (Pages){.references = 1};
    return pages;
}

void pages_release(Pages *pages) {
    if (!pages || atomic_fetch_sub(&pages->references, 1) != 1)
        return;
    budget_release(pages->charged);
    free(pages);
}

bool pages_charge(Pages *pages, size_t file_size, Error *error) {
    size_t bytes = size_max(round_up(file_size, (size_t)sysconf(_SC_PAGESIZE)), pages->charged);
    if (bytes > pages->charged && !budget_charge(bytes - pages->charged, USE_STORAGE))
        return fail_out_of_memory(error);
    pages->charged = bytes;
    return true;
}

typedef struct {
    atomic_size_t references;
    void *bytes;
    size_t size;
    Pages *pages; // may be NULL
} Mapping;

static void retain_mapping(void *owner) {
    Mapping *mapping = owner;
    atomic_fetch_add(&mapping->references, 1);
}

static void release_mapping(void *owner) {
    Mapping *mapping = owner;
    if (atomic_fetch_sub(&mapping->references, 1) != 1)
        return;
    munmap(mapping->bytes, mapping->size);
    pages_release(mapping->pages);
    free(mapping);
}

bool mapping_open(int descriptor, Pages *pages, Source *source, Stamp *stamp, Error *error) {
    *source = (Source){.bytes = ""};
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return fail_errno(error, "read the file");
    *stamp = stamp_of(&status);
    if (!S_ISREG(status.st_mode))
        return fail(error, ERROR_INVALID_DATA, NULL, "this is not a regular file");
    size_t size = (size_t)status.st_size;
    if (size == 0)
        return true;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (bytes == MAP_FAILED)
        return fail_errno(error, "map the file");
    Mapping *mapping = malloc(sizeof *mapping);
    if (!mapping) {
        munmap(bytes, size);
        return fail_out_of_memory(error);
    }
    if (pages)
        atomic_fetch_add(&pages->references, 1);
    *mapping = (Mapping){1, bytes, size, pages};
    *source = (Source){bytes, size, retain_mapping, release_mapping, mapping};
    return true;
}

void mapping_close(Source *source) {
    if (source->owner)
        release_mapping(source->owner);
    *source = (Source){0};
}
