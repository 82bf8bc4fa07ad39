// The table of ops.
#include "compute/op.h"

const OpInfo OPS[OP_COUNT] = {
    [OP_MATMUL] = {"matmul", FORM_MATMUL},
    [OP_ADD] = {"add", FORM_ARITHMETIC},
    [OP_SUB] = {"sub", FORM_ARITHMETIC},
    [OP_MUL] = {"mul", FORM_ARITHMETIC},
    [OP_DIV] = {"div", FORM_ARITHMETIC},
    [OP_MIN] = {"min", FORM_ARITHMETIC},
    [OP_MAX] = {"max", FORM_ARITHMETIC},
    [OP_EQ] = {"eq", FORM_COMPARISON},
    [OP_NE] = {"ne", FORM_COMPARISON},
    [OP_LT] = {"lt", FORM_COMPARISON},
    [OP_LE] = {"le", FORM_COMPARISON},
    [OP_GT] = {"gt", FORM_COMPARISON},
    [OP_GE] = {"ge", FORM_COMPARISON},
    [OP_RELU] = {"relu", FORM_ACTIVATION},
    [OP_GELU] = {"gelu", FORM_ACTIVATION},
    [OP_GELU_TANH] = {"gelu_tanh", FORM_ACTIVATION},
    [OP_SILU] = {"silu", FORM_ACTIVATION},
    [OP_SIGMOID] = {"sigmoid", FORM_ACTIVATION},
    [OP_TANH] = {"tanh", FORM_ACTIVATION},
    [OP_SOFTMAX] = {"softmax", FORM_ROW},
    [OP_L2_NORMALIZE] = {"l2_normalize", FORM_ROW},
    [OP_LAYER_NORM] = {"layer_norm", FORM_LAYER_NORM},
    [OP_CAST] = {"cast", FORM_CAST},
    [OP_TOP_K] = {"top_k", FORM_TOP_K},
};
