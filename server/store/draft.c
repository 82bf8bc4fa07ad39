// Drafts are hidden files in the data directory, or files that exist in memory only.
#include "server/store/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "compute/budget.h"
#include "compute/checked.h"

struct Pages {
    atomic_size_t references;
    size_t charged;
};

static void release_pages(Pages *pages) {
    if (!pages || atomic_fetch_sub(&pages->references, 1) != 1)
        return;
    budget_release(pages->charged);
    free(pages);
}

static bool charge_pages(Pages *pages, size_t file_size, Error *error) {
    size_t bytes = size_max(round_up(file_size, (size_t)sysconf(_SC_PAGESIZE)), pages->charged);
    if (bytes > pages->charged && !budget_charge(bytes - pages->charged, USE_STORAGE))
        return fail_out_of_memory(error);
    pages->charged = bytes;
    return true;
}

void report_errno(Error *error, const char *action) {
    int number = errno;
    char text[128];
    const char *reason = strerror_r(number, text, sizeof text);
    if (number == ENOSPC || number == EDQUOT || number == EFBIG || number == ENOMEM)
        error_set(error, ERROR_NO_ROOM, NULL, "cannot %s: %s; delete something, or add space",
                  action, reason);
    else
        error_set(error, number == EROFS || number == EACCES ? ERROR_READ_ONLY : ERROR_INTERNAL,
                  NULL, "cannot %s: %s", action, reason);
}

bool token_make(Token *token, Error *error) {
    uint64_t bits;
    if (getrandom(&bits, sizeof bits, 0) != sizeof bits)
        return fail_errno(error, "get random bytes");
    snprintf(token->text, sizeof token->text, "%016" PRIx64, bits);
    return true;
}

bool draft_open(Draft *draft, int directory, Error *error) {
    *draft = (Draft){.directory = directory};
    if (directory == IN_MEMORY) {
        if (!(draft->pages = malloc(sizeof *draft->pages)))
            return fail_out_of_memory(error);
        *draft->pages = (Pages){.references = 1};
        draft->descriptor = memfd_create("gemmd-tensors", MFD_CLOEXEC);
    } else {
        Token token;
        if (!token_make(&token, error))
            return false;
        snprintf(draft->name, sizeof draft->name, DRAFT_PREFIX "%s", token.text);
        draft->descriptor =
            openat(directory, draft->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    }
    draft->is_open = draft->descriptor >= 0;
    return draft->is_open || fail_errno(error, "create a file");
}

bool draft_write(Draft *draft, const void *bytes, size_t size, Error *error) {
    if (draft->pages && !charge_pages(draft->pages, size_add(draft->size, size), error))
        return false;
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pwrite(draft->descriptor, (const char *)bytes + done, size - done, (off_t)draft->size);
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return fail_errno(error, "write the file");
        done += (size_t)count;
        draft->size += (size_t)count;
    }
    return true;
}

bool draft_finish(Draft *draft, Error *error) {
    return (ftruncate(draft->descriptor, (off_t)draft->size) == 0 &&
            fsync(draft->descriptor) == 0) ||
           fail_errno(error, "flush the file");
}

void draft_close(Draft *draft) {
    if (draft->is_open && *draft->name)
        unlinkat(draft->directory, draft->name, 0);
    if (draft->is_open)
        close(draft->descriptor);
    release_pages(draft->pages);
    *draft = (Draft){0};
}

bool draft_check_room(int directory, size_t bytes, Error *error) {
    if (directory == IN_MEMORY)
        return budget_check_room(bytes, USE_STORAGE) || fail_out_of_memory(error);
    struct statvfs disk;
    if (fstatvfs(directory, &disk) != 0 || disk.f_blocks == 0)
        return true;
    size_t room = size_mul(disk.f_bfree, disk.f_frsize);
    return bytes <= room || fail(error, ERROR_NO_ROOM, NULL,
                                 "%zu bytes do not fit in the %zu that are free in the data "
                                 "directory; delete something, or add space",
                                 bytes, room);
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
    release_pages(mapping->pages);
    free(mapping);
}

bool mapping_open(int descriptor, Source *source, Error *error) {
    *source = (Source){.bytes = ""};
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return fail_errno(error, "read the file");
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
    *mapping = (Mapping){1, bytes, size, NULL};
    *source = (Source){bytes, size, retain_mapping, release_mapping, mapping};
    return true;
}

bool draft_map(const Draft *draft, Source *source, Error *error) {
    if (!mapping_open(draft->descriptor, source, error))
        return false;
    Mapping *mapping = source->owner;
    if (mapping && draft->pages) {
        atomic_fetch_add(&draft->pages->references, 1);
        mapping->pages = draft->pages;
    }
    return true;
}

void mapping_close(Source *source) {
    if (source->owner)
        release_mapping(source->owner);
    *source = (Source){0};
}
