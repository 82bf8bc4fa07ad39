// A sink that keeps the best k values of each row, so that the rows themselves need never exist.
#pragma once

#include "compute/cpu/epilogue.h"

typedef struct TopK TopK;

// `shape` is that of the values to come. Borrows the step and both results. NULL if memory is
// short.
TopK *top_k_create(const Kernels *kernels, const Step *step, const Shape *shape, Tensor *values,
                   Tensor *indices);
void top_k_destroy(TopK *top);

Sink top_k_sink(TopK *top);

// Once the sink has had everything: works that write the results, until one has no tasks.
Work top_k_next_work(TopK *top);
