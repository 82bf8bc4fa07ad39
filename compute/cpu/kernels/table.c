// Gathers one ISA's kernels.
#include "compute/cpu/kernels/target.h"

#define QUOTE(text) #text
#define NAME_OF(isa) QUOTE(isa)

const Kernels ISA_NAME(kernels) = {
    .name = NAME_OF(ISA),
    .gemm = {[FAMILY_FP32] = ISA_NAME(gemm_fp32),
             [FAMILY_FP64] = ISA_NAME(gemm_fp64),
             [FAMILY_INT64] = ISA_NAME(gemm_int64),
             [FAMILY_INT8] = ISA_NAME(gemm_int8),
             [FAMILY_SCALED] = ISA_NAME(gemm_scaled)},
    .expand = ISA_NAME(expand),
    .pack = &ISA_NAME(pack),
    .convert = &ISA_NAME(convert),
    .lanes = {[DTYPE_FP32] = &ISA_NAME(lanes_fp32),
              [DTYPE_FP64] = &ISA_NAME(lanes_fp64),
              [DTYPE_INT64] = &ISA_NAME(lanes_int64),
              [DTYPE_UINT64] = &ISA_NAME(lanes_uint64)},
    .find_not_below = ISA_NAME(find_not_below),
};
