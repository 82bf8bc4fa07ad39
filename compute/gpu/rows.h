// The arguments of the quick kernels, for what networks mostly do: rows of fp32, fp16 or bf16,
// computed in fp32. quick.h tells which work is of this kind.
#pragma once

#include "compute/graph/op.h"

// A pointer into the GPU's memory. To an OpenCL kernel it is a number.
#ifndef ON_GPU
#define ON_GPU(Type) __typeof__(Type) *
#endif

// Rows are read so many values at a time. Their lengths and starts are multiples of it.
enum { ROW_RUN = 8, MAX_NORMALISED_COLUMNS = 1024 * ROW_RUN, ROW_AXES = 3, MAX_GPU_TERMS = 6 };

// A row's number is split over the axes, innermost first. The last takes what is left.
typedef struct {
    ON_GPU(void) data; // NULL for an absent one
    DType dtype;
    bool is_column; // a row is one entry, repeated
    uint32_t extents[ROW_AXES - 1];
    size_t strides[ROW_AXES];
} GpuMatrix;

// A link in fp32. Without `other`, the number is its second operand.
typedef struct {
    int op; // OP_CAST only rounds
    DType result;
    bool swap;
    float number;
    GpuMatrix other;
} GpuTerm;

typedef struct {
    GpuTerm at[MAX_GPU_TERMS];
    int count;
    uint32_t first_row; // of the operands, which meets the first row of values
} GpuTerms;

// What a job's kernels found wrong with their operands. It starts zeroed.
typedef struct {
    uint32_t stage; // the first that failed, from 1
    // The low and the high half of the first index that was out of range there. Above each is the
    // complement of its position, so that the first is the largest.
    uint64_t index_halves[2];
} GpuVerdict;

typedef struct {
    ON_GPU(GpuVerdict) verdict;
    uint32_t stage;
} GpuCheck;

// Takes rows of the source through the terms to rows of `out`, which are `out_stride` apart.
typedef struct {
    GpuMatrix source;
    ON_GPU(void) out;
    DType out_dtype;
    uint32_t first_source_row, rows, columns;
    size_t out_stride;
    GpuTerms terms;

    // For a gather: a column of int64 or int32. A row lies `index_stride` further for each step.
    GpuMatrix indices;
    size_t index_stride, index_limit;
    GpuCheck check;

    // For normalise_rows: softmax, l2_normalize, layer_norm or rms_norm.
    int op;
    float epsilon;
} GpuRowMap;

// What a product does to its sums before it stores them, in this order; zeros for nothing. It must
// be of one matrix, with `a` and the result in one 16-bit dtype, and with whole runs in a row.
typedef struct {
    ON_GPU(const void) bias; // for each column
    DType bias_dtype;        // fp32, or that of the result
    int activation;
    ON_GPU(const void) other; // rows of the result's dtype
    size_t other_stride;
    bool gates; // they multiply the values, and are not added
} GpuFinish;
