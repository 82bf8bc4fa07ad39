// The formats in which weights are held. Recipes, packers and devices go by these rows.
#pragma once

#include "compute/tensor/dtype.h"

typedef enum {
    FORMAT_FP32,
    FORMAT_FP16,
    FORMAT_BF16,
    FORMAT_BF16_ROWS, // as the client sent it
    FORMAT_Q8,
    FORMAT_Q7, // Q8 whose codes all lie from 64 to 192; no recipe has it, but a kernel may
    FORMAT_Q4,
    FORMAT_Q2,
    FORMAT_F4,
    FORMAT_FP64,
    FORMAT_INT64,
    FORMAT_COUNT
} PanelFormat;

typedef struct {
    DType dtype; // of a packed value; for codes, of their bits
    unsigned bits;
    unsigned line_depth; // values along K in a line of a panel
    bool coded;          // as unsigned codes, with a scale and a zero for each segment

    // Where 4-bit codes are no integers: their dtype, and their values as
    // (levels[code] - level_zero) * level_step. Such codes have no zero point.
    DType stands_for;
    uint8_t levels[16], level_zero, top_level;
    float level_step;
} FormatTraits;

// In a header, so that each kernel is compiled with its own row as constants.
static const FormatTraits FORMATS[FORMAT_COUNT] = {
    [FORMAT_FP32] = {DTYPE_FP32, 32, .line_depth = 1},
    [FORMAT_FP16] = {DTYPE_FP16, 16, .line_depth = 1},
    [FORMAT_BF16] = {DTYPE_BF16, 16, .line_depth = 2},
    [FORMAT_BF16_ROWS] = {DTYPE_BF16, 16, .line_depth = 1},
    [FORMAT_Q8] = {DTYPE_UINT8, 8, 4, true, .top_level = 255},
    [FORMAT_Q7] = {DTYPE_UINT8, 8, 4, true, .top_level = 128},
    [FORMAT_Q4] = {DTYPE_UINT4, 4, 8, true, .top_level = 15},
    [FORMAT_Q2] = {DTYPE_UINT2, 2, 16, true, .top_level = 3},
    [FORMAT_F4] = {DTYPE_UINT4, 4, 8, true, DTYPE_FP4E2M1,
                   .levels = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0},
                   .level_zero = 12, .top_level = 24, .level_step = 0.5F},
    [FORMAT_FP64] = {DTYPE_FP64, 64, .line_depth = 1},
    [FORMAT_INT64] = {DTYPE_INT64, 64, .line_depth = 1},
};

// The first format that holds codes of this dtype, or FORMAT_COUNT.
static inline PanelFormat format_for_codes(DType dtype) {
    DType wanted = dtype_is_float(dtype) ? dtype : DTYPE_NONE;
    PanelFormat format = 0;
    while (format < FORMAT_COUNT &&
           !(FORMATS[format].coded && FORMATS[format].stands_for == wanted &&
             FORMATS[format].bits == dtype_bits(dtype)))
        format++;
    return format;
}

static inline bool format_has_integer_codes(PanelFormat format) {
    return format < FORMAT_COUNT && FORMATS[format].coded && !FORMATS[format].stands_for;
}
