// A mapping counts its references, as tensors borrow from it on any thread.
#include "server/store/mapping.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "compute/base/budget.h"
#include "compute/base/checked.h"
#include "compute/base/clock.h"
#include "compute/base/file_pages.h"
#include "server/store/checksum.h"
#include "server/store/failure.h"

enum { LONGEST_TICK_NS = 10 * NS_PER_MS };

static uint64_t as_nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

Stamp stamp_of(const struct stat *status) {
    return (Stamp){status->st_ino, (uint64_t)status->st_size, as_nanoseconds(status->st_mtim)};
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

typedef enum { UNWATCHED, WATCHED_BY_STAMP, WATCHED_BY_SUM } Watch;

struct Mapping {
    atomic_size_t references;
    void *bytes;
    size_t size;
    Pages *pages; // may be NULL
    FilePages guard;
    atomic_bool is_spoilt, is_reported; // both for good

    Watch watch;
    int descriptor; // which follows the file through renames and links, as a path would not
    Stamp stamp;
    Checksum sum;
};

static atomic_size_t descriptors_held;

static void retain_mapping(void *owner) {
    Mapping *mapping = owner;
    atomic_fetch_add(&mapping->references, 1);
}

static void release_mapping(void *owner) {
    Mapping *mapping = owner;
    if (atomic_fetch_sub(&mapping->references, 1) != 1)
        return;
    if (mapping->watch == WATCHED_BY_STAMP) {
        close(mapping->descriptor);
        descriptors_held--;
    }
    file_pages_forget(&mapping->guard);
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
    *mapping = (Mapping){1, bytes, size, .pages = pages};
    if (!pages)
        file_pages_guard(&mapping->guard, bytes, size, &mapping->is_spoilt);
    *source = (Source){bytes, size, retain_mapping, release_mapping, mapping};
    return true;
}

void mapping_close(Source *source) {
    if (source->owner)
        release_mapping(source->owner);
    *source = (Source){0};
}

// Watching

static Mapping *mapping_on_disk(const Source *source) {
    Mapping *mapping = source->release == release_mapping ? source->owner : NULL;
    return mapping && !mapping->pages ? mapping : NULL;
}

// The rest are for connections and uploads.
static bool take_descriptor(void) {
    enum { SHARE = 4 };
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (descriptors_held++ < limit.rlim_cur / SHARE)
        return true;
    descriptors_held--;
    return false;
}

// File times move in ticks, so a write in the tick of the last one would leave no trace.
static void outwait_tick(Stamp stamp) {
    struct timespec now;
    while (clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 &&
           stamp.modified_ns - as_nanoseconds(now) < LONGEST_TICK_NS)
        nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
}

void mapping_watch(const Source *source, int descriptor, Stamp stamp) {
    Mapping *mapping = mapping_on_disk(source);
    if (mapping && descriptor >= 0 && take_descriptor()) {
        mapping->watch = WATCHED_BY_STAMP;
        mapping->descriptor = descriptor;
        mapping->stamp = stamp;
        if (mapping->size >= LEAST_MAPPED_FILE)
            outwait_tick(stamp);
        return;
    }
    if (descriptor >= 0)
        close(descriptor);
    if (mapping) {
        mapping->watch = WATCHED_BY_SUM;
        mapping->sum = checksum_add(0, mapping->bytes, mapping->size);
    }
}

static struct {
    pthread_mutex_t lock;
    void (*on_change)(void *context);
    void *context;
} observer = {.lock = PTHREAD_MUTEX_INITIALIZER};

void mapping_observe(void (*on_change)(void *context), void *context) {
    pthread_mutex_lock(&observer.lock);
    observer.on_change = on_change;
    observer.context = context;
    pthread_mutex_unlock(&observer.lock);
}

static bool has_changed(const Mapping *mapping, bool may_read) {
    if (mapping->watch == WATCHED_BY_SUM)
        return may_read && checksum_add(0, mapping->bytes, mapping->size) != mapping->sum;
    struct stat status;
    return mapping->watch == WATCHED_BY_STAMP && (fstat(mapping->descriptor, &status) != 0 ||
                                                  !stamp_equal(stamp_of(&status), mapping->stamp));
}

static bool is_intact(Mapping *mapping, bool may_read) {
    if (!mapping->is_spoilt && has_changed(mapping, may_read))
        mapping->is_spoilt = true;
    if (!mapping->is_spoilt)
        return true;
    pthread_mutex_lock(&observer.lock);
    if (!atomic_exchange(&mapping->is_reported, true) && observer.on_change)
        observer.on_change(observer.context);
    pthread_mutex_unlock(&observer.lock);
    return false;
}

// Sets

static void add_mapping(Mappings *mappings, Mapping *mapping) {
    for (size_t i = 0; i < mappings->count; i++)
        if (mappings->all[i] == mapping)
            return;
    Mapping **all =
        (Mapping **)reallocarray((void *)mappings->all, mappings->count + 1, sizeof(Mapping *));
    mappings->failed |= !all;
    if (!all)
        return;
    retain_mapping(mapping);
    all[mappings->count++] = mapping;
    mappings->all = all;
}

void mappings_add(Mappings *mappings, const Source *source) {
    if (mapping_on_disk(source))
        add_mapping(mappings, source->owner);
}

void mappings_add_all(Mappings *mappings, const Mappings *more) {
    mappings->failed |= more->failed;
    for (size_t i = 0; i < more->count; i++)
        add_mapping(mappings, more->all[i]);
}

void mappings_clear(Mappings *mappings) {
    for (size_t i = 0; i < mappings->count; i++)
        release_mapping(mappings->all[i]);
    free((void *)mappings->all);
    *mappings = (Mappings){0};
}

static bool are_intact(const Mappings *mappings, bool may_read) {
    for (size_t i = 0; i < mappings->count; i++)
        if (!is_intact(mappings->all[i], may_read))
            return false;
    return true;
}

bool mappings_check(const Mappings *mappings, Error *error) {
    if (mappings->failed)
        return fail_out_of_memory(error);
    return are_intact(mappings, true) ||
           fail(error, ERROR_DAMAGED, NULL,
                "a file was written into, or its disk failed, while it was in use; replace files "
                "with mv");
}

bool mapping_check(const Source *source, Error *error) {
    Mapping *mapping = mapping_on_disk(source);
    return !mapping || mappings_check(&(Mappings){&mapping, .count = 1}, error);
}

double mappings_cost(const Mappings *mappings) {
    static const double BYTES_PER_US = 5000;
    size_t bytes = 0;
    for (size_t i = 0; i < mappings->count; i++)
        bytes += mappings->all[i]->watch == WATCHED_BY_SUM ? mappings->all[i]->size : 0;
    return (double)bytes / BYTES_PER_US;
}

bool mappings_seem_intact(const Mappings *mappings) {
    return are_intact(mappings, false);
}
