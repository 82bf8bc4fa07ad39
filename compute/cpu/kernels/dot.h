// What the int8 and scaled families share: signed bytes of a by unsigned codes, summed in int32.
#pragma once

#include "compute/cpu/kernels/target.h"

typedef Words Sums;
typedef uint32_t Element;

// Without an exact four-way dot product, 8-bit codes go two at a time and a is held in 16 bits.
#define ROW_VALUE_BYTES(format) ((format) == FORMAT_Q8 && !DOT_BYTES_EXACT ? 2U : 1U)

// Q7 codes are moved down to at most 128. Two of their products with bytes then fit 16 bits, so
// even a dot product that saturates is exact. Where the dot product takes only signed bytes, 8-bit
// codes are moved into their range.
#ifdef DOT_BYTES_SIGNED
#define CODE_BIAS(format) ((format) == FORMAT_Q8 ? 128 : 0)
#else
#define CODE_BIAS(format) ((format) == FORMAT_Q7 ? LEAST_Q7_CODE : 0)
#endif

INLINE Words biased(Words codes, int32_t bias) {
    return codes ^ (uint32_t)bias * 0x01010101U;
}

#define line_steps(format) (FORMATS[format].line_depth * ROW_VALUE_BYTES(format) / 4)
#define load_weights(format, line, step, scales, zeros) load_codes(format, line, step)

INLINE Words load_codes(PanelFormat format, const uint8_t *line, unsigned step) {
    Words words = *(const Words *)line;
#if !DOT_BYTES_EXACT
    if (format == FORMAT_Q8)
        return code_pair(words, step);
    if (format == FORMAT_Q7) // only padding can borrow, and it meets zeros
        return words - LEAST_Q7_CODE * 0x01010101U;
#endif
    Words codes = byte_field(words, FORMATS[format].bits, step);
    return FORMATS[format].stands_for ? look_up_bytes(FORMATS[format].levels, codes)
                                      : biased(codes, CODE_BIAS(format));
}

// Narrow codes can be summed in 16 bits for this many lines, which saves a third of the work.
#ifdef SUMS_IN_SHORTS
#define SHORT_SUM_LINES(format)                                                                    \
    (FORMATS[format].bits == 8                                                                     \
         ? 0                                                                                       \
         : INT16_MAX / (2 * 128 * FORMATS[format].top_level) / line_steps(format))
#endif

INLINE Words multiply_add(PanelFormat format, Words sums, Words codes, Words value) {
#ifdef SUMS_IN_SHORTS
    if (SHORT_SUM_LINES(format))
        return dot_bytes_to_shorts(sums, codes, value);
#endif
#if !DOT_BYTES_EXACT
    if (format == FORMAT_Q8)
        return dot_pairs(sums, codes, value);
#endif
    (void)format;
    return dot_bytes(sums, codes, value);
}

// Without an exact dot product, masks and products take the registers of a row or two.
#define DOT_ROWS (DOT_BYTES_EXACT ? TILE_ROWS : VECTOR_BYTES > 16 ? 5 : 4)
#define Q8_ROWS (DOT_BYTES_EXACT ? PLAIN_ROWS : 4)

#define DEFINE_DOT_FAMILY(table, ...)                                                              \
    DEFINE_MICROKERNEL(multiply_q8, FORMAT_Q8, Q8_ROWS)                                            \
    DEFINE_MICROKERNEL(multiply_q4, FORMAT_Q4, DOT_ROWS)                                           \
    DEFINE_MICROKERNEL(multiply_q2, FORMAT_Q2, DOT_ROWS)                                           \
    const Microkernel table[FORMAT_COUNT] = {                                                      \
        [FORMAT_Q8] = {multiply_q8, Q8_ROWS, ROW_VALUE_BYTES(FORMAT_Q8), BYTE_SPEED,               \
                       CODE_BIAS(FORMAT_Q8)},                                                      \
        [FORMAT_Q4] = {multiply_q4, DOT_ROWS, ROW_VALUE_BYTES(FORMAT_Q4), BYTE_SPEED,              \
                       CODE_BIAS(FORMAT_Q4)},                                                      \
        [FORMAT_Q2] = {multiply_q2, DOT_ROWS, ROW_VALUE_BYTES(FORMAT_Q2), BYTE_SPEED,              \
                       CODE_BIAS(FORMAT_Q2)},                                                      \
        __VA_ARGS__};
