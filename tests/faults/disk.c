// Stands before a gemmd's calls that change its data directory, and breaks the one that the plan
// names: see tests/interop/test_disk_faults.py.
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include "tests/faults/plan.h"

static bool must_fail(void) {
    Plan *plan = fault_plan;
    if (plan->disk_countdown <= 0)
        return false;
    bool is_due = plan->disk_countdown == 1;
    if (!is_due || plan->disk_fault != DISK_STAYS_BROKEN)
        plan->disk_countdown--;
    plan->disk_failures += is_due;
    if (is_due && plan->disk_fault == DISK_KILLS)
        raise(SIGKILL);
    errno = plan->disk_fault == DISK_IS_FULL ? ENOSPC : EIO;
    return is_due;
}

// The linker sends the program's calls here.
#define WRAP(type, name, parameters, arguments)                                                    \
    type real_##name parameters __asm__("__real_" #name);                                          \
    type faulty_##name parameters __asm__("__wrap_" #name);                                        \
    type faulty_##name parameters {                                                                \
        return must_fail() ? -1 : real_##name arguments;                                           \
    }

WRAP(int, fsync, (int file), (file))
WRAP(int, fdatasync, (int file), (file))
WRAP(int, ftruncate, (int file, off_t size), (file, size))
WRAP(int, unlinkat, (int directory, const char *name, int flags), (directory, name, flags))
WRAP(int, renameat, (int from, const char *old, int to, const char *name), (from, old, to, name))

ssize_t real_pwrite(int file, const void *bytes, size_t size, off_t at) __asm__("__real_pwrite");
ssize_t faulty_pwrite(int file, const void *bytes, size_t size, off_t at) __asm__("__wrap_pwrite");

// Half of the bytes get through first, unless they are very few.
ssize_t faulty_pwrite(int file, const void *bytes, size_t size, off_t at) {
    enum { SHORT = 32 };
    if (fault_plan->disk_countdown == 1 && size > SHORT)
        real_pwrite(file, bytes, size / 2, at);
    return must_fail() ? -1 : real_pwrite(file, bytes, size, at);
}
