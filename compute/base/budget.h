// The count of the process's memory against its limit, and the idle memory that it can take back.
// Thread-safe.
//
// memory.h charges its blocks here; whoever takes pages in another way charges them too. Nothing
// ever waits for room, so jobs that hold some and need more cannot deadlock.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Each may fill more of the limit than the one before, so that none can shut out a later one.
typedef enum {
    USE_STORAGE, // what outlasts its request: stored tensors, models and packed copies
    USE_WORK,    // bodies, intermediates and results
    USE_REPORT,  // /metrics
    USE_NOTICE,  // a short reply or log line; counted, but never refused
    USE_COUNT
} MemoryUse;

// There is no limit until this is called, which must be before other threads allocate. What is in
// use at that time is taken to stay.
void budget_set_limit(size_t bytes);
size_t budget_limit(void);

// Takes back idle memory before it refuses.
bool budget_charge(size_t bytes, MemoryUse use);

// For pages that have gone back to the system, and for bytes that have gone back to malloc.
void budget_release(size_t bytes);
void budget_release_heap(size_t bytes);

// Whether a charge would succeed now. It leaves no Shortfall.
bool budget_has_room(size_t bytes, MemoryUse use);

// Whether a charge would succeed now, and whether a request that had all to itself could hold so
// much. Both leave a Shortfall if not.
bool budget_check_room(size_t bytes, MemoryUse use);
bool budget_check_possible(size_t bytes);

// Between these calls, all that the thread charges belongs to one request, which holds `bytes`
// already. That tells a request that can never fit from one that came at a bad time.
void budget_begin_request(size_t bytes);
void budget_end_request(void);

typedef struct {
    size_t wanted;  // 0 if there was no refusal
    size_t used;    // by all, or if `for_ever` by the request alone
    size_t allowed; // of the limit, for this use
    bool for_ever;  // waiting cannot help
} Shortfall;

// Why this thread was last refused. Each refusal is told once.
Shortfall budget_take_shortfall(void);

// Bytes in use: live blocks with their overhead, and whatever else is charged.
size_t budget_used(void);

// So many bytes that are charged are only a cache, or no longer are. They count as room, and when
// that is wanted, `evict` is asked on any thread to withdraw and free at least so many.
void budget_offer_cache(size_t bytes, void (*evict)(size_t bytes));
void budget_withdraw_cache(size_t bytes);

// Returns the blocks kept for reuse to the system.
void budget_drop_spares(void);

// The same, and malloc's free pages too, which takes longer. Call it when the process goes idle.
void budget_trim(void);

// The request that was just refused holds these bytes too, which may mean that it can never fit.
void budget_note_held(size_t held);

// For memory.c

typedef struct {
    char *base;
    size_t length;
} Spare;

// Takes over a charged mapping that is no longer needed. It stays charged, as idle, until it is
// taken again or its room is wanted.
void budget_keep_spare(Spare mapping);

// One of at least `length`, which is charged already; or one without a base.
Spare budget_take_spare(size_t length, MemoryUse use);
