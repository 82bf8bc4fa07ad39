// AVX2 with AVX-VNNI's exact dot product of bytes.
#pragma once

#define DOT_BYTES_EXACT 1
#include "compute/cpu/isa/avx2.h"

enum { BYTE_SPEED = 300000 };

INLINE Words dot_bytes(Words sums, Words codes, Words bytes) {
    // Without the prefix, the assembler would pick the AVX-512 encoding.
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(codes), "x"(bytes));
    return sums;
}
