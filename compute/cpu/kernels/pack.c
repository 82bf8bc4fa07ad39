// The inner loops of packing, for weights and for rows.
#include <math.h>

#include "compute/cpu/kernels/dot.h"

enum { PANEL_VECTORS = PANEL / LANES };

// Zipping the two halves log2(LANES) times transposes the square.
INLINE void transpose_square(Words square[LANES]) {
    UNROLLED
    for (int round = 0; 1 << round < LANES; round++) {
        Words zipped[LANES];
        UNROLLED
        for (size_t i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = __builtin_shufflevector(square[i], square[i + LANES / 2], ZIP_LOW);
            zipped[2 * i + 1] = __builtin_shufflevector(square[i], square[i + LANES / 2], ZIP_HIGH);
        }
        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            square[i] = zipped[i];
    }
}

static void transpose(void *lines, const void *runs, size_t stride, size_t count) {
    for (size_t first = 0; first < count; first += LANES) {
        for (size_t v = 0; v < PANEL_VECTORS; v++) {
            Words square[LANES];
            const uint8_t *corner = (const uint8_t *)runs + v * LANES * stride + first * 4;
            UNROLLED
            for (size_t i = 0; i < LANES; i++)
                square[i] = *(const Words *)(corner + i * stride);
            transpose_square(square);
            UNROLLED
            for (size_t i = 0; i < LANES; i++)
                if (first + i < count)
                    ((Words *)lines)[(first + i) * PANEL_VECTORS + v] = square[i];
        }
    }
}

INLINE void scatter_pieces(uint8_t *line, size_t stride, size_t panels, const uint8_t *row,
                           size_t bytes) {
    for (size_t panel = 0; panel < panels; panel++)
        memcpy(line + panel * stride, row + panel * bytes, bytes);
}

static void scatter(uint8_t *line, size_t stride, size_t panels, const void *row, size_t bytes) {
    switch (bytes) {
    case 32: scatter_pieces(line, stride, panels, row, 32); break;
    case 64: scatter_pieces(line, stride, panels, row, 64); break;
    default: scatter_pieces(line, stride, panels, row, 128); break;
    }
}

INLINE void interleave_rows(unsigned bits, uint8_t *line, size_t stride, size_t panels,
                            const void *const *given, uint32_t flip) {
    const void *rows[16];
    memcpy((void *)rows, (const void *)given, 32 / bits * sizeof *rows);
    for (size_t column = 0; column < panels * PANEL; column += LANES) {
        Words words = {0};
        UNROLLED
        for (unsigned k = 0; k < 32 / bits; k++) {
            Words codes = bits == 16 ? load_shorts((const uint16_t *)rows[k] + column)
                                     : load_bytes((const uint8_t *)rows[k] + column);
            words |= (bits < 8 ? word_field(codes, bits, 0) : codes) << bits * k;
        }
        *(Words *)(line + column / PANEL * stride + column % PANEL * 4) = words ^ flip;
    }
}

static void interleave(Format format, uint8_t *line, size_t stride, size_t panels,
                       const void *const *rows, uint32_t flip) {
    switch (format) {
    case FORMAT_BF16: interleave_rows(16, line, stride, panels, rows, flip); break;
    case FORMAT_Q8: interleave_rows(8, line, stride, panels, rows, flip); break;
    case FORMAT_Q4: interleave_rows(4, line, stride, panels, rows, flip); break;
    default: interleave_rows(2, line, stride, panels, rows, flip); break;
    }
}

static void flip_bytes(void *out, const void *bytes, size_t count, uint8_t flip) {
    EACH(((uint8_t *)out)[i] = ((const uint8_t *)bytes)[i] ^ flip);
}

INLINE void add_code_sums(Format format, int32_t sums[PANEL], const Words *lines, size_t count) {
    unsigned bits = FORMATS[format].bits;
    for (size_t v = 0; v < PANEL_VECTORS; v++) {
        Words total = ((Words *)sums)[v];
        for (size_t line = 0; line < count; line++) {
            Words fields = {0};
            UNROLLED
            for (unsigned index = 0; index < 8 / bits; index++)
                fields += byte_field(lines[line * PANEL_VECTORS + v], bits, index);
            total += dot_bytes(BROADCAST(Words, 4U * CODE_BIAS(format)),
                               biased(fields, CODE_BIAS(format)), BROADCAST(Words, 0x01010101U));
        }
        ((Words *)sums)[v] = total;
    }
}

static void add_column_sums(Format format, int32_t sums[PANEL], const void *lines, size_t count) {
    switch (format) {
    case FORMAT_Q8: add_code_sums(FORMAT_Q8, sums, lines, count); break;
    case FORMAT_Q4: add_code_sums(FORMAT_Q4, sums, lines, count); break;
    default: add_code_sums(FORMAT_Q2, sums, lines, count); break;
    }
}

INLINE int8_t quantise_value(float value, float scale) {
    float code = rintf(value / scale);
    return (int8_t)(int32_t)(fabsf(code) <= INT8_MAX ? code : 0);
}

static void quantise(int8_t *out, const float *values, size_t count, float scale) {
    EACH(out[i] = quantise_value(values[i], scale));
}

static int32_t sum_bytes(const int8_t *values, size_t count) {
    Words sums = {0};
    size_t i = 0;
    for (; i + VECTOR_BYTES <= count; i += VECTOR_BYTES)
        sums = dot_bytes(sums, BROADCAST(Words, 0x01010101U), *(const Words *)(values + i));
    int32_t sum = 0;
    for (int lane = 0; lane < LANES; lane++)
        sum += (int32_t)sums[lane];
    for (; i < count; i++)
        sum += values[i];
    return sum;
}

static void arrange_row(Format format, void *row, const int8_t *values, size_t count) {
    typedef int8_t Group __attribute__((vector_size(16), aligned(1), may_alias));
    if (ROW_VALUE_BYTES(format) == 2) {
        EACH(((int16_t *)row)[i] = (int16_t)values[i]);
        return;
    }
    for (size_t i = 0; i < count / sizeof(Group); i++) {
        Group group = ((const Group *)values)[i];
        if (format == FORMAT_Q4)
            group = __builtin_shufflevector(group, group, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9,
                                            11, 13, 15);
        else if (format == FORMAT_Q2)
            group = __builtin_shufflevector(group, group, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3,
                                            7, 11, 15);
        ((Group *)row)[i] = group;
    }
}

static void correct(int32_t *sums, const int32_t *start, size_t count, int32_t zero,
                    const int32_t *column_sums, int32_t term, const int32_t *column_zeros) {
    for (size_t v = 0; v < count / LANES; v++) {
        Words value = start ? ((const Words *)start)[v] : (Words){0};
        if (zero)
            value -= ((const Words *)column_sums)[v] * (uint32_t)zero;
        ((Words *)sums)[v] = value - ((const Words *)column_zeros)[v] * (uint32_t)term;
    }
}

const PackKernels ISA_NAME(pack) = {
    .transpose = transpose,
    .scatter = scatter,
    .interleave = interleave,
    .flip = flip_bytes,
    .add_column_sums = add_column_sums,
    .quantise = quantise,
    .sum_bytes = sum_bytes,
    .arrange_row = arrange_row,
    .correct = correct,
};
