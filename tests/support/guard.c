// A mapping is a page that holds its length, a guard page, the buffer's pages and a guard page.
#include "tests/support/guard.h"

#include <check.h>
#include <sys/mman.h>
#include <unistd.h>

#include "compute/base/checked.h"

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

void *guard_alloc(size_t bytes, GuardSide side) {
    size_t page = page_size();
    size_t room = round_up(bytes, page);
    size_t length = room + 3 * page;
    char *mapping = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        ck_abort_msg("cannot map %zu bytes", length);
    *(size_t *)mapping = length;

    char *start = mapping + 2 * page;
    if (mprotect(start - page, page, PROT_NONE) || mprotect(start + room, page, PROT_NONE))
        ck_abort_msg("cannot protect the guard pages");
    return side == GUARD_START ? start : start + room - bytes;
}

void guard_free(void *buffer) {
    size_t page = page_size();
    char *mapping = (char *)buffer - (uintptr_t)buffer % page - 2 * page;
    munmap(mapping, *(size_t *)mapping);
}
