// AVX-512 with the dot product of bf16 pairs.
#pragma once

#include "compute/cpu/isa/avx512.h"

// Adds the products of each word's two values. Subnormals count as 0, going in and coming out.
INLINE Words dot_bf16(Words sums, Words a, Words b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}
