// Builds a graph, in the manner of numpy. Every reader of models is written against this.
//
// No call here returns a failure. A refusal, or want of memory, leaves the build function at once,
// so that must own nothing: it takes its memory from graph_alloc, or from its context.
//
// Constants and shape arithmetic are folded as they are built, and a node that no output needs is
// dropped. Layer norm, GELU, attention and the like are recognised when they are spelt out.
#pragma once

#include <stdnoreturn.h>

#include "compute/graph/graph.h"

// What is done to the constant float weights of products. Either dtype may be DTYPE_NONE.
typedef struct {
    DType to;       // they are cast to this
    DType quantise; // or to this, with a scale for each column
    size_t block;   // if not 0, for each so many values of a column
    // int8 codes without blocks stay within 64 of 0, which lets AVX2 multiply them much faster.
    bool spares_a_bit;
} WeightOptions;

typedef struct {
    // Computes the outputs of a graph that has no inputs: engine_fold.
    bool (*fold)(Graph *graph, Tensor **outputs, Error *error);
    size_t max_value_bytes; // a value of a fixed shape that is larger is refused; 0 for no limit
    WeightOptions weights;
    Rewriting rewriting;
    bool single_use; // it serves one job, so its weights are not worth packing for good

    // Set when the build failed only because it needs the values of inputs: see graph_input.
    bool needs_inputs;
} GraphOptions;

enum { MAX_NODES = 1 << 18 };

// NULL on failure.
Graph *graph_build(GraphOptions *options, void (*build)(Graph *graph, void *context), void *context,
                   Error *error);

// Names where the next nodes and refusals come from. Both are copied, and may be NULL.
void graph_at(Graph *graph, const char *field, const char *label);

