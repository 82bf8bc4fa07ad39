// What the lowerings of the standard operators share: their tables, and short ways to say things.
#pragma once

#include "proto/onnx/operator.h"

extern const Operator ELEMENTWISE_OPERATORS[], FORMULA_OPERATORS[], PRODUCT_OPERATORS[],
    QUANTISED_OPERATORS[], WINDOW_OPERATORS[], REDUCING_OPERATORS[], NORMALISING_OPERATORS[],
    ATTENTION_OPERATORS[], SOURCE_OPERATORS[], SHAPE_OPERATORS[], SLICING_OPERATORS[],
    INDEXING_OPERATORS[], MICROSOFT_OPERATORS[];

// The most for a stride, a kernel, a block and the like, so that no product of two overflows.
enum { MAX_SETTING = INT32_MAX };

// Attributes

int64_t bounded_attribute(const Lowering *node, const char *name, int64_t otherwise, int64_t least,
                          int64_t most);

// The place of a word among those of a text, or -1.
int word_index(const char *words, const char *word);

// A copy that lives with the graph.
Labels labels_in_graph(Graph *graph, Labels labels);

// Sizes and axes

typedef struct {
    const Dim *at;
    size_t count;
} Sizes;

// A list that is an input in newer opsets, and in older ones the attribute, which may be NULL.
// `at` is NULL where there is neither.
Sizes sizes_operand(const Lowering *node, size_t input, const char *attribute);
// An input that is one integer.
Dim size_input(const Lowering *node, size_t input);
Dims dims_of_sizes(const Lowering *node, Sizes sizes);

// The number. If the Dim is not fixed, the model needs a plan for each job.
int64_t fixed(const Lowering *node, Dim dim);

// A bit for each of these axes, of which none may be repeated.
unsigned axis_bits(const Lowering *node, Sizes axes, int rank);

static inline unsigned axes_from(int first, int rank) {
    return (1U << rank) - (1U << first);
}

// Appends an axis, or refuses a rank that is too high.
void push_size(const Lowering *node, Dims *dims, Dim size);

// Values

static inline Value *unary(const Lowering *node, int op, Value *value) {
    return graph_unary(node->graph, op, value);
}

static inline Value *binary(const Lowering *node, int op, Value *left, Value *right) {
    return graph_binary(node->graph, op, left, right);
}

static inline Value *with_number(const Lowering *node, int op, Value *left, double right) {
    return graph_binary_scalar(node->graph, op, left, right);
}

static inline Value *number_like(const Lowering *node, const Value *like, double number) {
    return graph_scalar(node->graph, like->dtype, number);
}

static inline Value *choose(const Lowering *node, Value *condition, Value *yes, Value *no) {
    return graph_select(node->graph, condition, yes, no);
}

static inline Value *if_negative(const Lowering *node, Value *x, Value *then, Value *otherwise) {
    return choose(node, with_number(node, OP_LT, x, 0), then, otherwise);
}

static inline Value *if_above(const Lowering *node, Value *x, double limit, Value *then,
                              Value *otherwise) {
    return choose(node, with_number(node, OP_GT, x, limit), then, otherwise);
}

static inline Value *cast(const Lowering *node, Value *value, DType dtype) {
    return graph_cast(node->graph, value, dtype);
}

static inline Value *reshape(const Lowering *node, Value *value, Dims dims) {
    return graph_reshape(node->graph, value, &dims);
}

// A narrow float as fp32, so that a formula of several steps rounds once. All else as it is.
Value *widened(const Lowering *node, Value *value);
Value *absolute(const Lowering *node, Value *value);

// An int64 of rank 0.
Value *size_value(const Lowering *node, Dim size);
// An input that is one number, with rank 0.
Value *single_input(const Lowering *node, size_t input);
// A list, laid along one axis of a value of this rank.
Value *along_axis(const Lowering *node, Value *list, int axis, int rank);
// Each entry's own index along an axis of `dims`, to be broadcast.
Value *places_along(const Lowering *node, const Dims *dims, int axis);
Value *drop_axes(const Lowering *node, Value *value, unsigned axes);
Value *flip(const Lowering *node, Value *value, int axis);
// Along one axis.
Value *pad_axis(const Lowering *node, Value *value, int axis, Dim before, Dim after, double fill);

// The bytes of a constant as other values, which must take as many.
Value *reinterpret(const Lowering *node, Value *value, DType dtype, const Shape *shape);

#define CONV_ATTRIBUTES "auto_pad:s dilations:I group:i kernel_shape:I pads:I strides:I"

// Of a node with those attributes, without a bias. Either operand may be dequantised.
Value *convolve(const Lowering *node, Value *x, Value *weights);
