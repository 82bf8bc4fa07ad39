// The arguments of the kernels that make all of a node's values at once, for any dtypes.
#pragma once

#include "compute/gpu/kernels.h"
#include "compute/graph/attention.h"
#include "compute/graph/forest.h"

// Values one after another. Memory for a sub-byte dtype must start zeroed. The kernel `count` gives
// each its own position.
typedef struct {
    ON_GPU(void) data;
    DType dtype;
    size_t count;
} GpuArray;

typedef struct {
    GpuView condition, if_true, if_false;
    GpuArray out;
} GpuSelection;

enum { MAX_GPU_NUMBERS = 32 };

// For the positions from `first` on, as far as there are any.
typedef struct {
    int64_t at[MAX_GPU_NUMBERS];
    size_t first;
    GpuArray out;
} GpuNumbers;

// Copies `count` values. The entries of `places` are where they go.
typedef struct {
    GpuView values, places;
    size_t count;
    GpuArray out;
} GpuPlacing;

// Each may count from the end.
typedef struct {
    GpuView view;
    size_t limit;
    GpuCheck check;
} GpuIndices;

// A value lies `stride` entries further in the data for each step of its index.
typedef struct {
    GpuView data;
    size_t stride;
    GpuIndices indices;
    GpuArray out;
} GpuGather;

// Changes `out`, whose values take whole bytes, by `count` updates in their order.
typedef struct {
    int op;
    DType lane;
    GpuIndices places;
    GpuView updates;
    size_t count;
    GpuArray out;
} GpuScatter;

// Of values seen as [outer][length][inner].
typedef struct {
    GpuView source;
    int op;
    DType lane;
    uint64_t identity; // the bits of the total of no values
    ON_GPU(const int64_t)
    offsets; // where each outer entry starts, or NULL. `length` is then their mean.
    size_t outer, length, inner;
    GpuArray out;
} GpuReduction;

// [batch][head][row][column], of a dtype of whole bytes.
typedef struct {
    ON_GPU(const void) data;
    DType dtype;
    size_t strides[4];
} GpuHeads;

typedef struct {
    GpuHeads q, k, v, operands[MAX_SCORE_RULES];
    Attention settings;
    ON_GPU(const int64_t) offsets; // or NULL
    int sequences, heads, shared_heads, key_size, value_size;
    int queries, keys; // of each sequence, or with offsets of all
    GpuArray out;      // [batch][row][head][size]
} GpuAttention;

// Gives [row][grove][target].
typedef struct {
    Forest forest;
    int op;
    double identity;
    ON_GPU(const double) features;
    size_t rows, width;
    ON_GPU(double) scores;
} GpuTrees;

// `slopes` is room as large as the result.
typedef struct {
    ON_GPU(const double) pairs;
    size_t rows, classes;
    ON_GPU(double) shares;
    ON_GPU(double) slopes;
} GpuCoupling;
