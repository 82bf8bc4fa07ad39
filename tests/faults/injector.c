// Stands before the C library's allocators in a gemmd, and fails the call that the plan names.
//
// Only calls from the program and from libmicrohttpd count; jansson and zlib allocate through the
// program. libuv and libgomp end the process when their few small allocations fail.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/faults/plan.h"

// These run before a sanitizer is ready.
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

// dlsym would allocate, so the next in line are reached by their other names.
void *libc_malloc(size_t) __asm__("__libc_malloc");
void *libc_calloc(size_t, size_t) __asm__("__libc_calloc");
void *sanitizer_malloc(size_t) __asm__("__interceptor_malloc") __attribute__((weak));
void *sanitizer_calloc(size_t, size_t) __asm__("__interceptor_calloc") __attribute__((weak));

Plan *fault_plan;

// The linker puts this before main, and so after libgomp's constructor.
int real_main(int count, char **arguments) __asm__("__real_main");
int planned_main(int count, char **arguments) __asm__("__wrap_main");

int planned_main(int count, char **arguments) {
    const char *path = getenv(PLAN_VARIABLE);
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *shared = mmap(NULL, sizeof *fault_plan, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (shared == MAP_FAILED)
        abort();
    close(file);
    fault_plan = shared;
    return real_main(count, arguments);
}

// No parsed tree is kept for reuse, so that every try reaches jansson's allocations.
void keep_no_trees(void *trees) __asm__("__wrap_recent_trees_use");

void keep_no_trees(void *trees) {
    (void)trees;
}

UNCHECKED static bool must_fail(const void *caller) {
    Dl_info from, program;
    if (!fault_plan || fault_plan->countdown <= 0 || !dladdr(caller, &from) ||
        !dladdr(&fault_plan, &program))
        return false;
    bool library = strstr(from.dli_fname, "libmicrohttpd");
    if ((!library && from.dli_fbase != program.dli_fbase) || --fault_plan->countdown != 0)
        return false;
    errno = ENOMEM;
    return true;
}

#define MUST_FAIL() must_fail(__builtin_return_address(0))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
UNCHECKED void *malloc(size_t size) {
    return MUST_FAIL() ? NULL : (sanitizer_malloc ? sanitizer_malloc : libc_malloc)(size);
}

UNCHECKED void *calloc(size_t count, size_t size) {
    return MUST_FAIL() ? NULL : (sanitizer_calloc ? sanitizer_calloc : libc_calloc)(count, size);
}

UNCHECKED void *mmap(void *place, size_t size, int protection, int flags, int file, off_t offset) {
    return MUST_FAIL() ? MAP_FAILED
                       : (void *)syscall(SYS_mmap, place, size, protection, flags, file, offset);
}

void *mremap(void *old, size_t old_size, size_t size, int flags, ...) {
    va_list more;
    va_start(more, flags);
    void *place = flags & MREMAP_FIXED ? va_arg(more, void *) : NULL;
    va_end(more);
    return MUST_FAIL() ? MAP_FAILED
                       : (void *)syscall(SYS_mremap, old, old_size, size, flags, place);
}

int mprotect(void *place, size_t size, int protection) {
    return MUST_FAIL() ? -1 : (int)syscall(SYS_mprotect, place, size, protection);
}

int memfd_create(const char *name, unsigned flags) {
    return MUST_FAIL() ? -1 : (int)syscall(SYS_memfd_create, name, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
