// Drafts are hidden files in the data directory, or files that exist in memory only.
#include "server/store/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "compute/base/budget.h"
#include "compute/base/checked.h"
#include "server/store/failure.h"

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
        if (!(draft->pages = pages_create()))
            return fail_out_of_memory(error);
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
    if (draft->pages && !pages_charge(draft->pages, size_add(draft->size, size), error))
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
    pages_release(draft->pages);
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

bool draft_map(const Draft *draft, Source *source, Error *error) {
    return mapping_open(draft->descriptor, draft->pages, source, error);
}
