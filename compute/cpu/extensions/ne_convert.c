// fp16 and bf16 to fp32 with AVX-NE-CONVERT, whose loads widen the even or the odd values of 16.
#include "compute/cpu/kernels/target.h"

enum { GROUP = 2 * LANES };

// In assembly, since gcc 12 has no intrinsics for these.
#define WIDEN(instruction, floats, group)                                                          \
    __asm__(instruction " %1, %0" : "=x"(floats) : "m"(*(const uint16_t(*)[GROUP])(group)))

INLINE void widen_group(DType dtype, float *out, const uint16_t *group) {
    __m256 even, odd;
    if (dtype == DTYPE_FP16) {
        WIDEN("vcvtneeph2ps", even, group);
        WIDEN("vcvtneoph2ps", odd, group);
    } else {
        WIDEN("vcvtneebf162ps", even, group);
        WIDEN("vcvtneobf162ps", odd, group);
    }
    ((Floats *)out)[0] = __builtin_shufflevector(even, odd, ZIP_LOW);
    ((Floats *)out)[1] = __builtin_shufflevector(even, odd, ZIP_HIGH);
}

// The instructions always read a whole group, so a tail goes through one on the stack.
INLINE void widen(DType dtype, float *out, const uint16_t *values, size_t count) {
    size_t whole = count / GROUP * GROUP, tail = count - whole;
    for (size_t i = 0; i < whole; i += GROUP)
        widen_group(dtype, out + i, values + i);
    if (tail) {
        uint16_t padded[GROUP] = {0};
        float floats[GROUP];
        memcpy(padded, values + whole, tail * sizeof *values);
        widen_group(dtype, floats, padded);
        memcpy(out + whole, floats, tail * sizeof *out);
    }
}

static void fp32_from_fp16(void *out, const void *values, size_t count) {
    widen(DTYPE_FP16, out, values, count);
}

static void fp32_from_bf16(void *out, const void *values, size_t count) {
    widen(DTYPE_BF16, out, values, count);
}

void ISA_NAME(install)(Kernels *kernels) {
    kernels->convert.direct[DTYPE_FP32][DTYPE_FP16] = fp32_from_fp16;
    kernels->convert.direct[DTYPE_FP32][DTYPE_BF16] = fp32_from_bf16;
}
