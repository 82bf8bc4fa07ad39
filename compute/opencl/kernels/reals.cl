// From here on, `double` is the widest float that this program computes in.
#undef double

#if HAS_FP64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define DTYPE_REAL DTYPE_FP64
#define as_real as_double
#define real_bits as_ulong
#else
#define double float
#define DTYPE_REAL DTYPE_FP32
#define as_real(code) as_float((uint)(code))
#define real_bits as_uint
#undef DBL_MAX
#undef M_SQRT1_2
#undef M_SQRT2
#undef M_2_SQRTPI
#define DBL_MAX FLT_MAX
#define M_SQRT1_2 M_SQRT1_2_F
#define M_SQRT2 M_SQRT2_F
#define M_2_SQRTPI M_2_SQRTPI_F
#endif

#define INLINE static inline __attribute__((always_inline))
#define APART static __attribute__((noinline))
#define UNROLLED _Pragma("unroll")

#define BINARY_CASE(NAME, name, formula)                                                           \
    case OP_##NAME: return formula;

// Of fp32, fp16 or bf16.
INLINE float load_float(DType dtype, const global void *data, size_t index) {
    return dtype == DTYPE_FP32   ? ((const global float *)data)[index]
           : dtype == DTYPE_FP16 ? vload_half(index, (const global half *)data)
                                 : as_float((uint)((const global ushort *)data)[index] << 16);
}

INLINE ushort to_bf16(float value) {
    uint bits = as_uint(value);
    return isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

INLINE void store_float(DType dtype, global void *data, size_t index, float value) {
    if (dtype == DTYPE_FP32)
        ((global float *)data)[index] = value;
    else if (dtype == DTYPE_FP16)
        vstore_half_rte(value, index, (global half *)data);
    else
        ((global ushort *)data)[index] = to_bf16(value);
}
