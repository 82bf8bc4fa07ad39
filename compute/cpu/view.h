// Reads a tensor as if it had another shape: broadcast, transposed, or spread over blocks.
//
// A position counts values of that shape in row-major order. Views borrow their tensors.
#pragma once

#include "compute/cpu/work.h"

typedef struct {
    size_t extent;
    size_t stride; // between stored entries; 0 where the tensor is broadcast
    size_t block;  // positions that share an entry
} ViewAxis;

typedef struct {
    const Kernels *kernels;
    const Tensor *tensor;    // NULL for an absent view
    int axis_count;          // neighbours that run on in memory are merged
    ViewAxis axes[MAX_RANK]; // innermost first
} View;

// The tensor's axes line up with the last of `shape`, after swapping its last two if `transposed`.
// `block` is in the tensor's own order, or NULL. The tensor may be NULL.
void view_init(View *view, const Kernels *kernels, const Tensor *tensor, const size_t *block,
               bool transposed, const Shape *shape);

// The positions from one position to the end of its innermost axis.
typedef struct {
    size_t length;
    size_t entry, stride; // the first one's index in the tensor, and the step to the next entry
    size_t block, first_block; // positions for each entry; the first may have fewer left
} ViewLine;
ViewLine view_line(const View *view, size_t position);

// Both give at most RUN values in `dtype`, which has whole bytes. view_read returns the tensor's
// own memory where it can, and otherwise fills the buffer.
void view_copy(const View *view, size_t position, size_t count, DType dtype, void *buffer);
const void *view_read(const View *view, size_t position, size_t count, DType dtype, void *buffer);

// Runs of `count` values, `step` positions apart.
typedef struct {
    size_t position, step, rows, count;
} Rows;

// view_copy for each, to buffers that are ROW_STRIDE apart.
void view_copy_rows(const View *view, Rows rows, DType dtype, uint8_t *buffers);

// Whether positions are simply the tensor's indices.
bool view_is_flat(const View *view);

// A hint that these positions of a flat view will be read soon. They may lie past its end.
void view_prefetch(const View *view, size_t position, size_t count);

// A tensor with its quantisation: reads (data - zero_point) * scale.
typedef struct {
    View data, zero_point, scale;
} Reader;

void reader_init(Reader *reader, const Kernels *kernels, const Tensor *tensor, bool transposed,
                 const Shape *shape);

static inline bool reader_is_plain(const Reader *reader) {
    return !reader->scale.tensor && !reader->zero_point.tensor;
}

// In which the zero point comes off without rounding, when the tensor is read in `lane`.
DType subtraction_lane(const Tensor *tensor, DType lane);

// As for views, but unless the reader is plain, `dtype` is a lane: fp32, fp64, int64 or uint64.
const void *reader_read(const Reader *reader, size_t position, size_t count, DType dtype,
                        void *buffer);
void reader_copy(const Reader *reader, size_t position, size_t count, DType dtype, void *buffer);
void reader_copy_rows(const Reader *reader, Rows rows, DType dtype, uint8_t *buffers);
