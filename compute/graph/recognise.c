// Finds activations, normalisations and scaled products that a model spells out. It matches on what
// the arithmetic comes to, so neither the order of factors nor the form of a constant matters.
#include <math.h>

#include "compute/base/checked.h"
#include "compute/graph/builder.h"

enum { POWERS = 4, SEARCH_DEPTH = 6 };

const Node *made_by(const Value *value, Primitive primitive, int op) {
    const Node *node = value->node;
    return node && node->primitive == primitive && node->op == op ? node : NULL;
}

static const Node *elementwise(const Value *value, int op) {
    return made_by(value, PRIMITIVE_ELEMENTWISE, op);
}

// A polynomial in x and a gate: at[power of the gate][power of x].
typedef struct {
    double at[2][POWERS];
} Expansion;

typedef struct {
    const Value *x, *gate;
} Unknowns;

static bool multiply(const Expansion *a, const Expansion *b, Expansion *product) {
    Expansion sum = {0};
    for (int i = 0; i < 2 * POWERS; i++) {
        for (int j = 0; j < 2 * POWERS; j++) {
            double term = a->at[i / POWERS][i % POWERS] * b->at[j / POWERS][j % POWERS];
            int gates = i / POWERS + j / POWERS, power = i % POWERS + j % POWERS;
            if (term != 0 && (gates > 1 || power >= POWERS))
                return false;
            if (term != 0)
                sum.at[gates][power] += term;
        }
    }
    *product = sum;
    return true;
}

static bool expand_node(const Node *node, const Unknowns *unknowns, int depth, Expansion *result);

static bool expand(const Value *value, const Unknowns *unknowns, int depth, Expansion *result) {
    *result = (Expansion){0};
    if (values_are_same(value, unknowns->x))
        result->at[0][1] = 1;
    else if (value == unknowns->gate)
        result->at[1][0] = 1;
    else if (!value_is_number(value, &result->at[0][0]))
        return depth > 0 && value->node && expand_node(value->node, unknowns, depth - 1, result);
    return true;
}

static bool expand_node(const Node *node, const Unknowns *unknowns, int depth, Expansion *result) {
    Expansion a, b;
    double number;
    if (node->primitive != PRIMITIVE_ELEMENTWISE || node->input_count != 2 ||
        !expand(node->inputs[0], unknowns, depth, &a) ||
        !expand(node->inputs[1], unknowns, depth, &b))
        return false;
    switch (node->op) {
    case OP_ADD:
    case OP_SUB:
        for (int i = 0; i < 2 * POWERS; i++)
            result->at[i / POWERS][i % POWERS] =
                a.at[i / POWERS][i % POWERS] +
                (node->op == OP_ADD ? 1 : -1) * b.at[i / POWERS][i % POWERS];
        return true;
    case OP_MUL: return multiply(&a, &b, result);
    case OP_DIV:
        return value_is_number(node->inputs[1], &number) &&
               multiply(&a, &(Expansion){{{1 / number}}}, result);
    case OP_POW:
        return value_is_number(node->inputs[1], &number) && number == 3 && multiply(&a, &a, &b) &&
               multiply(&a, &b, result);
    default: return false;
    }
}

// Constants may be off by the rounding of their dtype, and no more.
static bool matches(const Expansion *found, const Expansion *wanted, DType dtype) {
    double tolerance = ldexp(2, -(int)DTYPES[dtype].fraction_bits);
    for (int i = 0; i < 2 * POWERS; i++) {
        double exact = wanted->at[i / POWERS][i % POWERS];
        if (!(fabs(found->at[i / POWERS][i % POWERS] - exact) <= tolerance * exact))
            return false;
    }
    return true;
}

#define ROOT_2_OVER_PI (M_2_SQRTPI * M_SQRT1_2)

static const struct {
    int op, gate_op;
    Expansion argument, result;
} GATED[] = {
    {OP_GELU, OP_ERF, {{{0, M_SQRT1_2}}}, {{{0, 0.5}, {0, 0.5}}}},
    {OP_GELU_TANH,
     OP_TANH,
     {{{0, ROOT_2_OVER_PI, 0, ROOT_2_OVER_PI * 0.044715}}},
     {{{0, 0.5}, {0, 0.5}}}},
    {OP_SILU, OP_SIGMOID, {{{0, 1}}}, {{{0}, {0, 1}}}},
};

static bool is_arithmetic(const Node *node) {
    return node && node->primitive == PRIMITIVE_ELEMENTWISE && node->input_count == 2;
}

// Tries `x`, and then what it is made of, as the argument of the activation.
static Value *find_argument(const Node *whole, size_t form, const Value *gate, Value *x,
                            int depth) {
    Unknowns unknowns = {x, gate};
    Expansion found;
    if (dims_equal(&x->dims, &whole->outputs[0]->dims) &&
        expand(gate->node->inputs[0], &unknowns, SEARCH_DEPTH, &found) &&
        matches(&found, &GATED[form].argument, x->dtype) &&
        expand_node(whole, &unknowns, SEARCH_DEPTH, &found) &&
        matches(&found, &GATED[form].result, x->dtype))
        return x;
    Value *argument = NULL;
    for (size_t i = 0; i < 2 && !argument && depth > 0 && is_arithmetic(x->node); i++)
        argument = find_argument(whole, form, gate, x->node->inputs[i], depth - 1);
    return argument;
}

