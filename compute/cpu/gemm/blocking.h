// Cuts a product into blocks that fit the caches, and into tasks that keep every thread busy.
//
// No choice made here changes a result.
#pragma once

#include "compute/cpu/features.h"
#include "compute/cpu/gemm/weights.h"

enum { WIDEST_TILE = 4 * PANEL };

typedef struct {
    Family family;
    WeightsSpec weights;
    bool prepacked;
    bool is_q7; // packing has found that
    size_t rows;
    size_t group_rows; // consecutive rows that meet the same matrix of b
    bool in_place;     // b is not packed at all
    double value_us;   // what the epilogue takes for each sum
} Problem;

typedef struct {
    const Microkernel *kernel;
    // What the kernel reads. If that is wider than b, each block is widened once for all its rows.
    PanelFormat format;
    PanelFormat row_format; // which a's bytes are arranged to meet

    size_t band_rows;                   // rows of a that are packed at a time
    size_t block_rows;                  // of a task
    size_t task_columns, block_columns; // multiples of 16
    size_t block_depth; // of packed rows; it divides PASS_DEPTH when there are several passes
    size_t step_depth;  // of a block of b: the same, or less where b is packed on the fly
    size_t threads;
    size_t stripes;    // so many sets of threads each keep to their own rows; it divides `threads`
    size_t tail_parts; // each thread's last task is cut into so many, by columns
    bool prefetches;   // the rows of a and of the result, which are too many to be in cache
    double task_us;
} Blocking;

// For a b that is not prepacked: picks the format that suits a single use.
void problem_for_single_use(const Cpu *cpu, Problem *problem);

Blocking blocking_choose(const Cpu *cpu, const Problem *problem);

// Of one sum.
static inline size_t family_sum_bytes(Family family) {
    return dtype_bits(FAMILIES[family].sum) / 8;
}
