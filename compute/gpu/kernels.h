// The kernels, as the host's C code queues them. Pointers are the GPU's, except to these structs.
//
// Views, readers and links are those of compute/tensor/view.h and chain.h.
#pragma once

#include "compute/graph/op.h"
#include "compute/tensor/dtype.h"
#include "compute/tensor/shape.h"

typedef struct {
    const void *data;
    DType dtype; // DTYPE_NONE for an absent view
    int axis_count;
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
    void *data;
    DType dtype;
    size_t columns, stride;
} GpuRows;

// Takes the positions from `first` on through the links.
typedef struct {
    size_t first, count;
    GpuReader source;
    GpuRows out;
    size_t source_origin, out_origin; // the positions at which those two begin
    const GpuLink *links;             // on the host
    size_t link_count;
} GpuMap;

void gpu_map(const GpuMap *map);

// The same for whole rows of `out`, which first go through softmax, l2_normalize or layer_norm.
void gpu_map_rows(const GpuMap *map, Op op, double epsilon);

typedef struct {
    GpuReader source;
    GpuView scales; // over the positions of the source; fp32
    void *zero_points;
    size_t count, entries;
    DType target;
    int *verdict; // becomes 1 if a value is not finite
} GpuScaling;

// Fills the scales, and the zero points unless they are NULL.
void gpu_fit_scales(const GpuScaling *scaling);

typedef struct {
    GpuRows scores; // fp32, fp64, int64 or uint64; row 0 is `first_row`
    size_t first_row, rows;
    bool smallest;
    GpuView mask, allow, deny;
    size_t allow_count, deny_count;
    GpuRows values; // with k columns
    int64_t *indices;
} GpuTopK;

void gpu_top_k(const GpuTopK *top);

// b as 8-, 4- or 2-bit codes. Strides count values, along N and then along K.
typedef struct {
    const void *data;
    size_t strides[2];
} GpuStrided;

typedef struct {
    DType dtype;
    size_t columns, depth, block;
} GpuCodes;

// Returns a new block. Scales and zero points are fp32, or have no data.
void *gpu_shuffle_codes(const GpuCodes *codes, GpuStrided values, GpuStrided scales,
                        GpuStrided zero_points);
bool gpu_codes_fuse(const GpuCodes *codes);
void gpu_expand_codes(const GpuCodes *codes, const void *shuffled, const GpuRows *out);

// out[matrix][row][column], from a[matrix][row][k] and b[column][k].
typedef struct {
    GpuRows a, b, out;
    size_t matrices, rows;
    size_t b_step;         // in values, from one matrix to the next
    const GpuCodes *codes; // if b is shuffled
    bool tf32;
} GpuProduct;

// Returns a static name for the kernel.
const char *gpu_multiply(const GpuProduct *product);

// Adds up each of `count` rows of bytes.
void gpu_sum_rows(const GpuRows *rows, size_t count, int64_t *sums);
