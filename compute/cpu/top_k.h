// A sink that keeps the best k values of each row, so that the rows themselves need never exist.
#pragma once

#include "compute/cpu/epilogue.h"
#include "compute/plan/fuse.h"

typedef struct TopK TopK;

// For a stage that ends in a top_k. Borrows its tensors. NULL if memory is short.
TopK *top_k_create(const Kernels *kernels, const BoundStage *bound);
void top_k_destroy(TopK *top);

// Before the sink has anything: works that mark the columns, until one has no tasks.
Work top_k_next_filtering(TopK *top);

Sink top_k_sink(TopK *top);

// Once the sink has had everything: works that write the results, until one has no tasks.
Work top_k_next_work(TopK *top);