noreturn void graph_refuse(Graph *graph, ErrorCode code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// With an error that some other call has filled.
noreturn void graph_pass_on(Graph *graph, const Error *error);

// Zeroed. These live as long as the graph.
void *graph_alloc(Graph *graph, size_t count, size_t size);
char *graph_text(Graph *graph, const char *text, size_t length);

// Ports and constants

// Each of `dims` is fixed or a symbol. `known` is NULL, unless the graph is built for one job and
// this is what the job brings: graph_known can then see it.
Value *graph_input(Graph *graph, const char *name, DType dtype, const Dims *dims, Tensor *known);

// The reader's promise that the first input's rows are sequences which the graph keeps apart.
// `offsets` is the input that attention takes, and `places` an int64 input with one of those rows
// for each sequence. Every other input and output has an entry for each row or each sequence.
void graph_declare_sequences(Graph *graph, Value *offsets, Value *places);

// The pointer holds until the next output is added.
Port *graph_output(Graph *graph, const char *name, Value *value);

// Retains the tensor, which is not quantised.
Value *graph_constant(Graph *graph, Tensor *tensor);
// The caller fills `constant->data` before it uses the value.
Value *graph_new_constant(Graph *graph, DType dtype, const Shape *shape);
Value *graph_scalar(Graph *graph, DType dtype, double number);

// A small integer value made of Dims, such as a shape. `dims` is fixed.
Value *graph_sizes(Graph *graph, DType dtype, const Dims *dims, const Dim *values);

// Whether graph_known would succeed without any input.
bool graph_is_constant(const Value *value);

// The value's data, in row-major order and not quantised. Borrowed. If that depends on an input
// which is not known, the build fails with `needs_inputs`.
const Tensor *graph_known(Graph *graph, Value *value);

// Fails the build in that way.
noreturn void graph_needs_inputs(Graph *graph);

// graph_known for an integer value of at most MAX_SIZES numbers, which may depend on inputs'
// shapes.
enum { MAX_SIZES = 4096 };
const Dim *graph_known_sizes(Graph *graph, Value *value, size_t *count);

// Views. An axis counts from 0, and the caller has checked it. These copy only where they must.

// `dims` must have as many values.
Value *graph_reshape(Graph *graph, Value *value, const Dims *dims);
// Axis i of the result is axis order[i] of the value.
Value *graph_transpose(Graph *graph, Value *value, const int *order);
Value *graph_move_axis(Graph *graph, Value *value, int from, int to);
// `count` entries from `start` on, `step` apart, which may be negative. They must all exist.
Value *graph_slice(Graph *graph, Value *value, int axis, Dim start, Dim count, int64_t step);
// Broadcasts the value to `dims`.
Value *graph_expand(Graph *graph, Value *value, const Dims *dims);
// Splits an axis in two: `count` windows that start `step` apart, and the `length` entries of each,
// `dilation` apart. They must all exist. Both steps may be negative, from `start`.
typedef struct {
    Dim start, count, length;
    int64_t step, dilation;
} Windows;
Value *graph_windows(Graph *graph, Value *value, int axis, Windows windows);

// Element-wise. Operands broadcast, and have one dtype.

// An activation or a function of op.h. All but OP_RELU take floats only.
Value *graph_unary(Graph *graph, int op, Value *value);
// Arithmetic, a comparison, OP_POW or OP_FMOD. Integers wrap, and divide toward zero.
Value *graph_binary(Graph *graph, int op, Value *left, Value *right);
// The same with a number of the value's dtype on the right.
Value *graph_binary_scalar(Graph *graph, int op, Value *left, double right);
Value *graph_select(Graph *graph, Value *condition, Value *if_true, Value *if_false);
// As /v1/cast does. An 8-bit float saturates unless it `overflows`.
Value *graph_cast(Graph *graph, Value *value, DType dtype);
Value *graph_cast_overflowing(Graph *graph, Value *value, DType dtype);

// Quantisation. A scale or zero point may be NULL. Each has rank 0, or the rank of the data with
// sizes of 1 or ceil(size / block). `block` has one entry for each axis, or is NULL.

// Stands for (codes - zero_point) * scale in `dtype`, and computes nothing: a product reads the
// codes as they are, on the integer and low-bit kernels. Without a scale, `dtype` may be int32.
Value *graph_dequantise(Graph *graph, Value *codes, Value *scale, Value *zero_point,
                        const size_t *block, DType dtype);
// The data of such a value, without its scaling.
Value *value_codes(Graph *graph, Value *value);
// The codes: value / scale, rounded, plus the zero point, clamped.
Value *graph_quantise(Graph *graph, Value *value, Value *scale, Value *zero_point,
                      const size_t *block, DType dtype, bool overflows);
// What "scale": "auto" finds, of the shape `entries`. Only unsigned codes get a zero point.
typedef struct {
    Value *scale, *zero_point;
} FittedScales;
FittedScales graph_fit_scales(Graph *graph, Value *value, const Dims *entries, const size_t *block,
                              DType codes);

// Products

// `c` may be NULL. Floats give a's dtype. Integers of up to 32 bits give int32, or uint32 from it.
// Floats have one dtype, except that a constant b may be narrower than an fp32 a.
Value *graph_product(Graph *graph, Value *a, Value *b, Value *c, Matmul matmul);
Value *graph_matmul(Graph *graph, Value *a, Value *b);

// softmax(rules(scale * q k')) v, with no matrix of scores. The three are [batch][head][row][size],
// in floats of at most 32 bits and sizes of at most MAX_HEAD_SIZE. k and v may have fewer heads.
// `operands` has one entry for each rule, which broadcasts to the scores or is NULL.
//
// With `offsets`, the batch is 1 and the rows are many sequences end to end: sequence i starts at
// row offsets[i], and the last offset is the number of rows. Operands are then indexed by places
// within a sequence, and must reach as far as the longest.
Value *graph_attention(Graph *graph, Value *q, Value *k, Value *v, Value *offsets,
                       const Attention *attention, Value *const *operands);
// Whether that has a kernel for the dtype and the last axis.
bool attention_takes(const Value *value);

// Along axes

// OP_SOFTMAX, OP_LOG_SOFTMAX, OP_L2_NORMALIZE, OP_LAYER_NORM or OP_RMS_NORM, over the last `axes`
// axes taken together. Only the last two use `epsilon`.
Value *graph_normalise(Graph *graph, int op, Value *value, int axes, double epsilon);

// OP_ADD, OP_MUL, OP_MIN, OP_MAX, OP_MEAN, OP_ARG_MIN or OP_ARG_MAX, over the axes whose bits are
// set, which stay with size 1. The last two give the int64 place of the first such value, counted
// over those axes in row-major order. Floats are summed in fp64.
Value *graph_reduce(Graph *graph, int op, Value *value, unsigned axes);
// The same over each run of rows of a matrix, with `offsets` as for attention.
Value *graph_reduce_ragged(Graph *graph, int op, Value *matrix, Value *offsets);

// Running sums.
Value *graph_scan(Graph *graph, Value *value, int axis);

// Along the last axis, best first.
typedef struct {
    Value *values, *indices;
} TopValues;
TopValues graph_top_k(Graph *graph, Value *value, Dim k, bool smallest);

// Indexing. An index may count from the end, and one out of range fails the job.

// numpy's take: the indices' axes replace `axis`.
Value *graph_gather(Graph *graph, Value *data, Value *indices, int axis);
// numpy's take_along_axis: the other axes of the data broadcast to those of the indices.
Value *graph_gather_elements(Graph *graph, Value *data, Value *indices, int axis);
// A copy of the data with each update, in order, at its row-major place. `op` is OP_ADD, OP_MUL,
// OP_MIN or OP_MAX to combine it with what is there, or OP_CAST to replace that.
Value *graph_scatter(Graph *graph, int op, Value *data, Value *places, Value *updates);

Value *graph_concat(Graph *graph, Value *const *values, size_t count, int axis);
// `before` and `after` have an entry for each axis, and none is negative. `fill` is one number.
Value *graph_pad(Graph *graph, Value *value, const Dim *before, const Dim *after, Value *fill);

// 0, 1, 2 and so on, in int64.
Value *graph_range(Graph *graph, Dim count);

// For a primitive that has no function here. Fill in the node, and then add it.

Node *graph_new_node(Graph *graph, Primitive primitive, Value *const *inputs, size_t count);
// Gives it one more output.
Value *graph_new_output(Graph *graph, Node *node, DType dtype, const Dims *dims);
// Returns its first output. Outputs become constants if all that it reads is constant.
Value *graph_add(Graph *graph, Node *node);

// The same values without a scaling, and as a root or a view of all of one in order.
Value *graph_plain(Graph *graph, Value *value);
Value *graph_dense(Graph *graph, Value *value);
