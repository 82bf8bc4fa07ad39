// Takes finished values through a chain of links, and on to its output or to a sink.
//
// Whoever makes the values hands them over while they are still in cache, from any thread.
#pragma once

#include "compute/cpu/read.h"
#include "compute/plan/chain.h"

// Takes at most RUN values.
typedef struct {
    void (*take)(void *context, size_t position, size_t count, DType dtype, const void *values,
                 Scratch *scratch);
    void *context;
} Sink;

enum { MAX_ROW_LINKS = 8 };

typedef struct {
    const Kernels *kernels;
    Chain chain;
    Sink sink; // if it is set, it takes the place of the chain's output
    // For tiles.h: the same links for rows of this length, unless it is 0.
    size_t row_length, row_link_count;
    RowLink *row_links; // room for MAX_ROW_LINKS
} Epilogue;

// `values` holds any number of a dtype of whole bytes, and is not changed.
void epilogue_apply(const Epilogue *epilogue, size_t position, size_t count, DType dtype,
                    const void *values, Scratch *scratch);

// A guess at what a value takes on one core, and so at how many make a task of usual length.
enum { TASK_VALUES = 32 * RUN };
double epilogue_value_us(const Epilogue *epilogue);
size_t epilogue_task_values(const Epilogue *epilogue);

// Whether it does no more than convert and store.
static inline bool epilogue_only_stores(const Epilogue *epilogue) {
    return epilogue->chain.link_count == 0 && !epilogue->sink.take;
}
