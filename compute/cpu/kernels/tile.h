// The one microkernel: a tile of sums held in registers while K goes by.
//
// A family defines these and then includes this file:
//   Sums, Element   the vector of sums, and what one step reads from a row of a
//   line_steps      how many steps a line of weights takes
//   load_weights    one step's weights for one vector of columns
//   multiply_add    sums + weights * value
//   fold_segment    optional, with FOLDS_SEGMENTS: takes over a segment's sums
//   SHORT_SUM_LINES optional: multiply_add sums in 16 bits, which hold so many lines
// Everything is inlined with constant format, rows and width, so the arrays become registers.
#pragma once

enum {
    WIDE_WIDTH = 4,
    // One row waits on memory, which delivers four panels at once faster than two.
    MAX_WIDTH = PANEL * sizeof(Element) == 2 * VECTOR_BYTES ? 8 : WIDE_WIDTH,
    SEGMENTS_AHEAD = 4,
    TURN_STEPS = 4, // of the unrolled loop
    // Weights that need no widening do best in the tile with the fewest loads for its sums.
    PLAIN_ROWS = 2 * WIDE_TILE_ROWS >= TILE_ROWS ? WIDE_TILE_ROWS : TILE_ROWS,
    VECTOR_COLUMNS = VECTOR_BYTES / sizeof(Element),
    PANEL_VECTORS = PANEL / VECTOR_COLUMNS,
    EDGE_WIDTH = PANEL_VECTORS < 2 ? 1 : 2,
};

// From a line of the first panel to vector `index` of the same line.
INLINE size_t vector_offset(PanelFormat format, size_t index, size_t stride) {
    size_t bytes = line_bytes(format) / PANEL_VECTORS;
    return index / PANEL_VECTORS * stride + index % PANEL_VECTORS * bytes;
}

INLINE size_t parameter_offset(size_t index, const Strip *strip) {
    return vector_offset(FORMAT_FP32, index, strip->weights.parameter_stride);
}

typedef struct {
    const uint8_t *row, *line, *scales, *zeros;
    const uint8_t *ahead;
} Cursor;

INLINE size_t line_stride(PanelFormat format, const Strip *strip) {
    return FORMATS[format].line_depth == 1 ? strip->weights.line_stride : line_bytes(format);
}

INLINE size_t row_stride(PanelFormat format, const Strip *strip) {
    return format == FORMAT_FP32 ? strip->row_stride : ROW_STRIDE;
}

INLINE void prefetch_patches(const Strip *strip, size_t first, size_t rows, size_t width) {
    for (const Patch *patch = strip->patches; patch < strip->patches + strip->patch_count;
         patch++) {
        const uint8_t *row = patch->first + first * VECTOR_BYTES;
#pragma GCC unroll 1
        for (size_t i = 0; i < rows; i++, row += patch->stride) {
            UNROLLED
            for (size_t at = 0; at < width * VECTOR_BYTES; at += CACHE_LINE)
                __builtin_prefetch(row + at, 0, 2);
        }
    }
}

INLINE void prefetch_weights(Cursor *at, const Strip *strip, size_t width, size_t lines) {
    UNROLLED
    for (size_t v = 0; v < width; v += PANEL_VECTORS)
        __builtin_prefetch(at->ahead + v / PANEL_VECTORS * strip->ahead_stride, 0, 2);
    at->ahead += lines * strip->ahead_step;
}

INLINE void multiply_line(Sums sums[TILE_ROWS][MAX_WIDTH], Cursor *at, const Strip *strip,
                          PanelFormat format, size_t rows, size_t width) {
    unsigned steps = line_steps(format);
    UNROLLED
    for (unsigned step = 0; step < steps; step++) {
        Sums weights[MAX_WIDTH];
        UNROLLED
        for (size_t v = 0; v < width; v++) {
            weights[v] = load_weights(
                format, at->line + vector_offset(format, v, strip->weights.stride), step,
                at->scales + parameter_offset(v, strip), at->zeros + parameter_offset(v, strip));
        }
        UNROLLED
        for (size_t row = 0; row < rows; row++) {
            const Element *values = (const Element *)(at->row + row * row_stride(format, strip));
            Sums value = BROADCAST(Sums, values[step]);
            UNROLLED
            for (size_t v = 0; v < width; v++)
                sums[row][v] = multiply_add(format, sums[row][v], weights[v], value);
        }
    }
    at->row += steps * sizeof(Element);
}

