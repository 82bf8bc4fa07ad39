// What the element-wise kernels of floats and of integers have in common.
#pragma once

#include "compute/cpu/kernels/target.h"

// The cases of a `binary` kernel, whose `left` and `right` point to values of type `Lane`.
#define EACH_PAIR(Out, formula)                                                                    \
    EACH({                                                                                         \
        Lane a = ((const Lane *)left)[i], b = ((const Lane *)right)[i];                            \
        ((Out *)out)[i] = (formula);                                                               \
    })
#define ARITHMETIC_CASE(NAME, name, formula)                                                       \
    case OP_##NAME:                                                                                \
        EACH_PAIR(Lane, formula);                                                                  \
        break;
#define COMPARISON_CASE(NAME, name, formula)                                                       \
    case OP_##NAME:                                                                                \
        EACH_PAIR(uint8_t, formula);                                                               \
        break;
#define BINARY_CASES ARITHMETIC_OPS(ARITHMETIC_CASE) COMPARISON_OPS(COMPARISON_CASE)
