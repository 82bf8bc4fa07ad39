// AVX-512 with VNNI's exact dot product of bytes.
#pragma once

#define DOT_BYTES_EXACT 1
#include "compute/cpu/isa/avx512bw.h"

enum { BYTE_SPEED = 550000 };

INLINE Words dot_bytes(Words sums, Words codes, Words bytes) {
    // With the intrinsic, gcc 12 copies every accumulator around each use.
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(bytes));
    return sums;
}
