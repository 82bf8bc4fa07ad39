// What happens to values once they are made: a chain of element-wise links, then a sink.
//
// Whoever makes the values hands them over while they are still in cache, from any thread.
#pragma once

#include "compute/cpu/view.h"

typedef struct {
    int op;       // an Op, or one of the engine's own in kernels.h
    DType lane;   // what it computes in
    DType result; // integers wrap to it
    bool binary, swap;
    // The second operand is other * factor, or just the factor where `other` has no tensor.
    Reader other;
    double factor;
} Link;

// Takes at most RUN values.
typedef struct {
    void (*take)(void *context, size_t position, size_t count, DType dtype, const void *values,
                 Scratch *scratch);
    void *context;
} Sink;

// Start from a zeroed one, with `kernels` and `shape` set.
typedef struct {
    const Kernels *kernels;
    Shape shape;
    Link *links;
    size_t link_count, link_capacity;
    bool failed; // a link could not be added

    Tensor *output; // borrowed; where the values go unless there is a sink
    Sink sink;
} Epilogue;

// Each returns the new link, or NULL with `failed` set. Tensors are borrowed.
Link *epilogue_add_unary(Epilogue *epilogue, int op, DType lane);
Link *epilogue_add_constant(Epilogue *epilogue, int op, DType lane, double constant);
Link *epilogue_add_tensor(Epilogue *epilogue, int op, DType lane, const Tensor *other);
Link *epilogue_add_view(Epilogue *epilogue, int op, DType lane, const View *other);

// `values` holds any number of a dtype of whole bytes, and is not changed.
void epilogue_apply(const Epilogue *epilogue, size_t position, size_t count, DType dtype,
                    const void *values, Scratch *scratch);

// A hint that these positions will be applied soon.
void epilogue_prefetch(const Epilogue *epilogue, size_t position, size_t count);

// Whether it does no more than convert and store.
static inline bool epilogue_only_stores(const Epilogue *epilogue) {
    return epilogue->link_count == 0 && !epilogue->sink.take;
}

void epilogue_clear(Epilogue *epilogue);
