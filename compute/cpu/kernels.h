// What one instruction set provides, and the layouts that all of them share.
//
// Kernels never allocate, never fail and touch no byte outside what they are given.
//
// Weights are packed in panels of 16 columns. A panel is a run of lines, and a line holds the next
// few values along K of all 16. Where that is more than one, a column owns one 32-bit word of
// the line, first value in the lowest bits.
#pragma once

#include <stddef.h>

#include "compute/plan/recipe.h"
#include "compute/search/vectors.h"

enum {
    PANEL = 16,
    CACHE_LINE = 64,
    // One depth block of a packed row of a. The line after it holds the sums of its segments.
    ROW_BYTES = 1024,
    ROW_STRIDE = ROW_BYTES + CACHE_LINE,
    LEAST_Q7_CODE = 64,
    Q7_SPAN = 128,
};

static inline size_t line_bytes(PanelFormat format) {
    return (size_t)PANEL * FORMATS[format].bits * FORMATS[format].line_depth / 8;
}

// One depth block of some panels. All pointers are into the first; the others follow at `stride`.
typedef struct {
    const uint8_t *lines;
    size_t stride;
    size_t count;
    size_t line_count;
    size_t line_stride; // line_bytes, unless b is read in place, a row to a line
    // Q formats: 16 floats for each segment of `segment_lines`. A step of 0 repeats the first 16.
    const uint8_t *scales, *zeros;
    size_t parameter_stride; // from panel to panel
    size_t scale_step, zero_step, segment_lines;
} Panels;

// Rows of as many bytes as a strip has of sums.
typedef struct {
    const uint8_t *first;
    size_t stride;
} Patch;

enum { MAX_PATCHES = 3 };

// A few rows of a, by panels.
typedef struct {
    const uint8_t *rows;
    size_t row_count;
    size_t row_stride; // ROW_STRIDE, but for FORMAT_FP32, whose kernel can read a in place
    Panels weights;
    const void *start; // sums to continue from; NULL for 0
    void *sums;
    size_t start_stride, sums_stride; // bytes between rows
    // Memory to prefetch meanwhile: `ahead_step` bytes a line, for each panel.
    const uint8_t *ahead;
    size_t ahead_stride, ahead_step;
    // And these, each tile its own columns: the next rows of a, and what the epilogue will touch.
    Patch patches[MAX_PATCHES];
    size_t patch_count;
} Strip;

// Each sum takes its terms in order of K, whatever the number of rows and panels. That is what
// makes a result independent of its batch.
typedef struct {
    void (*multiply)(const Strip *strip);
    size_t max_rows;
    size_t row_value_bytes; // of a, as packed
    double operations_per_us;
    int32_t code_bias; // the int8 family: what it takes off each code, which the driver puts back
} Microkernel;

// Matrices that lie end to end. `b` and `out` have room for a vector more.
typedef struct {
    const void *a, *b;
    void *out;
    size_t count, rows, depth, columns;
} TinyProducts;

// On runs of one dtype. `out` may be an input. Comparisons write bool, and then it may not.
typedef struct {
    void (*binary)(int op, void *out, const void *left, const void *right, size_t count);
    // The rest is for floats only.
    void (*unary)(int op, void *out, const void *values, size_t count);
    // Widens range[0] to range[1] to cover the values. A NaN makes both NaN.
    void (*range)(const void *values, size_t count, double range[2]);
    // These two see each value as (value - center) * factor, in fp64.
    void (*moments)(const void *values, size_t count, double center, double factor, double sums[2]);
    void (*affine)(void *out, const void *values, size_t count, double center, double factor);
    // The order of its sum depends on the count alone.
    double (*dot)(const void *left, const void *right, size_t count);
    // Each sum takes its terms as a microkernel would.
    void (*multiply_tiny)(const TinyProducts *products);
} LaneKernels;

typedef void (*Converter)(void *out, const void *values, size_t count);

typedef struct {
    Converter direct[DTYPE_COUNT][DTYPE_COUNT]; // [to][from]; convert.c routes the others
    Converter fp64_to_odd_fp32;
    // Between whole bytes of sub-byte values and one value a byte.
    void (*unpack)(DType dtype, void *out, const void *packed, size_t bytes);
    void (*pack)(DType dtype, void *packed, const void *values, size_t bytes, bool clamps);
    // Writes each value of `size` bytes `times` times.
    void (*repeat)(void *out, const void *values, size_t size, size_t count, size_t times);
    // Copies to memory that starts on a cache line, past the caches. `settle` makes it visible.
    void (*stream)(void *out, const void *bytes, size_t count);
    void (*settle)(void);
} ConvertKernels;

// Rows of b, whole panels wide and whole lines deep. Codes come one to a byte.
typedef struct {
    DType dtype; // the format's own; FORMAT_FP32 also takes fp16 and bf16
    const uint8_t *values;
    size_t stride;
    uint8_t flip; // xor for every packed byte of codes
} WeightRows;