INLINE void multiply_lines(Sums sums[TILE_ROWS][MAX_WIDTH], Cursor *at, size_t count,
                           const Strip *strip, PanelFormat format, size_t rows, size_t width) {
    const uint8_t *end = at->row + count * line_steps(format) * sizeof(Element);
    // Where many tiles share the prefetching, once a turn is enough. A core that shares its front
    // end with another thread has few instructions to spare.
    size_t turn_lines = TURN_STEPS / line_steps(format);
    if (rows >= PLAIN_ROWS - 1 && width > 1 && turn_lines > 1 &&
        strip->ahead_step * turn_lines <= CACHE_LINE &&
        line_stride(format, strip) == line_bytes(format)) {
#pragma GCC unroll 1 // or gcc 12 applies the inner loop's pragma to this one
        for (size_t turns = count / turn_lines; turns > 0; turns--) {
            prefetch_weights(at, strip, width, turn_lines);
            UNROLLED
            for (size_t line = 0; line < turn_lines; line++, at->line += line_bytes(format))
                multiply_line(sums, at, strip, format, rows, width);
        }
    }
    for (; at->row != end; at->line += line_stride(format, strip)) {
        prefetch_weights(at, strip, width, 1);
        multiply_line(sums, at, strip, format, rows, width);
    }
}

#define EACH_SUM(...)                                                                              \
    UNROLLED                                                                                       \
    for (size_t row = 0; row < rows; row++) {                                                      \
        UNROLLED                                                                                   \
        for (size_t v = 0; v < width; v++)                                                         \
            __VA_ARGS__;                                                                           \
    }

// Tells the compiler that an array which is seldom touched should leave its registers to others.
#define SET_ASIDE(array) __asm__("" : "+m"(array))

// `sums` are 0 unless they `continue`.
INLINE void sum_lines(Sums sums[TILE_ROWS][MAX_WIDTH], bool continues, Cursor *at, size_t count,
                      const Strip *strip, PanelFormat format, size_t rows, size_t width) {
#ifdef SHORT_SUM_LINES
    if (SHORT_SUM_LINES(format)) {
        Sums shorts[TILE_ROWS][MAX_WIDTH], earlier[TILE_ROWS][MAX_WIDTH];
        if (continues) {
            EACH_SUM(earlier[row][v] = sums[row][v])
        }
        for (bool has_earlier = continues;; has_earlier = true) {
            size_t lines = size_min(count, SHORT_SUM_LINES(format));
            SET_ASIDE(earlier);
            EACH_SUM(shorts[row][v] = (Sums){0})
            multiply_lines(shorts, at, lines, strip, format, rows, width);
            EACH_SUM(sums[row][v] = widen_shorts(shorts[row][v]))
            if (has_earlier) {
                EACH_SUM(sums[row][v] += earlier[row][v])
            }
            if ((count -= lines) == 0)
                return;
            EACH_SUM(earlier[row][v] = sums[row][v])
        }
    }
#endif
    (void)continues;
    multiply_lines(sums, at, count, strip, format, rows, width);
}

INLINE Sums *sums_at(const void *sums, size_t stride, size_t row, size_t vector) {
    return (Sums *)((const uint8_t *)sums + row * stride) + vector;
}

