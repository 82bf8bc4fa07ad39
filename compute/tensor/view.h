// Sees a tensor as if it had another shape: broadcast, transposed, or spread over blocks.
//
// A position counts values of that shape in row-major order. Views borrow their tensors.
#pragma once

#include "compute/tensor/tensor.h"

typedef struct {
    size_t extent;
    size_t stride; // between stored entries; 0 where the tensor is broadcast
    size_t block;  // positions that share an entry
} ViewAxis;

typedef struct {
    const Tensor *tensor;    // NULL for an absent view
    size_t first;            // the entry at position 0
    int axis_count;          // neighbours that run on in memory are merged
    ViewAxis axes[MAX_RANK]; // innermost first
} View;

// The tensor's axes line up with the last of `shape`, after swapping its last two if `transposed`.
// `block` is in the tensor's own order, or NULL. The tensor may be NULL.
void view_init(View *view, const Tensor *tensor, const size_t *block, bool transposed,
               const Shape *shape);

// The positions from one position to the end of its innermost axis.
typedef struct {
    size_t length;
    size_t entry, stride; // the first one's index in the tensor, and the step to the next entry
    size_t block, first_block; // positions for each entry; the first may have fewer left
} ViewLine;
ViewLine view_line(const View *view, size_t position);

// Whether positions are simply the tensor's indices.
bool view_is_flat(const View *view);

// A tensor with its quantisation: reads (data - zero_point) * scale.
typedef struct {
    View data, zero_point, scale;
} TensorReader;

void reader_init(TensorReader *reader, const Tensor *tensor, bool transposed, const Shape *shape);

static inline bool reader_is_plain(const TensorReader *reader) {
    return !reader->scale.tensor && !reader->zero_point.tensor;
}

// In which the zero point comes off without rounding, when the tensor is read in `lane`.
DType subtraction_lane(const Tensor *tensor, DType lane);
