// Dot products of bytes for x86 without VNNI. The ISA defines PAIRS_OF_BYTES, PAIRS_OF_SHORTS and
// SHUFFLE_BYTES: vpmaddubsw, vpmaddwd and vpshufb at its width.
#pragma once

#define DOT_BYTES_EXACT 0 // vpmaddubsw saturates at 16 bits
#define SUMS_IN_SHORTS

typedef uint16_t Shorts VECTOR;

// Keeps the compiler from regrouping the sums of an unrolled loop, which spills registers.
INLINE Words as_it_stands(Words sums) {
    __asm__("" : "+v"(sums));
    return sums;
}

INLINE Words dot_pairs(Words sums, Words codes, Words shorts) {
    return as_it_stands(sums + PAIRS_OF_SHORTS(codes, shorts));
}

// Each word of `shorts` is two sums of 16 bits. The caller widens them before they can overflow.
INLINE Words dot_bytes_to_shorts(Words shorts, Words codes, Words bytes) {
    return as_it_stands((Words)((Shorts)shorts + (Shorts)PAIRS_OF_BYTES(codes, bytes)));
}

INLINE Words widen_shorts(Words shorts) {
    return PAIRS_OF_SHORTS(shorts, BROADCAST(Words, 0x00010001U));
}

INLINE Words dot_bytes(Words sums, Words codes, Words bytes) {
    return as_it_stands(sums + widen_shorts(PAIRS_OF_BYTES(codes, bytes)));
}

INLINE Words code_pair(Words codes, unsigned pair) {
    Words order;
    for (unsigned lane = 0; lane < LANES; lane++)
        order[lane] = lane % 4 * 0x00040004U + 0x80018000U + pair * 0x00020002U;
    return SHUFFLE_BYTES(codes, order);
}
