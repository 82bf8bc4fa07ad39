// The operators that make values out of attributes and shapes.
#include <math.h>
#include <string.h>

#include "compute/tensor/number.h"
#include "proto/onnx/file.h"
#include "proto/onnx/lowering.h"

static Value *listed_constant(const Lowering *node, const OnnxAttribute *list, Labels *labels) {
    Shape shape = {strchr("FIS", list->type) != NULL, {list->count}};
    bool is_float = strchr("fF", list->type), is_string = strchr("sS", list->type);
    Value *value = graph_new_constant(node->graph, is_float ? DTYPE_FP32 : DTYPE_INT64, &shape);
    if (is_string) {
        *labels = strings_attribute(node, list->name);
        for (size_t i = 0; i < list->count; i++)
            code_store(DTYPE_INT64, value->constant->data, i, i);
    } else {
        memcpy(value->constant->data, is_float ? (const void *)list->floats : list->integers,
               tensor_bytes(value->constant));
    }
    return value;
}

static void constant(Lowering *node) {
    const OnnxAttributes *attributes = &node->node->attributes;
    const char *name = attributes->count == 1 ? attributes->at[0].name : "";
    const OnnxAttribute *given = onnx_find_attribute(node->node, node->scope, name);
    if (!given)
        refuse(node, "it must have just one attribute, which is its value");
    OnnxAttribute own = *given;
    own.name = name; // and not that of the caller's attribute
    node->outputs[0] =
        own.type == 't' ? graph_constant(node->graph, tensor_attribute(node, name, &node->labels))
                        : listed_constant(node, &own, &node->labels);
}

static void constant_of_shape(Lowering *node) {
    Tensor *given = tensor_attribute(node, "value", NULL);
    if (given && shape_count(&given->shape) != 1)
        refuse(node, "attribute \"value\" must hold one number");
    Value *fill = given ? reshape(node, graph_constant(node->graph, given), (Dims){0})
                        : graph_scalar(node->graph, DTYPE_FP32, 0);
    Dims dims = dims_of_sizes(node, sizes_operand(node, 0, NULL));
    node->outputs[0] = graph_expand(node->graph, fill, &dims);
}

static int clamped_axis(int64_t axis, int rank) {
    axis += axis < 0 ? rank : 0;
    return axis < 0 ? 0 : axis > rank ? rank : (int)axis;
}

static void shape(Lowering *node) {
    const Dims *dims = &node->inputs[0]->dims;
    int start = clamped_axis(integer_attribute(node, "start", 0), dims->rank);
    int end = clamped_axis(integer_attribute(node, "end", dims->rank), dims->rank);
    Dims list = {1, {end > start ? end - start : 0}};
    node->outputs[0] = graph_sizes(node->graph, DTYPE_INT64, &list, dims->at + start);
}

static void size(Lowering *node) {
    node->outputs[0] = size_value(node, dims_count(node->graph, &node->inputs[0]->dims));
}

static double known_number(const Lowering *node, Value *value) {
    const Tensor *tensor = graph_known(node->graph, value);
    return code_to_double(tensor->dtype, code_load(tensor->dtype, tensor->data, 0));
}

// Whether a bound of a range is whole. PyTorch casts a size to make a range of floats.
static bool is_whole(const Lowering *node, Value *bound, Dim *whole) {
    const Node *maker = bound->root->node;
    if (dtype_is_float(bound->dtype) && maker && maker->primitive == PRIMITIVE_CAST &&
        dtype_bits(bound->dtype) >= 32 && !bound->strides && !bound->scaling && !maker->inputs[1] &&
        !maker->inputs[2] && maker->inputs[0]->dtype == DTYPE_INT64)
        bound = maker->inputs[0];
    if (!dtype_is_float(bound->dtype)) {
        *whole = *graph_known_sizes(node->graph, bound, &(size_t){0});
        return true;
    }
    double number = known_number(node, bound);
    bool is_exact = number == rint(number) && fabs(number) <= 0x1p24;
    *whole = is_exact ? (Dim)number : 0;
    return is_exact;
}

static Dim range_length(const Lowering *node, Value *start, Value *limit, Value *delta) {
    Graph *graph = node->graph;
    Dim first, end, step;
    if (is_whole(node, start, &first) && is_whole(node, limit, &end) &&
        is_whole(node, delta, &step) && fixed(node, step) != 0)
        return dim_max(graph, dim_sub(graph, 0, dim_div(graph, dim_sub(graph, first, end), step)),
                       0);
    Value *span = binary(node, OP_SUB, widened(node, limit), widened(node, start));
    double length = ceil(known_number(node, span) / known_number(node, delta));
    if (known_number(node, delta) == 0 || !(length < 0x1p56))
        refuse(node, "its delta of %g never reaches its limit", known_number(node, delta));
    return length > 0 ? (Dim)length : 0;
}

static bool is_number(const Lowering *node, Value *value, double number) {
    return graph_is_constant(value) && known_number(node, value) == number;
}

static void range(Lowering *node) {
    dtype_attribute(node, "stash_type", DTYPE_FP32);
    Value *start = single_input(node, 0), *delta = single_input(node, 2);
    Value *values =
        graph_range(node->graph, range_length(node, start, single_input(node, 1), delta));
    values = cast(node, values, widened(node, start)->dtype);
    if (!is_number(node, delta, 1))
        values = binary(node, OP_MUL, values, widened(node, delta));
    if (!is_number(node, start, 0))
        values = binary(node, OP_ADD, values, widened(node, start));
    node->outputs[0] = cast(node, values, start->dtype);
}

// For each entry of the matrices, how far above the diagonal it lies.
static Value *diagonal_numbers(const Lowering *node, const Dims *dims) {
    Dims matrix = {2, {dims->at[dims->rank - 2], dims->at[dims->rank - 1]}};
    return binary(node, OP_SUB, places_along(node, &matrix, 1), places_along(node, &matrix, 0));
}

static void eye_like(Lowering *node) {
    require_rank(node, 0, 2, 2);
    Value *x = node->inputs[0], *k = size_value(node, dim_of(integer_attribute(node, "k", 0)));
    node->outputs[0] = cast(node, binary(node, OP_EQ, diagonal_numbers(node, &x->dims), k),
                            dtype_attribute(node, "dtype", x->dtype));
}

static void triangle(Lowering *node) {
    require_rank(node, 0, 2, MAX_RANK);
    Value *x = node->inputs[0], *k = node->inputs[1] ? single_input(node, 1) : size_value(node, 0);
    int op = flag_attribute(node, "upper", true) ? OP_GE : OP_LE;
    node->outputs[0] = choose(node, binary(node, op, diagonal_numbers(node, &x->dims), k), x,
                              number_like(node, x, 0));
}

const Operator SOURCE_OPERATORS[] = {
    {"Constant", constant, 1, 0, 0, 1,
     .attributes = "value:t value_float:f value_floats:F value_int:i value_ints:I value_string:s "
                   "value_strings:S"},
    {"ConstantOfShape", constant_of_shape, 9, 1, 1, 1, .attributes = "value:t"},
    {"Shape", shape, 1, 1, 1, 1, .attributes = "end:i start:i"},
    {"Size", size, 1, 1, 1, 1, .attributes = ""},
    {"Range", range, 11, 3, 3, 1, .attributes = "stash_type:i"},
    {"EyeLike", eye_like, 9, 1, 1, 1, .attributes = "dtype:i k:i"},
    {"Trilu", triangle, 14, 1, 2, 1, .attributes = "upper:i"},
    {0},
};
