// What happens to values once they are made, as a chain of element-wise links.
//
// Every back end runs the same chain, and so rounds at the same places.
#pragma once

#include "compute/tensor/view.h"

typedef struct {
    int op;       // any element-wise one; OP_CAST only converts to the lane
    DType lane;   // what it computes in
    DType result; // integers wrap to it
    bool binary, swap;
    // The second operand is other * factor, or just the factor where `other` has no tensor.
    TensorReader other;
    double factor;
} Link;

// Start from a zeroed one, with `shape` and `output` set.
typedef struct {
    Shape shape;
    Link *links;
    size_t link_count, link_capacity;
    bool failed;    // a link could not be added
    Tensor *output; // borrowed; where the values go
} Chain;

// Each returns the new link, or NULL with `failed` set. Tensors are borrowed.
Link *chain_add_unary(Chain *chain, int op, DType lane);
Link *chain_add_constant(Chain *chain, int op, DType lane, double constant);
Link *chain_add_tensor(Chain *chain, int op, DType lane, const Tensor *other);
Link *chain_add_view(Chain *chain, int op, DType lane, const View *other);

void chain_clear(Chain *chain);
