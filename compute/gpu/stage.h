// Steps that fuse, queued a piece at a time.
#pragma once

#include "compute/gpu/weights.h"
#include "compute/plan/product.h"

// Start from a zeroed one.
typedef struct {
    const Step *first, *last;
    const Tensor *source;
    Tensor *output, *indices;
    Chain chain;
    GpuLink *links;                 // room to describe the chain's
    size_t rows, columns, next_row; // of the chain's shape, or of the product

    // Where the first step is a matmul.
    Product product;
    Weights weights;
    DType row_dtype, sum_dtype;
    bool tf32;
    Tensor *row_sums, *column_sums; // of bytes, where the other side has a zero point
} GpuStage;

// The steps' tensors must be uploaded. `verdict` is an int32 that takes the number, from 1, of the
// first step whose automatic scale meets a value that is not finite. False when memory is short.
bool gpu_stage_begin(GpuStage *stage, const Program *program, const Step *first,
                     Tensor *const *values, const Tensor *verdict);

static inline bool gpu_stage_is_done(const GpuStage *stage) {
    return stage->next_row == stage->rows;
}

// Queues the next piece of a stage that is no product.
void gpu_stage_map(GpuStage *stage);

// Queues the links and the rest for the next `count` rows of a product, given their sums.
void gpu_stage_finish(GpuStage *stage, const GpuRows *sums, size_t count);

void gpu_stage_clear(GpuStage *stage);
