// One counter holds all that may be resident. Freed memory stays in it, as idle, until it has gone
// back to the system: else malloc's free lists and new mappings could each take the whole limit.
#include "compute/base/budget.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "compute/base/checked.h"

// The parts of the limit that storage and work leave free.
enum { WORK_SHARE = 8, REPORT_SHARE = 32 };

// Once this part of the limit has been freed, the gaps in the heaps are worth measuring again.
enum { RETRIM_SHARE = 256 };

// How much free memory may stay at the end of each of malloc's heaps.
enum { HEAP_SLACK = 1 << 20 };

static size_t ceilings[USE_COUNT] = {SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX}, fixed;
static atomic_size_t charged, idle_heap, idle_mappings;
static atomic_size_t cached;
static void (*_Atomic evict_cache)(size_t bytes);
static atomic_size_t gaps; // the part of idle_heap that the last trim could not return

// Makes a trim one step for those who subtract the counters.
static pthread_mutex_t trimming = PTHREAD_MUTEX_INITIALIZER;

enum { SPARE_SLOTS = 64, SPARE_BYTES = 512 << 20 };

static struct {
    pthread_mutex_t lock;
    Spare mappings[SPARE_SLOTS]; // oldest first
    size_t count, bytes;
} spare = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local struct {
    bool in_request;
    ptrdiff_t held;
    Shortfall shortfall;
} mine;

void budget_set_limit(size_t bytes) {
    ceilings[USE_STORAGE] = bytes - bytes / WORK_SHARE;
    ceilings[USE_WORK] = bytes - bytes / REPORT_SHARE;
    ceilings[USE_REPORT] = bytes;
    fixed = budget_used();
    // malloc_trim spares the end of a thread's heap. Only free shortens that, and only if no fast
    // bin is in the way and the threshold has not adapted.
    mallopt(M_MXFAST, 0);
    mallopt(M_TRIM_THRESHOLD, HEAP_SLACK);
}

size_t budget_limit(void) {
    return ceilings[USE_REPORT];
}

static size_t less(size_t bytes, size_t part) {
    return bytes - size_min(bytes, part);
}

size_t budget_used(void) {
    pthread_mutex_lock(&trimming);
    size_t idle = idle_heap + idle_mappings;
    size_t used = less(charged, idle);
    pthread_mutex_unlock(&trimming);
    return used;
}

// What a trim would leave, as far as is known.
static size_t held_bytes(void) {
    size_t known = gaps;
    bool may_have_closed = less(idle_heap, known) > budget_limit() / RETRIM_SHARE;
    return budget_used() + (may_have_closed ? 0 : known);
}

bool budget_has_room(size_t bytes, MemoryUse use) {
    return size_add(atomic_load_explicit(&charged, memory_order_relaxed), bytes) <= ceilings[use] ||
           size_add(less(held_bytes(), cached), bytes) <= ceilings[use];
}

static bool refuse_if_impossible(size_t held, size_t bytes) {
    size_t allowed = less(ceilings[USE_WORK], fixed);
    if (size_add(held, bytes) <= allowed)
        return false;
    mine.shortfall = (Shortfall){bytes, held, allowed, .for_ever = true};
    return true;
}

static bool refuse(size_t bytes, MemoryUse use) {
    if (!refuse_if_impossible(mine.in_request && mine.held > 0 ? (size_t)mine.held : 0, bytes))
        mine.shortfall = (Shortfall){size_max(bytes, 1), held_bytes(), .allowed = ceilings[use]};
    return false;
}

bool budget_check_room(size_t bytes, MemoryUse use) {
    return budget_has_room(bytes, use) || refuse(bytes, use);
}

bool budget_check_possible(size_t bytes) {
    return !refuse_if_impossible(0, bytes);
}

void budget_note_held(size_t held) {
    if (mine.shortfall.wanted && !mine.shortfall.for_ever)
        refuse_if_impossible(held, mine.shortfall.wanted);
}

static bool try_charge(size_t bytes, MemoryUse use) {
    size_t seen = atomic_load_explicit(&charged, memory_order_relaxed);
    while (size_add(seen, bytes) <= ceilings[use])
        if (atomic_compare_exchange_weak_explicit(&charged, &seen, seen + bytes,
                                                  memory_order_relaxed, memory_order_relaxed))
            return true;
    return false;
}

void budget_offer_cache(size_t bytes, void (*evict)(size_t bytes)) {
    atomic_store_explicit(&evict_cache, evict, memory_order_relaxed);
    cached += bytes;
}

