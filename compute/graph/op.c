// The table of ops.
#include "compute/graph/op.h"

#include <math.h>

#include "compute/tensor/number.h"

#define ARITHMETIC_ROW(NAME, name, formula) [OP_##NAME] = {#name, FORM_ARITHMETIC},
#define COMPARISON_ROW(NAME, name, formula) [OP_##NAME] = {#name, FORM_COMPARISON},
#define ACTIVATION_ROW(NAME, name, formula) [OP_##NAME] = {#name, FORM_ACTIVATION},
#define FUNCTION_ROW(NAME, name) [OP_##NAME] = {#name, FORM_ACTIVATION},

// clang-format off
const OpInfo OPS[ALL_OP_COUNT] = {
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

    [OP_ROUND] = {"round", FORM_ACTIVATION},
    [OP_EXP_NEGATIVE] = {"exp", FORM_ACTIVATION},
    [OP_ORDER_MIXED] = {"order", FORM_ARITHMETIC},
    FUNCTION_OPS(FUNCTION_ROW)
    [OP_POW] = {"pow", FORM_ARITHMETIC},
    [OP_FMOD] = {"fmod", FORM_ARITHMETIC},
    [OP_LOG_SOFTMAX] = {"log_softmax", FORM_ROW},
    [OP_RMS_NORM] = {"rms_norm", FORM_ROW},
    [OP_MEAN] = {"mean", FORM_ROW},
    [OP_ARG_MIN] = {"arg_min", FORM_ROW},
    [OP_ARG_MAX] = {"arg_max", FORM_ROW},
};
// clang-format on

uint64_t reduction_identity(int op, DType lane, DType dtype) {
    if (op == OP_ADD || op == OP_MEAN || op == OP_MUL)
        return code_from_double(lane, op == OP_MUL);
    double worst = op == OP_MIN || op == OP_ARG_MIN ? INFINITY : -INFINITY;
    return dtype_is_float(dtype) ? code_from_double(lane, worst)
           : dtype == DTYPE_BOOL ? code_from_double(lane, worst > 0)
                                 : code_convert(lane, dtype, code_from_double(dtype, worst));
}