static Value *find_gate(Graph *graph, const Node *whole, const Node *node, int depth) {
    Value *result = NULL;
    for (size_t i = 0; i < 2 && !result; i++) {
        const Value *operand = node->inputs[i];
        for (size_t form = 0; form < COUNT_OF(GATED); form++) {
            const Node *gate = elementwise(operand, GATED[form].gate_op);
            Value *x = gate ? find_argument(whole, form, operand, gate->inputs[0], 3) : NULL;
            if (x)
                return graph_unary(graph, GATED[form].op, x);
        }
        if (depth > 0 && is_arithmetic(operand->node))
            result = find_gate(graph, whole, operand->node, depth - 1);
    }
    return result;
}

Value *recognise_activation(Graph *graph, const Node *node) {
    return find_gate(graph, node, node, 2);
}

// Normalisation

// What the value is the mean of, over `*axes` last axes; or NULL.
static Value *mean_of(const Value *value, int *axes) {
    const Node *node = made_by(value, PRIMITIVE_REDUCE, OP_MEAN);
    if (!node || node->axes.inner || node->inputs[1] || node->axes.count == 0)
        return NULL;
    *axes = node->axes.count;
    return node->inputs[0];
}

// x, if the value is x - mean(x) over so many axes.
static Value *centred(const Value *value, int axes) {
    const Node *node = elementwise(value, OP_SUB);
    int own_axes = 0;
    Value *x = node ? mean_of(node->inputs[1], &own_axes) : NULL;
    return x && own_axes == axes && values_are_same(x, node->inputs[0]) ? x : NULL;
}

// Matches value / sqrt(mean(value * value) + epsilon), given the root.
static Value *normalise_by(Graph *graph, Value *value, const Value *root) {
    const Node *node = elementwise(root, OP_SQRT);
    const Node *sum = node ? elementwise(node->inputs[0], OP_ADD) : NULL;
    for (size_t side = 0; sum && side < 2; side++) {
        int axes = 0;
        double epsilon;
        const Value *squares = mean_of(sum->inputs[side], &axes);
        const Node *square = squares ? elementwise(squares, OP_MUL) : NULL;
        if (!square || !values_are_same(square->inputs[0], square->inputs[1]) ||
            !value_is_number(sum->inputs[1 - side], &epsilon) || !(epsilon >= 0))
            continue;
        Value *x = centred(value, axes), *same_x = centred(square->inputs[0], axes);
        if (x && same_x && values_are_same(x, same_x))
            return graph_normalise(graph, OP_LAYER_NORM, x, axes, epsilon);
        if (values_are_same(value, square->inputs[0]))
            return graph_normalise(graph, OP_RMS_NORM, value, axes, epsilon);
    }
    return NULL;
}

Value *recognise_normalisation(Graph *graph, const Node *node) {
    Value *result = NULL;
    for (size_t side = 0; side < 2 && !result; side++) {
        Value *value = node->inputs[side];
        const Node *reciprocal = elementwise(node->inputs[1 - side], OP_DIV);
        double one;
        if (!dims_equal(&value->dims, &node->outputs[0]->dims))
            continue;
        if (node->op == OP_DIV && side == 0)
            result = normalise_by(graph, value, node->inputs[1]);
        else if (node->op == OP_MUL && reciprocal && value_is_number(reciprocal->inputs[0], &one) &&
                 one == 1)
            result = normalise_by(graph, value, reciprocal->inputs[1]);
    }
    return result;
}

// Scaled products

// The product of bytes by one constant matrix whose sums the value holds as fp32, or NULL.
static const Node *sums_of_bytes(const Value *value) {
    const Node *cast = made_by(value, PRIMITIVE_CAST, 0);
    if (!cast || cast->inputs[1] || cast->inputs[2] || value->dtype != DTYPE_FP32)
        return NULL;
    const Node *product = made_by(cast->inputs[0], PRIMITIVE_PRODUCT, 0);
    return product && product->outputs[0]->dtype == DTYPE_INT32 && product->lane == DTYPE_INT64 &&
                   graph_is_constant(product->inputs[1]) && product->inputs[1]->dims.rank == 2
               ? product
               : NULL;
}

static Value *with_scale(Graph *graph, Value *codes, Value *scale) {
    const Scaling *scaling = codes->scaling;
    return graph_dequantise(graph, value_codes(graph, codes), scale,
                            scaling ? scaling->zero_point : NULL,
                            scaling && scaling->blocked ? scaling->block : NULL, DTYPE_FP32);
}

// Matches sums * (the scale of a * those of b's columns), as dynamic quantisation writes it.
Value *recognise_scaled_product(Graph *graph, const Node *node) {
    for (size_t side = 0; side < 4 && node->op == OP_MUL; side++) {
        const Value *sums = node->inputs[side % 2], *scales = node->inputs[1 - side % 2];
        const Node *product = sums_of_bytes(sums), *both = elementwise(scales->root, OP_MUL);
        if (!product || !both || scales->strides ||
            !dims_equal(&sums->dims, &node->outputs[0]->dims))
            continue;
        Value *of_a = both->inputs[side / 2], *of_b = both->inputs[1 - side / 2];
        Dim count = dims_count(graph, &scales->dims);
        if (dims_count(graph, &of_a->dims) != 1 || !graph_is_constant(of_b) ||
            (count != 1 && count != scales->dims.at[scales->dims.rank - 1]))
            continue;
        Dims by_column = {2, {1, 1}};
        by_column.at[!product->matmul.trans_b] = count;
        Value *b = with_scale(graph, product->inputs[1], graph_reshape(graph, of_b, &by_column));
        return graph_product(graph, with_scale(graph, product->inputs[0], of_a), b, NULL,
                             product->matmul);
    }
    return NULL;
}