void budget_withdraw_cache(size_t bytes) {
    cached -= bytes;
}

static void evict_for(size_t bytes, MemoryUse use) {
    size_t excess = less(size_add(held_bytes(), bytes), ceilings[use]);
    ptrdiff_t held = mine.held; // what goes was never this request's
    if (excess > 0 && cached > 0)
        evict_cache(excess);
    mine.held = held;
}

bool budget_charge(size_t bytes, MemoryUse use) {
    while (!try_charge(bytes, use)) {
        if (!budget_check_room(bytes, use))
            return false;
        evict_for(bytes, use);
        budget_trim();
    }
    mine.held += mine.in_request ? (ptrdiff_t)bytes : 0;
    return true;
}

static void let_go(ptrdiff_t bytes) {
    mine.held -= mine.in_request ? bytes : 0;
}

void budget_release(size_t bytes) {
    atomic_fetch_sub_explicit(&charged, bytes, memory_order_relaxed);
    let_go((ptrdiff_t)bytes);
}

void budget_release_heap(size_t bytes) {
    atomic_fetch_add_explicit(&idle_heap, bytes, memory_order_relaxed);
    let_go((ptrdiff_t)bytes);
}

static void add_idle(ptrdiff_t bytes) {
    atomic_fetch_add_explicit(&idle_mappings, (size_t)bytes, memory_order_relaxed);
    let_go(bytes);
}

// The caller holds the lock.
static Spare remove_spare(size_t index) {
    Spare mapping = spare.mappings[index];
    spare.count--;
    spare.bytes -= mapping.length;
    add_idle(-(ptrdiff_t)mapping.length);
    memmove(&spare.mappings[index], &spare.mappings[index + 1],
            (spare.count - index) * sizeof(Spare));
    return mapping;
}

// The newest mapping that fits with little waste, as it is the likeliest to be in cache.
Spare budget_take_spare(size_t length, MemoryUse use) {
    Spare found = {0};
    if (!budget_has_room(length, use))
        return found;
    pthread_mutex_lock(&spare.lock);
    for (size_t i = spare.count; i-- > 0 && !found.base;) {
        size_t mapped = spare.mappings[i].length;
        if (mapped >= length && mapped - length <= length / 4)
            found = remove_spare(i);
    }
    pthread_mutex_unlock(&spare.lock);
    return found;
}

static void unmap(Spare mapping) {
    munmap(mapping.base, mapping.length);
    budget_release(mapping.length);
}

// Unmaps the oldest spares until at most `count` and `bytes` are left. The caller holds the lock.
static void shrink_spares(size_t count, size_t bytes) {
    while (spare.count > count || spare.bytes > bytes)
        unmap(remove_spare(0));
}

void budget_keep_spare(Spare mapping) {
    if (mapping.length > SPARE_BYTES) {
        unmap(mapping);
        return;
    }
    pthread_mutex_lock(&spare.lock);
    shrink_spares(SPARE_SLOTS - 1, SPARE_BYTES - mapping.length);
    spare.mappings[spare.count++] = mapping;
    spare.bytes += mapping.length;
    add_idle((ptrdiff_t)mapping.length);
    pthread_mutex_unlock(&spare.lock);
}

void budget_drop_spares(void) {
    pthread_mutex_lock(&spare.lock);
    shrink_spares(0, 0);
    pthread_mutex_unlock(&spare.lock);
}

// A free chunk between live ones keeps the pages at both of its ends.
static size_t measure_gaps(void) {
    struct mallinfo2 heaps = mallinfo2();
    return size_min(heaps.fordblks, size_mul(heaps.ordblks, 2 * (size_t)sysconf(_SC_PAGESIZE)));
}

static void trim_heap(void) {
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&one_at_a_time);
    size_t bytes = idle_heap;
    malloc_trim(0);
    size_t left = measure_gaps();
    pthread_mutex_lock(&trimming);
    idle_heap += left - bytes;
    charged += left - bytes;
    gaps = left;
    pthread_mutex_unlock(&trimming);
    pthread_mutex_unlock(&one_at_a_time);
}

void budget_trim(void) {
    budget_drop_spares();
    trim_heap();
}

void budget_begin_request(size_t bytes) {
    mine.in_request = true;
    mine.held = (ptrdiff_t)bytes;
}

void budget_end_request(void) {
    mine.in_request = false;
}

Shortfall budget_take_shortfall(void) {
    Shortfall shortfall = mine.shortfall;
    mine.shortfall = (Shortfall){0};
    return shortfall;
}
