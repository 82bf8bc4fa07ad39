// The operators that work value by value: functions, arithmetic, logic and casts.
#include <math.h>

#include "proto/onnx/file.h"
#include "proto/onnx/lowering.h"

static void function(Lowering *node) {
    node->outputs[0] = unary(node, node->variant, node->inputs[0]);
}

// Of two operands or any number, from the left.
static void combination(Lowering *node) {
    Value *result = node->inputs[0];
    for (size_t i = 1; i < node->input_count; i++)
        result = binary(node, node->variant, result, node->inputs[i]);
    node->outputs[0] = result;
}

static void mean(Lowering *node) {
    Value *sum = widened(node, node->inputs[0]);
    for (size_t i = 1; i < node->input_count; i++)
        sum = binary(node, OP_ADD, sum, widened(node, node->inputs[i]));
    node->outputs[0] =
        cast(node, with_number(node, OP_DIV, sum, node->input_count), node->inputs[0]->dtype);
}

static void require_bools(const Lowering *node, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (node->inputs[i]->dtype != DTYPE_BOOL)
            refuse(node, "input %zu is %s, but must be bool", i,
                   dtype_name(node->inputs[i]->dtype));
}

static void logic(Lowering *node) {
    require_bools(node, node->input_count);
    Value *left = node->inputs[0];
    Value *right = node->input_count > 1 ? node->inputs[1] : number_like(node, left, 0);
    node->outputs[0] = binary(node, node->variant, left, right);
}

static void where(Lowering *node) {
    require_bools(node, 1);
    node->outputs[0] = choose(node, node->inputs[0], node->inputs[1], node->inputs[2]);
}

static void power(Lowering *node) {
    Value *base = node->inputs[0], *exponent = node->inputs[1];
    if (base->dtype != exponent->dtype)
        base = !dtype_is_float(base->dtype) && dtype_is_float(exponent->dtype)
                   ? cast(node, base, DTYPE_FP64)
                   : widened(node, base);
    Value *result = binary(node, OP_POW, base, cast(node, exponent, base->dtype));
    node->outputs[0] = cast(node, result, node->inputs[0]->dtype);
}

static void modulo(Lowering *node) {
    Value *divisor = node->inputs[1], *rest = binary(node, OP_FMOD, node->inputs[0], divisor);
    node->outputs[0] = rest;
    if (flag_attribute(node, "fmod", false))
        return;
    if (dtype_is_float(rest->dtype))
        refuse(node, "attribute \"fmod\" must be 1 for floats");
    // The rest takes the sign of the divisor.
    Value *wrapped = binary(node, OP_ADD, rest, divisor);
    node->outputs[0] = if_negative(node, divisor, if_above(node, rest, 0, wrapped, rest),
                                   if_negative(node, rest, wrapped, rest));
}

static void clip(Lowering *node) {
    Value *x = node->inputs[0];
    for (size_t side = 1; side <= 2; side++) {
        const char *name = side == 1 ? "min" : "max";
        int op = side == 1 ? OP_MAX : OP_MIN;
        if (node->inputs[side])
            x = binary(node, op, x, single_input(node, side));
        if (has_attribute(node, name))
            x = with_number(node, op, x, float_attribute(node, name, 0));
    }
    node->outputs[0] = x;
}

static void is_nan(Lowering *node) {
    node->outputs[0] = binary(node, OP_NE, node->inputs[0], node->inputs[0]);
}

static void is_infinite(Lowering *node) {
    Value *x = widened(node, node->inputs[0]), *result = graph_scalar(node->graph, DTYPE_BOOL, 0);
    if (!dtype_is_float(x->dtype))
        refuse(node, "the input is %s, but must be a float", dtype_name(x->dtype));
    if (flag_attribute(node, "detect_positive", true))
        result = with_number(node, OP_EQ, x, INFINITY);
    if (flag_attribute(node, "detect_negative", true))
        result = binary(node, OP_MAX, result, with_number(node, OP_EQ, x, -INFINITY));
    node->outputs[0] = graph_expand(node->graph, result, &x->dims);
}

// A cast rounds up. The other modes then halve the result where that went too far.
static Value *cast_to_powers(const Lowering *node, Value *x, int mode, bool saturates) {
    static const double LEAST_SHARE_KEPT[] = {0, 1, 0.75};
    if (mode == 0 && saturates)
        return cast(node, x, DTYPE_FP8E8M0);
    x = cast(node, x, DTYPE_FP64);
    Value *y = cast(node, cast(node, x, DTYPE_FP8E8M0), DTYPE_FP64);
    Value *too_far = binary(node, OP_LT, x, with_number(node, OP_MUL, y, LEAST_SHARE_KEPT[mode]));
    y = choose(node, too_far, with_number(node, OP_DIV, y, 2), y);
    if (!saturates) {
        Value *nan = number_like(node, y, NAN);
        double largest = dtype_largest(DTYPE_FP8E8M0);
        y = choose(node, with_number(node, OP_LT, x, 1 / largest), nan,
                   if_above(node, x, largest, nan, y));
    }
    return cast(node, y, DTYPE_FP8E8M0);
}

