// AVX-512 BF16's dot product, in software, as Intel's manual gives it.
#pragma once

#include "compute/cpu/isa/avx512.h"

INLINE Floats flushed(Words bits) {
    return (Floats)(bits & ((Words)((bits & FP32_INFINITY) != 0) | 0x80000000U));
}

// sums + the product of one half of each word.
INLINE Words add_bf16_product(Words sums, Words a, Words b, bool upper) {
    unsigned shift = upper ? 0 : 16;
    Floats left = flushed(a << shift & 0xFFFF0000U), right = flushed(b << shift & 0xFFFF0000U);
    return (Words)flushed((Words)fused_floats(left, right, flushed(sums)));
}

__attribute__((noinline, unused)) static Words dot_bf16(Words sums, Words a, Words b) {
    return add_bf16_product(add_bf16_product(sums, a, b, true), a, b, false);
}
