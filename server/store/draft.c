// Drafts are hidden files in the data directory, or files that exist in memory only.
#include "server/store/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "compute/base/budget.h"
#include "compute/base/checked.h"
#include "server/store/failure.h"

bool random_number(uint64_t *number, Error *error) {
    return getrandom(number, sizeof *number, 0) == sizeof *number ||
           fail_errno(error, "get random bytes");
}

bool draft_open(Draft *draft, int directory, Error *error) {
    *draft = (Draft){.directory = directory};
    if (directory == IN_MEMORY) {
        if (!(draft->pages = pages_create()))
            return fail_out_of_memory(error);
        draft->descriptor = memfd_create("gemmd-tensors", MFD_CLOEXEC);
    } else {
        uint64_t number;
        if (!random_number(&number, error))
            return false;
        snprintf(draft->name, sizeof draft->name, DRAFT_PREFIX "%s", hex_text(number).text);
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

bool draft_write_at(Draft *draft, size_t offset, const void *bytes, size_t size, Error *error) {
    size_t end = draft->size;
    draft->size = offset;
    bool written = draft_write(draft, bytes, size, error);
    draft->size = end;
    return written;
}

bool draft_finish(Draft *draft, Error *error) {
    struct stat status;
    if (fsync(draft->descriptor) != 0 || fstat(draft->descriptor, &status) != 0)
        return fail_errno(error, "flush the file");
    draft->stamp = stamp_of(&status);
    close(draft->descriptor);
    draft->descriptor = -1;
    return true;
}

// Its time is put back by a second, which spares mapping_watch the wait for the next tick.
bool draft_finish_mapped(Draft *draft, const Source *mapping, Error *error) {
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {0}};
    clock_gettime(CLOCK_REALTIME, &times[1]);
    times[1].tv_sec--;
    futimens(draft->descriptor, times);
    int descriptor = fcntl(draft->descriptor, F_DUPFD_CLOEXEC, 0);
    bool finished = draft_finish(draft, error);
    mapping_watch(mapping, descriptor, draft->stamp);
    return finished;
}

void draft_close(Draft *draft) {
    if (draft->is_open && *draft->name)
        unlinkat(draft->directory, draft->name, 0);
    if (draft->is_open && draft->descriptor >= 0)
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
    return mapping_open(draft->descriptor, draft->pages, source, &(Stamp){0}, error);
}