static void convert(Lowering *node) {
    if (node->labels.texts && integer_attribute(node, "to", 0) != ONNX_STRING)
        refuse(node, "the input holds strings, which gemmd takes only as labels");
    int mode = choice_attribute(node, "round_mode", "up down nearest");
    bool saturates = flag_attribute(node, "saturate", true);
    Value *x = node->inputs[0];
    DType dtype = node->labels.texts      ? x->dtype
                  : node->input_count > 1 ? node->inputs[1]->dtype
                                          : dtype_attribute(node, "to", DTYPE_NONE);
    node->outputs[0] = dtype == DTYPE_FP8E8M0 ? cast_to_powers(node, x, mode, saturates)
                       : saturates            ? cast(node, x, dtype)
                                              : graph_cast_overflowing(node->graph, x, dtype);
}

const Operator ELEMENTWISE_OPERATORS[] = {
    {"Ceil", function, 6, 1, 1, 1, .variant = OP_CEIL},
    {"Floor", function, 6, 1, 1, 1, .variant = OP_FLOOR},
    {"Round", function, 11, 1, 1, 1, .variant = OP_RINT},
    {"Sqrt", function, 6, 1, 1, 1, .variant = OP_SQRT},
    {"Exp", function, 6, 1, 1, 1, .variant = OP_EXP},
    {"Log", function, 6, 1, 1, 1, .variant = OP_LOG},
    {"Erf", function, 9, 1, 1, 1, .variant = OP_ERF},
    {"Sin", function, 7, 1, 1, 1, .variant = OP_SIN},
    {"Cos", function, 7, 1, 1, 1, .variant = OP_COS},
    {"Tan", function, 7, 1, 1, 1, .variant = OP_TAN},
    {"Asin", function, 7, 1, 1, 1, .variant = OP_ASIN},
    {"Acos", function, 7, 1, 1, 1, .variant = OP_ACOS},
    {"Atan", function, 7, 1, 1, 1, .variant = OP_ATAN},
    {"Sinh", function, 9, 1, 1, 1, .variant = OP_SINH},
    {"Cosh", function, 9, 1, 1, 1, .variant = OP_COSH},
    {"Tanh", function, 6, 1, 1, 1, .variant = OP_TANH},
    {"Asinh", function, 9, 1, 1, 1, .variant = OP_ASINH},
    {"Acosh", function, 9, 1, 1, 1, .variant = OP_ACOSH},
    {"Atanh", function, 9, 1, 1, 1, .variant = OP_ATANH},
    {"Sigmoid", function, 6, 1, 1, 1, .variant = OP_SIGMOID},
    {"Relu", function, 6, 1, 1, 1, .variant = OP_RELU},
    {"Add", combination, 7, 2, 2, 1, .variant = OP_ADD},
    {"Sub", combination, 7, 2, 2, 1, .variant = OP_SUB},
    {"Mul", combination, 7, 2, 2, 1, .variant = OP_MUL},
    {"Div", combination, 7, 2, 2, 1, .variant = OP_DIV},
    {"Min", combination, 6, 1, MANY, 1, .variant = OP_MIN},
    {"Max", combination, 6, 1, MANY, 1, .variant = OP_MAX},
    {"Sum", combination, 6, 1, MANY, 1, .variant = OP_ADD},
    {"Equal", combination, 7, 2, 2, 1, .variant = OP_EQ},
    {"Less", combination, 7, 2, 2, 1, .variant = OP_LT},
    {"LessOrEqual", combination, 12, 2, 2, 1, .variant = OP_LE},
    {"Greater", combination, 7, 2, 2, 1, .variant = OP_GT},
    {"GreaterOrEqual", combination, 12, 2, 2, 1, .variant = OP_GE},
    {"Mean", mean, 6, 1, MANY, 1, .attributes = ""},
    {"And", logic, 7, 2, 2, 1, .variant = OP_MIN},
    {"Or", logic, 7, 2, 2, 1, .variant = OP_MAX},
    {"Xor", logic, 7, 2, 2, 1, .variant = OP_NE},
    {"Not", logic, 1, 1, 1, 1, .variant = OP_EQ},
    {"Where", where, 9, 3, 3, 1, .attributes = ""},
    {"Pow", power, 7, 2, 2, 1, .attributes = ""},
    {"Mod", modulo, 10, 2, 2, 1, .attributes = "fmod:i"},
    {"Clip", clip, 6, 1, 3, 1, .attributes = "min:f max:f"},
    {"IsNaN", is_nan, 9, 1, 1, 1, .attributes = ""},
    {"IsInf", is_infinite, 10, 1, 1, 1, .attributes = "detect_negative:i detect_positive:i"},
    {"Cast", convert, 6, 1, 1, 1, "to:i! saturate:i round_mode:s", .carries_labels = true},
    {"CastLike", convert, 15, 2, 2, 1, .attributes = "saturate:i round_mode:s"},
    {0},
};
