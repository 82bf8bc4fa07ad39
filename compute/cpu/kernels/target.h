// Every file in this folder is compiled once for each ISA, on that ISA's primitives.
#pragma once

#include ISA_HEADER

#include "compute/base/checked.h"
#include "compute/cpu/kernels.h"

// ISA_NAME(kernels) is avx2_kernels when ISA is avx2.
#define JOIN_NAME(isa, name) isa##_##name
#define EXPAND_NAME(isa, name) JOIN_NAME(isa, name)
#define ISA_NAME(name) EXPAND_NAME(ISA, name)

extern const Microkernel ISA_NAME(gemm_fp32)[FORMAT_COUNT], ISA_NAME(gemm_fp64)[FORMAT_COUNT],
    ISA_NAME(gemm_int64)[FORMAT_COUNT], ISA_NAME(gemm_int8)[FORMAT_COUNT],
    ISA_NAME(gemm_scaled)[FORMAT_COUNT];
extern const SearchKernels ISA_NAME(search);
extern const PackKernels ISA_NAME(pack);
extern const AttentionKernels ISA_NAME(attention);
extern const ConvertKernels ISA_NAME(convert);
extern const LaneKernels ISA_NAME(lanes_fp32), ISA_NAME(lanes_fp64), ISA_NAME(lanes_int64),
    ISA_NAME(lanes_uint64);

Expander ISA_NAME(expand_to_fp32), ISA_NAME(expand_to_q8);
size_t ISA_NAME(find_not_below)(const float *values, size_t count, float sign, float bar);
void ISA_NAME(apply_row_links)(const Tile *given, const RowLink *links, size_t count, float *out);

INLINE void install_family(Kernels *kernels, Family family, const Microkernel *microkernels) {
    memcpy(kernels->gemm[family], microkernels, sizeof kernels->gemm[family]);
}

// Runs a statement for each i below `count`. Iterations are independent, so an output may be an
// input.
#define EACH(...) _Pragma("omp simd") for (size_t i = 0; i < count; i++) __VA_ARGS__
