// What the element-wise kernels of floats and of integers have in common.
#pragma once

#include "compute/cpu/kernels/target.h"

// The cases that read the same for every type, inside a switch of a `binary` kernel.
#define COMPARISON_CASES                                                                           \
    case OP_EQ: EACH(((uint8_t *)out)[i] = a[i] == b[i]); break;                                   \
    case OP_NE: EACH(((uint8_t *)out)[i] = a[i] != b[i]); break;                                   \
    case OP_LT: EACH(((uint8_t *)out)[i] = a[i] < b[i]); break;                                    \
    case OP_LE: EACH(((uint8_t *)out)[i] = a[i] <= b[i]); break;                                   \
    case OP_GT: EACH(((uint8_t *)out)[i] = a[i] > b[i]); break;                                    \
    case OP_GE: EACH(((uint8_t *)out)[i] = a[i] >= b[i]); break
