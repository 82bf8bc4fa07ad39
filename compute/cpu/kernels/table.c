// Gathers one ISA's kernels.
#include "compute/cpu/kernels/target.h"

void ISA_NAME(install)(Kernels *kernels) {
    install_family(kernels, FAMILY_FP32, ISA_NAME(gemm_fp32));
    install_family(kernels, FAMILY_FP64, ISA_NAME(gemm_fp64));
    install_family(kernels, FAMILY_INT64, ISA_NAME(gemm_int64));
    install_family(kernels, FAMILY_INT8, ISA_NAME(gemm_int8));
    install_family(kernels, FAMILY_SCALED, ISA_NAME(gemm_scaled));
    kernels->expand[FORMAT_FP32] = ISA_NAME(expand_to_fp32);
    kernels->expand[FORMAT_Q8] = ISA_NAME(expand_to_q8);
    kernels->search = ISA_NAME(search);
    kernels->pack = ISA_NAME(pack);
    kernels->convert = ISA_NAME(convert);
    kernels->lanes[DTYPE_FP32] = &ISA_NAME(lanes_fp32);
    kernels->lanes[DTYPE_FP64] = &ISA_NAME(lanes_fp64);
    kernels->lanes[DTYPE_INT64] = &ISA_NAME(lanes_int64);
    kernels->lanes[DTYPE_UINT64] = &ISA_NAME(lanes_uint64);
    kernels->find_not_below = ISA_NAME(find_not_below);
    kernels->attention = ISA_NAME(attention);
    kernels->apply_row_links = ISA_NAME(apply_row_links);
}
