// The handler may take the lock: the signal comes only from reading a file's page, and nobody does
// that while holding it.
#include "compute/base/file_pages.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, FilePages) guarded;
static struct sigaction usual;

static FilePages *find(const void *address) {
    FilePages *pages = LIST_FIRST(&guarded);
    while (pages && (uintptr_t)address - (uintptr_t)pages->start >= pages->size)
        pages = LIST_NEXT(pages, link);
    return pages;
}

static bool replace_by_zeros(const void *address) {
    pthread_mutex_lock(&lock);
    const FilePages *pages = find(address);
    if (pages)
        *pages->lost = true;
    bool replaced = pages && mmap(pages->start, pages->size, PROT_READ,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
    pthread_mutex_unlock(&lock);
    return replaced;
}

static void on_bus_error(int number, siginfo_t *info, void *context) {
    (void)context;
    if (info->si_code == BUS_ADRERR && replace_by_zeros(info->si_addr))
        return;
    sigaction(number, &usual, NULL);
    raise(number);
}

static void install(void) {
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              &usual);
}

void file_pages_guard(FilePages *pages, void *start, size_t size, atomic_bool *lost) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
    *pages = (FilePages){start, size, .lost = lost};
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&guarded, pages, link);
    pthread_mutex_unlock(&lock);
}

void file_pages_guard_alias(FilePages *pages, void *start, size_t size, const void *original) {
    pthread_mutex_lock(&lock);
    const FilePages *first = find(original);
    atomic_bool *lost = first ? first->lost : NULL;
    pthread_mutex_unlock(&lock);
    if (lost)
        file_pages_guard(pages, start, size, lost);
}

void file_pages_forget(FilePages *pages) {
    if (!pages->lost)
        return;
    pthread_mutex_lock(&lock);
    LIST_REMOVE(pages, link);
    pthread_mutex_unlock(&lock);
}