// Rows of a that are bytes, on their way into one depth block.
typedef struct {
    PanelFormat format;
    const uint8_t *values;
    size_t stride, rows, count;
    uint8_t flip;   // xor that makes a value signed
    size_t segment; // if not 0, the sums of the segments go behind each row
} ByteRows;

// What the int8 family needs to correct a row's sums for both zero points.
typedef struct {
    int32_t zero; // of the row as packed
    int32_t term; // the sum of its values less their zero
} RowCorrection;

// The same for some columns: the sum of each one's codes, and its zero.
typedef struct {
    const int32_t *sums, *zeros;
} ColumnCorrections;

typedef struct {
    // 16 runs of `count` words, `stride` bytes apart and readable up to a multiple of 16 words,
    // become `count` lines.
    void (*transpose)(void *lines, const void *runs, size_t stride, size_t count);
    // Fills the lines of the panels.
    void (*deal)(PanelFormat format, const WeightRows *rows, const Panels *panels);
    void (*flip)(void *out, const void *bytes, size_t count, uint8_t flip);
    // Adds each panel's codes to the line at `sums` in that panel, or `starts` that line afresh.
    void (*sum_columns)(PanelFormat format, const Panels *panels, uint8_t *sums, bool starts);

    // For the rows of a, in the integer families.
    // The largest magnitude, which is not finite unless all values are.
    float (*find_reach)(const float *values, size_t count);
    void (*quantise)(int8_t *out, const float *values, size_t count, float scale);
    // Writes them as the microkernels read them, and adds each one's values to its `term`.
    void (*arrange_rows)(const ByteRows *rows, uint8_t *out, RowCorrection *corrections);
    // sums = start - zero * column sum - term * column zero, wrapping. `start` is `sums` or NULL.
    void (*correct)(const Strip *strip, const RowCorrection *rows, ColumnCorrections columns);
} PackKernels;

// Values on their way to an epilogue: some rows of a matrix, from some column on.
typedef struct {
    const uint8_t *values;
    size_t stride; // bytes between rows
    DType dtype;
    size_t row, rows, column, columns;
    size_t row_length; // of the matrix
} Tile;

// A link in fp32 whose operand is found by row and column.
typedef struct {
    int op;
    bool varies_by_column;
    float constant;
    const float *operand; // NULL for a unary op
    size_t row_step;
} RowLink;

// Attention works on a few panels of queries at a time. A line holds one float of each of 16.
enum { MAX_QUERIES = 3 * PANEL };

typedef struct {
    float *at;
    size_t panel_stride;
} QueryLines;

// sums[row] = sums[row] * factors + the sum over k of numbers[row][k] * lines[k], in order of k.
typedef struct {
    const float *numbers;
    size_t rows, depth;
    ptrdiff_t row_step, depth_step;
    QueryLines lines, sums;
    const float *factors; // one for each lane, or NULL to start from 0
    size_t lanes;         // later lanes of the last panel may be left as they are
} LineProduct;

// Of each query. It starts at -Infinity and 0.
typedef struct {
    float highest[MAX_QUERIES], sum[MAX_QUERIES];
    float shrink[MAX_QUERIES]; // by which the last keys have made all earlier weights smaller
} RunningSoftmax;

typedef struct {
    void (*multiply)(const LineProduct *product);
    // The lines of one panel, whose first query is `first`, become e^(score - highest).
    void (*weigh)(float *scores, size_t keys, RunningSoftmax *softmax, size_t first);
    void (*replace)(float *scores, const float *flags, size_t count, bool where_set, float with);
} AttentionKernels;

enum { SIFT_QUERIES = 32 };

typedef struct {
    const QuerySketch *query;
    float bar;
    unsigned rows; // a bit for each row of a sketch
} Sifting;

typedef struct {
    // For up to SIFT_QUERIES queries, clears the bits of the rows whose bounds are below the bar.
    void (*sift)(const Sketch *sketch, size_t lines, Sifting *siftings, size_t count);
    double (*nearness)(const VectorFormat *format, const float *query, const void *vector);
} SearchKernels;

typedef void Expander(PanelFormat from, uint8_t *out, size_t stride, const Panels *panels);

typedef struct {
    const char *name;
    Microkernel gemm[FAMILY_COUNT][FORMAT_COUNT];
    // By the format that it widens to: FORMAT_FP32, with the values that the fp32 family would use,
    // or FORMAT_Q8 from Q4 and Q2, in the order that arrange_rows has for them.
    Expander *expand[FORMAT_COUNT];
    PackKernels pack;
    ConvertKernels convert;
    SearchKernels search;
    AttentionKernels attention;
    const LaneKernels *lanes[DTYPE_COUNT]; // fp32, fp64, int64 and uint64
    // The index of the first value that is not below `bar`, or `count`.
    size_t (*find_not_below)(const float *values, size_t count, float sign, float bar);
    // Whole panels of fp32 or int32, through adds, subs, muls and maxes, to their places in `out`.
    void (*apply_row_links)(const Tile *tile, const RowLink *links, size_t count, float *out);
} Kernels;
