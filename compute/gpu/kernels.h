// The arguments of the kernels for chains of links, for top_k and for products.
//
// Views, readers and links are those of compute/tensor/view.h and chain.h.
#pragma once

#include "compute/gpu/rows.h"
#include "compute/tensor/shape.h"

typedef struct {
    ON_GPU(const void) data;
    DType dtype; // DTYPE_NONE for an absent view
    int axis_count;
    size_t first;
    struct {
        size_t extent, stride, block;
    } axes[MAX_RANK];
} GpuView;

typedef struct {
    GpuView data, zero_point, scale;
    DType lane;       // what it is read as
    DType difference; // in which the zero point comes off
} GpuReader;

typedef struct {
    int op;
    DType result;
    bool binary, swap;
    double factor;
    GpuReader other; // its lane is the link's
} GpuLink;

// Rows of `columns` values, `stride` apart. Memory for a sub-byte dtype must start zeroed.
typedef struct {
    ON_GPU(void) data;
    DType dtype;
    size_t columns, stride;
} GpuRows;

// So that a map fits among the parameters of a kernel.
enum { MAX_GPU_LINKS = 4 };

// Takes the positions from `first` on through the links.
typedef struct {
    size_t first, count;
    GpuReader source;
    GpuRows out;
    size_t source_origin, out_origin; // the positions at which those two begin
    size_t link_count;
    GpuLink links[MAX_GPU_LINKS];

    // For map_rows: whole rows of `out` first go through this softmax or norm.
    int op;
    double epsilon;
} GpuMap;

// Fills the scales, and the zero points unless they are NULL. It fails on a value that is not
// finite.
typedef struct {
    GpuReader source;
    GpuView scales; // over the positions of the source; fp32
    ON_GPU(void) zero_points;
    size_t count, entries;
    DType target;
    GpuCheck check;
} GpuScaling;

typedef struct {
    GpuRows scores; // fp32, fp64, int64 or uint64; row 0 is `first_row`
    size_t first_row, rows;
    bool smallest;
    GpuView mask, allow, deny;
    size_t allow_count, deny_count;
    GpuRows values; // with k columns
    ON_GPU(int64_t) indices;
} GpuTopK;

// b as 8-, 4- or 2-bit codes. Strides count values, along N and then along K.
typedef struct {
    ON_GPU(const void) data;
    size_t strides[2];
} GpuStrided;

typedef struct {
    DType dtype;
    size_t columns, depth, block;
} GpuCodes;

// out[matrix][row][column], from a[matrix][row][k] and b[column][k].
typedef struct {
    GpuRows a, b, out;
    size_t matrices, rows;
    size_t b_step;         // in values, from one matrix to the next
    const GpuCodes *codes; // if b is shuffled
    bool tf32;
    bool may_round_rows; // to int8, if b is shuffled
    GpuFinish finish;
} GpuProduct;

// Adds up each of `count` rows of bytes.
typedef struct {
    GpuRows rows;
    size_t count;
    ON_GPU(int64_t) sums;
} GpuRowSums;
