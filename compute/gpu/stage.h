// A stage on the GPU, queued a piece at a time.
#pragma once

#include "compute/gpu/weights.h"
#include "compute/plan/product.h"
#include "compute/run/backend.h"

typedef struct {
    Call call;
    const Node *first, *last;
    const Tensor *source; // that the links start from
    Tensor *made;         // the first node's values, where they must wait for the links
    Tensor *output, *indices;
    Chain chain;
    DType half;                     // that the job's precision allows, or DTYPE_NONE
    size_t rows, columns, next_row; // of the chain's shape, or of the product
    Tensor *scores;                 // all of them, where a top_k ranks other rows than those

    // Where the first node is a product.
    Product product;
    Weights weights;
    DType row_dtype, sum_dtype;
    bool tf32;
    Tensor *row_sums, *column_sums; // of bytes, where the other side has a zero point
} GpuStage;

// Of a stage whose `call` is set, and whose operands are uploaded. False when memory is short.
bool gpu_stage_begin(GpuStage *stage);

// Whether all of it has been queued.
static inline bool gpu_stage_is_done(const GpuStage *stage) {
    return stage->next_row == stage->rows;
}

// Queues the next piece of a stage that is no product. False when memory is short.
bool gpu_stage_map(GpuStage *stage);

// Queues the links and the rest for the next rows of a product, given `count` rows of their sums.
void gpu_stage_finish(GpuStage *stage, const GpuRows *sums, size_t count);

// The output, as the stage's rows.
GpuRows gpu_stage_target(const GpuStage *stage);

// For a kernel of the stage that checks its operands.
GpuCheck gpu_stage_check(const GpuStage *stage);

void gpu_stage_clear(GpuStage *stage);
