// The fp32 family: narrow weights are widened in registers, to the very values they stand for.
#include "compute/cpu/kernels/target.h"

typedef Floats Sums;
typedef float Element;

#define USES_SEGMENTS(format) (FORMATS[format].coded)

INLINE unsigned line_steps(PanelFormat format) {
    return FORMATS[format].line_depth;
}

// x86 has a quicker way. This moves the fields into an fp32's, and sets 0 and 0.5 apart.
#ifndef field_of_fp4
INLINE Floats field_of_fp4(Words words, unsigned index) {
    Words code = word_field(words, 4, index), is_normal = (Words)((code & 6) != 0);
    Words is_zero = (Words)((code & 7) == 0);
    return (Floats)(((((code & 7 & is_normal) << 22) + (126U << 23)) & ~is_zero) | code >> 3 << 31);
}
#endif

INLINE Floats load_weights(PanelFormat format, const uint8_t *line, unsigned step,
                           const uint8_t *scales, const uint8_t *zeros) {
    if (format == FORMAT_FP16)
        return load_halves((const uint16_t *)line);
    if (format == FORMAT_BF16_ROWS)
        return (Floats)(load_shorts((const uint16_t *)line) << 16);
    Words words = *(const Words *)line;
    if (format == FORMAT_BF16)
        return step ? (Floats)(words & 0xFFFF0000U) : (Floats)(words << 16);
    if (format == FORMAT_FP32)
        return (Floats)words;
    if (format == FORMAT_F4)
        return field_of_fp4(words, step) * *(const Floats *)scales;
    return (field_to_floats(words, FORMATS[format].bits, step) - *(const Floats *)zeros) *
           *(const Floats *)scales;
}

INLINE Floats multiply_add(PanelFormat format, Floats sums, Floats weights, Floats value) {
    (void)format;
    return fused_floats(weights, value, sums);
}

#include "compute/cpu/kernels/tile.h"

// Past these few rows it is cheaper to expand codes once than in every tile.
enum { CODED_ROWS = WIDE_TILE_ROWS < 4 ? 4 : WIDE_TILE_ROWS };

DEFINE_MICROKERNEL(multiply_fp32, FORMAT_FP32, PLAIN_ROWS)
DEFINE_MICROKERNEL(multiply_bf16_rows, FORMAT_BF16_ROWS, TILE_ROWS)
DEFINE_MICROKERNEL(multiply_fp16, FORMAT_FP16, TILE_ROWS)
DEFINE_MICROKERNEL(multiply_bf16, FORMAT_BF16, TILE_ROWS)
DEFINE_MICROKERNEL(multiply_q8, FORMAT_Q8, CODED_ROWS)
DEFINE_MICROKERNEL(multiply_q4, FORMAT_Q4, CODED_ROWS)
DEFINE_MICROKERNEL(multiply_q2, FORMAT_Q2, CODED_ROWS)
DEFINE_MICROKERNEL(multiply_f4, FORMAT_F4, CODED_ROWS)

const Microkernel ISA_NAME(gemm_fp32)[FORMAT_COUNT] = {
    [FORMAT_FP32] = {multiply_fp32, PLAIN_ROWS, sizeof(float), FLOAT_SPEED, 0},
    [FORMAT_BF16_ROWS] = {multiply_bf16_rows, TILE_ROWS, sizeof(float), FLOAT_SPEED, 0},
    [FORMAT_FP16] = {multiply_fp16, TILE_ROWS, sizeof(float), FLOAT_SPEED, 0},
    [FORMAT_BF16] = {multiply_bf16, TILE_ROWS, sizeof(float), FLOAT_SPEED, 0},
    [FORMAT_Q8] = {multiply_q8, CODED_ROWS, sizeof(float), FLOAT_SPEED, 0},
    [FORMAT_Q4] = {multiply_q4, CODED_ROWS, sizeof(float), FLOAT_SPEED, 0},
    [FORMAT_Q2] = {multiply_q2, CODED_ROWS, sizeof(float), FLOAT_SPEED, 0},
    [FORMAT_F4] = {multiply_f4, CODED_ROWS, sizeof(float), FLOAT_SPEED, 0},
};

INLINE void expand_panel(PanelFormat format, Floats *out, const Panels panels, size_t panel) {
    const uint8_t *line = panels.lines + panel * panels.stride;
    size_t offset = panel * panels.parameter_stride;
    const uint8_t *scales = panels.scales + offset, *zeros = panels.zeros + offset;
    for (size_t left = panels.line_count; left > 0;) {
        size_t count = size_min(left, panels.segment_lines);
        for (left -= count; count > 0; count--, line += line_bytes(format)) {
            UNROLLED
            for (unsigned step = 0; step < line_steps(format); step++) {
                UNROLLED
                for (size_t v = 0; v < PANEL_VECTORS; v++) {
                    size_t at = vector_offset(format, v, 0);
                    *out++ = load_weights(format, line + at, step, scales + at, zeros + at);
                }
            }
        }
        scales += panels.scale_step;
        zeros += panels.zero_step;
    }
}

void ISA_NAME(expand_to_fp32)(PanelFormat format, uint8_t *out, size_t stride,
                              const Panels *panels) {
    for (size_t panel = 0; panel < panels->count; panel++) {
        Floats *to = (Floats *)(out + panel * stride);
        switch (format) {
        case FORMAT_FP16: expand_panel(FORMAT_FP16, to, *panels, panel); break;
        case FORMAT_BF16: expand_panel(FORMAT_BF16, to, *panels, panel); break;
        case FORMAT_Q8: expand_panel(FORMAT_Q8, to, *panels, panel); break;
        case FORMAT_Q4: expand_panel(FORMAT_Q4, to, *panels, panel); break;
        case FORMAT_F4: expand_panel(FORMAT_F4, to, *panels, panel); break;
        default: expand_panel(FORMAT_Q2, to, *panels, panel); break;
        }
    }
}