INLINE void multiply_tile(const Strip *strip, size_t first, PanelFormat format, size_t rows,
                          size_t width) {
    const Panels *weights = &strip->weights;
    Cursor at = {.row = strip->rows,
                 .line = weights->lines + vector_offset(format, first, weights->stride),
                 .scales = weights->scales + parameter_offset(first, strip),
                 .zeros = weights->zeros + parameter_offset(first, strip),
                 .ahead = strip->ahead + first / PANEL_VECTORS * strip->ahead_stride};
    prefetch_patches(strip, first, rows, width);
    Sums sums[TILE_ROWS][MAX_WIDTH];
#ifdef FOLDS_SEGMENTS
    Sums totals[TILE_ROWS][MAX_WIDTH];
    EACH_SUM(sums[row][v] = (Sums){0})
#else
#define totals sums
#endif
    if (strip->start) {
        EACH_SUM(totals[row][v] = *sums_at(strip->start, strip->start_stride, row, first + v))
    } else {
        EACH_SUM(totals[row][v] = (Sums){0})
    }
    size_t segment_lines = USES_SEGMENTS(format) ? weights->segment_lines : weights->line_count;
    size_t left = weights->line_count, segment = 0;
    do {
        size_t count = size_min(left, segment_lines);
        for (size_t v = 0; v < (USES_SEGMENTS(format) ? width : 0); v += PANEL_VECTORS)
            __builtin_prefetch(at.scales + parameter_offset(v, strip) +
                               SEGMENTS_AHEAD * CACHE_LINE);
#ifdef FOLDS_SEGMENTS
        sum_lines(sums, false, &at, count, strip, format, rows, width);
        UNROLLED
        for (size_t v = 0; v < width; v++) {
            size_t column = parameter_offset(v, strip);
            Floats scale = *(const Floats *)(at.scales + column);
            Floats shift = (float)CODE_BIAS(format) - *(const Floats *)(at.zeros + column);
            if (FORMATS[format].stands_for) {
                scale *= FORMATS[format].level_step;
                shift = BROADCAST(Floats, -(float)FORMATS[format].level_zero);
            }
            UNROLLED
            for (size_t row = 0; row < rows; row++) {
                const float *row_sums = (const float *)(strip->rows + row * ROW_STRIDE + ROW_BYTES);
                totals[row][v] =
                    fold_segment(totals[row][v], sums[row][v], row_sums[segment], scale, shift);
                sums[row][v] = (Sums){0};
            }
        }
        SET_ASIDE(totals);
#else
        sum_lines(sums, true, &at, count, strip, format, rows, width);
#endif
        at.scales += weights->scale_step;
        at.zeros += weights->zero_step;
        left -= count;
        segment++;
    } while (left > 0 && USES_SEGMENTS(format));
    EACH_SUM(*sums_at(strip->sums, strip->sums_stride, row, first + v) = totals[row][v])
#undef totals
}

INLINE void multiply_rows(const Strip *given, PanelFormat format, size_t rows) {
    // A copy, because a store through a vector pointer could otherwise change any field.
    const Strip strip = *given;
    // Bytes of the whole range wait on their multiplications instead.
    bool waits_on_memory = rows == 1 && format != FORMAT_Q8;
    size_t width = waits_on_memory ? MAX_WIDTH : rows <= WIDE_TILE_ROWS ? WIDE_WIDTH : 2;
    size_t vectors = strip.weights.count * PANEL_VECTORS, first = 0;
    for (; first + width <= vectors; first += width)
        multiply_tile(&strip, first, format, rows, width);
    for (; width > PANEL_VECTORS && first < vectors; first += EDGE_WIDTH)
        multiply_tile(&strip, first, format, rows, EDGE_WIDTH);
}

#define ROWS_CASE(rows)                                                                            \
    case rows:                                                                                     \
        if ((rows) <= TILE_ROWS && (rows) <= max_rows)                                             \
            multiply_rows(strip, format, rows);                                                    \
        break;

INLINE void multiply_strip(const Strip *strip, PanelFormat format, size_t max_rows) {
    switch (strip->row_count) {
        // clang-format off
        ROWS_CASE(1) ROWS_CASE(2) ROWS_CASE(3) ROWS_CASE(4) ROWS_CASE(5) ROWS_CASE(6)
        ROWS_CASE(7) ROWS_CASE(8) ROWS_CASE(9) ROWS_CASE(10) ROWS_CASE(11) ROWS_CASE(12)
            // clang-format on
            default : break;
    }
}

#define DEFINE_MICROKERNEL(name, format, max_rows)                                                 \
    static void name(const Strip *strip) {                                                         \
        multiply_strip(strip, format, max_rows);                                                   \
    }
