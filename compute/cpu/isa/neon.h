// Primitives for aarch64 NEON with the dot product of bytes. scalar.h describes them.
#pragma once

#include <arm_neon.h>

#define VECTOR_BYTES 16
#include "compute/cpu/isa/minifloat.h"

enum {
    TILE_ROWS = 6,
    WIDE_TILE_ROWS = 6,
    FLOAT_SPEED = 35000,
    BYTE_SPEED = 130000,
};
#define DOT_BYTES_EXACT 1
#define DOT_BYTES_SIGNED // unsigned by signed bytes needs a later extension

INLINE float fused(float a, float b, float c) {
    return __builtin_fmaf(a, b, c);
}

INLINE Floats fused_floats(Floats a, Floats b, Floats c) {
    return (Floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

INLINE Doubles fused_doubles(Doubles a, Doubles b, Doubles c) {
    return (Doubles)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
}

INLINE Words load_bytes(const uint8_t *at) {
    uint32_t four;
    memcpy(&four, at, sizeof four);
    return (Words)vmovl_u16(vget_low_u16(vmovl_u8(vreinterpret_u8_u32(vdup_n_u32(four)))));
}

INLINE Words load_shorts(const uint16_t *at) {
    return (Words)vmovl_u16(vld1_u16(at));
}

INLINE Floats load_halves(const uint16_t *at) {
    return (Floats)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(at)));
}

INLINE void store_halves(uint16_t *at, Floats values) {
    vst1_u16(at, vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)values)));
}

INLINE Floats field_to_floats(Words words, unsigned bits, unsigned index) {
    return (Floats)vcvtq_f32_u32((uint32x4_t)word_field(words, bits, index));
}

INLINE Words look_up_bytes(const uint8_t table[16], Words indices) {
    return (Words)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indices);
}

INLINE Words dot_bytes(Words sums, Words codes, Words bytes) {
    return (Words)vdotq_s32((int32x4_t)sums, (int8x16_t)codes, (int8x16_t)bytes);
}

INLINE bool any_lane(Ints mask) {
    return vmaxvq_u32((uint32x4_t)mask) != 0;
}

// These cores notice by themselves when whole lines are being overwritten.
#define store_streaming(at, words) (*(at) = (words))
#define settle_streaming() ((void)0)
