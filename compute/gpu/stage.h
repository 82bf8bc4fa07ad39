// A stage on the GPU, queued a piece at a time.
#pragma once

#include "compute/gpu/weights.h"
#include "compute/plan/product.h"
#include "compute/run/backend.h"

typedef struct {
    Call call;
    const Node *first, *last;
    const Tensor *source;
    Tensor *output, *indices;
    Chain chain;
    GpuLink *links;                 // room to describe the chain's
    size_t rows, columns, next_row; // of the chain's shape, or of the product

    // Where the first node is a product.
    Product product;
    Weights weights;
    DType row_dtype, sum_dtype;
    bool tf32;
    Tensor *row_sums, *column_sums; // of bytes, where the other side has a zero point

    // Where it fits scales: an int32 that becomes 1 if a value is not finite, and its copy.
    Tensor *verdict;
    int32_t non_finite;
    bool verdict_is_queued;
} GpuStage;

// Of a stage whose `call` is set, and whose operands are uploaded. False when memory is short.
bool gpu_stage_begin(GpuStage *stage);

// Whether all of it has been queued.
static inline bool gpu_stage_is_done(const GpuStage *stage) {
    return stage->next_row == stage->rows;
}

// Queues the next piece of a stage that is no product.
void gpu_stage_map(GpuStage *stage);

// Queues the links and the rest for the next `count` rows of a product, given their sums.
void gpu_stage_finish(GpuStage *stage, const GpuRows *sums, size_t count);

void gpu_stage_clear(GpuStage *stage);
