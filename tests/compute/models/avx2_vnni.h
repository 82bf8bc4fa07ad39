// AVX-VNNI's one instruction, in software.
#pragma once

#define DOT_BYTES_EXACT 1
#include "compute/cpu/isa/avx2.h"

enum { BYTE_SPEED = 50000 };

// Not inlined, which keeps the microkernels quick to compile.
__attribute__((noinline, unused)) static Words dot_bytes(Words sums, Words codes, Words bytes) {
    for (unsigned shift = 0; shift < 32; shift += 8)
        sums += (codes >> shift & 0xFF) * (Words)((Ints)(bytes << (24 - shift)) >> 24);
    return sums;
}
