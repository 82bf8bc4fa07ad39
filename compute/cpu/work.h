// The unit of parallel work: a range of independent tasks, and the memory a thread runs them in.
#pragma once

#include <stdalign.h>

#include "compute/base/checked.h"
#include "compute/cpu/kernels.h"

enum {
    // Values that go through element-wise steps at a time: few enough to stay in the L1 cache.
    RUN = 1024,
    MAX_BLOCK_COLUMNS = 1024,
    SUMS_BYTES = 512 << 10,
    MAX_BLOCK_LINES_BYTES = 256 << 10,
    BLOCK_BYTES = MAX_BLOCK_LINES_BYTES * 3 / 2, // with scales, zeros and padding
};

// Room for a run of any dtype.
typedef struct {
    alignas(CACHE_LINE) uint8_t bytes[RUN * sizeof(double)];
} RunBuffer;

// One for each thread. Nothing in it outlasts a task.
typedef struct {
    RunBuffer source, operand, results[2];
    alignas(CACHE_LINE) uint8_t staging[2][PANEL * ROW_STRIDE];
    int32_t column_sums[MAX_BLOCK_COLUMNS], column_zeros[MAX_BLOCK_COLUMNS];
    uint8_t sums[SUMS_BYTES], packed[BLOCK_BYTES], expanded[BLOCK_BYTES];
} Scratch;

// Threads take turns, and each is dealt one run of neighbouring tasks: this is the task of a turn.
static inline size_t deal(size_t turn, size_t count, size_t threads) {
    if (threads == 1 || count <= threads)
        return turn;
    size_t thread = turn % threads, longer_runs = count % threads;
    return thread * (count / threads) + size_min(thread, longer_runs) + turn / threads;
}

// Tasks run in any order, on any thread. Between rounds, every turn before `next` is complete.
typedef struct Work {
    void (*run)(void *context, size_t task, Scratch *scratch);
    void *context;
    size_t next, count;
    double task_us;   // a guess, for one core
    bool keeps_order; // its tasks are not dealt, but have the numbers of their turns

    // Within a round.
    struct Work *later;
    bool is_listed;
} Work;

static inline bool work_is_done(const Work *work) {
    return work->next == work->count;
}

// Guesses for one core.
static const double MEMORY_BYTES_PER_US = 10000, ELEMENTWISE_VALUES_PER_US = 2000;

// The element at `index`, in a buffer of a dtype of whole bytes.
static inline void *element_at(const void *values, DType dtype, size_t index) {
    return (uint8_t *)values + index * (dtype_bits(dtype) / 8);
}
