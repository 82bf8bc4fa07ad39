// The table of ops.
#include "compute/graph/op.h"

#define ARITHMETIC_ROW(NAME, name, formula) [OP_##NAME] = {#name, FORM_ARITHMETIC},
#define COMPARISON_ROW(NAME, name, formula) [OP_##NAME] = {#name, FORM_COMPARISON},
#define ACTIVATION_ROW(NAME, name, formula) [OP_##NAME] = {#name, FORM_ACTIVATION},

// clang-format off
const OpInfo OPS[OP_COUNT] = {
    [OP_MATMUL] = {"matmul", FORM_MATMUL},
    ARITHMETIC_OPS(ARITHMETIC_ROW)
    COMPARISON_OPS(COMPARISON_ROW)
    [OP_RELU] = {"relu", FORM_ACTIVATION},
    ACTIVATION_OPS(ACTIVATION_ROW)
    [OP_SOFTMAX] = {"softmax", FORM_ROW},
    [OP_L2_NORMALIZE] = {"l2_normalize", FORM_ROW},
    [OP_LAYER_NORM] = {"layer_norm", FORM_LAYER_NORM},
    [OP_CAST] = {"cast", FORM_CAST},
    [OP_TOP_K] = {"top_k", FORM_TOP_K},
};
// clang-format on
