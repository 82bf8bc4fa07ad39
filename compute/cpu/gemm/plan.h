// Cuts a product into blocks that fit the caches, and into tasks that keep every thread busy.
//
// No choice made here changes a result.
#pragma once

#include "compute/cpu/features.h"
#include "compute/cpu/gemm/weights.h"

typedef struct {
    Family family;
    WeightsSpec weights;
    bool prepacked;
    size_t rows;
    size_t group_rows; // consecutive rows that meet the same matrix of b
} Problem;

typedef struct {
    const Microkernel *kernel;
    bool expands;        // each block of b is widened to fp32 once, for all its rows
    bool reads_in_place; // fp32 weights are not packed at all

    size_t band_rows;                   // rows of a that are packed at a time
    size_t block_rows;                  // of a task
    size_t task_columns, block_columns; // multiples of 16
    size_t block_depth; // of packed rows; it divides PASS_DEPTH when there are several passes
    size_t step_depth;  // of a block of b: the same, or less where b is packed on the fly
    double task_us;
} Plan;

Plan plan_product(const Cpu *cpu, const Problem *problem);

// Of one sum.
static inline size_t family_sum_bytes(Family family) {
    return dtype_bits(FAMILIES[family].sum) / 8;
}
